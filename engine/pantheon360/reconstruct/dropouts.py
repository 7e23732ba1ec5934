"""Zeros in given depth are the sky, or surfaces that a scanner missed: glass, dark things, the floor under its tripod.

Each hole is tried at infinity and on the surface around it, against the other photos. Failing that, its looks decide.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Ints, Mask
from pantheon360.geometry.visibility import UNSEEN
from pantheon360.inpaint import inpaint
from pantheon360.pixels import Pixels

WIDTH = 1024
SOURCES = 3  # the nearest photos, against which a hole is tried
OPEN_SKY = 1 / 8  # share of the sphere, over which a hole is the sky even at night
LOWEST_SKY = np.sin(np.radians(-10))  # a hole that does not reach this high is ground
SAME_SURFACE = 0.1  # share by which two distances to it may differ
NOISE, WORST = 4, 60  # levels of colour difference
ALIKE, DARK = 20, 40  # levels: a hole this close in colour to its rim, or this dark, looks like a surface
LEAST_VOTES = 0.1  # share of a hole's pixels


@dataclass(frozen=True)
class Scan:
    """A photo with given depth. Maps are [h, w], of one size."""

    photo: Bytes  # [h, w, 3]
    inverse: Floats  # 1/m; 0 in holes
    usable: Mask
    pose: Floats  # [4, 4]


def as_scan(pixels: Pixels, pose: Floats) -> Scan:
    assert pixels.distance is not None
    width = min(WIDTH, pixels.distance.shape[1])
    inverse = sphere.inverted(sphere.resize(pixels.distance, width, cv2.INTER_NEAREST_EXACT))
    inverse *= sphere.resize_mask(pixels.distance > 0, width)  # so that no hole is too small to be judged
    return Scan(sphere.resize(pixels.photo, width), inverse, sphere.resize_mask(pixels.mask, width), pose)


def mended(pixels: Pixels, dropouts: Floats) -> Pixels:
    """`pixels` with the distances that `find_dropouts` gave. They are trusted less than measured ones."""
    assert pixels.distance is not None
    width = pixels.distance.shape[1]
    guess, share = (sphere.resize(each, width, cv2.INTER_LINEAR) for each in (dropouts, np.sign(dropouts)))
    filled = (pixels.distance == 0) & (share > 0.2)
    distance = np.where(filled, share * sphere.inverted(guess), pixels.distance)
    return replace(pixels, distance=distance, confidence=np.where(filled, np.float32(UNSEEN), np.float32(1)))


def find_dropouts(scan: Scan, scans: list[Scan]) -> Floats | None:
    """Inverse distances [h, w] in the holes of `scan` that are not sky, and 0 elsewhere. None if there are none."""
    width = scan.inverse.shape[1]
    holes, known = scan.usable & (scan.inverse == 0), scan.usable & (scan.inverse > 0)
    if not (holes.any() and known.any()):
        return None
    labels, rays = _label(holes), sphere.ray_grid(width)
    count = labels.max() + 1
    area = np.broadcast_to(sphere.solid_angles(width), labels.shape)
    high = np.bincount(labels[rays @ scan.pose[2, :3] > LOWEST_SKY], minlength=count) > 0
    sky = high & (np.bincount(labels.ravel(), area.ravel()) > OPEN_SKY * area.sum())
    labels[sky[labels]] = 0
    rims = np.where(known, sphere.dilate(labels.astype(np.float32), 3), 0).astype(int)
    if not rims.any():
        return None
    guess = _continued(scan.inverse, rays, labels, rims)

    gaps = np.linalg.norm([other.pose[:3, 3] - scan.pose[:3, 3] for other in scans], axis=1)
    others = [scans[number] for number in np.argsort(gaps) if gaps[number] > 0][:SOURCES]
    usual = 2 * np.nan_to_num(_difference(scan, scan.inverse, rims, others, count)) + NOISE
    near, far = (_difference(scan, each, labels, others, count, trust=True) for each in (guess, 0 * guess))
    within, around = (np.array([_mean(each, scan.photo[..., c], count) for c in range(3)]) for each in (labels, rims))
    looks_near = (np.abs(within - around).max(0) < ALIKE) | (within.max(0) < DARK)
    # A difference that no photo could judge is NaN: neither a match nor a mismatch.
    is_far, is_near = 2 * far + NOISE < near, (near <= usual) & ~(far <= usual)
    sky = is_far | ~(is_near | looks_near)
    filled = (labels > 0) & ~(high & sky)[labels] & (guess > 0)
    return guess * filled if filled.any() else None


def _label(holes: Mask) -> Ints:
    """[h, w]: 0 outside `holes`, and one number for each, which may run across the seam."""
    count, labels = cv2.connectedComponents(holes.view(np.uint8))
    left, right = labels[holes[:, 0] & holes[:, -1]][:, [0, -1]].T
    return connected_components(coo_array((np.ones(len(left)), (left, right)), (count, count)), directed=False)[1][
        labels
    ]


def _mean(labels: Ints, values: Array, count: int) -> Floats:
    """[count]: the mean of `values` under each of `labels`; NaN where there are none."""
    with np.errstate(invalid="ignore"):
        return np.bincount(labels.ravel(), values.ravel(), count) / np.bincount(labels.ravel(), minlength=count)


def _continued(inverse: Floats, rays: Floats, labels: Ints, rims: Ints) -> Floats:
    """Inverse distances [h, w] in the holes `labels`: the plane that fits each one's rim, bent to meet that rim."""
    count, on_rim = labels.max() + 1, rims > 0
    owner, directions, values = rims[on_rim], rays[on_rim].astype(float), inverse[on_rim]
    # On a plane, inverse distance is linear in the ray.
    products, sums = np.zeros((count, 3, 3)), np.zeros((count, 3, 1))
    np.add.at(products, owner, directions[:, :, None] * directions[:, None])
    np.add.at(sums, owner, (directions * values[:, None])[..., None])
    planes = np.linalg.solve(products + 1e-6 * np.eye(3), sums)[..., 0].astype(np.float32)
    typical = np.nan_to_num(_mean(owner, values, count)).astype(np.float32)
    regions = np.maximum(labels, rims)
    flat = np.einsum("hwk,hwk->hw", rays, planes[regions]).clip(typical[regions] / 4, typical[regions] * 4)
    return flat * inpaint(inverse * sphere.inverted(flat), on_rim)


