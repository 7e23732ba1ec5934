"""Places more varied than the quality benchmark's, so that nothing is learned from their tidiness."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from pantheon360.arrays import Floats

from ..quality import floor_plans, textures
from ..quality.floor_plans import Doorway, Room
from ..quality.furniture import Stock
from ..quality.interiors import DOOR_HEIGHT, LAMP, Interior, Wall
from ..quality.place import Frame, Label, Material, Place
from ..quality.streets import build_street
from .furnishings import Workshop, any_colour, bush, railing

CLEARANCE = 0.45  # metres between a camera and anything near its height
MOST_PHOTOS = 6


def varied_interior(rng: Generator) -> Place:
    place, office = Place(rng.triangular(1.0, 1.6, 1.8)), bool(rng.random() < 0.35)
    place.textured(textures.mottled(rng, (0.5,) * 3, 0.04, 1.3))
    plan = floor_plans.office if office else floor_plans.home
    rooms, doorways = plan(rng, int(rng.integers(3, 9) if office else rng.integers(2, 5)))
    scale = 0.8 + rng.exponential(0.3)
    for room in rooms:
        room.bounds = room.bounds * scale
    doorways = [replace(each, centre=each.centre * scale, width=_wider(each, scale, rng)) for each in doorways]
    floor_plans.choose_spots(place, doorways[: rng.integers(1, 3)], rng)
    spacing = rng.uniform(1.3, 4.5)
    for room in rng.choice(np.array([rooms[0], *(each for each in rooms if each.spots)]), 16):
        spot = np.append(rng.uniform(room.bounds[0] + 0.6, room.bounds[1] - 0.6), room.level + place.camera_height)
        if len(place.spots) < MOST_PHOTOS and np.linalg.norm(np.subtract(place.spots, spot), axis=1).min() > spacing:
            place.add_spot(spot, None)
    VariedInterior(place, rooms, doorways, rng, office).build()
    return place


def one_room(rng: Generator) -> Place:
    """Photos a step or two apart, among plants."""
    place = Place(rng.triangular(1.0, 1.6, 1.8))
    place.textured(textures.mottled(rng, (0.5,) * 3, 0.04, 1.3))
    rooms, doorways = floor_plans.home(rng, 3)
    room, step = max(rooms, key=lambda each: np.ptp(each.bounds, axis=0).prod()), rng.uniform(0.6, 1.5)
    low, high = room.bounds + np.array([[0.7], [-0.7]])
    spots = rng.uniform(low, high, (1, 2))
    for spot in rng.uniform(low, high, (200, 2)):
        if len(spots) < MOST_PHOTOS and step < np.linalg.norm(spots - spot, axis=1).min() < 1.4 * step:
            spots = np.vstack([spots, spot])
    for number, spot in enumerate(spots):
        room.spots.append(place.add_spot(np.append(spot, room.level + place.camera_height), 0 if number else None))
    (interior := VariedInterior(place, rooms, doorways, rng, False)).build()
    interior.add_plants(room)
    return place


def varied_street(rng: Generator) -> Place:
    """Photos from 2 to 9 m apart, among trees, bushes and railings."""
    place = Place(rng.uniform(1.3, 2.1))
    place.textured(textures.mottled(rng, (0.5,) * 3, 0.06, 1.3))
    build_street(place, rng, MOST_PHOTOS)
    stock, step = Stock(place, rng), rng.uniform(2, 9)
    place.spots = [np.array([10 + step * number, *spot[1:]]) for number, spot in enumerate(place.spots)]
    for x in rng.uniform(0, 20 + 3 * step, rng.integers(4, 14)):
        frame, kind = Frame(place, np.array([x, rng.choice([-1, 1]) * rng.uniform(3.5, 8), 0])), rng.random()
        if kind < 0.75:
            radius = rng.uniform(0.5, 2)
            bush(frame, stock, radius, radius + (rng.uniform(1.5, 3) if kind < 0.5 else -0.2))
        else:
            railing(frame.moved(0, turn=rng.normal(0, 0.3)), rng)
    return place


def _wider(doorway: Doorway, scale: float, rng: Generator) -> float:
    """Metres. Some rooms open widely into each other."""
    low, high = np.array([room.bounds[:, doorway.axis] for room in doorway.rooms]).T
    middle = scale * doorway.centre[doorway.axis]
    widest = 2 * min(middle - low.max(), high.min() - middle) - 0.35
    return widest if rng.random() < 0.3 else doorway.width * scale ** rng.random()


class VariedInterior(Interior):
    def __init__(self, place: Place, rooms: list[Room], doorways: list[Doorway], rng: Generator, office: bool) -> None:
        super().__init__(place, rooms, doorways, rng, office)
        self.height = 2.35 + rng.exponential(0.5)
        self.walked = np.vstack([self.walked, np.array(place.spots)[:, :2]])
        self.patterns = [self._pattern() for _ in range(5)] + [self.stock.weave, self.stock.picture()]
        self.floors = [self._floor(each) for each in self.floors]
        self.trim = self.trim if rng.random() < 0.5 else Material(any_colour(rng))

    def _pattern(self) -> Material:
        rng = self.rng
        contrast, slope, stretch = rng.exponential(0.07), rng.uniform(0.7, 1.5), rng.choice([1, 1, 8])
        texture = textures.mottled(rng, (0.85,) * 3, contrast, slope, stretch)
        if rng.random() < 0.4:
            texture = textures.tiles(rng, texture, *rng.integers(1, 12, 2), rng.uniform(0, 0.15))
        return self.place.textured(texture, rng.uniform(1, 4))

    def _floor(self, usual: Material) -> Material:
        rng, kind, gloss = self.rng, self.rng.random(), float(self.rng.choice([0, 0, 0.015, 0.04]))
        if kind < 0.35:
            return replace(usual, colour=np.full(3, rng.uniform(0.45, 1.25)), gloss=gloss)
        plain = Material() if kind < 0.6 else self.patterns[rng.integers(5)]
        return replace(plain, colour=np.clip(any_colour(rng), 0.2, 0.85), gloss=gloss)

    def _room(self, room: Room) -> None:
        # The benchmark's living rooms and bedrooms have loud rugs, which few real ones have.
        room.use = room.use if self.rng.random() < 0.2 else str(self.rng.choice(["kitchen", "study", "hall"]))
        super()._room(room)

    def _furnish(self, room: Room, walls: list[Wall]) -> None:
        rng, workshop = self.rng, Workshop(self.stock, self.patterns, self.rng)
        density, (low, high) = rng.uniform(0.3, 2) if room.spots else 0.4, room.bounds
        density *= 0.3 if self.office and room is self.rooms[0] else 1
        for wall in walls:
            for _ in range(rng.poisson(0.35 * wall.length)):
                with self._unless_in_the_way():
                    self._fit_to_wall(wall, workshop)
            for along in rng.uniform(0.3, wall.length - 0.3, rng.poisson(0.45 * density * wall.length)):
                if wall.is_free(along - 0.4, along + 0.4, 0.8):
                    with self._unless_in_the_way():
                        workshop.any_piece(wall.frame.moved(along, rng.uniform(0.25, 0.5), turn=np.pi))
        for number in range(rng.poisson(min(0.35 * density * (high - low).prod(), 30))):
            turn = rng.integers(4) * np.pi / 2 if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
            frame = Frame(self.place, np.append(rng.uniform(low + 0.5, high - 0.5), room.level), turn)
            with self._unless_in_the_way():
                if number % 2:
                    workshop.any_piece(frame)
                else:
                    self._fixture(frame, workshop.usual())

    def add_plants(self, room: Room) -> None:
        for spot in self.rng.uniform(room.bounds[0] + 0.3, room.bounds[1] - 0.3, (3, 2)):
            with self._unless_in_the_way():
                frame = Frame(self.place, np.append(spot, room.level))
                bush(frame, self.stock, self.rng.uniform(0.15, 0.45), self.rng.uniform(0.6, 1.5))

    @contextmanager
    def _unless_in_the_way(self) -> Iterator[None]:
        """Take out what the block builds, if it blocks a camera or the view along a walk."""
        first = len(self.place.solids)
        yield
        cameras: Floats = np.array(self.place.spots)
        walked = np.concatenate([np.linspace(cameras[a], cameras[b], 20) for a, b in self.place.steps])
        for low, high in (each.bounds for each in self.place.solids[first:]):
            near = np.linalg.norm((cameras - cameras.clip(low, high)) * (1, 1, 0.2), axis=1).min() < CLEARANCE
            standing = high[2] > cameras[0, 2] - self.place.camera_height + 0.05 and low[2] < cameras[0, 2] + 0.5
            if (near and standing) or (walked == walked.clip(low, high)).all(1).any():
                del self.place.solids[first:]
                return

    def _fit_to_wall(self, wall: Wall, workshop: Workshop) -> None:
        rng, top, material = self.rng, self.height, workshop.usual()
        start, width = rng.uniform(0, wall.length - 0.3), rng.uniform(0.4, 2.5)
        span, whole = (start, min(start + width, wall.length)), (0, wall.length)
        x, depth, z, like_the_wall = [
            (span, rng.uniform(0.1, 1.2), (0, top), 0.8),  # pier
            (span, rng.uniform(0.2, 0.4), (1.45, rng.uniform(2, top)), 0),  # wall cabinet
            (span, rng.uniform(0.2, 0.45), rng.uniform(0.3, 1.9) + np.array([0, rng.uniform(0.03, 0.3)]), 0),  # shelf
            (span, rng.uniform(0.01, 0.15), np.sort(rng.uniform(0, 2.2, 2)), 0),  # panel or screen
            ((start, start + 0.9), 0.03, (0, DOOR_HEIGHT), 0),  # shut door
            ((start, start + rng.uniform(0.04, 0.2)), rng.uniform(0.5, 2), (0, rng.uniform(2, top)), 0.5),  # partition
            (whole, rng.uniform(0.1, 1.0), (top - rng.uniform(0.08, 0.35), top), 0.8),  # soffit
            (whole, 0.01, (0, rng.uniform(0.1, 1.2)), 0),  # dado
        ][rng.integers(8)]
        if z[0] > 2 or wall.is_free(*x, z[1]):
            material = Material((0.87,) * 3) if rng.random() < like_the_wall else material
            wall.frame.add(x, (0, depth), z, replace(material, gloss=0.6) if rng.random() < 0.04 else material)
            if z[1] < 1.9 and depth > 0.2:
                workshop.things(wall.frame.moved(float(np.mean(x)), depth / 2, z[1]), (x[1] - x[0]) / 2, depth / 2)

    def _casing(self, frame: Frame, left: float, right: float, bottom: float, top: float) -> None:
        super()._casing(frame, left, right, bottom, top)
        if not bottom and right - left < 1.3 and self.rng.random() < 0.35:
            with self._unless_in_the_way():
                leaf = frame.moved(left, 0.03, turn=self.rng.uniform(1.3, 2.6))
                leaf.add((0, right - left), (0, 0.04), (0, top), self.trim)

    def _fixture(self, frame: Frame, material: Material) -> None:
        rng, top, kind = self.rng, self.height, self.rng.random()
        x, y = rng.uniform(0.15, 1.1), rng.uniform(0.15, 0.5)
        if kind < 0.1:  # a pillar
            frame.add((-y / 2, y / 2), (-y / 2, y / 2), (0, top), material)
        elif kind < 0.18:  # a stretch of wall
            frame.add((-1.5 * x, 1.5 * x), (-0.05, 0.05), (0, top), Material((0.87,) * 3), Label.WALL)
        elif kind < 0.3:  # a beam or a duct
            frame.add((-4 * x, 4 * x), (-y / 3, y / 3), (top - rng.uniform(0.05, 0.35), top), material)
        elif kind < 0.45:  # a hanging lamp
            frame.ball((0, 0, rng.uniform(1.9, top)), (y * 0.7, y * 0.7, 0.12), material)
        elif kind < 0.9:  # a light or a vent
            frame.add((-x / 2, x / 2), (-y / 2, y / 2), (top - 0.01, top), LAMP if kind < 0.7 else material)
        else:  # a rug
            frame.add((-1.5 * x, 1.5 * x), (-3 * y, 3 * y), (0, 0.01), replace(material, gloss=0))
