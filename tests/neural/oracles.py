"""Stand-ins for the depth networks: true geometry, cropped and disturbed as each network disturbs it."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.reconstruct.crops.pointmaps import PointMaps


class Oracle:
    """Knows `views`, and tells from a set of crops which of them it was cut from."""

    def __init__(self, views, crops, seed=0):
        self.crops, self.random = crops, np.random.default_rng(seed)
        self.known = [(view.pose, view.read()) for view in views]
        self.pictures = [crops.cut_photo(pixels.photo) for _, pixels in self.known]
        self.calls = []

    def truth(self, pictures):
        """The panorama's pose, and its crops' inverse depths [K, S, S], with edges as soft as a network's."""
        index = int(np.argmin([cv2.norm(pictures.ravel(), each.ravel(), cv2.NORM_L1) for each in self.pictures]))
        self.calls.append(index)
        pose, pixels = self.known[index]
        return pose, self.crops.cut(sphere.inverted(pixels.distance)) * np.linalg.norm(self.crops.rays, axis=-1)

    def noise(self):
        """Factors [K, S, S]: each crop warps by 1% as a whole, and by 0.1% from pixel to pixel."""
        shape = len(self.crops.rotations), self.crops.size, self.crops.size
        warps = [cv2.resize(self.random.normal(size=(3, 3)), shape[1:]) for _ in range(shape[0])]
        return np.exp(0.01 * np.array(warps) + 0.001 * self.random.normal(size=shape)).astype(np.float32)

    def disparities(self, pictures):
        """As Depth Anything: a scale and a shift for each crop, and 0 for the sky."""
        inverse = self.truth(pictures)[1]
        count = len(inverse), 1, 1
        farthest = np.where(inverse > 0, inverse, np.inf).min((1, 2), keepdims=True).clip(max=1e3)
        shifts = self.random.uniform(-0.8, 0.8, count) * farthest
        scales = np.exp(self.random.uniform(-1, 1, count))
        return ((inverse * self.noise() + shifts).clip(0) * scales * (inverse > 0)).astype(np.float32)

    def point_maps(self, panoramas):
        """As Pi3: a frame and a scale for each call, errors in each crop's scale and pose, and an unsure sky."""
        random, count = self.random, len(self.crops.rotations)
        turn, scale, offset = Rotation.random(rng=random).as_matrix(), np.exp(random.normal()), random.normal(size=3)
        made = []
        for pose, inverse in map(self.truth, panoramas):
            sky = inverse == 0
            depth = np.where(sky, random.uniform(1, 50, inverse.shape), sphere.inverted(inverse)) * self.noise()
            depth *= scale * np.exp(random.normal(0, 0.02, (count, 1, 1)))
            wobble = Rotation.from_rotvec(random.normal(0, np.radians(0.1), (count, 3))).as_matrix()
            rotations = turn @ pose[:3, :3] @ self.crops.rotations @ wobble @ sphere.OPENCV_AXES
            centres = scale * (pose[:3, 3] + random.normal(0, 0.005, (count, 3))) @ turn.T + offset
            points = (self.crops.rays @ sphere.OPENCV_AXES * depth[..., None]).astype(np.float32)
            made.append(
                PointMaps(points, np.where(sky, -4, 2).astype(np.float32), sphere.make_pose(rotations, centres))
            )
        return made


def rough(views, degrees=1.0, share=0.05):
    """`views` as a network may see them: each turned by `degrees`, and off in its place and its depth by `share`."""
    random = np.random.default_rng(0)
    step = np.linalg.norm(views[1].pose[:3, 3] - views[0].pose[:3, 3])

    def one(view):
        axis, aside = sphere.normalized(random.normal(size=(2, 3)))
        turn, pixels = Rotation.from_rotvec(np.radians(degrees) * axis).as_matrix(), view.read()
        pose = sphere.make_pose(turn @ view.pose[:3, :3], view.pose[:3, 3] + share * step * aside)
        pixels = replace(pixels, distance=pixels.distance * np.float32(1 + random.choice([-share, share])))
        return SimpleNamespace(pose=pose, read=lambda: pixels)

    return list(map(one, views))


def rubbish(views):
    """`views` facing anywhere from random places, each in a random cave. Their crops agree, so nothing else tells."""
    random = np.random.default_rng(0)

    def one(view):
        turn = Rotation.from_rotvec(random.uniform(0, 2 * np.pi) * sphere.UP).as_matrix()
        pose = sphere.make_pose(turn @ view.pose[:3, :3], view.pose[:3, 3] + random.normal(size=3) * [2, 2, 0.2])
        bumps = sphere.sample(random.standard_normal((6, 12), np.float32), sphere.ray_grid(512))
        pixels = replace(view.read(), distance=3 * np.exp(0.4 * bumps))
        return SimpleNamespace(pose=pose, read=lambda: pixels)

    return list(map(one, views))


def median_error(inverse, distance):
    """Of the inverse distances `inverse`, as a share of the true `distance`, where that is not sky."""
    made = sphere.resize(sphere.inverted(inverse), distance.shape[1], cv2.INTER_NEAREST_EXACT)
    return np.median(np.abs(made[distance > 0] / distance[distance > 0] - 1))
