"""The choices for a GLB. This module is light, since the command line loads it at the start."""

from dataclasses import dataclass
from pathlib import Path

from pantheon360.errors import UserError

LEAST_TRIANGLES = 1000
TEXTURE_SIZES = (256, 16_384)  # pixels


@dataclass(frozen=True)
class MeshSettings:
    triangles: int = 300_000  # at most
    texture_size: int = 8192  # pixels on a side, at most
    sky: Path | None = None  # a JPEG that takes the sky, in place of a dome in the GLB

    def __post_init__(self) -> None:
        if self.triangles < LEAST_TRIANGLES:
            raise UserError(f"--triangles is {self.triangles}, but must be at least {LEAST_TRIANGLES}.")
        least, most = TEXTURE_SIZES
        if not least <= self.texture_size <= most:
            raise UserError(f"--texture-size is {self.texture_size}, but must be from {least} to {most}.")
        if self.sky and self.sky.suffix.lower() not in (".jpg", ".jpeg"):
            raise UserError(f"{self.sky}: the sky's name must end in .jpg.")


DEFAULT_MESH = MeshSettings()
