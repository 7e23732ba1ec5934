"""Camera paths as nerfstudio's transforms.json and camera_path.json. Poses are [N, 4, 4] in the engine's space."""

from pathlib import Path

import numpy as np

from ..cache.cache_files import read_json, write_json
from ..common.geometry import Array, rigid
from ..errors import UserError


def write_transforms(path: Path, poses: Array) -> None:
    frames = [{"transform_matrix": pose.tolist()} for pose in poses]
    write_json(path, {"camera_model": "EQUIRECTANGULAR", "frames": frames})


def write_camera_path(path: Path, poses: Array, width: int, fps: float) -> None:
    # nerfstudio requires a field of view, and ignores it for this camera type.
    frames = [{"camera_to_world": pose.ravel().tolist(), "fov": 180, "aspect": 2} for pose in poses]
    size = {"render_width": width, "render_height": width // 2}
    timing = {"fps": fps, "seconds": len(poses) / fps}
    write_json(path, {"camera_type": "equirectangular", **size, **timing, "camera_path": frames})


def read_poses(path: Path) -> Array:
    """From either kind of file."""
    content = read_json(path)
    frames, key = ("camera_path", "camera_to_world") if "camera_path" in content else ("frames", "transform_matrix")
    try:
        poses = np.stack([np.array(frame[key], float).reshape(4, 4) for frame in content[frames]])
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{path} has no list of 4x4 poses. Pick a transforms.json or a camera_path.json.") from error
    if not (np.isfinite(poses).all() and (np.linalg.det(poses[:, :3, :3]) > 0).all()):
        raise UserError(f"{path} holds a pose that is mirrored or not a number.")
    return rigid(poses)
