"""A street as a mapping car photographs it: panoramas 10 m apart, among cars that come and go."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from .furniture import car
from .place import Frame, Place, Solid
from .streets import build_street

PHOTOS = 10
SPACING = 10.0  # metres
OWN_LANE, OTHER_LANE = -1.1, 1.4  # metres from the centre line
NEAREST, FARTHEST = 6.0, 14.0  # metres from the camera to a car in its own lane


def build_drive(place: Place, rng: Generator, photos: int) -> None:
    build_street(place, rng, photos)
    place.spots = [np.array([SPACING * (n + 1), rng.normal(OWN_LANE, 0.1), place.camera_height]) for n in range(photos)]
    place.passing = {number: _traffic(place, spot[0], rng) for number, spot in enumerate(place.spots)}


def _traffic(place: Place, camera: float, rng: Generator) -> list[Solid]:
    """The cars around a camera that is `camera` metres along the street: one ahead or behind, and one oncoming."""
    moment = replace(place, solids=[])
    road = Frame(moment, np.array([camera, 0, 0]))
    car(road.moved(rng.choice([-1, 1]) * rng.uniform(NEAREST, FARTHEST), OWN_LANE), rng)
    car(road.moved(rng.uniform(-FARTHEST, FARTHEST), OTHER_LANE, turn=np.pi), rng)
    return moment.solids
