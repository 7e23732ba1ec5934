"""Superpixels: small regions of one colour, whose borders follow the photo's edges."""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.kernels.jit import f32, kernel

STEP = 7  # pixels between seeds
COMPACTNESS = f32(6.0)  # the Lab difference that weighs as much as one step of distance
SAMPLES = 6


@dataclass(frozen=True)
class Segments:
    labels: Ints  # [H, W] numbered from 0
    areas: Floats  # [S] in pixels of the horizon's size
    samples: Ints  # [S, SAMPLES] flat indices of pixels spread over each
    centres: Floats  # [S, 3] unit rays
    borders: Ints  # [B, 2] the segments that touch
    border_rays: Floats  # [B, 3] to the middle of each border
    border_lengths: Floats  # [B] pixels
    border_contrasts: Floats  # [B] Lab difference between the two sides

    def means(self, values: Floats) -> Floats:
        """The mean [S] of `values` [H, W] in each segment."""
        return np.bincount(self.labels.ravel(), values.ravel()) / np.bincount(self.labels.ravel())


def find_segments(photo: Bytes) -> Segments:
    width = photo.shape[1]
    lab: Array = cv2.cvtColor(sphere.blur(photo, 0.5).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    raw = _cluster(lab)
    flat = (np.cumsum(np.bincount(raw.ravel()) > 0) - 1)[raw.ravel()]
    labels = flat.reshape(raw.shape)
    rays, counts = sphere.ray_grid(width).reshape(-1, 3), np.bincount(flat)
    row_areas = np.repeat(sphere.solid_angles(width), width)
    places = np.cumsum(counts)[:, None] - counts[:, None] * (np.arange(SAMPLES) + 0.5) / SAMPLES
    samples = np.argsort(flat, kind="stable")[places.astype(int)]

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
        samples,
        sphere.normalized(_sums(flat, rays)),
        borders,
        sphere.normalized(_sums(border, rays[first] + rays[second])),
        np.bincount(border, lengths).astype(float),
        contrasts,
    )


def _sums(groups: Ints, values: Floats) -> Floats:
    return np.column_stack([np.bincount(groups, column) for column in values.T])


@kernel
def _cluster(lab: Floats) -> Ints:
    """SLIC: k-means on colour and position, in which a pixel chooses among the nine nearest seeds."""
    height, width = lab.shape[:2]
    rows, columns = max(height // STEP, 1), max(width // STEP, 1)
    labels = np.empty((height, width), np.int32)
    centres = np.zeros((rows * columns, 5), np.float32)
    nearness = (COMPACTNESS / f32(STEP)) ** 2
    for iteration in range(5):
        sums = np.zeros((rows * columns, 6), np.float32)
        for y in range(height):
            row = y * rows // height
            for x in range(width):
                column = x * columns // width
                best, least = row * columns + column, f32(1e9)
                for j in range(max(row - 1, 0), min(row + 2, rows) if iteration else 0):
                    for k in range(j * columns + max(column - 1, 0), j * columns + min(column + 2, columns)):
                        gap = nearness * ((f32(x) - centres[k, 3]) ** 2 + (f32(y) - centres[k, 4]) ** 2)
                        for channel in range(3):
                            gap += (lab[y, x, channel] - centres[k, channel]) ** 2
                        if gap < least:
                            best, least = k, gap
                labels[y, x] = best
                for channel, value in enumerate((lab[y, x, 0], lab[y, x, 1], lab[y, x, 2], f32(x), f32(y), f32(1))):
                    sums[best, channel] += value
        centres = sums[:, :5] / (sums[:, 5:] + f32(1e-6))
    return labels