def _difference(
    scan: Scan, inverse: Floats, labels: Ints, others: list[Scan], count: int, trust: bool = False
) -> Floats:
    """[count]: by how many levels `others` differ from each region of `labels`, if it lies at `inverse` [h, w].

    With `trust`, a distance that they measured counts in place of colour.
    """
    rows, columns = np.nonzero(labels)
    owner, colours, own = labels[rows, columns], scan.photo[rows, columns].astype(int), inverse[rows, columns]
    rays = sphere.pixels_to_rays(columns.astype(float), rows.astype(float), labels.shape[1])
    sums, votes = np.zeros((2, count))
    for other in others:
        motion = sphere.relative(scan.pose, other.pose)
        points = sphere.rotate(rays, motion[:3, :3]) + own[:, None] * motion[:3, 3]
        expected, measured = own / np.linalg.norm(points, axis=1), sphere.look_up(other.inverse, points)
        levels = np.minimum(np.abs(sphere.look_up(other.photo, points) - colours).mean(1), WORST)
        if trust:
            levels = np.where(measured > 0, WORST * (measured < (1 - SAME_SURFACE) * expected), levels)
        sees = sphere.look_up(other.usable, points) & (measured <= (1 + SAME_SURFACE) * expected)
        sums += np.bincount(owner, levels * sees, count)
        votes += np.bincount(owner, sees, count)
    return np.where(votes > LEAST_VOTES * np.bincount(owner, minlength=count), sums / np.maximum(votes, 1), np.nan)
