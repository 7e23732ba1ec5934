"""Furniture of many small parts, in random sizes and groups. Each piece is centred on the origin of its frame."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..quality import textures
from ..quality.furniture import SCREEN, Stock
from ..quality.place import Frame, Material


def any_colour(rng: Generator) -> textures.Colour:
    """Mostly neutral, from black to white, as in real rooms."""
    tint = rng.choice([0.02, 0.08, 0.45], p=(0.55, 0.3, 0.15))
    return (0.08 + 0.87 * rng.beta(0.7, 0.7)) * np.exp(rng.normal(0, tint, 3) - tint)


def bush(frame: Frame, stock: Stock, radius: float, height: float) -> None:
    """Loose leaves within `radius` metres of the top of a stem of that `height`."""
    rng, stem = stock.rng, 0.06 * radius
    frame.add((-stem, stem), (-stem, stem), (0, height), replace(stock.wood, gloss=0))
    tint, leaf = np.exp(rng.normal(0, 0.2, 3)), radius * rng.uniform(0.06, 0.2)
    for offset in rng.normal(0, 0.45 * radius, (int(rng.uniform(2, 4) * (radius / leaf) ** 2), 3)):
        if np.linalg.norm(offset) < radius:
            leaves = replace(stock.leaves, colour=tint * np.exp(rng.normal(0, 0.3)))
            frame.moved(*offset, rng.uniform(0, 3)).ball((0, 0, height), leaf * rng.uniform(0.3, 1.5, 3), leaves)


def railing(frame: Frame, rng: Generator) -> None:
    length, top, gap, half = rng.uniform((2, 0.7, 0.2, 0.015), (8, 2.2, 1.5, 0.07))
    material = Material(any_colour(rng))
    frame.add((0, length), (-half, half), (top - 2 * half, top), material)
    for x in np.arange(0, length, gap):
        frame.add((x - half, x + half), (-half, half), (0, top), material)


class Workshop:
    """Makes the pieces of one room, from a few materials and many odd ones."""

    def __init__(self, stock: Stock, patterns: list[Material], rng: Generator) -> None:
        self.stock, self.patterns, self.rng = stock, patterns, rng
        self.palette, self.untidiness = [self.odd() for _ in range(4)], rng.exponential(1)

    def odd(self) -> Material:
        rng, kind = self.rng, self.rng.random()
        gloss = float(rng.choice([0, 0, 0, 0, 0.02, 0.05, 0.15]))
        if kind < 0.6:
            return Material(any_colour(rng), gloss=gloss)
        if kind < 0.72:
            return replace(self.stock.wood, colour=np.full(3, rng.uniform(0.4, 1.4)), gloss=gloss)
        return replace(self.patterns[rng.integers(len(self.patterns))], colour=any_colour(rng), gloss=gloss)

    def usual(self) -> Material:
        return self.palette[self.rng.integers(len(self.palette))]

    def things(self, frame: Frame, x: float, y: float, tallest: float = 0.3) -> None:
        """Whatever lies on a top that reaches `x` and `y` metres from its middle."""
        rng = self.rng
        for _ in range(min(rng.poisson(self.untidiness * (2 + 25 * x * y)), 25)):
            at = frame.moved(rng.uniform(-x, x) * 0.85, rng.uniform(-y, y) * 0.7, turn=rng.normal(0, 0.5))
            width, depth = np.minimum(0.03 + rng.exponential(0.07, 2), y)
            shape = int(rng.random() < 0.3)
            at.add((-width, width), (-depth, depth), (0, tallest * rng.random() ** 1.5), self.odd(), shape=shape)

    def _legs(self, frame: Frame, x: float, y: float, top: float, material: Material) -> None:
        thickness = self.rng.uniform(0.02, 0.07)
        for across, along in np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]):
            spans = np.multiply((x - thickness, x), across), np.multiply((y - thickness, y), along)
            frame.add(*spans, (0, top), material)

    def chair(self, frame: Frame, cloth: Material, legs: Material, back: float) -> None:
        self._legs(frame, 0.22, 0.22, 0.42, legs)
        frame.add((-0.24, 0.24), (-0.24, 0.24), (0.41, 0.49), cloth)
        frame.add((-0.23, 0.23), (0.2, 0.26), (back - 0.4, back), cloth)
        frame.add((-0.03, 0.03), (0.22, 0.25), (0.45, back), legs)

    def table(self, frame: Frame) -> None:
        """With chairs around it, and perhaps screens on it."""
        rng, (top, cloth, legs) = self.rng, (self.usual() for _ in range(3))
        x, y, height = rng.uniform((0.4, 0.3, 0.7), (1.3, 0.6, 0.9))
        self._legs(frame, x - 0.04, y - 0.04, height - 0.03, legs)
        frame.add((-x, x), (-y, y), (height - rng.uniform(0.03, 0.12), height), top)
        self.things(frame.moved(0, 0, height), x, y)
        seated, working, back = rng.random() ** 0.5, rng.random() < 0.3, rng.uniform(0.8, 1.1)
        for side in (frame, frame.moved(0, turn=np.pi)):
            for along in np.arange(0.3 - x, x - 0.2, 0.65):
                if rng.random() < seated:
                    self.chair(side.moved(along, y + rng.uniform(0, 0.35), turn=rng.normal(0, 0.3)), cloth, legs, back)
                    if working:
                        screen = side.moved(along, 0.05, height, rng.normal(0, 0.2))
                        screen.add((-0.27, 0.27), (0, 0.04), (0.06, 0.42), SCREEN)

    def sofa(self, frame: Frame) -> None:
        """Or an armchair, with cushions and a low table."""
        rng, cloth = self.rng, self.usual()
        x, seat, back, arm = rng.uniform((0.4, 0.38, 0.65, 0.5), (1.4, 0.48, 0.95, 0.68))
        frame.add((-x, x), (-0.45, 0.45), (rng.uniform(0, 0.15), seat - 0.1), cloth)
        frame.add((-x, x), (0.3, 0.47), (0.2, back), cloth)
        for side in (-1, 1):
            frame.add((side * (x - 0.15), side * (x + 0.01)), (-0.44, 0.44), (0.1, arm), cloth)
        for along in np.arange(0.4 - x, x - 0.2, 0.55):
            frame.add((along - 0.26, along + 0.26), (-0.46, 0.3), (seat - 0.09, seat), cloth)
            cushion = frame.moved(along, 0.2, turn=rng.normal(0, 0.3))
            cushion.ball((0, 0, seat + 0.2), (0.27, 0.11, 0.23), cloth if rng.random() < 0.5 else self.odd())
        if rng.random() < 0.6:
            table, (x, y, top) = frame.moved(0, -1.2), rng.uniform((0.25, 0.25, 0.3), (0.6, 0.4, 0.5))
            self._legs(table, 0.7 * x, 0.7 * y, top, self.usual())
            table.add((-x, x), (-y, y), (top - 0.06, top + 0.01), self.usual(), shape=int(rng.integers(2)))
            self.things(table.moved(0, 0, top), x, y, 0.2)

    def bed(self, frame: Frame) -> None:
        rng, cover, (x, top) = self.rng, self.odd(), self.rng.uniform((0.5, 0.4), (1, 0.7))
        frame.add((-x, x), (-1.6, 0.4), (0.1, top), self.usual())
        frame.add((-x - 0.03, x + 0.03), (-1.62, rng.uniform(-1, 0)), (rng.uniform(0.05, 0.4), top + 0.03), cover)
        frame.add((-x, x), (0.4, 0.46), (0, rng.uniform(0.7, 1.4)), self.usual())
        for along, away in rng.uniform((0.3 - x, -1.2), (x - 0.3, -0.2), (5, 2)):
            frame.ball((along, away, top), (0.4, 0.4, 0.08), cover)
            frame.ball((along, 0.3 + away / 4, top + 0.12), (0.3, 0.12, 0.2), self.usual())

    def rack(self, frame: Frame) -> None:
        """Open shelves and what is on them."""
        rng, material = self.rng, self.usual()
        x, y, top, gap = rng.uniform((0.3, 0.15, 0.7, 0.3), (1.1, 0.35, 2.2, 0.6))
        self._legs(frame, x, y, top, material)
        if rng.random() < 0.5:
            frame.add((-x, x), (y - 0.02, y), (0, top), material)
        for height in np.arange(top, 0.05, -gap):
            frame.add((-x, x), (-y, y), (height - 0.03, height), material)
            self.things(frame.moved(0, 0, height), x, y, gap)

    def chest(self, frame: Frame) -> None:
        """A counter, an island or a wardrobe, with doors or drawers."""
        rng, (body, front) = self.rng, (self.usual() for _ in range(2))
        x, y, top = rng.uniform(0.25, 1.4), rng.uniform(0.2, 0.45), rng.choice([0.5, 0.9, 0.9, 1.1, 2.0])
        top, rows, columns = top * rng.uniform(0.85, 1.1), int(rng.integers(1, 5)), round(2 * x / 0.55) or 1
        frame.add((-x, x), (-y, y), (0, top), body)
        frame.add((-x - 0.02, x + 0.02), (-y - 0.04, y), (top, top + 0.03), self.usual())
        for row, column in np.ndindex(rows, columns):
            door = frame.moved(x * (2 * column / columns - 1), -y, top * row / rows)
            door.add((0.005, 2 * x / columns - 0.005), (-0.02, 0), (0.01, top / rows), front)
        self.things(frame.moved(0, 0, top + 0.03), x, y, 0.4)

    def heap(self, frame: Frame) -> None:
        """Parts at random: a machine, a plant, a statue or rubbish."""
        rng, main, round_share = self.rng, self.odd(), self.rng.random()
        size = rng.uniform((0.15, 0.15, 0.4), (0.7, 0.45, 1.7))
        for _ in range(rng.integers(6, 30)):
            at = frame.moved(*size * rng.uniform((-1, -1, 0), 1) * (1, 1, rng.random() ** 0.5), rng.normal(0, 0.4))
            spans = np.outer(np.minimum(0.015 + rng.exponential(0.1, 3), size), (-1, 1))
            at.add(*spans, main if rng.random() < 0.6 else self.odd(), shape=int(rng.random() < round_share))

    def any_piece(self, frame: Frame) -> None:
        pieces = self.table, self.sofa, self.bed, self.rack, self.chest, self.heap
        pieces[self.rng.choice(len(pieces), p=(0.22, 0.18, 0.04, 0.14, 0.2, 0.22))](frame)
