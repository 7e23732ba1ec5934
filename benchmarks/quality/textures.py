"""Procedural textures. Each is sRGB [SIZE, SIZE, 3] in 0..1, and all but the pictures tile."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from pantheon360.arrays import Floats

SIZE = 512
Colour = tuple[float, float, float] | Floats


def noise(rng: Generator, slope: float = 1.0, stretch: float = 1.0) -> Floats:
    """[SIZE, SIZE, 1] of unit variance, whose amplitude falls as frequency ** -slope."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], stretch * np.fft.rfftfreq(SIZE))
    frequency[0, 0] = np.inf
    spectrum = frequency**-slope * np.exp(2j * np.pi * rng.random(frequency.shape))
    field = np.fft.irfft2(spectrum.astype(np.complex64))
    return (field / field.std())[..., None]


def mottled(rng: Generator, colour: Colour, contrast: float, slope: float = 1.0, stretch: float = 1.0) -> Floats:
    return np.float32(colour) * (1 + contrast * noise(rng, slope, stretch))


def tiles(rng: Generator, base: Floats, rows: int, columns: int, variation: float, stagger: float = 0.0) -> Floats:
    """`base` cut into tiles, bricks or planks of differing tone. Each row starts `stagger` tiles further on."""
    y, x = np.mgrid[:SIZE, :SIZE]
    row = y * rows // SIZE
    x = (x + (row * stagger * SIZE / columns).astype(int)) % SIZE
    tone = 1 + variation * rng.standard_normal((rows, columns))[row, x * columns // SIZE]
    joint = (y * rows % SIZE < rows) | (x * columns % SIZE < columns)
    return base * np.where(joint, 0.62, tone)[..., None]


def paint(rng: Generator) -> Floats:
    """A muted colour [3]."""
    return rng.uniform(0.25, 0.75) * (1 + 0.3 * rng.uniform(-1, 1, 3))


def picture(rng: Generator) -> Floats:
    """A dead-leaves image, which has the statistics of a photograph."""
    palette = [paint(rng) * rng.uniform(0.4, 1.4) for _ in range(7)]
    canvas = np.full((SIZE, SIZE, 3), palette[0], np.float32)
    for radius in np.sort(10 / rng.uniform(0.003, 1, 160) ** 0.55)[::-1]:
        corners = rng.uniform(0, SIZE, 2) + radius * rng.uniform(-1.3, 1.3, (6, 2))
        colour = palette[rng.integers(7)] * rng.uniform(0.8, 1.2)
        cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), colour.tolist())
    return canvas * (1 + 0.06 * noise(rng))


def sign(rng: Generator, lines: int) -> Floats:
    """Lines of random letters."""
    paper, ink = rng.permutation([paint(rng) * 0.6, np.full(3, 0.92)])
    canvas = np.full((64 * lines, SIZE, 3), (255 * paper).astype(np.uint8))
    for line in range(lines):
        text = "".join(rng.choice(list(string.ascii_uppercase + "   "), 11))
        cv2.putText(canvas, text, (20, 64 * line + 50), cv2.FONT_HERSHEY_SIMPLEX, 1.7, (255 * ink).tolist(), 4)
    return cv2.resize(canvas, (SIZE, SIZE)) / np.float32(255)


def shelves(rng: Generator) -> Floats:
    """Five rows of books."""
    canvas = np.full((SIZE, SIZE, 3), 0.12, np.float32)
    for bottom in range(100, SIZE, 102):
        canvas[bottom - 6 : bottom + 2] = 0.6
        for left in np.cumsum(rng.integers(8, 30, 30)):
            if rng.random() < 0.8:
                canvas[bottom - rng.integers(50, 88) : bottom - 6, left : left + 18] = paint(rng) * rng.uniform(
                    0.5, 1.3
                )
    return canvas


def mipmaps(texture: Floats) -> Floats:
    """Linear light [SIZE, 2 * SIZE, 3], with the levels side by side from the largest down."""
    level = np.float32(texture).clip(0, 1) ** 2.2
    strip, left = np.zeros((SIZE, 2 * SIZE, 3), np.float32), 0
    while len(level) > 1:
        strip[: len(level), left : left + len(level)] = level
        left += len(level)
        level = cv2.resize(level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return strip
