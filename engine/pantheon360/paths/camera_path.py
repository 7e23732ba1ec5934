"""A camera path, a request for one, and path files."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, model_validator

from pantheon360 import limits
from pantheon360.arrays import Floats
from pantheon360.choices import FOV_RANGE, PRESETS, Facing
from pantheon360.errors import UserError
from pantheon360.files import fingerprint
from pantheon360.media import transforms
from pantheon360.media.camera import Camera
from pantheon360.media.fields import check_fields

MOST_CONTROL_POINTS = 12  # taken from a path file; a preset has its own
PER_FRAME = ("poses", "second_poses", "blend", "fov", "shift")
PINHOLE_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE")


@dataclass(frozen=True)
class CameraPath:
    """Each frame depends on its own entries alone, so any part of a path can be rendered by itself."""

    poses: Floats  # [N, 4, 4] camera to world
    control_points: Floats  # [K, 3] a few places that the path passes through
    closed: bool = False  # the last pose is the first again
    # A dissolve: each frame shows its second pose with the weight `blend`, and its first with the rest.
    second_poses: Floats | None = None  # [N, 4, 4]; any pose where the weight is 0
    blend: Floats | None = None  # [N] in 0..1
    fov: Floats | None = None  # [N] degrees across a flat view; NaN where none is stated
    fov_is_vertical: bool = False  # as in nerfstudio's camera_path.json
    normalised: bool | None = False  # see `nerfstudio`; None for such a file that does not say
    shift: Floats | None = None  # [N, 2] see `Camera.shift`
    fps: float | None = None  # the rate that a file states

    @staticmethod
    def of(path: "CameraPath | Floats") -> "CameraPath":
        """Bare poses [N, 4, 4] stand for a path without dissolves or zooms."""
        return path if isinstance(path, CameraPath) else CameraPath(path, path[:1, :3, 3])

    @property
    def positions(self) -> Floats:
        return self.poses[:, :3, 3]

    @property
    def shown_poses(self) -> Floats:
        """[M, 4, 4]: the poses, and then the second poses of dissolves."""
        if self.blend is None or self.second_poses is None:
            return self.poses
        return np.concatenate([self.poses, self.second_poses[self.blend > 0]])

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, frames: Any) -> Self:
        """The frames that a slice or an array of indices picks."""
        return replace(self, **{name: values[frames] for name, values in self._per_frame().items()})

    def with_poses(self, poses: Floats) -> Self:
        """The same move in another number of frames, whose `poses` [M, 4, 4] the caller has interpolated."""
        given, wanted = np.arange(len(self)), np.linspace(0, len(self) - 1, len(poses))
        changes: dict[str, Any] = {
            name: np.apply_along_axis(lambda column: np.interp(wanted, given, column), 0, values)
            for name, values in self._per_frame().items()
            if name in ("fov", "shift")
        }
        return replace(self[wanted.round().astype(int)], poses=poses, **changes)

    def weighted_poses(self, frame: int) -> list[tuple[Floats, float]]:
        """The one or two poses [4, 4] that a frame shows, with weights that sum to 1."""
        if self.blend is None or self.second_poses is None:
            return [(self.poses[frame], 1.0)]
        blend = float(self.blend[frame])
        return [each for each in ((self.poses[frame], 1 - blend), (self.second_poses[frame], blend)) if each[1] > 0]

    def camera_at(self, frame: int, camera: Camera) -> Camera:
        """`camera` with a frame's lens. A field of view that the camera already has is kept."""
        if not camera.flat:
            return camera
        if self.shift is not None:
            camera = replace(camera, shift=(float(self.shift[frame, 0]), float(self.shift[frame, 1])))
        if camera.fov is not None or self.fov is None or math.isnan(fov := float(self.fov[frame])):
            return camera
        return camera.with_vertical_fov(fov) if self.fov_is_vertical else replace(camera, fov=fov)

    def entries(self) -> list[dict[str, Any]]:
        """The frames as a path file holds them."""
        entries = [transforms.frame_entry(pose) for pose in self.poses]
        for frame, entry in enumerate(entries):
            if self.blend is not None and self.second_poses is not None and self.blend[frame] > 0:
                entry.update(second_transform_matrix=self.second_poses[frame].tolist(), blend=float(self.blend[frame]))
            if self.fov is not None and not math.isnan(self.fov[frame]):
                entry["vertical_fov" if self.fov_is_vertical else "fov"] = float(self.fov[frame])
            if self.shift is not None:
                entry["shift"] = self.shift[frame].tolist()
        return entries

    def digest(self) -> str:
        """Changes with anything that changes a frame."""
        arrays = self._per_frame()
        return fingerprint(list(arrays), self.fov_is_vertical, *arrays.values())

    def _per_frame(self) -> dict[str, Any]:
        return {name: values for name in PER_FRAME if (values := getattr(self, name)) is not None}


