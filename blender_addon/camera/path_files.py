"""Camera paths as nerfstudio's transforms.json and camera_path.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mathutils import Vector

from ..cache.cache_files import read_json, write_json
from ..common.geometry import Array, rigid
from ..errors import UserError


@dataclass(frozen=True)
class CameraPath:
    poses: Array  # [N, 4, 4] camera to the engine's space
    # A dissolve: each frame shows its second pose with the weight `blends`, and its first with the rest.
    second_poses: Array  # [N, 4, 4]
    blends: Array  # [N] from 0 to 1
    # For a flat view: degrees across the frame, and how far it is shifted right and up, in frame widths.
    lenses: Array | None = None  # [N, 3]


def write_transforms(file: Path, path: CameraPath) -> None:
    frames: list[dict[str, Any]] = [{"transform_matrix": pose.tolist()} for pose in path.poses]
    for index, frame in enumerate(frames):
        if path.blends[index]:
            frame.update(second_transform_matrix=path.second_poses[index].tolist(), blend=float(path.blends[index]))
        if path.lenses is not None:
            frame.update(fov=float(path.lenses[index, 0]), shift=path.lenses[index, 1:].tolist())
    write_json(file, {"camera_model": "EQUIRECTANGULAR" if path.lenses is None else "PINHOLE", "frames": frames})


def write_camera_path(file: Path, path: CameraPath, size: tuple[int, int], fps: float, photos: Array) -> None:
    """For nerfstudio, if it was trained on the poses `photos` [P, 4, 4] with its defaults. With none, as they are.

    It has neither dissolves nor lens shift. Its field of view is vertical, and ignored for a sphere.
    """
    normalised = len(photos) > 1 and bool(np.ptp(photos[:, :3, 3], axis=0).any())
    poses = _normalised(path.poses, photos) if normalised else path.poses
    aspect, fovs = size[0] / size[1], np.full(len(path.poses), 180.0)
    if path.lenses is not None:
        fovs = np.degrees(2 * np.arctan(np.tan(np.radians(path.lenses[:, 0]) / 2) / aspect))
    frames = [
        {"camera_to_world": pose.ravel().tolist(), "fov": fov, "aspect": aspect}
        for pose, fov in zip(poses, fovs.tolist(), strict=True)
    ]
    kind = "equirectangular" if path.lenses is None else "perspective"
    film = {"render_width": size[0], "render_height": size[1], "fps": fps, "seconds": len(frames) / fps}
    write_json(file, {"camera_type": kind, **film, "pantheon360_normalised": normalised, "camera_path": frames})


def _normalised(poses: Array, photos: Array) -> Array:
    """nerfstudio centres the photos' positions, turns their mean up to +Z, and scales them into ±1."""
    turn = np.array(Vector(photos[:, :3, 1].mean(0)).rotation_difference(Vector((0, 0, 1))).to_matrix())
    centre, result = photos[:, :3, 3].mean(0), poses.copy()
    result[:, :3, :3] = turn @ poses[:, :3, :3]
    result[:, :3, 3] = (poses[:, :3, 3] - centre) @ turn.T / np.abs((photos[:, :3, 3] - centre) @ turn.T).max()
    return result


def read_path(file: Path) -> CameraPath:
    """From either kind of file. Lenses are read from a transforms.json in which every frame has one."""
    content = read_json(file)
    name, key = ("camera_path", "camera_to_world") if "camera_path" in content else ("frames", "transform_matrix")
    try:
        frames = content[name]
        pairs = [[frame[key], frame.get("second_transform_matrix") or frame[key]] for frame in frames]
        poses = np.stack([[np.array(pose, float).reshape(4, 4) for pose in pair] for pair in pairs])
        blends = np.array([float(frame.get("blend") or 0) for frame in frames])
        lenses = None
        if name == "frames" and all(frame.get("fov") for frame in frames):
            lenses = np.array([[frame["fov"], *(frame.get("shift") or (0, 0))] for frame in frames], float)
            lenses = lenses.reshape(len(frames), 3)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{file} has no list of 4x4 poses. Pick a transforms.json or a camera_path.json.") from error
    if not (np.isfinite(poses).all() and (np.linalg.det(poses[..., :3, :3]) > 0).all()):
        raise UserError(f"{file} holds a pose that is mirrored or not a number.")
    if not (((blends >= 0) & (blends <= 1)).all() and (lenses is None or np.isfinite(lenses).all())):
        raise UserError(f"{file} holds a blend outside 0 to 1, or a lens that is not a number.")
    return CameraPath(rigid(poses[:, 0]), rigid(poses[:, 1]), blends, lenses)
