"""SIFT (Lowe 2004) on one octave of a picture, so that the caller can choose what each octave covers.

OpenCV's takes only whole pyramids, builds each twice, and describes a feature from every pixel under it.
"""

import math
from typing import Any

import cv2
import numpy as np

from pantheon360.arrays import Array, Floats
from pantheon360.kernels.jit import HALF, ONE, TINY, ZERO, clamp, f32, index, inline, kernel

SIGMA = 1.6  # pixels of blur at the foot of an octave
LEVELS = 3  # in an octave
FAINTEST = 0.4  # grey levels in a difference of Gaussians; a ninth of the usual, for bare walls and floors
EDGE = 12.1  # the squared trace of a peak's Hessian over its determinant, from which it lies along an edge
BORDER = 6  # pixels
PATCH = 16  # gradients along each side of a descriptor
SPACING = 0.75  # between those gradients, in the feature's sigmas
DIRECTIONS = 24  # among which a feature's own is found
_ALONG = (np.arange(PATCH) + 0.5) * 4 / PATCH - 2  # in cells
_WINDOW = np.exp(-(_ALONG**2) / 8)
# [4, PATCH] the share of each gradient that goes to each cell, along one axis
POOLING = ((1 - np.abs(_ALONG - np.arange(-1.5, 2)[:, None])).clip(0) * _WINDOW).astype(np.float32)
CENTRAL = np.exp(-(_ALONG**2 + _ALONG[:, None] ** 2) * 1.2).astype(np.float32).ravel()


def blurred(image: Floats, sigma: float, out: Floats | None = None) -> Array:
    return cv2.GaussianBlur(image, (2 * round(3 * sigma) + 1,) * 2, sigma, out)


def scale_space(foot: Floats) -> Floats:
    """Ever more blurred copies [LEVELS + 3, h, w] of `foot` [h, w], which has a blur of SIGMA."""
    stack = np.empty((LEVELS + 3, *foot.shape), np.float32)
    stack[0] = foot
    for level, step in enumerate(np.sqrt(np.diff((SIGMA * 2 ** (np.arange(len(stack)) / LEVELS)) ** 2))):
        blurred(stack[level], step, stack[level + 1])
    return stack


