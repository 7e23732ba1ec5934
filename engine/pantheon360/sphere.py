"""The equirectangular and pose conventions.

Camera axes are Blender's: the image centre looks along -Z, +X is right, +Y is up. World +Z is up.
A pose is a 4x4 camera-to-world matrix in metres. Pixel (0, 0) is the centre of the top-left pixel.
"""

from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from pantheon360.arrays import Array, Floats, Mask

MANY_RAYS = 10_000
UP = np.array([0.0, 0.0, 1.0])
# Camera-to-world rotation of a level camera that looks along world +Y.
LEVEL = np.array([[1.0, 0.0, 0.0], [0.0, 0.0, -1.0], [0.0, 1.0, 0.0]])
# Turns OpenCV's camera axes (+Y down, +Z forward) into ours, and back.
OPENCV_AXES = np.diag([1.0, -1.0, -1.0])


def longitudes(columns: Floats, width: int) -> Floats:
    """Radians, 0 at the image centre and growing to the right."""
    return ((columns + 0.5) / width - 0.5) * (2 * np.pi)


def latitudes(rows: Floats, width: int) -> Floats:
    """Radians, 0 on the horizon and growing upwards."""
    return (0.5 - (rows + 0.5) / (width // 2)) * np.pi


def pixels_to_rays(columns: Floats, rows: Floats, width: int) -> Floats:
    """Unit rays [..., 3] in camera axes; `columns` and `rows` broadcast together."""
    lon, lat = longitudes(columns, width), latitudes(rows, width)
    return np.stack(np.broadcast_arrays(np.cos(lat) * np.sin(lon), np.sin(lat), -np.cos(lat) * np.cos(lon)), -1)


def rays_to_pixels(rays: Floats, width: int) -> tuple[Floats, Floats]:
    """Columns and rows [...] of rays [..., 3] of any length in camera axes."""
    if rays.dtype == np.float32 and rays.size > 3 * MANY_RAYS:
        from pantheon360.kernels.projection import project_rays  # Numba takes a second to start

        places = np.empty((2, *rays.shape[:-1]), np.float32)
        flat = np.require(rays, requirements=("C", "W")).ravel()
        project_rays(flat, np.float32(width), np.float32(width // 2), *places.reshape(2, -1))
        return places[0], places[1]
    x, y, z = rays[..., 0], rays[..., 1], rays[..., 2]
    per_radian = width / (2 * np.pi)
    columns = np.arctan2(x, -z) * per_radian + (width / 2 - 0.5)
    rows = (width // 2 / 2 - 0.5) - np.arctan2(y, np.sqrt(x * x + z * z)) * per_radian
    return columns, rows


def ray_grid(width: int) -> Floats:
    """Unit rays [width/2, width, 3], float32, through every pixel centre."""
    return pixels_to_rays(np.arange(width, dtype=np.float32), np.arange(width // 2, dtype=np.float32)[:, None], width)


def angle_table(width: int) -> Floats:
    """Float32 [4, 2 * width] for kernels: sine and cosine of each column's longitude, then of each row's latitude.

    Columns run twice round, so that a span may cross the seam.
    """
    steps = np.arange(2 * width, dtype=float)
    lon, lat = longitudes(steps, width), latitudes(steps, width)
    return np.array([np.sin(lon), np.cos(lon), np.sin(lat), np.cos(lat)], np.float32)


def solid_angles(width: int) -> Floats:
    """Each row's pixel area [width/2, 1], relative to a pixel on the horizon."""
    return np.cos(latitudes(np.arange(width // 2, dtype=np.float32), width))[:, None]


def sample(panorama: Array, rays: Floats, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """What `panorama` [H, W, ...] shows along `rays` [h, w, 3] in its camera axes."""
    columns, rows = rays_to_pixels(rays.astype(np.float32, copy=False), panorama.shape[1])
    return fetch(panorama, columns, rows, interpolation)


def fetch(panorama: Array, columns: Floats, rows: Floats, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """`panorama` [H, W, ...] at the float32 pixel positions [h, w], across the seam."""
    # OpenCV wraps rows too, so the filter has to stay clear of the other pole.
    margin = 1 if interpolation == cv2.INTER_CUBIC else 0
    rows = rows.clip(margin, len(panorama) - 1 - margin)
    return cv2.remap(panorama, columns, rows, interpolation, borderMode=cv2.BORDER_WRAP)


def look_up(panorama: Array, rays: Floats) -> Array:
    """The pixels of `panorama` [H, W, ...], of any type, nearest to any number of `rays` [..., 3]."""
    height, width = panorama.shape[:2]
    columns, rows = rays_to_pixels(rays, width)
    return panorama[np.rint(rows).astype(int).clip(0, height - 1), np.rint(columns).astype(int) % width]


def resize(panorama: Array, width: int, interpolation: int = cv2.INTER_AREA) -> Array:
    """`panorama` at [width/2, width, ...]; the same array if it is that size already."""
    if panorama.shape[:2] == (width // 2, width):
        return panorama
    return cv2.resize(panorama, (width, width // 2), interpolation=interpolation)


def halved_towards(panorama: Array, width: int) -> Array:
    """`panorama` halved while it stays over twice `width`. That is quick, and leaves `resize` less to do."""
    while panorama.shape[1] > 4 * width and len(panorama) % 2 == 0:
        panorama = resize(panorama, len(panorama))
    return panorama


def perspective_rays(size: int, field_of_view: float) -> Floats:
    """Rays [size, size, 3] with z = -1 through a square pinhole view `field_of_view` radians wide."""
    steps = (((np.arange(size) + 0.5) / size * 2 - 1) * np.tan(field_of_view / 2)).astype(np.float32)
    return np.stack(np.broadcast_arrays(steps, -steps[:, None], np.float32(-1)), -1)


def perspective_to_rays(positions: Floats, size: int, field_of_view: float) -> Floats:
    """Unit rays [..., 3] through `positions` [..., 2] on that view, in pixels from its top-left corner."""
    x, y = np.moveaxis((positions / size * 2 - 1) * np.tan(field_of_view / 2), -1, 0)
    return normalized(np.stack([x, -y, -np.ones_like(x)], -1))


def look(yaw: float, pitch: float = 0.0) -> Floats:
    """The rotation [3, 3] from a view turned `yaw` radians right, then `pitch` up, to the panorama's axes."""
    cos_yaw, sin_yaw, cos_pitch, sin_pitch = np.cos(yaw), np.sin(yaw), np.cos(pitch), np.sin(pitch)
    turn = np.array([[cos_yaw, 0, -sin_yaw], [0, 1, 0], [sin_yaw, 0, cos_yaw]])
    return turn @ np.array([[1, 0, 0], [0, cos_pitch, -sin_pitch], [0, sin_pitch, cos_pitch]])


def rotate(vectors: Floats, rotation: Floats) -> Floats:
    """`rotation` [3, 3] applied to `vectors` [..., 3], in their own precision."""
    return (vectors.reshape(-1, 3) @ rotation.T.astype(vectors.dtype)).reshape(vectors.shape)


def make_pose(rotation: Floats, position: Floats) -> Floats:
    """Poses [..., 4, 4] from camera-to-world rotations [..., 3, 3] and positions [..., 3]."""
    pose = np.zeros((*np.broadcast_shapes(rotation.shape[:-2], position.shape[:-1]), 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, position, 1
    return pose


def to_world(points: Floats, pose: Floats) -> Floats:
    """Points [..., 3] from a camera's axes into the world."""
    return rotate(points, pose[:3, :3]) + pose[:3, 3].astype(points.dtype)


def to_camera(points: Floats, pose: Floats) -> Floats:
    """World points [..., 3] in a camera's axes."""
    return rotate(points - pose[:3, 3].astype(points.dtype), pose[:3, :3].T)


def relative(source: Floats, target: Floats) -> Floats:
    """The float32 transforms [..., 4, 4] from the axes of the pose `source` to those of the pose `target`."""
    return (np.linalg.inv(target) @ source).astype(np.float32)


def inverted(values: Floats) -> Floats:
    """Distances to inverse distances, or back, as float32. 0, the sky, stays 0."""
    return np.divide(1, values, out=np.zeros(values.shape, np.float32), where=values > 0)


def pad(panorama: Array, margin: int, out: Array | None = None) -> Array:
    """`panorama` with `margin` pixels all round: wrapped across the seam, repeated at the poles."""
    height, width, *rest = panorama.shape
    padded = np.empty((height + 2 * margin, width + 2 * margin, *rest), panorama.dtype) if out is None else out
    # One copy, where `np.pad` needs one for each way of padding.
    rows, sides = padded[margin : margin + height], np.r_[-margin:0, width : width + margin]
    rows[:, margin : margin + width], rows[:, sides + margin] = panorama, panorama[:, sides % width]
    padded[:margin], padded[margin + height :] = rows[0], rows[-1]
    return padded


def seamless(operation: Callable[[Array], Array], panorama: Array, reach: int) -> Array:
    """A local image `operation`, which looks `reach` pixels around, applied across the seam."""
    return np.ascontiguousarray(operation(pad(panorama, reach))[reach:-reach, reach:-reach])


def blur(panorama: Array, sigma: float) -> Array:
    """Gaussian blur; `sigma` is in pixels."""
    return seamless(lambda image: cv2.GaussianBlur(image, (0, 0), sigma), panorama, int(4 * sigma) + 1)


def dilate(panorama: Array, radius: int) -> Array:
    """The largest value within `radius` pixels. Masks stay masks."""
    return _morphed(cv2.MORPH_DILATE, panorama, radius)


def erode(panorama: Array, radius: int) -> Array:
    """The smallest value within `radius` pixels. Masks stay masks."""
    return _morphed(cv2.MORPH_ERODE, panorama, radius)


def _morphed(operation: int, panorama: Array, radius: int) -> Array:
    if panorama.dtype == bool:
        return _morphed(operation, panorama.view(np.uint8), radius).view(bool)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE if radius > 1 else cv2.MORPH_RECT, (2 * radius + 1,) * 2)
    return seamless(lambda image: cv2.morphologyEx(image, operation, disc), panorama, radius)


def joined_to(region: Mask, seeds: Mask) -> Mask:
    """The parts of `region` [H, W] that hold any of `seeds` [H, W]. A part may run across the seam."""
    parts = cv2.connectedComponents(np.tile(region, 2).view(np.uint8))[1]
    first, second = np.hsplit(np.isin(parts, parts[np.tile(seeds & region, 2)]), 2)
    return first | second


def resize_mask(mask: Mask | None, width: int) -> Mask:
    """True [width/2, width] where all that a pixel covers is True. None is True everywhere."""
    if mask is None:
        return np.ones((width // 2, width), bool)
    return mask.copy() if mask.shape == (width // 2, width) else resize(mask * np.uint8(255), width) == 255


def normalized(vectors: Floats) -> Floats:
    """`vectors` [..., 3] at unit length; zero stays zero."""
    return cast(Floats, vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None], 1e-20))
