"""Where a cache's surfaces are, as far as a camera path needs to know."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache, Points, View
from pantheon360.cache.points import shuffled, view_points
from pantheon360.memo import kept
from pantheon360.paths.curves import step_lengths

POINT_COUNT = 400_000
MOST_VIEWS = 48
SIGHT_WIDTH = 256  # pixels in the distance maps that tell open space from the far side of a wall
STRAYS = 3  # this many points on their own are noise, not a surface
HORIZON_BAND = np.radians(20)
FLOOR_BAND = np.radians(45)  # below the horizon
MOST_CAMERA_HEIGHTS = 3
BARE_DEPTH = 3.0  # metres, taken as the depth of a scene with nothing near its horizon
MOST_PROBES = 500_000


class Surfaces:
    def __init__(self, cache: Cache) -> None:
        views = cache.photos[:: len(cache.photos) // MOST_VIEWS + 1]
        surveys = kept("surveys", lambda: _survey_all(views), [view.read for view in views])
        self._sight = [(view.pose, distance) for view, (_, distance) in zip(views, surveys, strict=True)]
        clouds = [cloud for cloud, _ in surveys] + ([cache.loose_points] if cache.loose_points else [])
        self.points = shuffled(clouds, POINT_COUNT)
        # A sample's points lie further apart than the full cloud's.
        thinning = np.sqrt(max(1, sum(len(cloud.radii) for cloud in clouds) / POINT_COUNT))
        self._radii = np.append(self.points.radii * thinning, 0)  # the tree answers "none" with the next index
        self._tree = KDTree(self.points.positions, balanced_tree=False)

    def depth_around(self, position: Floats) -> float:
        """Metres: the typical distance to what stands around `position` [3]."""
        offsets = self.points.positions - position
        distances = np.linalg.norm(offsets, axis=1)
        around = np.abs(offsets[:, 2]) < np.sin(HORIZON_BAND) * distances
        below = -offsets[:, 2] > np.sin(FLOOR_BAND) * distances
        # The geometric mean, which neither a far horizon nor one near wall decides alone.
        depth = np.exp(np.log(distances[around]).mean()) if around.any() else BARE_DEPTH
        # In the open it is the ground that shows how far and how fast the camera moves.
        return float(min(depth, -MOST_CAMERA_HEIGHTS * np.median(offsets[below, 2])) if below.any() else depth)

    def clearance(self, positions: Floats, up_to: float) -> Floats:
        """Metres [N] from `positions` [N, 3] to the nearest surface, or `up_to` if that is less."""
        return np.minimum(self._tree.query(positions, [STRAYS + 1], distance_upper_bound=up_to)[0][:, 0], up_to)

    def in_sight(self, positions: Floats) -> Mask:
        """[N]: whether some photo looks through each of `positions` [N, 3]. Without photos, all count as open."""
        visible = np.full(len(positions), not self._sight)
        for pose, distance in self._sight:
            rays = sphere.to_camera(positions, pose)
            columns, rows = (np.round(pixels).astype(int) for pixels in sphere.rays_to_pixels(rays, SIGHT_WIDTH))
            surface = distance[rows.clip(0, len(distance) - 1), columns % SIGHT_WIDTH]
            visible |= (surface == 0) | (np.linalg.norm(rays, axis=1) < surface)
        return visible

    def crossings(self, positions: Floats) -> Mask:
        """[N]: whether the camera touches a surface on its way to each of `positions` [N, 3] from the one before."""
        near = 0.02 * self.depth_around(positions[0])
        steps = np.append(0, step_lengths(positions))
        probes = np.ceil(steps / max(near, steps.sum() / MOST_PROBES)).astype(int).clip(1)
        frames = np.repeat(np.arange(len(positions)), probes)
        still_to_go = (np.cumsum(probes)[frames] - 1 - np.arange(len(frames))) / probes[frames]
        places = positions[frames] + still_to_go[:, None] * (positions[(frames - 1).clip(0)] - positions[frames])
        gaps, nearest = self._tree.query(places, [STRAYS + 1], distance_upper_bound=10 * near)
        touching = gaps[:, 0] < np.maximum(near, 1.5 * self._radii[nearest[:, 0]])
        return np.bincount(frames, touching) > 0


def _survey_all(views: list[View]) -> list[tuple[Points, Floats]]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda view: _survey(view, POINT_COUNT // max(4, len(views))), views))


def _survey(view: View, point_count: int) -> tuple[Points, Floats]:
    pixels = view.read()
    assert pixels.distance is not None
    return view_points(view, pixels, point_count), sphere.resize(pixels.distance, SIGHT_WIDTH, cv2.INTER_NEAREST_EXACT)
