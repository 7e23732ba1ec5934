"""A textured room with a pillar, ray-cast exactly, so that tests know the true picture and depth at any pose."""

import json
from functools import cache

import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.pixels import Pixels

ROOM = np.array([[-3.0, -2.5, 0.0], [3.0, 2.5, 2.8]])  # lowest and highest corner, metres
PILLAR = np.array([[0.6, 1.2, 0.0], [1.1, 1.7, 2.8]])
TEXELS_PER_METRE = 64
FACE_TEXELS = 512


def pose_at(x, y, z=1.6, yaw=0.0, pitch=0.0):
    """A camera that looks along +Y, turned `yaw` radians right and `pitch` up."""
    return sphere.make_pose(sphere.LEVEL @ sphere.look(yaw, pitch), np.array([x, y, z], float))


POSES = [pose_at(-1.0, -0.2, yaw=0.3), pose_at(0.0, 0.1, yaw=-1.1), pose_at(1.0, -0.1, yaw=2.0)]
# How other programs write one of our poses.
CONVENTIONS = {
    "world to camera": np.linalg.inv,
    "OpenCV's axes": lambda pose: pose @ np.diag([1.0, -1, -1, 1]),
    "Y up": lambda pose: sphere.make_pose(sphere.LEVEL.T, np.zeros(3)) @ pose,
}


@cache
def _atlas(seed):
    """Six faces side by side, of blotches at several sizes that never repeat."""
    random = np.random.default_rng(seed)
    size = (6 * FACE_TEXELS, FACE_TEXELS)
    noise = sum(
        cv2.resize(random.normal(size=(cells, 6 * cells, 1)) + 0.4 * random.normal(size=(cells, 6 * cells, 3)), size)
        for cells in (8, 24, 64)
    )
    return (128 + 30 * noise).clip(0, 255).astype(np.uint8)


def cast(pose, width, pillar=True):
    """Distance [H, W], world point [H, W, 3] and the axis [H, W] of the face that each pixel's ray meets."""
    rays, origin = sphere.rotate(sphere.ray_grid(width), pose[:3, :3]), pose[:3, 3].astype(np.float32)
    inverse = 1 / np.where(np.abs(rays) < 1e-9, 1e-9, rays)
    planes = np.maximum(*((corner - origin) * inverse for corner in ROOM.astype(np.float32)))
    distance, axis = planes.min(-1), planes.argmin(-1)
    if pillar:
        crossings = [(corner - origin) * inverse for corner in PILLAR.astype(np.float32)]
        entries = np.minimum(*crossings)
        entry = entries.max(-1)
        hit = (entry > 0) & (entry < np.maximum(*crossings).min(-1)) & (entry < distance)
        distance, axis = np.where(hit, entry, distance), np.where(hit, entries.argmax(-1), axis)
    return distance, origin + rays * distance[..., None], axis


def render(pose, width=256, seed=0, pillar=True):
    """The room from `pose` as Pixels with true depth. Another `seed` is an unrelated room of the same shape."""
    _, points, axis = cast(pose, 2 * width, pillar)
    along, across, up = (np.take_along_axis(points, (axis[..., None] + step) % 3, -1)[..., 0] for step in range(3))
    face = 2 * axis + (along > 0.8)
    columns, rows = (across + 4) * TEXELS_PER_METRE + face * FACE_TEXELS, (up + 4) * TEXELS_PER_METRE
    photo = cv2.remap(_atlas(seed), columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR)
    return Pixels(sphere.resize(photo, width), distance=cast(pose, width, pillar)[0])


def room_cache(poses=POSES, width=256, **options):
    """A cache with true poses and true depth."""
    rendered = [render(pose, width, **options) for pose in poses]
    views = [View(f"{i:02}.png", pose, width, lambda i=i: rendered[i]) for i, pose in enumerate(poses)]
    return Cache(views, reconstructor="given")


def write_room(folder, poses=POSES, width=256, depth=True, **options):
    """Write 00.png, 01.png, ... with their depth, and return the transforms.json that lists them."""
    (folder / "depth").mkdir(parents=True, exist_ok=True)
    frames = []
    for index, pose in enumerate(poses):
        pixels = render(pose, width, **options)
        frames.append({"file_path": f"{index:02}.png", "transform_matrix": pose.tolist()})
        Image.fromarray(pixels.photo).save(folder / frames[-1]["file_path"])
        if depth:
            frames[-1]["depth_file_path"] = f"depth/{index:02}.npy"
            np.save(folder / frames[-1]["depth_file_path"], pixels.distance)
    manifest = folder / "transforms.json"
    manifest.write_text(json.dumps({"camera_model": "EQUIRECTANGULAR", "frames": frames}))
    return manifest


def psnr(made, truth):
    return cv2.PSNR(made, truth)


def matched_rays(random, count, nearest):
    """A random motion with a unit baseline, and the rays from both its ends to points `nearest` to 4 away."""
    motion = sphere.make_pose(Rotation.random(rng=random).as_matrix(), sphere.normalized(random.normal(size=3)))
    points = sphere.normalized(random.normal(size=(count, 3))) * random.uniform(nearest, 4, (count, 1))
    return motion, sphere.normalized(points), sphere.normalized(sphere.to_world(points, motion))
