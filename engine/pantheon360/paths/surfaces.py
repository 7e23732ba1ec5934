"""Where a cache's surfaces are, as far as a camera path needs to know."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache, Points, View
from pantheon360.cache.points import shuffled, view_points
from pantheon360.memo import kept
from pantheon360.paths.curves import step_lengths

POINT_COUNT = 400_000
LEAST_POINTS = 8_000  # from each photo, however many there are
NEAREST_PHOTOS = 24  # the nearest photos, which are asked whether a place is open
CARVING_PHOTOS = 5  # the nearest photos, which are asked whether a photo's points are there
SEEN_THROUGH = 1.3  # times a point's distance, beyond which a photo's surface disproves it
BEARINGS = 180  # around the horizon, from world +Y to the right
SIGHT_WIDTH = 256  # pixels in the distance maps that tell open space from the far side of a wall
STRAYS = 3  # this many points on their own are noise, not a surface
HORIZON_BAND = np.radians(20)
FLOOR_BAND = np.radians(45)  # below the horizon
MOST_CAMERA_HEIGHTS = 3
BARE_DEPTH = 3.0  # metres, taken as the depth of a scene with nothing near its horizon
MOST_PROBES = 500_000


@dataclass(frozen=True)
class Survey:
    points: Points
    distance: Floats  # [SIGHT_WIDTH/2, SIGHT_WIDTH] metres; 0 is the sky
    detail: Floats  # the same size: the photo's gradient in levels per pixel


class Surfaces:
    def __init__(self, cache: Cache) -> None:
        self._photos = photos = cache.photos
        surveys = kept("surveys", lambda: _survey_all(photos), [photo.read for photo in photos])
        self._surveys = {id(photo): survey for photo, survey in zip(photos, surveys, strict=True)}
        clouds = [survey.points for survey in surveys] + ([cache.loose_points] if cache.loose_points else [])
        self.points = shuffled(clouds, max(POINT_COUNT, LEAST_POINTS * len(photos)))
        # A sample's points lie further apart than the full cloud's.
        thinning = np.sqrt(max(1, sum(len(cloud.radii) for cloud in clouds) / max(1, len(self.points.radii))))
        self._radii = np.append(self.points.radii * thinning, 0)  # the tree answers "none" with the next index
        self._tree = KDTree(self.points.positions, balanced_tree=False)

    def depth_around(self, position: Floats) -> float:
        """Metres: the typical distance to what stands around `position` [3]."""
        return _typical_distance(self.points.positions - position)

    def depth_of(self, photos: list[View]) -> float:
        """The same for the usual one of `photos`, by what it sees itself: the rooms next door do not count."""
        offsets = (self._surveys[id(photo)].points.positions - photo.pose[:3, 3] for photo in photos)
        return float(np.median([_typical_distance(each) for each in offsets]))

    def clearance(self, positions: Floats, up_to: float) -> Floats:
        """Metres [N] from `positions` [N, 3] to the nearest surface, or `up_to` if that is less."""
        return np.minimum(self._tree.query(positions, [STRAYS + 1], distance_upper_bound=up_to)[0][:, 0], up_to)

    def in_sight(self, positions: Floats) -> Mask:
        """[N]: whether some photo looks through each of `positions` [N, 3]. Without photos, all count as open."""
        middle = positions.mean(0)
        nearest = sorted(self._photos, key=lambda photo: np.linalg.norm(photo.pose[:3, 3] - middle))[:NEAREST_PHOTOS]
        seen = [self.seen_by(photo, positions) for photo in nearest if photo.group == nearest[0].group]
        return np.any(seen, 0) if seen else np.ones(len(positions), bool)

    def seen_by(self, photo: View, positions: Floats) -> Mask:
        """[N]: whether `photo`, one of the cache's, looks through each of `positions` [N, 3]."""
        rays = sphere.to_camera(positions, photo.pose)
        surface = sphere.look_up(self._surveys[id(photo)].distance, rays)
        return (surface == 0) | (np.linalg.norm(rays, axis=1) < surface)

    def detail(self, photo: View) -> Floats:
        """[BEARINGS]: how much detail `photo` shows near the horizon."""
        bearings, rises = np.meshgrid(np.arange(BEARINGS) * 2 * np.pi / BEARINGS, np.linspace(-0.5, 0.3, 32))
        rays = sphere.rotate(np.stack([np.sin(bearings), np.cos(bearings), rises], -1), photo.pose[:3, :3].T)
        return sphere.look_up(self._surveys[id(photo)].detail, rays).mean(0)

    def room_around(self, position: Floats, up_to: float) -> Floats:
        """Metres [BEARINGS] from `position` [3] to what stands at its height, or `up_to` if that is less."""
        offsets = self._sparse_tree.data[self._sparse_tree.query_ball_point(position, up_to)] - position
        distances = np.hypot(offsets[:, 0], offsets[:, 1])
        bearings = np.rint(np.arctan2(offsets[:, 0], offsets[:, 1]) * BEARINGS / (2 * np.pi)).astype(int) % BEARINGS
        level, room = np.abs(offsets[:, 2]) < np.tan(HORIZON_BAND) * distances, np.full(BEARINGS, up_to)
        np.minimum.at(room, bearings[level], distances[level])
        return ndimage.median_filter(room, 5, mode="wrap")  # for stray points, and for gaps between points

    @cached_property
    def _sparse_tree(self) -> KDTree:
        return KDTree(self.points.positions[: len(self.points.positions) // 4], balanced_tree=False)

    def crossings(self, positions: Floats, cuts: Mask | None = None) -> Mask:
        """[N]: whether the camera touches a surface on its way to each of `positions` [N, 3] from the one before.

        To the positions `cuts` [N] it jumps.
        """
        near = 0.02 * self.depth_around(positions[0])
        steps = np.append(0, step_lengths(positions)) * (1 if cuts is None else ~cuts)
        probes = np.ceil(steps / max(near, steps.sum() / MOST_PROBES)).astype(int).clip(1)
        frames = np.repeat(np.arange(len(positions)), probes)
        still_to_go = (np.cumsum(probes)[frames] - 1 - np.arange(len(frames))) / probes[frames]
        places = positions[frames] + still_to_go[:, None] * (positions[(frames - 1).clip(0)] - positions[frames])
        gaps, nearest = self._tree.query(places, [STRAYS + 1], distance_upper_bound=10 * near)
        touching = gaps[:, 0] < np.maximum(near, 1.5 * self._radii[nearest[:, 0]])
        return np.bincount(frames, touching) > 0


def _typical_distance(offsets: Floats) -> float:
    distances = np.linalg.norm(offsets, axis=1)
    around = np.abs(offsets[:, 2]) < np.sin(HORIZON_BAND) * distances
    below = -offsets[:, 2] > np.sin(FLOOR_BAND) * distances
    # The geometric mean, which neither a far horizon nor one near wall decides alone.
    depth = np.exp(np.log(distances[around]).mean()) if around.any() else BARE_DEPTH
    # In the open it is the ground that shows how far and how fast the camera moves.
    return float(min(depth, -MOST_CAMERA_HEIGHTS * np.median(offsets[below, 2])) if below.any() else depth)


def _survey_all(views: list[View]) -> list[Survey]:
    with ThreadPoolExecutor(2) as pool:
        count = max(POINT_COUNT // max(4, len(views)), LEAST_POINTS)
        surveys = list(pool.map(lambda view: _survey(view, count), views))
    spots = np.array([view.pose[:3, 3] for view in views])
    # The least of the distances around, so that a ray that grazes an outline sees through nothing.
    open_spaces = [sphere.erode(survey.distance, 1) for survey in surveys]

    def carved(number: int, survey: Survey) -> Survey:
        """Without what two other photos see through, such as a wall that one photo guessed across a doorway."""
        votes = np.zeros(len(survey.points.radii), int)
        for other in np.linalg.norm(spots - spots[number], axis=1).argsort()[1 : CARVING_PHOTOS + 1]:
            rays = sphere.to_camera(survey.points.positions, views[other].pose)
            votes += SEEN_THROUGH * np.linalg.norm(rays, axis=1) < sphere.look_up(open_spaces[other], rays)
        return replace(survey, points=Points(*(each[votes < 2] for each in vars(survey.points).values())))

    return [carved(number, survey) for number, survey in enumerate(surveys)]


def _survey(view: View, point_count: int) -> Survey:
    pixels = view.read()
    assert pixels.distance is not None
    grey = sphere.resize(pixels.photo, SIGHT_WIDTH).mean(-1, np.float32)
    distance = sphere.resize(pixels.distance, SIGHT_WIDTH, cv2.INTER_NEAREST_EXACT)
    return Survey(view_points(view, pixels, point_count), distance, np.hypot(*np.gradient(grey)))
