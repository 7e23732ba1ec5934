"""Generated inputs. Each function writes into `folder`, and returns its main file."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
from plyfile import PlyData, PlyElement

import clips
import pantheon360 as engine
import synthetic
from benchmarks.quality.scenes import make_place, write_place
from pantheon360 import sphere
from pantheon360.cache.ply import COLOUR, POSITION
from pantheon360.media.transforms import FILE_NAME, frame_entry, write_transforms
from pantheon360.render.reproject import Reprojector

ROW, SPACING = 6, 0.8  # photos, and metres between them
GRAIN = 2  # 8-bit levels


def room(folder: str, count: int, width: int, seed: int = 0) -> str:
    """Up to 30 photos with poses and depth, taken row by row, back and forth."""
    frames, random = [], np.random.default_rng(seed)
    for index in range(count):
        row, column = divmod(index, ROW)
        x, y = SPACING * ((column if row % 2 else ROW - 1 - column) - ROW / 2 + 0.5), 0.8 - 0.7 * row
        pose = synthetic.pose_at(*random.normal((x, y), 0.05), yaw=random.uniform(-3, 3))
        pixels, names = synthetic.render(pose, width, seed), (f"{index:02}.jpg", f"{index:02}-depth.png")
        cv2.imwrite(f"{folder}/{names[0]}", pixels.photo)
        cv2.imwrite(f"{folder}/{names[1]}", (1000 * pixels.distance).round().astype(np.uint16))
        frames.append(frame_entry(pose, file_path=names[0], depth_file_path=names[1]))
    write_transforms(Path(folder) / FILE_NAME, frames)
    return FILE_NAME


def home(folder: str, count: int, width: int) -> str:
    """The first `count` photos of a walk through a furnished home, from a seed that no test uses."""
    place = make_place("home", 360, count)
    place.spots, place.steps = place.spots[:count], [step for step in place.steps if max(step) < count]
    write_place(Path(folder), place, 360, width, views=0)
    return f"inputs/{FILE_NAME}"


def changed(folder: str, cache: str, home: str, change: str, number: int) -> Path:
    """The cache's frames as an input again, with one photo new, moved by 0.3 m, or partly masked."""
    frames = json.loads(Path(cache, FILE_NAME).read_text())["frames"]
    frames = [each | {key: f"{cache}/{name}" for key, name in each.items() if key.endswith("_path")} for each in frames]
    frame, pose = frames[number], _pose(frames[number])
    if change == "add":
        frames.remove(frame)
        frames.append({"file_path": str(Path(home).with_name(frame["name"]))})
    elif change == "move":
        pose[0, 3] += 0.3
        frames[number] = frame_entry(
            pose, approximate=True, **{key: frame[key] for key in ("file_path", "name", "group")}
        )
    else:
        frame["mask_path"] = f"{folder}/mask.png"
        cv2.imwrite(frame["mask_path"], cv2.circle(np.full((1024, 2048), 255, np.uint8), (700, 560), 150, 0, -1))
    write_transforms(Path(folder) / FILE_NAME, frames)
    return Path(folder) / FILE_NAME


def in_format_1(folder: str, cache: str) -> str:
    """A copy that release 0.3.0 opens. It ignores the keys that format 2 added."""
    shutil.copytree(cache, folder)
    manifest = Path(folder, FILE_NAME)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"pantheon360_cache": 1}))
    return folder


