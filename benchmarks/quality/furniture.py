"""Things in rooms and streets. Each stands on the origin of its frame, with its back to Y = 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from . import textures
from .place import Frame, Material, Place

BLACK, WHITE, STEEL = Material((0.12,) * 3), Material((0.92,) * 3), Material((0.5,) * 3, gloss=0.25)
SCREEN = Material((0.08,) * 3, gloss=0.06)


class Stock:
    """The materials that a place's furniture shares."""

    def __init__(self, place: Place, rng: Generator) -> None:
        self.place, self.rng = place, rng
        self.wood = place.textured(textures.mottled(rng, (0.62, 0.45, 0.3), 0.1, 1.0, 10), 1.5, 0.02)
        self.weave = place.textured(textures.mottled(rng, (0.9, 0.9, 0.9), 0.07), 1.5)
        self.leaves = place.textured(textures.mottled(rng, (0.3, 0.42, 0.2), 0.35, 0.9), 3)

    def cloth(self, rng: Generator) -> Material:
        return replace(self.weave, colour=textures.paint(rng))

    def picture(self) -> Material:
        """A new one each time, even in rooms that are otherwise copies."""
        return self.place.textured(textures.picture(self.rng))


@dataclass(frozen=True)
class Piece:
    width: float  # metres
    depth: float
    height: float
    build: Callable[[Frame, "Piece", Stock, Generator], None]

    @property
    def x(self) -> tuple[float, float]:
        return -self.width / 2, self.width / 2


def clutter(frame: Frame, width: float, depth: float, stock: Stock) -> None:
    rng = stock.rng
    for _ in range(rng.integers(2, 6)):
        at = frame.moved(rng.uniform(-0.4, 0.4) * width, rng.uniform(0.3, 0.7) * depth, turn=rng.uniform(0, 3))
        x, y, z = rng.uniform(0.03, 0.13, 3)
        at.add((-x, x), (-y, y), (0, 2 * z), Material(textures.paint(rng)), shape=int(rng.integers(2)))


def _legs(frame: Frame, half_width: float, depth: float, height: float, material: Material) -> None:
    for x in (-half_width, half_width - 0.04):
        for y in (0.02, depth - 0.04):
            frame.add((x, x + 0.04), (y, y + 0.04), (0, height), material)


