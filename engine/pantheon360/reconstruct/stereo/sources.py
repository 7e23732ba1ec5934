"""View selection: which other photos each one is matched against."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.geometry.visibility import neighbours

WIDTH = 64
CANDIDATES = 12  # nearest photos
LEAST_PARALLAX, MOST_PARALLAX = 0.1, 1.0  # as shares of the distance: less measures little, and more matches little
LEAST_SHARED = 0.25  # of the sphere
HIDDEN = 0.1  # what a surface counts for behind the other's layout, which shuts doors that are open


def choose_sources(inverses: list[Floats], poses: Floats, linked: list[list[int]], count: int) -> list[list[int]]:
    """For each photo, the `count` others that see most of it well, by rough `inverses` [h, w] in 1/m.

    One in another room is taken only if it is `linked`: rooms look so alike that they would match through the wall.
    """
    rays, areas = sphere.ray_grid(WIDTH), sphere.solid_angles(WIDTH)
    chosen = []
    for view, others in enumerate(neighbours(poses, CANDIDATES)):
        own, merits = sphere.look_up(inverses[view], rays), {}
        for other in others:
            motion = sphere.relative(poses[view], poses[other])
            points = sphere.rotate(rays, motion[:3, :3]) + own[..., None] * motion[:3, 3]
            lengths = np.linalg.norm(points, axis=-1)
            seen = np.where(sphere.look_up(inverses[other], points) * lengths < 1.3 * own + 1e-6, 1, HIDDEN)
            parallax = np.linalg.norm(motion[:3, 3]) * own / np.minimum(lengths, 1)
            quality = areas * np.minimum(parallax / LEAST_PARALLAX, 1) * np.exp(-parallax / MOST_PARALLAX)
            shared = np.average(seen == 1, weights=areas + 0 * own)
            merits[other] = other in linked[view] or shared > LEAST_SHARED, (seen * quality).sum()
        ranked = sorted(others, key=merits.__getitem__, reverse=True)[:count]
        chosen.append([other for other in ranked if merits[other][0]] or ranked[:1])
    return chosen
