"""What a virtual tour shows between two photos."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache


class CrossFade:
    """The two nearest photos, turned to the camera's heading and mixed by nearness."""

    def __init__(self, cache: Cache, width: int) -> None:
        self.poses = np.array([view.pose for view in cache.photos])
        self.photos = [sphere.resize(view.read().photo, width) for view in cache.photos]
        self.rays = sphere.ray_grid(width)

    def render(self, pose: Floats) -> Bytes:
        gaps = np.linalg.norm(self.poses[:, :3, 3] - pose[:3, 3], axis=1) + 1e-9
        nearest = np.argsort(gaps)[:2]
        turned = [
            sphere.sample(self.photos[each], sphere.rotate(self.rays, sphere.relative(pose, self.poses[each])[:3, :3]))
            for each in nearest
        ]
        return np.average(turned, 0, 1 / gaps[nearest]).round().astype(np.uint8)
