"""A floor plan built and furnished."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from pantheon360.arrays import Floats

from . import textures
from .floor_plans import RISER, Doorway, Room
from .furniture import BLACK, CONTENTS, WHITE, Stock, tree
from .place import Frame, Label, LitRoom, Material, Place

HALF_WALL = 0.06  # metres: each room builds its own half of a wall
DOOR_HEIGHT = 2.05
LAMP = Material(glow=8)


@dataclass
class Wall:
    frame: Frame  # on the floor, at the start of its inner face
    length: float  # metres
    taken: list[tuple[float, float, float]]  # start, end, and the height above which nothing more fits

    def is_free(self, start: float, end: float, height: float) -> bool:
        return not any(start < right and end > left and height > top for left, right, top in self.taken)


class Interior:
    def __init__(self, place: Place, rooms: list[Room], doorways: list[Doorway], rng: Generator, office: bool) -> None:
        self.place, self.rooms, self.doorways, self.rng, self.office = place, rooms, doorways, rng, office
        self.stock, self.height = Stock(place, rng), rng.uniform(2.65, 3.0)
        self.trim = WHITE if rng.random() < 0.5 else replace(self.stock.wood, colour=(0.6, 0.55, 0.55))
        self.ceiling = WHITE
        if office:
            self.ceiling = place.textured(textures.tiles(rng, textures.mottled(rng, (0.9,) * 3, 0.01), 6, 6, 0.01), 3.6)
        planks = textures.mottled(rng, np.multiply((0.62, 0.47, 0.33), rng.uniform(0.7, 1.2)), 0.09, 1.0, 8)
        stone = textures.mottled(rng, (0.75, 0.73, 0.68), 0.035, 1.2)
        self.floors = [
            place.textured(textures.tiles(rng, planks, 28, 3, 0.08, 0.37), 4, 0.03),
            place.textured(textures.tiles(rng, stone, 8, 8, 0.02), 4, 0.06),
            place.textured(textures.mottled(rng, 0.5 * textures.paint(rng) + 0.25, 0.05, 0.7), 4),
        ]
        self.walked = np.concatenate([np.linspace(place.spots[a], place.spots[b], 30) for a, b in place.steps])[:, :2]
        self.style = int(rng.integers(2**31))

    def build(self) -> None:
        for room in self.rooms:
            self._room(room)
        self._garden()

    def _style(self, room: Room, part: int) -> Generator:
        """The same choices for all rooms of one use."""
        return np.random.default_rng([self.style, zlib.crc32(room.use.encode()), part])

    def _room(self, room: Room) -> None:
        style, (low, high) = self._style(room, 0), room.bounds
        frame, size = Frame(self.place, np.array([*low, room.level])), high - low
        floor = self.floors[style.integers(3)]
        frame.add((0, size[0]), (0, size[1]), (-1, 0), floor, Label.FLOOR)
        frame.add((0, size[0]), (0, size[1]), (self.height, self.height + 0.7), self.ceiling, Label.CEILING)
        counts = np.maximum(1, np.rint(size / 2.6)).astype(int)
        lamps = [(np.add(cell, 0.5) / counts * size) for cell in np.ndindex(*counts)]
        for x, y in lamps:
            half = 0.28 if self.office else 0.07
            frame.add((x - half, x + half), (y - half, y + half), (self.height - 0.02, self.height), LAMP)
        lit = np.array([[*low, room.level - 0.3], [*high, room.level + self.height + 0.3]])
        positions = np.array([frame.to_world((x, y, self.height - 0.5)) for x, y in lamps])
        self.place.rooms.append(LitRoom(lit, positions, self.rng.uniform(0.7, 1.3)))

        colour, walls = 0.72 + 0.28 * textures.paint(style), []
        for side, corner in enumerate(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size):
            start = frame.moved(*corner, turn=side * np.pi / 2).moved(HALF_WALL, HALF_WALL)
            walls.append(Wall(start, size[side % 2] - 2 * HALF_WALL, []))
            accent = style.random() < 0.15
            self._wall(room, walls[-1], Material(textures.paint(style) if accent else colour), floor)
        self._furnish(room, walls)
        for wall in walls:
            self._hang(wall)
        if room.use in ("living", "bedroom") and style.random() < 0.7:
            centre, half = size / 2, size * style.uniform(0.18, 0.27, 2)
            rug = replace(self.stock.picture(), colour=(0.85,) * 3)
            frame.add(*np.transpose([centre - half, centre + half]), (0, 0.008), rug, Label.FLOOR)

    def _wall(self, room: Room, wall: Wall, paint: Material, floor: Material) -> None:
        frame, openings = wall.frame, []
        for doorway in self.doorways:
            x, y = _local(frame, doorway.centre)
            if any(room is each for each in doorway.rooms) and abs(y + HALF_WALL) < 1e-6:
                sill = max(each.level for each in doorway.rooms) - room.level
                left, right = x - doorway.width / 2, x + doorway.width / 2
                openings.append((left, right, sill, sill + DOOR_HEIGHT))
                wall.taken.append((left - 0.2, right + 0.2, 0))
                for stair in range(round(sill / RISER)):
                    frame.add((left, right), (0.26 * stair, 0.26 * (stair + 1)), (0, sill - RISER * stair), floor)
        outside = [frame.to_world((x, -0.3, 0))[:2] for x in np.linspace(0, wall.length, 9)]
        is_outer = not any(_inside(point, other.bounds) for point in outside for other in self.rooms)
        if is_outer and self.rng.random() < 0.7:
            half = min(self.rng.uniform(0.5, 1.1), wall.length / 2 - 0.5)
            x = self.rng.uniform(half + 0.4, wall.length - half - 0.4)
            openings.append((x - half, x + half, 0.9, 2.2))
            wall.taken.append((x - half - 0.4, x + half + 0.4, 0.9))
            self._window(frame.moved(x), half)
        start, behind = -HALF_WALL, (-HALF_WALL, 0)
        for left, right, bottom, top in [*sorted(openings), (wall.length + HALF_WALL,) * 2 + (0, 0)]:
            frame.add((start, left), behind, (0, self.height), paint, Label.WALL)
            frame.add((start, right if bottom else left), (0, 0.015), (0, 0.09), self.trim)
            if right > left:
                frame.add((left, right), behind, (0, bottom - 0.001), paint, Label.WALL)
                frame.add((left, right), behind, (top, self.height), paint, Label.WALL)
                self._casing(frame, left, right, bottom, top)
            start = right

    def _casing(self, frame: Frame, left: float, right: float, bottom: float, top: float) -> None:
        depth = (-HALF_WALL, 0.02)
        for x in ((left - 0.07, left + 0.01), (right - 0.01, right + 0.07)):
            frame.add(x, depth, (bottom, top - 0.01), self.trim)
        frame.add((left - 0.07, right + 0.07), depth, (top - 0.01, top + 0.07), self.trim)
        frame.add((right + 0.15, right + 0.23), (0, 0.01), (1.1, 1.18), Material((0.7,) * 3))

    def _window(self, frame: Frame, half: float) -> None:
        frame.add((-0.025, 0.025), (-0.05, -0.01), (0.9, 2.2), self.trim)
        frame.add((-half - 0.08, half + 0.08), (-HALF_WALL, 0.07), (0.87, 0.91), self.trim)
        if not self.office:
            cloth = self.stock.cloth(self.rng)
            for fold in range(5):
                shaded = replace(cloth, colour=np.multiply(cloth.colour, 1 - 0.15 * (fold % 2)))
                for side in (-1, 1):
                    x = side * (half + 0.07 * np.array([fold, fold + 1]))
                    frame.add(x, (0.08, 0.14 - 0.03 * (fold % 2)), (0.1, 2.4), shaded)

    def _furnish(self, room: Room, walls: list[Wall]) -> None:
        footprints: list[Floats] = []
        for number, piece in enumerate(CONTENTS[room.use], 1):
            style = self._style(room, number)
            for side, share in zip(style.integers(4, size=30), style.random(30), strict=True):
                wall = walls[side]
                x = piece.width / 2 + share * (wall.length - piece.width)
                frame = wall.frame.moved(x, 0.02)
                corners = [frame.to_world((piece.x[0], 0, 0)), frame.to_world((piece.x[1], piece.depth, 0))]
                low, high = footprint = np.sort(corners, 0)[:, :2]
                if (
                    piece.width < wall.length
                    and wall.is_free(x + piece.x[0], x + piece.x[1], piece.height)
                    and np.linalg.norm(self.walked - self.walked.clip(low, high), axis=1).min() > 0.45
                    and not any((low < other[1]).all() and (high > other[0]).all() for other in footprints)
                ):
                    piece.build(frame, piece, self.stock, style)
                    footprints.append(footprint)
                    if piece.height > 1.25:
                        wall.taken.append((x + piece.x[0], x + piece.x[1], 0))
                    break

    def _hang(self, wall: Wall) -> None:
        for _ in range(round(wall.length / 2)):
            half, rise = self.rng.uniform(0.2, 0.55), self.rng.uniform(0.2, 0.4)
            x = self.rng.uniform(half + 0.1, wall.length - half - 0.1)
            if wall.is_free(x - half, x + half, 2) and self.rng.random() < 0.7:
                wall.taken.append((x - half - 0.1, x + half + 0.1, 0))
                notice = self.office and self.rng.random() < 0.5
                face = self.place.textured(textures.sign(self.rng, 6)) if notice else self.stock.picture()
                for border, depth, material in ((0.03, 0.02, BLACK), (0, 0.022, face)):
                    across, up = np.array([-1, 1]) * (half + border), np.array([-1, 1]) * (rise + border)
                    wall.frame.add(x + across, (0, depth), 1.65 + up, material, Label.WALL)

    def _garden(self) -> None:
        corners = np.concatenate([room.bounds for room in self.rooms])
        centre = Frame(self.place, np.array([*(corners.min(0) + corners.max(0)) / 2, -0.4]))
        centre.add((-60, 60), (-60, 60), (-1, 0), replace(self.stock.leaves, period=9))
        radius = np.linalg.norm(np.ptp(corners, axis=0)) / 2
        for angle in self.rng.uniform(0, 2 * np.pi, 12):
            tree(centre.moved(0, turn=angle).moved(radius + self.rng.uniform(5, 15)), self.stock)


def _local(frame: Frame, point: Floats) -> tuple[float, float]:
    x, y = point - frame.origin[:2]
    return np.cos(frame.yaw) * x + np.sin(frame.yaw) * y, np.cos(frame.yaw) * y - np.sin(frame.yaw) * x


def _inside(point: Floats, bounds: Floats) -> bool:
    return bool((point > bounds[0]).all() and (point < bounds[1]).all())
