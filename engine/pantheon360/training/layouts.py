"""Seeded rooms, streets and parks, each with a camera move, as data for the script that renders them in Blender."""

import colorsys
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Floats

Triple = tuple[float, float, float]
Form = Literal["box", "ball", "cylinder", "cone"]
PATTERNS = ("Noise", "Checker", "Brick", "Wave", "Voronoi")  # Blender's texture nodes
CLEARANCE = 0.4  # metres between the camera and anything else


@dataclass(frozen=True)
class Surface:
    pattern: str
    colours: tuple[Triple, Triple]  # linear
    period: float  # metres


@dataclass(frozen=True)
class Solid:
    form: Form
    centre: Triple  # metres
    half_size: Triple  # metres along its own axes
    turn: float  # radians about +Z
    surface: Surface

    def gap(self, positions: Floats) -> float:
        """Metres from the nearest of `positions` [N, 3] to the box around this."""
        local = Rotation.from_rotvec([0, 0, -self.turn]).apply(positions - self.centre)
        return float(np.linalg.norm(np.maximum(np.abs(local) - self.half_size, 0), axis=1).min())


@dataclass(frozen=True)
class Light:
    kind: Literal["SUN", "POINT"]
    position: Triple  # metres; the direction towards a sun
    colour: Triple
    power: float  # Blender's units


@dataclass
class Layout:
    poses: Floats  # [T, 4, 4]
    sky: tuple[Triple, Triple, Triple]  # at the horizon, at the zenith, and of the clouds
    cloudiness: float  # 0 to 1
    ambient: float  # share of its colour that a surface shows unlit; it stands for bounced light, which is noisy
    solids: list[Solid] = field(default_factory=list)
    light: Light | None = None  # only one, since choosing among several is noisy too


def make_layout(seed: int, number: int, frames: int) -> Layout:
    """Scene `number` of the series `seed`. It is the same place and move for any count of `frames`."""
    builder = _Builder(np.random.default_rng([seed, number]), frames)
    (builder.room, builder.street, builder.room, builder.park)[number % 4]()
    return builder.layout