@dataclass(frozen=True)
class PathRequest:
    """A camera move as the user states it. It is checked when it is made, before any long work."""

    path: str | Path | None = None  # a preset's name or a file; None picks the preset that suits the cache
    frames: int | None = None  # None is a file's own count, or what gives a preset a calm speed
    facing: Facing | None = None  # None is a file's own rotations, or "fixed" for a preset
    target: tuple[float, float, float] | None = None  # metres; implies the facing "target"

    def __post_init__(self) -> None:
        check_fields(self)
        if self.frames is not None and not 1 <= self.frames <= limits.FRAMES:
            raise UserError(f"--frames is {self.frames}; it must lie between 1 and {limits.FRAMES:,}.")
        if self.facing is not None and (self.facing == "target") != (self.target is not None):
            raise UserError("--facing target and --target go together.")
        if self.target is not None and not np.isfinite(self.target).all():
            raise UserError("--target must be three finite numbers.")
        if self.file and not self.file.exists():
            raise UserError(f"{self.path}: is neither a path file nor a preset ({', '.join(PRESETS)}).")

    @property
    def file(self) -> Path | None:
        return None if self.path is None or self.path in PRESETS else Path(self.path)


Degrees = Annotated[float, Field(ge=FOV_RANGE[0], le=FOV_RANGE[1])]
Shift = Annotated[float, Field(ge=-10, le=10)]
Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Frame(transforms.Posed):
    second_transform_matrix: transforms.Rigid | None = None
    blend: float = Field(0, ge=0, le=1)
    # Not bounded here: files for spheres state any number, and only a flat view reads it.
    fov: float | None = None
    vertical_fov: Degrees | None = None
    shift: tuple[Shift, Shift] | None = None
    fl_x: Length | None = None
    w: Length | None = None

    @model_validator(mode="after")
    def _blends_with_a_pose(self) -> Self:
        if self.blend and self.second_transform_matrix is None:
            raise ValueError("has a blend but no second_transform_matrix")
        return self


class _PathFile(BaseModel):
    frames: list[_Frame] = Field(
        min_length=1, max_length=limits.FRAMES, validation_alias=AliasChoices("frames", "camera_path")
    )
    closed: bool = False
    fps: float | None = Field(None, ge=0.1, le=1000)
    camera_model: str = ""
    pantheon360_normalised: bool | None = None
    fl_x: Length | None = None
    w: Length | None = None

    def fov_of(self, frame: _Frame) -> float:
        focal, width = frame.fl_x or self.fl_x, frame.w or self.w
        if frame.fov is not None:
            return frame.fov
        if self.camera_model in PINHOLE_MODELS and focal and width:
            return math.degrees(2 * math.atan(width / 2 / focal))
        return math.nan


def read_path(file: Path) -> CameraPath:
    """From a transforms.json, a folder that holds one, or nerfstudio's camera_path.json."""
    file = file / transforms.FILE_NAME if file.is_dir() else file
    document = transforms.read_json(file)
    stored = transforms.parse(file, document, _PathFile)
    frames = stored.frames
    poses = np.array([frame.transform_matrix for frame in frames])
    closed = stored.closed and len(poses) > 2 and np.allclose(poses[0, :3, 3], poses[-1, :3, 3])
    picks = np.linspace(0, len(poses) - 1, min(MOST_CONTROL_POINTS, len(poses) - closed), endpoint=not closed)
    path = CameraPath(poses, poses[picks.round().astype(int), :3, 3], closed, fps=stored.fps)
    path = replace(path, normalised=False if "frames" in document else stored.pantheon360_normalised)
    if any(frame.blend for frame in frames):
        seconds = [frame.second_transform_matrix or frame.transform_matrix for frame in frames]
        path = replace(path, second_poses=np.array(seconds), blend=np.array([frame.blend for frame in frames]))
    if any(frame.shift for frame in frames):
        path = replace(path, shift=np.array([frame.shift or (0, 0) for frame in frames], float))
    if any(frame.vertical_fov for frame in frames):
        return replace(path, fov=np.array([frame.vertical_fov for frame in frames], float), fov_is_vertical=True)
    fov = np.array([stored.fov_of(frame) for frame in frames])
    return path if np.isnan(fov).all() else replace(path, fov=fov, fov_is_vertical="frames" not in document)
