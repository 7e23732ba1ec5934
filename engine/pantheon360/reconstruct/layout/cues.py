"""What the pixels of a level, wall-facing panorama say about the surfaces that they lie on."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.cluster.vq import vq

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask

WIDTH = 512  # of the cues
FAINT = 0.12  # Lab units per pixel: an edge this steep counts half
ALIGNED = np.radians(9)
LAB_SCALES = np.array([0.1, 0.25, 0.25], np.float32)  # by which colours are told apart
KINDS = 96  # of appearance
SECTORS = 16  # around the horizon, each with its own idea of how floor and wall look


@dataclass(frozen=True)
class Cues:
    """Maps are [WIDTH/2, WIDTH]."""

    level: Floats  # [3, ...] 0 to 1: an edge runs level along a wall ahead, along one beside, or round the camera
    upright: Floats  # 0 to 1: an edge runs straight up
    contrast: Floats  # 0 to 1: what is above looks unlike what is below
    looks: Floats  # [..., 5] colour and roughness


def to_lab(photo: Bytes) -> Floats:
    return np.asarray(cv2.cvtColor(photo.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), np.float32)


def wall_nearness(longitudes: Floats) -> Floats:
    """How the inverse distance [3, ...] of each type of wall varies around the horizon."""
    return np.abs([np.cos(longitudes), np.sin(longitudes), np.ones_like(longitudes)])


def find_cues(photo: Bytes, usable: Mask, skews: Floats) -> Cues:
    """`skews` [C] are radians, for C even steps around the horizon; C divides WIDTH."""
    lab = to_lab(photo)
    down, across = np.gradient(sphere.blur(lab, 0.8), axis=(0, 1))
    inside = ~sphere.dilate(~usable, 4)
    products = np.dstack(
        [np.einsum("hwc,hwc->hw", a, b) * inside for a, b in ((across, across), (across, down), (down, down))]
    )
    xx, xy, yy = cv2.split(sphere.blur(sphere.resize(products, WIDTH), 1.0))
    straightness = (np.hypot(xx - yy, 2 * xy) / (xx + yy + FAINT**2)) ** 2
    normal = np.arctan2(2 * xy, xx - yy) / 2

    def along(direction: Floats | float) -> Floats:
        return straightness * np.exp(-((np.cos(normal - direction) / ALIGNED) ** 2))

    lon = sphere.longitudes(np.arange(WIDTH, dtype=np.float32), WIDTH)
    lon -= np.repeat(skews, WIDTH // len(skews))
    lat = sphere.latitudes(np.arange(WIDTH // 2, dtype=np.float32), WIDTH)[:, None]
    # How far a level line along each type of wall drops for each column.
    drops = [each * np.sin(lat) * np.cos(lat) for each in (np.tan(lon), -1 / np.tan(lon), 0 * lon)]
    small = sphere.resize(lab, WIDTH)
    roughness = [np.log(np.sqrt(sphere.blur(each, 1.0)) + 0.5) for each in (xx, yy)]
    looks = np.dstack([small * LAB_SCALES, *roughness])
    patch = ndimage.uniform_filter(looks, (7, 3, 1), mode=("nearest", "wrap", "nearest"))
    step = np.linalg.norm(np.roll(patch, 4, 0) - np.roll(patch, -4, 0), axis=-1) * sphere.resize_mask(inside, WIDTH)
    level = np.array([along(np.arctan(drop)) for drop in drops])
    return Cues(level, _standing(along(np.pi / 2)), step / (step + 1.5), looks)


def _standing(upright: Floats) -> Floats:
    """How surely each pixel [h, w] is beside something that stands, from the edges that run straight up."""
    short = ndimage.minimum_filter1d(upright, 7, 0)
    # An edge that runs on through the horizon cannot lie on the floor or the ceiling.
    bridged = ndimage.grey_closing(ndimage.maximum_filter1d(upright, 3, 1, mode="wrap"), (9, 1))
    upper, lower = np.split(bridged, 2)
    root = np.minimum(upper[-6:].min(0), lower[:6].min(0))
    rooted = np.vstack([np.minimum.accumulate(upper[::-1])[::-1], np.minimum.accumulate(lower)]).clip(0, root)
    return ndimage.maximum_filter1d(short / 4, 5, mode="wrap") + ndimage.maximum_filter1d(rooted, 9, mode="wrap")


def find_kinds(looks: Floats) -> Ints:
    """Each pixel's kind [h, w] of colour and texture."""
    flat = looks.reshape(-1, looks.shape[-1])
    sample = flat[np.random.default_rng(0).integers(len(flat) // 8, len(flat) * 7 // 8, 6000)]
    # Starting from given labels leaves OpenCV's global random state out of it.
    start = vq(sample, sample[:KINDS])[0].astype(np.int32)[:, None]
    stop = (cv2.TERM_CRITERIA_COUNT, 6, 0.0)
    centres = cv2.kmeans(sample, KINDS, start, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    return vq(flat, centres)[0].reshape(looks.shape[:2])


def likeness(kinds: Ints, this: Floats, other: Floats) -> Floats:
    """From -1 to 1 [h, w]: whether a pixel looks more like those weighted by `this` [h, w] or by `other`."""
    cells = kinds + KINDS * (np.arange(kinds.shape[1]) * SECTORS // kinds.shape[1])
    shares = []
    for weights in (this, other):
        counts = np.bincount(cells.ravel(), weights.ravel(), SECTORS * KINDS).reshape(SECTORS, KINDS)
        counts = ndimage.gaussian_filter1d(counts, 1.0, axis=0, mode="wrap") + counts.mean(0)
        shares.append(counts / (counts.sum(1, keepdims=True) + 1e-9) + 0.1 / KINDS)
    return ((shares[0] - shares[1]) / (shares[0] + shares[1])).ravel()[cells]
