"""Photographs of a scene, with the faults of a two-lens camera on a tripod."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats

from . import textures
from .tracing import Hits, Scene, trace

LENS_OFFSET = 0.012  # metres from the camera's centre to each lens
LENS_MISALIGNMENT = np.radians(0.06)
SUBPIXELS = np.array([[-0.375, -0.125], [0.125, -0.375], [0.375, 0.125], [-0.125, 0.375]], np.float32)


class Camera:
    def __init__(self, scene: Scene, width: int, sky_brightness: float, rng: Generator) -> None:
        self.scene, self.width, self.sky_brightness, self.rng = scene, width, sky_brightness, rng
        self.clouds = (0.4 + 0.4 * textures.noise(rng, 1.6)[..., 0]).clip(0, 1).astype(np.float32)
        self.misalignment = rng.normal(0, LENS_MISALIGNMENT / 2, 3)
        self.tripod = _tripod(width, rng)
        self.grain = rng.normal(0, 1.2, (width // 2, width, 1)).astype(np.float32)

    def measure(self, pose: Floats, width: int) -> Hits:
        """The true geometry, seen from the camera's centre."""
        return trace(self.scene, pose[:3, 3], sphere.rotate(sphere.ray_grid(width), pose[:3, :3]), 2 * np.pi / width)

    def photograph(self, pose: Floats, time: float, flawless: bool = False) -> Bytes:
        """sRGB [width/2, width, 3]. The clouds drift with `time`, which counts photos."""
        hits = self._see(pose, sphere.ray_grid(self.width), time, flawless)
        radiance = hits.radiance
        rows, columns = np.nonzero(sphere.dilate(hits.solid.astype(np.float32), 1) != hits.solid)
        at = np.float32([columns, rows]).T[:, None] + SUBPIXELS
        edges = self._see(pose, sphere.pixels_to_rays(at[..., 0], at[..., 1], self.width), time, flawless)
        radiance[rows, columns] = edges.radiance.mean(1)
        radiance += hits.reflectance[..., None] * self._reflections(pose, time)
        # Automatic exposure goes halfway to mid grey, as a camera's does in a tour.
        gain = (0.36 / np.exp(np.log(radiance[::8, ::8] + 0.01).mean())) ** 0.5 * np.ones(3)
        if not flawless:
            gain *= np.exp(self.rng.normal(0, 0.12) + self.rng.normal(0, 0.03, 3))
            radiance[self.tripod] = 0.02
        radiance *= gain.astype(np.float32)
        photo = 255 * cv2.pow(radiance / np.sqrt(1 + radiance * radiance), 1 / 2.2)
        photo = sphere.blur(photo, 0.5)
        if not flawless:
            photo += np.roll(self.grain, self.rng.integers(self.width // 2, size=2), (0, 1))
        return cv2.convertScaleAbs(photo)

    def _see(self, pose: Floats, rays: Floats, time: float, flawless: bool) -> Hits:
        origins, directions = np.float32(pose[:3, 3]), sphere.rotate(rays, pose[:3, :3])
        if not flawless:
            lens = (rays[..., 2:] / np.float32(0.05)).clip(-1, 1)  # which one, blended across the stitch
            twist = Rotation.from_rotvec(self.misalignment).as_matrix() - np.eye(3)
            origins = origins + lens * np.float32(LENS_OFFSET * pose[:3, 2])
            directions += lens * sphere.rotate(rays, pose[:3, :3] @ twist)
        return self._with_sky(origins, directions, 2 * np.pi / self.width, time)

    def _reflections(self, pose: Floats, time: float) -> Floats:
        """[width/2, width, 3]. Few real surfaces are mirrors, so a small, blurred picture will do."""
        width = self.width // 4
        hits, rays = self.measure(pose, width), sphere.rotate(sphere.ray_grid(width), pose[:3, :3])
        points = pose[:3, 3] + rays * hits.distance[..., None] + 0.002 * hits.normal
        mirrored = rays - 2 * (rays * hits.normal).sum(-1, keepdims=True) * hits.normal
        seen = self._with_sky(points, mirrored, 4 * np.pi / width, time).radiance
        return sphere.resize(sphere.blur(seen, width / 400), self.width, cv2.INTER_LINEAR)

    def _with_sky(self, origins: Floats, directions: Floats, spread: float, time: float) -> Hits:
        hits = trace(self.scene, origins, directions, spread)
        sky = hits.solid < 0
        x, y, z = np.moveaxis(directions, -1, 0)
        if sky.any():
            scale = 110 / (np.abs(z) + 0.25)
            # cv2.remap takes fewer than 32,767 rows.
            at = np.resize(np.stack([x * scale + 2 * time, y * scale], -1)[sky], (sky.sum() // 1024 + 1, 1024, 2))
            cloud = cv2.remap(self.clouds, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
            cloud = cloud.reshape(-1, 1)[: sky.sum()]
            hits.radiance[sky] = self.sky_brightness * (np.float32([0.35, 0.55, 1.0]) * (1 - cloud) + 1.3 * cloud)
        return hits


def _tripod(width: int, rng: Generator) -> Floats:
    """Where the head and its three legs hide the ground, [width/2, width]."""
    x, y, z = np.moveaxis(sphere.ray_grid(width), -1, 0)
    radius, angle = np.hypot(x, z), np.arctan2(x, z) + rng.uniform(0, 2 * np.pi)
    off_leg = radius * np.abs(angle % (2 * np.pi / 3) - np.pi / 3)
    return (y < 0) & ((radius < rng.uniform(0.08, 0.2)) | ((off_leg < 0.012) & (radius < 0.36)))