def detect(stack: Floats) -> Floats:
    """The column, row, level and contrast [K, 4] of each extremum in the differences of Gaussians."""
    found = np.empty((stack[0].size // 16, 4), np.float32)
    return found[: _extrema(np.diff(stack, axis=0), found)]


def describe(stack: Floats, points: Floats, upright: bool) -> tuple[Floats, Floats]:
    """Unit RootSIFT descriptors [K, 128] of `detect`'s points, and their angles [K], which are 0 if `upright`."""
    cells, angles = np.zeros((len(points), 8, 4, 4), np.float32), np.zeros(len(points), np.float32)
    _describe(stack, points, upright, cells, angles)
    histograms = cells.reshape(-1, 128)
    histograms = np.minimum(histograms, 0.2 * np.linalg.norm(histograms, axis=1, keepdims=True))
    return np.sqrt(histograms / (histograms.sum(1, keepdims=True) + TINY)), angles


@kernel
def _extrema(dog: Floats, found: Floats) -> int:
    count, width = 0, dog.shape[2]
    peaked = np.zeros(width, np.bool_)
    for level in range(1, LEVELS + 1):
        below, own, above = dog[level - 1], dog[level], dog[level + 1]
        for y in range(BORDER, dog.shape[1] - BORDER):
            up, row, down, finer, coarser = own[y - 1], own[y], own[y + 1], below[y], above[y]
            for at in range(width - 2):
                left, x, right = index(at), index(at + 1), index(at + 2)
                high = max(row[left], row[right], up[x], down[x], finer[x], coarser[x], f32(FAINTEST))
                low = min(row[left], row[right], up[x], down[x], finer[x], coarser[x], f32(-FAINTEST))
                peaked[x] = (row[x] > high) | (row[x] < low)
            for x in range(BORDER, width - BORDER):
                if not peaked[x] or count == len(found):
                    continue
                value, beaten = row[x], False
                for k in range(27):
                    beaten |= (dog[level + k // 9 - 1, y + k // 3 % 3 - 1, x + k % 3 - 1] - value) * value > 0
                xx, yy = row[x - 1] + row[x + 1] - 2 * value, up[x] + down[x] - 2 * value
                xy = (up[x - 1] + down[x + 1] - up[x + 1] - down[x - 1]) / 4
                determinant = xx * yy - xy * xy
                if beaten or (xx + yy) ** 2 >= EDGE * determinant:
                    continue
                dx, dy = (row[x + 1] - row[x - 1]) / 2, (down[x] - up[x]) / 2
                found[count, 0] = x + clamp((xy * dy - yy * dx) / determinant, -1, 1)
                found[count, 1] = y + clamp((xy * dx - xx * dy) / determinant, -1, 1)
                found[count, 2] = level + (finer[x] - coarser[x]) / (2 * (finer[x] + coarser[x] - 2 * value))
                found[count, 3] = abs(value)
                count += 1
    return count


@inline
def _gradients(image: Floats, point: Floats, angle: Any, patch: Floats, out: Floats) -> None:
    """Fill `out` [2, PATCH²] from the `patch` [PATCH + 2, PATCH + 2] that is sampled around `point`."""
    step = f32(SPACING * SIGMA * 2 ** (point[2] / LEVELS))
    cos, sin = step * math.cos(angle), step * math.sin(angle)
    right, bottom = f32(image.shape[1] - 1.01), f32(image.shape[0] - 1.01)
    for i in range(PATCH + 2):
        for j in range(PATCH + 2):
            u, v = f32(j - (PATCH + 1) / 2), f32(i - (PATCH + 1) / 2)
            x, y = clamp(point[0] + cos * u - sin * v, ZERO, right), clamp(point[1] + sin * u + cos * v, ZERO, bottom)
            column, row = np.int32(x), np.int32(y)
            x0, x1, y0, y1, across = index(column), index(column + 1), index(row), index(row + 1), x - f32(column)
            upper = image[y0, x0] + across * (image[y0, x1] - image[y0, x0])
            lower = image[y1, x0] + across * (image[y1, x1] - image[y1, x0])
            patch[i, j] = upper + (y - f32(row)) * (lower - upper)
    for i in range(PATCH):
        for j in range(PATCH):
            out[0, i * PATCH + j] = patch[i + 1, j + 2] - patch[i + 1, j]
            out[1, i * PATCH + j] = patch[i + 2, j + 1] - patch[i, j + 1]


@inline
def _share(gradients: Floats, at: int, cos: Any, sin: Any) -> Any:
    """How much of a gradient runs in one direction. It falls to 0 at 45°, so no arctangent is needed to bin it."""
    x, y = gradients[0, index(at)], gradients[1, index(at)]
    return max(x * cos + y * sin - abs(y * cos - x * sin), ZERO)


@kernel
def _describe(stack: Floats, points: Floats, upright: bool, histograms: Floats, angles: Floats) -> None:
    patch, gradients = np.empty((PATCH + 2, PATCH + 2), np.float32), np.empty((2, PATCH * PATCH), np.float32)
    votes, shares = np.empty(DIRECTIONS, np.float32), np.empty(PATCH * PATCH, np.float32)
    turns = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
    cosines, sines = np.cos(turns).astype(np.float32), np.sin(turns).astype(np.float32)
    for k in range(len(points)):
        image = stack[int(points[k, 2] + HALF)]
        for turned in range(2 - upright):
            if turned:
                for way in range(DIRECTIONS):
                    total = ZERO
                    for at in range(PATCH * PATCH):
                        total += CENTRAL[at] * _share(gradients, at, cosines[way], sines[way])
                    votes[way] = total
                best = votes.argmax()
                before, after = votes[best - 1], votes[(best + 1) % DIRECTIONS]
                offset = (after - before) / (2 * (2 * votes[best] - before - after) + ONE / 1000)
                angles[k] = (best + offset) * (2 * np.pi / DIRECTIONS)
            _gradients(image, points[k], angles[k], patch, gradients)
        for way in range(8):
            for at in range(PATCH * PATCH):
                shares[at] = _share(gradients, at, cosines[way * DIRECTIONS // 8], sines[way * DIRECTIONS // 8])
            for row in range(4):
                pooled = patch[0]
                pooled[:] = 0
                for i in range(max(PATCH // 4 * row - PATCH // 8, 0), min(PATCH // 4 * row + 3 * PATCH // 8, PATCH)):
                    for j in range(PATCH):
                        pooled[j] += POOLING[row, i] * shares[index(i * PATCH + j)]
                for column in range(4):
                    total = ZERO
                    for j in range(PATCH):
                        total += POOLING[column, j] * pooled[j]
                    histograms[k, way, row, column] = total