class _Builder:
    def __init__(self, random: np.random.Generator, frames: int) -> None:
        self.random, self.between, self.frames = random, random.uniform, frames
        haze = self.colour(self.between(0.05, 0.65), (0.05, 0.4), (0.6, 1))
        sky = haze, self.colour(self.between(0.55, 0.68), (0.3, 0.9), (0.2, 0.9)), self.colour(0.1, (0, 0.2), (0.5, 1))
        self.layout = Layout(np.zeros((0, 4, 4)), sky, self.between(0, 1), self.between(0.3, 0.6))
        self.route: Floats = np.zeros((0, 3))

    def colour(self, hue: float, saturation: tuple[float, float], value: tuple[float, float]) -> Triple:
        return colorsys.hsv_to_rgb(hue % 1, self.between(*saturation), self.between(*value))

    def surface(self, period: float, hue: float | None = None) -> Surface:
        hue = self.between(0, 1) if hue is None else hue
        first = self.colour(hue, (0.1, 0.9), (0.05, 0.9))
        second = self.colour(hue + self.random.normal(0, 0.06), (0.1, 0.9), (0.05, 0.9))
        return Surface(str(self.random.choice(PATTERNS)), (first, second), period * 2 ** self.between(-1, 1))

    def add(self, form: Form, centre: Triple, half_size: Triple, surface: Surface, turn: float = 0.0) -> None:
        """Leave out what would stand in the camera's way."""
        solid = Solid(form, centre, half_size, turn, surface)
        if solid.gap(self.route) >= CLEARANCE:
            self.layout.solids.append(solid)

    def move(self, length: float, heading: float) -> None:
        """A bent path of about `length` metres through the origin, towards `heading` radians from +X."""
        ahead, aside = np.array([[np.cos(heading), np.sin(heading), 0], [-np.sin(heading), np.cos(heading), 0]])
        bend, heights = self.between(-0.2, 0.2), self.between(1.1, 1.9, 2)
        facing, turning = self.between(0, 2 * np.pi), self.random.normal(0, 0.25) * self.random.integers(2)

        def positions(times: Floats) -> Floats:
            across = np.outer(times - 0.5, ahead) + np.outer(bend * np.sin(np.pi * times), aside)
            return length * across + np.outer(np.interp(times, [0, 1], heights), sphere.UP)

        times = np.linspace(0, 1, self.frames)
        turns = Rotation.from_rotvec(np.outer(facing + turning * times, sphere.UP)).as_matrix()
        self.layout.poses = sphere.make_pose(turns @ sphere.LEVEL, positions(times))
        self.route = positions(np.linspace(0, 1, 200))

    def clutter(self, count: int, reach: tuple[float, float], size: float, tallest: float) -> None:
        """Things about `size` metres wide, on the ground within `reach` metres of the origin along X and Y."""
        forms: tuple[Form, ...] = ("box", "box", "box", "cylinder", "ball", "cone")
        for _ in range(count):
            x, y = self.between(-1, 1, 2) * reach
            wide, deep = size * self.between(0.2, 0.8, 2)
            high = self.between(0.15, tallest / 2)
            form = forms[self.random.integers(len(forms))]
            self.add(form, (x, y, high), (wide, deep, high), self.surface(size), self.between(0, np.pi))

    def room(self) -> None:
        length = self.between(1.5, 3.5)
        self.move(length, self.between(0, 2 * np.pi))
        (x, y), z = length / 2 + self.between(0.9, 3, 2), self.between(2.5, 4)
        self.add("box", (0, 0, -0.1), (x, y, 0.1), self.surface(1.2))
        self.add("box", (0, 0, z + 0.1), (x, y, 0.1), self.surface(2))
        for turn, away, wide in ((0, y, x), (np.pi / 2, x, y), (np.pi, y, x), (-np.pi / 2, x, y)):
            place = Rotation.from_rotvec([0, 0, turn]).apply
            self.add("box", tuple(place([0, away + 0.1, z / 2])), (wide, 0.1, z / 2), self.surface(2), turn)
            for _ in range(self.random.integers(4)):  # pictures, doors and cupboards
                centre = tuple(place([self.between(-wide, wide), away, self.between(0.8, 2)]))
                size = self.between(0.3, 0.9), 0.4 * self.between(0.3, 1) ** 3, self.between(0.3, 1)
                self.add("box", centre, size, self.surface(0.7), turn)
        self.clutter(int(x * y * self.between(0.6, 1.2)), (x, y), 0.9, z)
        lamp = self.between(-x, x) / 2, self.between(-y, y) / 2, z - 1
        self.layout.light = Light("POINT", lamp, self.colour(0.1, (0, 0.3), (1, 1)), 8 * x * y)

    def outdoors(self) -> None:
        self.add("box", (0, 0, -1), (300, 300, 1), self.surface(2.5, self.between(0, 0.4)))
        sun = self.between(-1, 1), self.between(-1, 1), self.between(0.4, 1.5)
        self.layout.light = Light("SUN", sun, self.colour(0.1, (0, 0.3), (1, 1)), self.between(0.5, 3))

    def trees(self, count: int, reach: tuple[float, float]) -> None:
        for _ in range(count):
            (x, y), trunk, crown = self.between(-1, 1, 2) * reach, self.between(2, 4), self.between(0.8, 2)
            if np.linalg.norm(self.route[:, :2] - [x, y], axis=1).min() > 1:
                self.add("cylinder", (x, y, trunk / 2), (0.2, 0.2, trunk / 2), self.surface(0.5, 0.08))
                form: Form = "ball" if self.random.integers(2) else "cone"
                self.add(form, (x, y, trunk + 0.9 * crown), (crown, crown, crown), self.surface(1, 0.3))

    def street(self) -> None:
        self.move(self.between(3, 6), self.between(-0.2, 0.2) + np.pi * self.random.integers(2))
        self.outdoors()
        for side in (-1, 1):
            x, kerb = -40.0, self.between(3, 7)
            while x < 40:
                wide, deep, high = self.between(1.5, 4), self.between(2, 5), self.between(1.5, 7)
                centre = x + wide, side * (kerb + deep + self.between(0, 1.5)), high
                self.add("box", centre, (wide, deep, high), self.surface(2.5))
                x += 2 * wide + self.between(0, 3) * self.random.integers(2)
        self.trees(int(self.random.integers(6)), (15, 4))
        self.clutter(int(self.random.integers(6, 16)), (10, 4), 1.6, 2.5)

    def park(self) -> None:
        self.move(self.between(2.5, 4.5), self.between(0, 2 * np.pi))
        self.outdoors()
        self.trees(int(self.random.integers(4, 20)), (12, 12))
        self.clutter(int(self.random.integers(8, 20)), (7, 7), 1.8, 3)
        self.clutter(int(self.random.integers(8, 24)), (25, 25), 7, 12)
