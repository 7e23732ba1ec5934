"""A place under construction: solids, their materials, the light, and where the photos are taken."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from pantheon360.arrays import Floats

from . import textures

BOX, ELLIPSOID = 0, 1


class Label(IntEnum):
    SKY = 0
    WALL = 1
    FLOOR = 2
    CEILING = 3
    OBJECT = 4


STRUCTURE = (Label.WALL, Label.FLOOR, Label.CEILING)


@dataclass(frozen=True)
class Material:
    colour: textures.Colour = (1, 1, 1)  # sRGB, which multiplies the texture
    texture: int = -1  # into `Place.textures`; -1 is none
    period: float = 0.0  # metres after which the texture repeats; 0 stretches it over each face
    gloss: float = 0.0  # reflectance at normal incidence
    glow: float = 0.0  # emitted light, relative to a well-lit white wall


@dataclass(frozen=True)
class Solid:
    centre: Floats  # [3] metres
    half: Floats  # [3] metres: half its size along its own axes
    yaw: float  # radians about the vertical
    shape: int
    material: Material
    label: Label

    @property
    def bounds(self) -> Floats:
        """[2, 3] the lowest and highest corner of its axis-aligned box."""
        cos, sin = abs(np.cos(self.yaw)), abs(np.sin(self.yaw))
        reach = np.array([[cos, sin, 0], [sin, cos, 0], [0, 0, 1]]) @ self.half
        return np.array([self.centre - reach, self.centre + reach])


@dataclass(frozen=True)
class LitRoom:
    bounds: Floats  # [2, 3] metres
    lamps: Floats  # [L, 3] metres
    brightness: float


@dataclass
class Place:
    camera_height: float  # metres above the floor
    solids: list[Solid] = field(default_factory=list)
    textures: list[Floats] = field(default_factory=list)
    rooms: list[LitRoom] = field(default_factory=list)  # none outdoors
    sun: Floats = field(default_factory=lambda: np.zeros(3))  # towards it, as long as it is strong
    spots: list[Floats] = field(default_factory=list)  # [3] metres: the cameras, in the order of shooting
    steps: list[tuple[int, int]] = field(default_factory=list)  # pairs of spots with a straight walk between them
    passing: dict[int, list[Solid]] = field(default_factory=dict)  # what only the photo from that spot shows

    def textured(self, texture: Floats, period: float = 0.0, gloss: float = 0.0) -> Material:
        self.textures.append(texture)
        return Material(texture=len(self.textures) - 1, period=period, gloss=gloss)

    def add_spot(self, position: Floats, after: int | None) -> int:
        self.spots.append(position)
        if after is not None:
            self.steps.append((after, len(self.spots) - 1))
        return len(self.spots) - 1


@dataclass(frozen=True)
class Frame:
    """Local axes in which to add solids to a place. Along a wall, X runs along it and Y points away from it."""

    place: Place
    origin: Floats  # [3] metres
    yaw: float = 0.0

    def to_world(self, point: ArrayLike) -> Floats:
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        return self.origin + np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ point

    def moved(self, x: float, y: float = 0.0, z: float = 0.0, turn: float = 0.0) -> "Frame":
        return Frame(self.place, self.to_world((x, y, z)), self.yaw + turn)

    def add(
        self,
        x: ArrayLike,
        y: ArrayLike,
        z: ArrayLike,
        material: Material,
        label: Label = Label.OBJECT,
        shape: int = BOX,
    ) -> None:
        """A solid that spans the three ranges, each a pair of metres."""
        low, high = np.sort([x, y, z]).T
        if (high - low).min() > 1e-4:
            solid = Solid(self.to_world((low + high) / 2), (high - low) / 2, self.yaw, shape, material, label)
            self.place.solids.append(solid)

    def ball(self, centre: ArrayLike, radii: ArrayLike, material: Material) -> None:
        x, y, z = np.transpose([np.subtract(centre, radii), np.add(centre, radii)])
        self.add(x, y, z, material, shape=ELLIPSOID)
