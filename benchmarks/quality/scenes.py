"""From a seed to a folder of photos and their truth.

inputs/  the photos, with depth/, labels/, and a transforms.json of the true poses
truth/   flawless views halfway between neighbouring photos, with a transforms.json
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.media import transforms

from . import drive, floor_plans, textures
from .camera import Camera
from .interiors import Interior
from .lighting import DAYLIGHT
from .place import Label, Place
from .streets import build_street
from .tracing import compile_scene

KINDS = ("home", "office", "street", "drive")
TILT = np.radians(1.0)  # standard deviation about each level axis


def make_place(kind: str, seed: int, size: int | None = None) -> Place:
    """`size` counts the rooms, at least 2, or a street's photos. None leaves it to the seed."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    place, usual = Place(rng.uniform(1.35, 1.7)), int(rng.integers(5, 8))
    place.textured(textures.mottled(rng, (0.5,) * 3, 0.06, 1.3))  # the ray caster takes texture 0 for its stains
    if kind == "street":
        build_street(place, rng, size or usual + 1)
    elif kind == "drive":
        drive.build_drive(place, rng, size or drive.PHOTOS)
    else:
        rooms, doorways = (floor_plans.home if kind == "home" else floor_plans.office)(rng, size or usual)
        floor_plans.choose_spots(place, doorways, rng)
        Interior(place, rooms, doorways, rng, kind == "office").build()
    return place


def write_scene(folder: Path, kind: str, seed: int, width: int = 2048, size: int | None = None, views: int = 4) -> Path:
    return write_place(folder, make_place(kind, seed, size), seed, width, views)


def write_place(folder: Path, place: Place, seed: int, width: int, views: int) -> Path:
    """Write the photos, `width` pixels wide, and up to `views` true views. Depth and labels are half as wide."""
    rng = np.random.default_rng(seed)
    lasting = compile_scene(place)
    camera = Camera(lasting, width, DAYLIGHT if place.rooms else 1.0, rng)
    for name in ("inputs/depth", "inputs/labels", "truth"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    frames = []
    for number, spot in enumerate(place.spots):
        pose, name = _pose_at(spot, rng), f"{number:02}"
        files = {"file_path": f"{name}.jpg", "depth_file_path": f"depth/{name}.npy", "labels": f"labels/{name}.png"}
        solids = place.solids + place.passing.get(number, [])
        camera.scene = compile_scene(replace(place, solids=solids), lasting) if number in place.passing else lasting
        labels = np.array([*(solid.label for solid in solids), Label.SKY], np.uint8)
        hits = camera.measure(pose, width // 2)
        _write_jpeg(folder / "inputs" / files["file_path"], camera.photograph(pose, number))
        np.save(folder / "inputs" / files["depth_file_path"], hits.distance)
        cv2.imencode(".png", labels[hits.solid])[1].tofile(folder / "inputs" / files["labels"])
        frames.append(transforms.frame_entry(pose, **files))
    keys = {"camera_height": place.camera_height, "steps": place.steps, **transforms.intrinsics(width)}
    transforms.write_transforms(folder / "inputs" / transforms.FILE_NAME, frames, **keys)

    frames, camera.scene = [], lasting
    for number, step in enumerate(np.unique(np.linspace(0, len(place.steps) - 1, views).round().astype(int))):
        first, second = place.steps[step]
        pose, name = _pose_at((place.spots[first] + place.spots[second]) / 2, rng), f"{number:02}.jpg"
        _write_jpeg(folder / "truth" / name, camera.photograph(pose, (first + second) / 2, flawless=True))
        frames.append(transforms.frame_entry(pose, file_path=name))
    transforms.write_transforms(folder / "truth" / transforms.FILE_NAME, frames)
    return folder


def _pose_at(position: Floats, rng: Generator) -> Floats:
    turn = Rotation.from_euler("zxy", [rng.uniform(0, 2 * np.pi), *rng.normal(0, TILT, 2)])
    return sphere.make_pose(turn.as_matrix() @ sphere.LEVEL, position)


def _write_jpeg(path: Path, photo: Bytes) -> None:
    cv2.imencode(".jpg", photo[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tofile(path)
