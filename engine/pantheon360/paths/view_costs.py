"""How poor a tour's picture is at each heading: filled by a near surface, blank, or not seen by any photo."""

import numpy as np
from scipy import ndimage

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache, View
from pantheon360.kernels.backend import CPU
from pantheon360.paths.curves import Curve, level_poses
from pantheon360.paths.surfaces import BEARINGS, Surfaces
from pantheon360.render.reproject import Reprojector

STEP = 2 * np.pi / BEARINGS
HALF_VIEW = round(np.radians(35) / STEP)  # bearings
NEAR_WALL, PROBE_SPACING = 0.9, 0.3  # shares of the scene's depth
PROBE_WIDTH = BEARINGS // 2  # pixels
PROBE_ROWS = slice(PROBE_WIDTH // 6, PROBE_WIDTH // 3)  # 30° above and below the horizon
# For each second of a picture that is wholly so.
WALL_COST, BLANK_COST, UNSEEN_COST = 240.0, 5.0, 60.0


class ViewCosts:
    def __init__(self, photos: list[View], routes: list[Curve], surfaces: Surfaces, depth: float) -> None:
        """For a walk past `photos` along `routes`. `depth` is the scene's, in metres."""
        self._surfaces, self._near = surfaces, NEAR_WALL * depth
        self._spots = np.array([photo.pose[:3, 3] for photo in photos])
        details = _across_view(np.array([surfaces.detail(photo) for photo in photos])) + 1e-9
        self._blankness = (1 - details / details.mean(1, keepdims=True)).clip(0)
        between = [curve.positions(2 + int(curve.length / (PROBE_SPACING * depth)))[1:-1] for curve in routes]
        self._probes = np.vstack([self._spots, *between])
        self._unseen = _across_view(_unseen_shares(photos, self._probes))

    def at(self, position: Floats) -> Floats:
        """[BEARINGS] for each second at `position` [3]."""
        nearness = _across_view(1 - self._surfaces.room_around(position, self._near) / self._near)
        photo, probe = (np.linalg.norm(places - position, axis=1).argmin() for places in (self._spots, self._probes))
        return (
            WALL_COST * nearness**3 + BLANK_COST * self._blankness[photo] ** 2 + UNSEEN_COST * self._unseen[probe] ** 2
        )


def _unseen_shares(photos: list[View], positions: Floats) -> Floats:
    """[N, BEARINGS] near the horizon at `positions` [N, 3]. Where a wall is unseen, the points show only open space."""
    renderer = Reprojector(Cache(photos), PROBE_WIDTH, CPU)  # so that every machine of a farm plans the same tour
    poses = level_poses(positions, np.full(len(positions), np.pi))  # the first column then looks along +Y
    shares = [1 - renderer.render(pose).seen[PROBE_ROWS].mean(0) for pose in poses]
    return np.repeat(shares, BEARINGS // PROBE_WIDTH, axis=1)


def _across_view(values: Floats) -> Floats:
    """`values` [..., BEARINGS] averaged over the picture at each heading, its middle counting most."""
    return ndimage.gaussian_filter1d(values, HALF_VIEW / 2, mode="wrap")
