"""Superpixels: small regions of one colour, whose borders follow the photo's edges."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.kernels.jit import f32, kernel

STEP = 7  # pixels between seeds
COMPACTNESS = f32(6.0)  # the Lab difference that weighs as much as one step of distance


@dataclass(frozen=True)
class Segments:
    labels: Ints  # [H, W] numbered from 0
    areas: Floats  # [S] in pixels of the horizon's size
    pixels: Ints  # [H * W] flat indices, segment after segment
    centres: Floats  # [S, 3] unit rays
    borders: Ints  # [B, 2] the segments that touch
    border_pixels: Ints  # [3, P] flat indices of pixels that touch across a border, and that border
    border_rays: Floats  # [B, 3] to the middle of each border
    border_lengths: Floats  # [B] pixels
    border_contrasts: Floats  # [B] Lab difference between the two sides

    def samples(self, count: int) -> Ints:
        """[S, count] flat indices of pixels spread over each segment."""
        sizes = np.bincount(self.labels.ravel())[:, None]
        return self.pixels[(np.cumsum(sizes, 0) - sizes * (np.arange(count) + 0.5) / count).astype(int)]

    def border_means(self, values: Floats) -> Floats:
        """The mean [B, C] of `values` [H, W, C] beside each border."""
        first, second, border = self.border_pixels
        values = values.reshape(self.labels.size, -1)
        return _sums(border, values[first] + values[second]) / (2 * np.bincount(border)[:, None])

    def means(self, values: Array) -> Floats:
        """The mean [S, ...] of `values` [H, W, ...] in each segment."""
        flat = self.labels.ravel()
        return (_sums(flat, values.reshape(flat.size, -1)) / np.bincount(flat)[:, None]).reshape(-1, *values.shape[2:])


def find_segments(photo: Bytes) -> Segments:
    width = photo.shape[1]
    lab: Array = cv2.cvtColor(sphere.blur(photo, 0.5).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    raw = _cluster(lab)
    flat = (np.cumsum(np.bincount(raw.ravel()) > 0) - 1)[raw.ravel()]
    labels = flat.reshape(raw.shape)
    rays, counts = sphere.ray_grid(width).reshape(-1, 3), np.bincount(flat)
    row_areas = np.repeat(sphere.solid_angles(width), width)

    pixels = np.arange(flat.size).reshape(labels.shape)
    first = np.concatenate([pixels.ravel(), pixels[:-1].ravel()])
    second = np.concatenate([np.roll(pixels, -1, 1).ravel(), pixels[1:].ravel()])
    parts = flat[first] != flat[second]
    first, second = first[parts], second[parts]
    lengths = np.where(second - first == width, row_areas[first], 1)
    ends = np.sort([flat[first], flat[second]], 0)
    keys, border = np.unique(ends[0] * len(counts) + ends[1], return_inverse=True)
    borders = np.column_stack(np.divmod(keys, len(counts)))
    colours = lab.reshape(-1, 3)
    means = _sums(flat, colours) / counts[:, None]
    # An edge parts both the pixels beside it and the regions; texture does only the first, shading the second.
    steps = np.bincount(border, np.linalg.norm(colours[first] - colours[second], axis=1)) / np.bincount(border)
    contrasts = np.minimum(np.linalg.norm(means[borders[:, 0]] - means[borders[:, 1]], axis=1), 3 * steps)
    return Segments(
        labels,
        np.bincount(flat, row_areas).astype(float),
        np.argsort(flat, kind="stable"),
        sphere.normalized(_sums(flat, rays)),
        borders,
        np.array([first, second, border]),
        sphere.normalized(_sums(border, rays[first] + rays[second])),
        np.bincount(border, lengths).astype(float),
        contrasts,
    )


def _sums(groups: Ints, values: Floats) -> Floats:
    return np.column_stack([np.bincount(groups, column) for column in values.T])


@kernel
def _cluster(lab: Floats) -> Ints:
    """SLIC (Achanta et al. 2012) on the sphere. Seeds are evenly spaced, and a pixel chooses among the nine nearest."""
    height, width = lab.shape[:2]
    rows = max(height // STEP, 1)
    counts = np.array([max(int(width / STEP * math.sin((row + 0.5) / rows * math.pi)), 3) for row in range(rows)])
    firsts = np.cumsum(counts) - counts
    labels = np.empty((height, width), np.int32)
    centres = np.zeros((counts.sum(), 5), np.float32)
    nearness = (COMPACTNESS / f32(STEP)) ** 2
    for iteration in range(5):
        sums = np.zeros((len(centres), 6), np.float32)
        for y in range(height):
            row, squeeze = y * rows // height, f32(math.sin((y + 0.5) / height * math.pi))
            for x in range(width):
                best, least, unwrapped = firsts[row] + x * counts[row] // width, f32(1e9), f32(x)
                for j in range(max(row - 1, 0), min(row + 2, rows) if iteration else 0):
                    middle = int(f32(x) * f32(counts[j] / width))
                    for column in range(middle - 1, middle + 2):
                        turns = int(column < 0) - int(column >= counts[j])
                        k, across = firsts[j] + column + turns * counts[j], f32(x + turns * width)
                        gap = nearness * ((squeeze * (across - centres[k, 3])) ** 2 + (f32(y) - centres[k, 4]) ** 2)
                        for channel in range(3):
                            gap += (lab[y, x, channel] - centres[k, channel]) ** 2
                        if gap < least:
                            best, least, unwrapped = k, gap, across
                labels[y, x] = best
                for channel, value in enumerate((lab[y, x, 0], lab[y, x, 1], lab[y, x, 2], unwrapped, f32(y), f32(1))):
                    sums[best, channel] += value
        centres = sums[:, :5] / (sums[:, 5:] + f32(1e-6))
    return labels
