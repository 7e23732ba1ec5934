"""Finding the floor, the walls and the ceiling in a photo's distances."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats

MOST_PLANES = 7  # with the floor
SURVEY_WIDTH = 256  # pixels around the sphere, at which planes are found
FLATNESS = 0.06  # share of its distance by which a surface may be off its plane
CANDIDATES = 150  # tangent planes, among which walls and the ceiling are looked for
TRIANGLE = np.array([[0, 0, 3], [0, 3, 0]])  # the rows and the columns of the pixels that give one
LEAST_SHARE = 0.01  # of the sphere


@dataclass(frozen=True)
class Plane:
    axes: Floats  # [3, 3] from the photo's axes to the plan's right, its down and the way to the plane
    distance: float  # metres


def facing(normal: Floats, up: Floats, distance: float) -> Plane:
    """The plane that lies along the unit `normal` [3]. On a wall, the plan's rows are level."""
    right = sphere.normalized(np.cross(up, normal if abs(normal @ up) < 0.5 else np.eye(3)[np.abs(up).argmin()]))
    return Plane(np.array([right, np.cross(right, normal), normal], np.float32), distance)


def floor_height(drops: Floats, areas: Floats) -> float:
    """The lowest level that much of the view lies on, from how far points [N] lie below the camera, in metres."""
    logs = np.log(drops.astype(float))
    bins = ((logs - logs.min()) / (FLATNESS / 2)).astype(int)
    votes = np.convolve(np.bincount(bins, areas), [1, 2, 1])
    peaks = np.flatnonzero((votes >= 0.4 * votes.max()) & (votes >= np.roll(votes, 1)))
    return float(np.median(drops[np.abs(bins + 1 - peaks[-1]) <= 1]))


def large_planes(inverse: Floats, up: Floats) -> Iterator[tuple[Plane, Floats]]:
    """Upright planes and ceilings, the largest first, each with the rays [N, 3] that meet it."""
    rays, random = sphere.ray_grid(SURVEY_WIDTH), np.random.default_rng(0)
    # On a plane, inverse distance is linear in the ray.
    rows = np.arccos(random.uniform(-0.9, 0.9, (CANDIDATES, 1))) / np.pi * len(rays) + TRIANGLE[0]
    corners = rows.astype(int), (random.integers(SURVEY_WIDTH, size=(CANDIDATES, 1)) + TRIANGLE[1]) % SURVEY_WIDTH
    tangents = np.linalg.solve(rays[corners], inverse[corners][..., None])[..., 0]
    even = np.diff(np.floor(np.arange(SURVEY_WIDTH + 1) * sphere.solid_angles(SURVEY_WIDTH) / 2))[::2] > 0
    rays, inverse = rays[::2][even], inverse[::2][even]
    rises, level = sphere.normalized(tangents) @ up, np.outer(up, up)
    kinds = np.where(rises[:, None, None] > 0.7, level, np.eye(3) - level)[rises > -0.7]
    tangents = np.einsum("cij,cj->ci", kinds, tangents[rises > -0.7]).astype(np.float32)
    met = np.abs(tangents @ rays.T - inverse) < FLATNESS / 2 * inverse
    for _ in range(MOST_PLANES - 1):
        if (sizes := np.count_nonzero(met, 1)).max(initial=0) < LEAST_SHARE * len(rays):
            return
        best = sizes.argmax()
        fitted = np.linalg.lstsq(rays[met[best]] @ kinds[best], inverse[met[best]], rcond=1e-4)[0]
        on = np.abs(rays @ fitted - inverse) < FLATNESS * inverse
        met &= ~(on | met[best])
        if on.any():
            yield facing(sphere.normalized(fitted), up, 1 / float(np.linalg.norm(fitted))), rays[on]
