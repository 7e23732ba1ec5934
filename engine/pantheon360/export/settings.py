"""The choices for a GLB. This module is light, since the command line loads it at the start."""

from dataclasses import dataclass
from pathlib import Path

from pantheon360.errors import UserError

DEFAULT_TRIANGLES, LEAST_TRIANGLES = 300_000, 1000
DEFAULT_TEXTURE_SIZE = 8192
TEXTURE_SIZES = (256, 16_384)  # pixels


@dataclass(frozen=True)
class MeshSettings:
    triangles: int = DEFAULT_TRIANGLES  # at most
    texture_size: int = DEFAULT_TEXTURE_SIZE  # pixels on a side, at most
    sky: Path | None = None  # a JPEG that takes the sky, in place of a dome in the GLB

    def __post_init__(self) -> None:
        from pantheon360.media.fields import check_fields

        check_fields(self)
        if self.triangles < LEAST_TRIANGLES:
            raise UserError(f"--triangles is {self.triangles}, but must be at least {LEAST_TRIANGLES}.")
        least, most = TEXTURE_SIZES
        if not least <= self.texture_size <= most:
            raise UserError(f"--texture-size is {self.texture_size}, but must be from {least} to {most}.")
        if self.sky and self.sky.suffix.lower() not in (".jpg", ".jpeg"):
            raise UserError(f"{self.sky}: the sky's name must end in .jpg.")
