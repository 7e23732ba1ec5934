"""Creases: the lines along which two faces meet. Where a photo shows one gives the ratio of their offsets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.reconstruct.shapes import log_levels
from pantheon360.reconstruct.stereo.sweep.faces import DOWN, SHIFTS, Faces

MEETING = 0.15  # the logarithm of the ratio within which two faces are equally far at their border
LEAST_LENGTH, USUAL_LENGTH = 20, 25  # pixels
ACROSS = np.arange(-40, 41) / 2  # pixels from the sweep's crease, at which the photo is read
ALONG = np.array([-2, 0, 2])  # pixels from the middle of each border
FAINT = 0.002  # the strength of a line that is as good as none
MOST_SAY = 3.0  # against a crease that the photo does not show, since furniture may hide it
SKIRTING = 0.012  # camera heights by which a wall stands behind the floor's edge


class Crease(NamedTuple):
    faces: tuple[int, int]
    borders: Ints  # of the segments


def find_creases(faces: Faces) -> Iterator[Crease]:
    segments = faces.segments
    ends = np.sort(faces.of_segment[segments.borders], 1)
    borders = np.flatnonzero(ends[:, 0] >= 0)
    ends = ends[borders]
    inverses = np.einsum("bki,bi->kb", faces.normals[ends], segments.border_rays[borders]).clip(1e-4)
    inverses /= faces.offsets[ends.T]
    square = np.abs(faces.normals[ends].prod(1).sum(1)) < 1e-3
    meet = square & (np.abs(np.log(inverses[0] / inverses[1])) < MEETING)
    pairs, numbers = np.unique(ends[meet], axis=0, return_inverse=True)
    for number in np.flatnonzero(np.bincount(numbers, segments.border_lengths[borders[meet]]) > LEAST_LENGTH):
        yield Crease(tuple(pairs[number]), borders[meet][numbers == number])


def score_creases(faces: Faces, creases: list[Crease], photo: Bytes) -> list[Floats]:
    """For each crease, how well the photo shows it [K, K] at each of the first face's SHIFTS and the second's."""
    logs, pixel, tables = log_levels(photo), 2 * np.pi / photo.shape[1], []
    for pair, borders in creases:
        (first, second), offsets = faces.normals[list(pair)], faces.offsets[list(pair)]
        # Each line that the crease may be has one angle around its own direction.
        way, angles = np.cross(first, second), np.arctan2(*offsets) + ACROSS * pixel
        places = (np.arcsin(faces.segments.border_rays[borders] @ way)[:, None] + ALONG * pixel).reshape(-1, 1, 1)
        lines = np.outer(np.sin(angles), first) + np.outer(np.cos(angles), second)
        seen = sphere.sample(logs, (np.cos(places) * lines + np.sin(places) * way).astype(np.float32))
        lengths = np.repeat(faces.segments.border_lengths[borders] / len(ALONG), len(ALONG)) * np.cos(places.ravel())
        strengths = np.log(_line_strengths(np.average(seen, 0, lengths)) + FAINT)
        skirtings = (SKIRTING * offsets * (faces.facings[list(pair)] == DOWN))[::-1]
        shifted = np.outer(offsets, np.exp(SHIFTS)) - skirtings[:, None]
        table = np.interp(np.arctan2(shifted[0, :, None], shifted[1]), angles, strengths)
        tables.append(np.maximum(table - table.max(), -MOST_SAY) * (lengths.sum() / USUAL_LENGTH) ** 0.7)
    return tables


def _line_strengths(profile: Floats) -> Floats:
    """[A] along the colours `profile` [A, 3]. Two walls of one paint meet in a kink of their shading, not a step."""

    def derivative(order: int, sigma: float) -> Floats:
        return ndimage.gaussian_filter1d(profile, sigma, 0, order, mode="nearest")

    return np.linalg.norm(np.hstack([derivative(1, 1.2) - derivative(1, 8), 2 * derivative(2, 2.2)]), axis=1)


def mitred(faces: Faces, creases: list[Crease], planes: Floats, on_faces: Mask) -> Floats:
    """Each pixel's plane [H, W, 3], from the segments' `planes` [S, 3]. Those `on_faces` [S] end where they meet.

    Where a crease is faint, the segments' own borders wander across it.
    """
    segments = faces.segments
    partners, sides = np.arange(len(planes)), np.zeros(len(planes), np.float32)
    for crease in sorted(creases, key=lambda each: len(each.borders)):
        ends = segments.borders[crease.borders]
        first, second = ends[on_faces[ends].all(1)].T
        # In a room's corner each face is the nearer on its own side, and on a box's edge the farther.
        side = np.sign(np.vdot(planes[first] - planes[second], segments.centres[first] - segments.centres[second]))
        partners[first], partners[second], sides[first], sides[second] = second, first, side, side
    leads = ((planes[partners] - planes) * sides[:, None])[segments.labels]
    crossed = np.einsum("hwi,hwi->hw", leads, sphere.ray_grid(segments.labels.shape[1])) > 0
    return planes[np.where(crossed, partners[segments.labels], segments.labels)]
