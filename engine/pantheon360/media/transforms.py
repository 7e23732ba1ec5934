"""nerfstudio's transforms.json, which holds every pose that the engine reads or writes."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from pantheon360 import limits, sphere
from pantheon360.arrays import Floats
from pantheon360.errors import UserError
from pantheon360.files import reading, write_whole

FILE_NAME = "transforms.json"
CAMERA_MODEL = "EQUIRECTANGULAR"
# Top-level keys by which we know our own files; the value is the format's version.
CACHE_KEY, FRAMES_KEY, PATH_KEY = "pantheon360_cache", "pantheon360_frames", "pantheon360_path"

Model = TypeVar("Model", bound=BaseModel)


def _rigid(numbers: Any) -> list[list[float]]:
    """A camera-to-world matrix without its scale. One that has none is kept digit for digit."""
    try:
        matrix = np.array(numbers, float)
    except (TypeError, ValueError, OverflowError):
        matrix = np.empty(0)
    if matrix.shape not in ((4, 4), (3, 4), (16,), (12,)):
        raise ValueError("must be 4 rows of 4 numbers")
    matrix = matrix.reshape(-1, 4)
    if not (np.abs(matrix) < limits.COORDINATE).all():
        raise ValueError(f"must hold finite numbers below {limits.COORDINATE:,.0f}")
    if not np.allclose(matrix[3:], [0, 0, 0, 1], atol=1e-4):
        raise ValueError("must end with the row 0, 0, 0, 1; if the position is there, transpose the matrix")
    rotation = matrix[:3, :3]
    left, scales, right = np.linalg.svd(rotation)
    if scales[2] <= 1e-6 * scales[0] or np.linalg.det(left @ right) < 0:
        raise ValueError("mirrors or flattens the camera; remove its negative or zero scale")
    if np.abs(scales - 1).max() > 1e-4:
        rotation = left @ right
    return sphere.make_pose(rotation, matrix[:3, 3]).tolist()


Rigid = Annotated[list[list[float]], BeforeValidator(_rigid)]
DepthUnit = Annotated[float, Field(ge=1e-9, le=1e6)]  # metres
# The second spelling, here and below, is that of nerfstudio's camera_path.json.
_MATRIX_KEYS = AliasChoices("transform_matrix", "camera_to_world")


class Posed(BaseModel):
    transform_matrix: Rigid = Field(validation_alias=_MATRIX_KEYS)

    @property
    def pose(self) -> Floats:
        """[4, 4] camera to world."""
        return np.array(self.transform_matrix)


class PhotoFiles(BaseModel):
    file_path: str = Field(min_length=1)
    depth_file_path: str | None = None
    mask_path: str | None = None


class InputPhoto(PhotoFiles):
    transform_matrix: Rigid | None = Field(None, validation_alias=_MATRIX_KEYS)  # None is to be solved
    approximate: bool = False  # the matrix is only a starting point
    # The keys of a cache's frame, so that one can be given as input again.
    name: str | None = None
    group: int = Field(0, ge=0, le=limits.PHOTOS)
    confidence_file_path: str | None = None

    @property
    def pose(self) -> Floats | None:
        """[4, 4] camera to world."""
        return None if self.transform_matrix is None else np.array(self.transform_matrix)


class PhotoSet(BaseModel):
    camera_model: str = CAMERA_MODEL
    frames: list[InputPhoto] = Field(min_length=1, max_length=limits.PHOTOS)
    depth_unit_scale_factor: DepthUnit | None = None  # nerfstudio's name
    integer_depth_scale: DepthUnit | None = None  # Instant NGP's, which holds for integers only

    @model_validator(mode="after")
    def _units_agree(self) -> "PhotoSet":
        units = self.depth_unit_scale_factor, self.integer_depth_scale
        if units[0] and units[1] and not math.isclose(units[0], units[1], rel_tol=1e-3):
            raise ValueError("depth_unit_scale_factor and integer_depth_scale disagree; keep the right one")
        return self


def read_json(path: Path) -> dict[str, Any]:
    with reading(path, "JSON"):
        limits.check(path, path.stat().st_size, limits.JSON_BYTES, "bytes")
        document = json.loads(path.read_bytes())
    if not isinstance(document, dict):
        raise UserError(f'{path}: must be a JSON object with a list of "frames".')
    return document


def parse(path: Path, document: dict[str, Any], model: type[Model]) -> Model:
    """`document`, which was read from `path`, checked against `model`."""
    # pydantic would check a great many entries before it counted them.
    for entries in document.values():
        if isinstance(entries, list):
            limits.check(path, len(entries), limits.FRAMES, "frames")
    try:
        return model.model_validate(document)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        cause = "is missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
        raise UserError(f"{path}: {place}: {cause}." if place else f"{path}: {cause}.") from None


def has_key(path: Path, key: str) -> bool:
    """Whether `path` is a JSON file with that top-level key."""
    try:
        return key in read_json(path)
    except UserError:
        return False


def intrinsics(width: int) -> dict[str, float]:
    """The keys by which nerfstudio knows a full sphere `width` pixels wide."""
    return {"w": width, "h": width // 2, "fl_x": width / 2, "fl_y": width / 2, "cx": width / 2, "cy": width / 4}


def frame_entry(pose: Floats, **keys: Any) -> dict[str, Any]:
    return {**keys, "transform_matrix": pose.tolist()}


def write_transforms(path: Path, frames: list[dict[str, Any]], **keys: Any) -> None:
    document = {"camera_model": CAMERA_MODEL, **keys, "frames": frames}
    write_whole(path, json.dumps(document, indent=1, allow_nan=False).encode())
