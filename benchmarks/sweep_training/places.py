"""Interiors more varied than the quality benchmark's, so that nothing is learned from their tidiness."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from pantheon360.arrays import Floats

from ..quality import floor_plans, furniture, textures
from ..quality.floor_plans import Room
from ..quality.interiors import LAMP, Interior, Wall
from ..quality.place import Frame, Material, Place

CLEARANCE = 0.45  # metres between a camera and anything near its height
FREE_STANDING = (furniture.TABLE, furniture.DESK, furniture.SOFA, furniture.BED, furniture.CHAIR, furniture.PLANT)


def varied_place(rng: Generator) -> Place:
    place, office = Place(rng.triangular(1.0, 1.6, 1.8)), bool(rng.random() < 0.3)
    place.textured(textures.mottled(rng, (0.5,) * 3, 0.06, 1.3))
    rooms, doorways = (floor_plans.office if office else floor_plans.home)(rng, int(rng.integers(2, 5)))
    scale = 0.8 + rng.exponential(0.25)
    for room in rooms:
        room.bounds = room.bounds * scale
    doorways = [
        replace(each, centre=each.centre * scale, width=each.width * scale ** rng.random()) for each in doorways
    ]
    floor_plans.choose_spots(place, doorways, rng)
    spacing = rng.uniform(1.2, 4)
    for room in rng.choice(np.array(rooms), 12):
        spot = np.append(rng.uniform(room.bounds[0] + 0.6, room.bounds[1] - 0.6), room.level + place.camera_height)
        if len(place.spots) < 8 and np.linalg.norm(np.subtract(place.spots, spot), axis=1).min() > spacing:
            place.add_spot(spot, None)
    interior = VariedInterior(place, rooms, doorways, rng, office)
    interior.height = 2.35 + rng.exponential(0.5)
    interior.walked = np.vstack([interior.walked, np.array(place.spots)[:, :2]])
    interior.floors[int(rng.integers(3))] = interior.material()
    interior.build()
    return place


class VariedInterior(Interior):
    def material(self) -> Material:
        rng, kind = self.rng, self.rng.random()
        gloss = float(rng.choice([0, 0, 0, 0.03, 0.08, 0.2]))
        colour = textures.paint(rng) * rng.uniform(0.3, 1.3) if rng.random() < 0.6 else np.full(3, rng.uniform(0.1, 1))
        if kind < 0.55:
            return Material(colour, gloss=gloss)
        if kind < 0.8:
            return replace(self.stock.wood if kind < 0.7 else self.stock.weave, colour=1.3 * colour, gloss=gloss)
        texture = textures.mottled(rng, colour, rng.uniform(0.02, 0.2), rng.uniform(0.8, 1.5))
        if kind < 0.93:
            texture = textures.tiles(rng, texture, *rng.integers(1, 12, 2), rng.uniform(0, 0.2))
        return self.place.textured(texture, rng.uniform(1, 4), gloss)

    def _furnish(self, room: Room, walls: list[Wall]) -> None:
        super()._furnish(room, walls)
        rng, density = self.rng, self.rng.uniform(0.3, 2)
        materials = [self.material() for _ in range(5)]
        for wall in walls:
            for _ in range(rng.poisson(0.55 * density * wall.length)):
                with self._unless_in_the_way():
                    self._fit_to_wall(wall, materials[rng.integers(5)])
        for _ in range(rng.poisson(0.3 * density * np.ptp(room.bounds, axis=0).prod())):
            turn = rng.integers(4) * np.pi / 2 if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
            frame = Frame(self.place, np.append(rng.uniform(*room.bounds), room.level), turn)
            with self._unless_in_the_way():
                self._stand_free(frame, materials[rng.integers(5)])

    @contextmanager
    def _unless_in_the_way(self) -> Iterator[None]:
        """Take out what the block builds, if it blocks a camera or a walk."""
        first = len(self.place.solids)
        yield
        cameras: Floats = np.array(self.place.spots)
        walked = np.concatenate([np.linspace(cameras[a], cameras[b], 20) for a, b in self.place.steps])
        for low, high in (each.bounds for each in self.place.solids[first:]):
            near = np.linalg.norm((cameras - cameras.clip(low, high)) * (1, 1, 0.35), axis=1).min() < CLEARANCE
            if (near and low[2] < cameras[0, 2] + 0.5) or (walked == walked.clip(low, high)).all(1).any():
                del self.place.solids[first:]
                return

    def _fit_to_wall(self, wall: Wall, material: Material) -> None:
        rng, top = self.rng, self.height
        start, width = rng.uniform(0, wall.length - 0.3), rng.uniform(0.4, 2.5)
        span, whole = (start, min(start + width, wall.length)), (0, wall.length)
        x, depth, z = [
            (span, rng.uniform(0.3, 0.7), (0, rng.uniform(0.4, 1.1))),  # counter
            (span, rng.uniform(0.3, 0.7), (0, rng.uniform(1.7, top))),  # wardrobe or pier
            (span, rng.uniform(0.2, 0.4), (1.45, rng.uniform(2, top))),  # wall cabinet
            (span, rng.uniform(0.2, 0.45), rng.uniform(0.3, 1.9) + np.array([0, rng.uniform(0.03, 0.3)])),  # shelf
            (span, rng.uniform(0.01, 0.15), np.sort(rng.uniform(0, 2.2, 2))),  # panel or screen
            ((start, start + 0.9), 0.03, (0, 2.05)),  # shut door
            ((start, start + rng.uniform(0.04, 0.2)), rng.uniform(0.5, 1.5), (0, rng.uniform(2, top))),  # partition
            (whole, rng.uniform(0.1, 1.0), (top - rng.uniform(0.08, 0.35), top)),  # soffit
            (whole, 0.01, (0, rng.uniform(0.1, 1.2))),  # dado
        ][rng.integers(9)]
        if z[0] > 2 or wall.is_free(*x, z[1]):
            wall.frame.add(x, (0, depth), z, replace(material, gloss=0.6) if rng.random() < 0.04 else material)
            if z[1] < 1.9 and depth > 0.2:
                furniture.clutter(wall.frame.moved(float(np.mean(x)), 0, z[1]), x[1] - x[0], depth, self.stock)

    def _stand_free(self, frame: Frame, material: Material) -> None:
        rng, top, kind = self.rng, self.height, self.rng.random()
        x, y = rng.uniform(0.15, 1.1), rng.uniform(0.15, 0.5)
        if kind < 0.4:
            piece = FREE_STANDING[rng.integers(len(FREE_STANDING))]
            piece.build(frame, piece, self.stock, rng)
        elif kind < 0.6:  # an island, a crate or a heap
            height = rng.uniform(0.25, 1.15)
            frame.add((-x, x), (-y, y), (0, height), material, shape=int(rng.random() < 0.25))
            furniture.clutter(frame.moved(0, -y, height), 2 * x, 2 * y, self.stock)
        elif kind < 0.67:  # a pillar
            frame.add((-y / 2, y / 2), (-y / 2, y / 2), (0, top), material)
        elif kind < 0.74:  # a beam
            frame.add((-4 * x, 4 * x), (-y / 3, y / 3), (top - rng.uniform(0.05, 0.35), top), material)
        elif kind < 0.8:  # a hanging lamp
            frame.ball((0, 0, rng.uniform(1.9, top)), (y * 0.7, y * 0.7, 0.12), material)
        elif kind < 0.92:  # a light or a vent
            frame.add((-x / 2, x / 2), (-y / 2, y / 2), (top - 0.01, top), LAMP if kind < 0.86 else material)
        else:  # a mat
            frame.add((-x, x), (-2 * y, 2 * y), (0, 0.01), material)
