"""The sweep's places with the single-view network's fittings, and with mirrors and screens."""

import numpy as np
from numpy.random import Generator

from ..quality.furniture import BLACK
from ..quality.place import Frame, Label, Material, Place
from ..single_view_training.decor import add_fittings, find_patterns
from ..sweep_training.furnishings import any_colour
from ..sweep_training.places import one_room, varied_interior

CLOSE_SHARE = 0.1  # of the places, whose photos are a step or two apart
CLEARANCE = 0.3  # metres around a camera and its tripod


def fitted_interior(rng: Generator) -> Place:
    place = (one_room if rng.random() < CLOSE_SHARE else varied_interior)(rng)
    bare = len(place.solids)
    add_fittings(place, find_patterns(place, rng), rng)
    _hang_glass(place, rng)
    tripods = np.concatenate([np.linspace(spot, spot - (0, 0, place.camera_height - 0.4), 5) for spot in place.spots])
    place.solids[bare:] = [
        each
        for each in place.solids[bare:]
        if np.linalg.norm(tripods - tripods.clip(*each.bounds), axis=1).min() > CLEARANCE
    ]
    return place


def _hang_glass(place: Place, rng: Generator) -> None:
    """What a mirror or a screen reflects is to lie on it."""
    for wall in [each for each in place.solids if each.label == Label.WALL and each.half[2] > 1 and each.half[0] > 0.6]:
        if rng.random() < 0.2:
            half, rise = min(rng.uniform(0.25, 0.8), wall.half[0] - 0.15), rng.uniform(0.25, 0.65)
            frame = Frame(place, wall.centre, wall.yaw).moved(rng.uniform(-1, 1) * (wall.half[0] - half), wall.half[1])
            mirror, depth = rng.random() < 0.6, rng.uniform(0.025, 0.07)
            glass = Material((0.05,) * 3, gloss=rng.uniform(0.6, 0.9) if mirror else rng.uniform(0.03, 0.12))
            rim = Material(any_colour(rng)) if mirror else BLACK
            for border, front, material in ((rng.uniform(0, 0.06), depth, rim), (0, depth + 0.002, glass)):
                frame.add((-half - border, half + border), (0, front), (-rise - border, rise + border), material)
