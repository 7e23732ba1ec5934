"""What real rooms have and the sweep's places lack: much that looks like a shape and is flat, and the reverse."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from pantheon360.arrays import Floats

from ..quality import textures
from ..quality.interiors import HALF_WALL
from ..quality.place import Frame, Label, Material, Place
from ..sweep_training.furnishings import any_colour


def find_patterns(place: Place, rng: Generator) -> list[int]:
    """The numbers of textures to decorate with. The first are wood, cloth, tiles and the like; pictures follow."""
    return [*range(1, 13), *_bold_textures(place, rng) * 2]


def _bold_textures(place: Place, rng: Generator) -> list[int]:
    """The numbers of some new ones, such as terrazzo, marble, brick, large tiles and stripes."""
    numbers = []
    for kind in rng.integers(5, size=6):
        texture = textures.mottled(
            rng, (0.6,) * 3, rng.uniform(0.1, 0.5), rng.uniform(0.5, 1.4), rng.choice([1, 1, 20])
        )
        if kind == 0:
            texture = textures.tiles(
                rng, 0.5 + texture / 4, *rng.integers(2, 24, 2), rng.uniform(0, 0.4), rng.choice([0, 0.5])
            )
        elif kind == 1:
            texture = np.tile(textures.picture(rng)[::4, ::4], (4, 4, 1))
        elif kind == 2:
            period, joint = textures.SIZE // 2 ** rng.integers(1, 4), rng.uniform(0.02, 0.1)
            lines = np.arange(textures.SIZE) % period < joint * period
            texture = 0.55 + texture * rng.uniform(0, 0.1)
            texture[lines | lines[:, None]] *= rng.uniform(0.2, 1.6)
        numbers.append(place.textured(texture).texture)
    return numbers


def add_fittings(place: Place, patterns: list[int], rng: Generator) -> None:
    walls = np.array([each.bounds for each in place.solids if each.label == Label.WALL]).swapaxes(0, 1)
    for low, high in (room.bounds for room in place.rooms):
        floor, (x, y, top) = Frame(place, low + np.array([0, 0, 0.3])), high - low - (0, 0, 0.6)
        paint, white = Material(any_colour(rng)), Material((0.88,) * 3)
        border, cove, cornice, rail = rng.uniform((0.15, 0.3, 0.1, 0.1), (0.5, 0.9, 0.2, 0.15)) * (rng.random(4) < 0.15)
        drop, lamp = rng.uniform(0.1, 0.35), Material(glow=rng.choice([0, 4]))
        for side, (corner, length) in enumerate(zip([(0, 0), (x, 0), (x, y), (0, y)], (x, y, x, y), strict=True)):
            wall = floor.moved(*corner, turn=side * np.pi / 2)
            wall.add((0, length), (0, border), (0, 0.003), paint, Label.FLOOR)
            wall.add((0, length), (0, cove), (top - drop, top), white, Label.CEILING)
            wall.add((0, length), (cove, 1.1 * cove), (top - 0.02, top), lamp, Label.CEILING)
            wall.add((0, length), (0, cornice), (top - cornice, top), white, Label.WALL)
            shut = partial(_is_shut, wall, walls)
            for start in filter(
                lambda start: shut(start, start + 0.5), np.arange(0, length - 0.5, 0.5) if rail else []
            ):
                wall.add((start, start + 0.5), (0, rail), (0.85, 0.92), paint)
            start, chance = rng.uniform(0.1, length / 3), rng.random()
            if chance < 0.15:
                pane, sill, glass = rng.uniform(0.3, 1.2), rng.uniform(0, 1), Material(glow=rng.uniform(1, 8))
                for left in np.arange(start, length - pane, pane)[: rng.integers(1, 8)]:
                    if shut(left, left + pane):
                        wall.add((left + 0.05, left + pane), (HALF_WALL, 0.07), (sill, top - 0.25), glass, Label.WALL)
            elif chance < 0.27:
                edges = start + np.cumsum(rng.uniform(0.04, 0.16, rng.integers(12, 50)))
                _curtain(wall, [each for each in edges if each < length - 0.1], top, rng)
            elif chance < 0.31 and start + 3.3 < length and shut(start, start + 3.3):
                for step in range(12):
                    rise = 0.19 * (step + 1)
                    wall.add((start + 0.27 * step, start + 0.27 * (step + 1)), (0, 0.95), (0, rise - 0.04), white)
                    wall.add(
                        (start + 0.27 * step - 0.02, start + 0.27 * (step + 1)), (0, 0.97), (rise - 0.04, rise), paint
                    )
            elif chance < 0.45 and length > 2.5:
                _bed(wall.moved(rng.uniform(1, length - 1)), patterns, rng)
        for _ in range(rng.poisson(1)):
            at, (across, along) = floor.moved(*rng.uniform(0, (x, y))), rng.permutation(rng.exponential((0.6, 1.5)))
            rug = Material(np.sqrt(any_colour(rng)), int(rng.choice(patterns)), rng.uniform(1, 5))
            sunlit = Material(glow=rng.uniform(0.3, 2))
            at = at.moved(0, turn=rng.uniform(0, 3) * (rng.random() < 0.25))
            at.add(
                (-across, across),
                (-along, along),
                (0, rng.uniform(0.004, 0.012)),
                rug if rng.random() < 0.85 else sunlit,
                Label.FLOOR,
            )


def _is_shut(wall: Frame, solids: Floats, start: float, end: float) -> bool:
    """Whether `wall` has no opening between two places along it. `solids` [2, N, 3] are the bounds of all walls."""
    points = np.array([wall.to_world((x, HALF_WALL / 2, 1.5)) for x in np.linspace(start, end, 6)])[:, None]
    return bool((points == points.clip(*solids)).all(-1).any(1).all())


def _bed(wall: Frame, patterns: list[int], rng: Generator) -> None:
    """Its cover has a rug's patterns."""
    half, top, head = rng.uniform((0.45, 0.4, 0.7), (1, 0.7, 1.4))
    cover = Material(np.sqrt(any_colour(rng)), int(rng.choice(patterns)), rng.uniform(1, 4))
    wall.add((-half, half), (0.1, 2.1), (rng.uniform(0, 0.2), top), cover)
    wall.add((-half, half), (HALF_WALL, 0.12), (0, head), Material(any_colour(rng)))
    for x in (-half / 2, half / 2):
        wall.ball((x, 0.35, top + 0.08), (0.45 * half, 0.2, rng.uniform(0.08, 0.2)), Material((0.9,) * 3))


def _curtain(wall: Frame, edges: list[float], top: float, rng: Generator) -> None:
    cloth = Material(any_colour(rng)) if rng.random() < 0.4 else Material((0.9,) * 3, glow=rng.uniform(0, 2.5))
    for left, right in pairwise(edges):
        fold = replace(cloth, colour=np.multiply(cloth.colour, rng.uniform(0.75, 1)), glow=cloth.glow + 1e-3)
        wall.add((left, right), (0.15, rng.uniform(0.17, 0.25)), (0.03, top - 0.05), fold, Label.WALL)