def enlarged(folder: str, scene: str, width: int) -> str:
    """`scene` with its photos `width` wide, and its depth as it is."""
    frames, source = [], Path(scene).parent
    grain = np.random.default_rng(0).normal(0, GRAIN, (256, 512, 3)).round().astype(np.int8)
    for index, frame in enumerate(json.loads(Path(scene).read_text())["frames"]):
        photo = sphere.resize(cv2.imread(source / frame["file_path"]), width, cv2.INTER_CUBIC)
        photo = cv2.add(photo, np.tile(grain, (width // 512, width // 512, 1)), dtype=cv2.CV_8U)
        cv2.imwrite(f"{folder}/{index:02}.jpg", photo)
        depth = Path(folder) / (f"{index:02}-depth" + Path(frame["depth_file_path"]).suffix)
        depth.write_bytes((source / frame["depth_file_path"]).read_bytes())
        frames.append(frame_entry(_pose(frame), file_path=f"{index:02}.jpg", depth_file_path=depth.name))
    write_transforms(Path(folder) / FILE_NAME, frames)
    return FILE_NAME


def reduced(folder: str, scene: str, width: int) -> str:
    """`scene` with its photos and its depth `width` wide."""
    frames = []
    for index, frame in enumerate(json.loads(Path(scene).read_text())["frames"]):
        files = {"file_path": f"{index:02}.png", "depth_file_path": f"{index:02}-depth.png"}
        for (key, name), way in zip(files.items(), (cv2.INTER_AREA, cv2.INTER_NEAREST_EXACT), strict=True):
            image = cv2.imread(Path(scene).parent / frame[key], cv2.IMREAD_UNCHANGED)
            cv2.imwrite(f"{folder}/{name}", sphere.resize(image, width, way))
        frames.append(frame_entry(_pose(frame), **files))
    write_transforms(Path(folder) / FILE_NAME, frames)
    return FILE_NAME


def first_photo(folder: str, scene: str) -> str:
    frame = json.loads(Path(scene).read_text())["frames"][0]
    files = {key: key + Path(frame[key]).suffix for key in ("file_path", "depth_file_path")}
    for key, name in files.items():
        shutil.copy(Path(scene).parent / frame[key], Path(folder) / name)
    write_transforms(Path(folder) / FILE_NAME, [frame_entry(_pose(frame), **files)])
    return FILE_NAME


def path(folder: str, scene: str, count: int, part: tuple[float, float] | None = None) -> Path:
    """From photo to photo, or the `part` between two photo numbers, facing as the first.

    One frame alone lies between the first two.
    """
    poses = np.array([_pose(frame) for frame in json.loads(Path(scene).read_text())["frames"]])
    marks = np.linspace(*(part or (0, len(poses) - 1)), count) if count > 1 else [0.5]
    positions = np.column_stack([np.interp(marks, range(len(poses)), axis) for axis in poses[:, :3, 3].T])
    write_transforms(Path(folder) / "path.json", list(map(frame_entry, sphere.make_pose(poses[0, :3, :3], positions))))
    return Path(folder) / "path.json"


def some_points(folder: str, scene: str, count: int) -> str:
    """A PLY of `count` of the points that a cache of `scene` shows in Blender, with their radii."""
    engine.make_cache(engine.Capture([Path(scene)]), Path(folder) / "cache")
    vertices = PlyData.read(f"{folder}/cache/points.ply")["vertex"].data
    if len(vertices) < count:
        raise ValueError(f"{scene} gives only {len(vertices):,} points")
    PlyData([PlyElement.describe(np.array(vertices[:count]), "vertex")]).write(f"{folder}/points.ply")
    return "points.ply"


def cloud(folder: str, count: int) -> str:
    """A scanner's PLY, without radii: the room's faces, in no order, with 2 mm of noise."""
    random, (low, high) = np.random.default_rng(count), synthetic.ROOM.astype(np.float32)
    positions, faces = random.random((count, 3), np.float32), random.integers(0, 6, count)
    positions[np.arange(count), faces % 3] = faces // 3
    colours = (255 * positions).astype(np.uint8)
    positions = low + positions * (high - low) + 0.002 * random.standard_normal((count, 3), np.float32)
    vertices = np.rec.fromarrays([*positions.T, *colours.T], names=POSITION + COLOUR)
    PlyData([PlyElement.describe(vertices, "vertex")]).write(f"{folder}/cloud.ply")
    return "cloud.ply"


def clip(folder: str, count: int, width: int, seed: int) -> str:
    """A shaky walk of 2.5 m. Ray-casting each frame would take minutes, so they are reprojected."""
    renderer = Reprojector(synthetic.room_cache(width=2 * width, seed=seed), width)
    poses = clips.shaky_walk(count, 2.5 / count, seed=seed)
    clips.write_clip(Path(folder) / "walk.mp4", [renderer.render(pose).colour for pose in poses])
    return "walk.mp4"


def _pose(frame: dict) -> np.ndarray:
    return np.array(frame["transform_matrix"])