def _chair(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    frame, cloth = frame.moved(0, 0.08, turn=stock.rng.normal(0, 0.2)), stock.cloth(rng)
    _legs(frame, 0.21, 0.44, 0.42, BLACK)
    frame.add((-0.22, 0.22), (0, 0.46), (0.42, 0.48), cloth)
    frame.add((-0.22, 0.22), (0, 0.05), (0.48, piece.height), cloth)


def _table(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    _legs(frame, piece.width / 2 - 0.03, piece.depth, piece.height - 0.04, stock.wood)
    frame.add(piece.x, (0, piece.depth), (piece.height - 0.04, piece.height), stock.wood)
    clutter(frame.moved(0, 0, piece.height), piece.width, piece.depth, stock)


def _desk(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    _table(frame, replace(piece, depth=0.7, height=0.74), stock, rng)
    frame.add((-0.3, 0.3), (0.15, 0.18), (0.85, 1.2), SCREEN)
    frame.add((-0.04, 0.04), (0.11, 0.15), (0.74, 1.0), BLACK)
    _chair(frame.moved(0, piece.depth, turn=np.pi), CHAIR, stock, rng)


def _sofa(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    cloth = stock.cloth(rng)
    frame.add(piece.x, (0, piece.depth - 0.02), (0.06, 0.43), cloth)
    frame.add(piece.x, (0, 0.22), (0.43, piece.height), cloth)
    for x in piece.x:
        frame.add((x * 1.01, x * 0.82), (0.01, piece.depth), (0.05, 0.62), cloth)
        frame.ball((x * 0.55, 0.32, 0.6), (0.24, 0.1, 0.2), stock.cloth(rng))


def _bed(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    frame.add(piece.x, (0, 0.06), (0, piece.height), stock.wood)
    frame.add(np.multiply(piece.x, 0.96), (0.06, piece.depth - 0.02), (0.1, 0.52), stock.weave)
    frame.add(piece.x, (0.8, piece.depth), (0.25, 0.55), stock.picture() if rng.random() < 0.5 else stock.cloth(rng))
    for x in piece.x:
        frame.ball((x / 2, 0.35, 0.57), (0.32, 0.22, 0.1), WHITE)


def _cabinet(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    front = stock.wood if rng.random() < 0.5 else Material((0.85, 0.84, 0.8), gloss=0.04)
    frame.add(np.multiply(piece.x, 0.99), (0, piece.depth - 0.03), (0, piece.height - 0.02), BLACK)
    edges = np.linspace(*piece.x, round(piece.width / 0.5) + 1)
    for left, right in pairwise(edges):
        frame.add((left + 0.004, right - 0.004), (0, piece.depth), (0.07, piece.height), front)
        handle = min(piece.height - 0.25, 1.0)
        frame.add((left + 0.05, left + 0.07), (piece.depth, piece.depth + 0.03), (handle, handle + 0.15), BLACK)
    if piece.height < 1.2:
        clutter(frame.moved(0, 0, piece.height), piece.width, piece.depth, stock)


def _television(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    _cabinet(frame, replace(piece, height=0.5), stock, rng)
    frame.add((-0.6, 0.6), (0, 0.05), (0.85, piece.height), SCREEN)


def _bookcase(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    frame.add(piece.x, (0, piece.depth), (0, piece.height), stock.wood)
    books = stock.place.textured(textures.shelves(stock.rng))
    frame.add(np.multiply(piece.x, 0.93), (0.1, piece.depth + 0.004), (0.06, piece.height - 0.04), books)


def _fridge(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    for heights in ((0.03, 0.7), (0.71, piece.height)):
        frame.add(piece.x, (0, piece.depth), heights, STEEL)


def _plant(frame: Frame, piece: Piece, stock: Stock, rng: Generator) -> None:
    frame.add((-0.13, 0.13), (0.12, 0.38), (0, 0.35), Material(textures.paint(rng)))
    frame.add((-0.01, 0.01), (0.24, 0.26), (0.35, 1.0), BLACK)
    for offset in stock.rng.uniform(-1, 1, (9, 3)) * (0.15, 0.15, 0.35):
        frame.ball(np.add(offset, (0, 0.25, 0.85)), stock.rng.uniform(0.05, 0.14, 3), stock.leaves)


def tree(frame: Frame, stock: Stock) -> None:
    height = stock.rng.uniform(3, 5)
    frame.add((-0.14, 0.14), (-0.14, 0.14), (0, height), replace(stock.wood, colour=(0.55, 0.6, 0.65), gloss=0))
    for offset in stock.rng.normal(0, (0.8, 0.8, 0.5), (9, 3)):
        frame.ball(np.add(offset, (0, 0, height + 1)), stock.rng.uniform(0.5, 1.1, 3), stock.leaves)


def car(frame: Frame, rng: Generator) -> None:
    body = Material(textures.paint(rng), gloss=0.08)
    frame.add((-2.1, 2.1), (-0.85, 0.85), (0.25, 0.9), body)
    frame.add((-1.3, 0.9), (-0.75, 0.75), (0.9, 1.38), SCREEN)
    frame.add((-1.32, 0.92), (-0.77, 0.77), (1.38, 1.44), body)
    for x in (-1.3, 1.3):
        for y in (-0.82, 0.82):
            frame.ball((x, y, 0.32), (0.33, 0.13, 0.33), BLACK)


CHAIR, PLANT = Piece(0.55, 0.6, 0.9, _chair), Piece(0.5, 0.5, 1.3, _plant)
TABLE, DESK = Piece(1.3, 0.8, 0.75, _table), Piece(1.4, 1.2, 1.2, _desk)
SOFA, BED = Piece(2.0, 0.9, 0.85, _sofa), Piece(1.5, 2.0, 1.0, _bed)
WARDROBE, SIDEBOARD = Piece(1.5, 0.58, 2.1, _cabinet), Piece(1.0, 0.38, 0.8, _cabinet)
COUNTER, FRIDGE = Piece(2.4, 0.6, 0.9, _cabinet), Piece(0.7, 0.65, 1.85, _fridge)
TELEVISION, BOOKCASE = Piece(1.5, 0.4, 1.55, _television), Piece(1.0, 0.3, 1.9, _bookcase)
CONTENTS = {
    "living": (SOFA, TELEVISION, BOOKCASE, TABLE, CHAIR, PLANT, SIDEBOARD),
    "kitchen": (COUNTER, FRIDGE, TABLE, CHAIR, CHAIR, SIDEBOARD),
    "bedroom": (BED, WARDROBE, SIDEBOARD, CHAIR, PLANT),
    "study": (DESK, DESK, BOOKCASE, WARDROBE, SIDEBOARD, PLANT),
    "hall": (SIDEBOARD, PLANT, CHAIR),
}
