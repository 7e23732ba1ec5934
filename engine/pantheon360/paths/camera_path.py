"""A camera path, a request for one, and path files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pantheon360 import limits
from pantheon360.arrays import Floats
from pantheon360.choices import PRESETS, Facing
from pantheon360.errors import UserError
from pantheon360.media import transforms

MOST_CONTROL_POINTS = 12  # taken from a path file; a preset has its own


@dataclass(frozen=True)
class CameraPath:
    poses: Floats  # [N, 4, 4] camera to world
    control_points: Floats  # [K, 3] a few places that the path passes through
    closed: bool = False  # the last pose is the first again

    @property
    def positions(self) -> Floats:
        return self.poses[:, :3, 3]


@dataclass(frozen=True)
class PathRequest:
    """A camera move as the user states it. It is checked when it is made, before any long work."""

    path: str | Path | None = None  # a preset's name or a file; None picks the preset that suits the cache
    frames: int | None = None  # None is a file's own count, or what gives a preset a calm speed
    facing: Facing | None = None  # None is a file's own rotations, or "fixed" for a preset
    target: tuple[float, float, float] | None = None  # metres; implies the facing "target"

    def __post_init__(self) -> None:
        if self.frames is not None and not 1 <= self.frames <= limits.FRAMES:
            raise UserError(f"--frames is {self.frames}; it must lie between 1 and {limits.FRAMES:,}.")
        if self.facing is not None and (self.facing == "target") != (self.target is not None):
            raise UserError("--facing target and --target X Y Z go together.")
        if self.target is not None and not np.isfinite(self.target).all():
            raise UserError("--target must be three finite numbers.")
        if self.file and not self.file.exists():
            raise UserError(f"{self.path}: is neither a path file nor a preset ({', '.join(PRESETS)}).")

    @property
    def file(self) -> Path | None:
        return None if self.path is None or self.path in PRESETS else Path(self.path)


def read_path(file: Path) -> CameraPath:
    """From a transforms.json, a folder that holds one, or nerfstudio's camera_path.json."""
    file = file / transforms.FILE_NAME if file.is_dir() else file
    stored = transforms.parse(file, transforms.read_json(file), transforms.PathFile)
    poses = np.array([frame.transform_matrix for frame in stored.frames])
    closed = stored.closed and len(poses) > 2 and np.allclose(poses[0, :3, 3], poses[-1, :3, 3])
    picks = np.linspace(0, len(poses) - 1, min(MOST_CONTROL_POINTS, len(poses) - closed), endpoint=not closed)
    return CameraPath(poses, poses[picks.round().astype(int), :3, 3], closed)
