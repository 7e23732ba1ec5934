"""The paper's tests of a clip. Only the overlay's threshold is the paper's; it publishes no others."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes
from pantheon360.cache.model import Cache
from pantheon360.errors import UserError
from pantheon360.evaluation.metrics import confident_share
from pantheon360.media.projection import Placement, check_content

OVERLAY_ROWS, LEAST_OVERLAY_MSE = 0.2, 1.0  # a share of the height; squared 8-bit levels
LEAST_CHANGE = 0.5  # 8-bit levels from frame to frame
BLACK, MOST_BLACK_COLUMNS = 16, 0.2  # a level; a share of the width
TWINS = 0.25  # two halves that differ by less than this share of their contrast are two eyes
LEAST_BASELINE = 0.1  # share of the distance to the surroundings
LEAST_POINTS = 0.1  # share of the sphere


class Rejected(Exception):
    def __init__(self, filter_name: str, reason: str) -> None:
        super().__init__(reason)
        self.filter_name = filter_name


@contextmanager
def rejecting(filter_name: str) -> Iterator[None]:
    """What the engine would refuse as input rejects the clip."""
    try:
        yield
    except UserError as error:
        raise Rejected(filter_name, str(error)) from error


def check_projection(source: Path, pictures: Bytes) -> None:
    """`pictures` are sRGB [T, H, W, 3], here and below."""
    middle = pictures[len(pictures) // 2]
    with rejecting("projection"):
        check_content(source, middle, Placement(guessed=True))
    grey = sphere.resize(middle, 64).mean(-1)
    if (black := (pictures.max((0, 1, 3)) < BLACK).mean()) > MOST_BLACK_COLUMNS:
        raise Rejected("projection", f"{black:.0%} of its width is black, as in 180° video.")
    for axis, layout in ((1, "side by side"), (0, "one above the other")):
        one, other = np.split(grey, 2, axis)
        # Contrast along the rows only: sky above ground is the same in both halves of any panorama.
        if np.abs(one - other).mean() < TWINS * np.abs(one - one.mean(1, keepdims=True)).mean():
            raise Rejected("projection", f"It shows two eyes {layout}.")


def check_motion(pictures: Bytes) -> None:
    change = np.median([cv2.absdiff(*each).mean() for each in pairwise(pictures)])
    if change < LEAST_CHANGE:
        raise Rejected("motion", f"Frames differ by {change:.2f} levels, under {LEAST_CHANGE}.")


def check_overlay(pictures: Bytes) -> None:
    rows = round(OVERLAY_ROWS * pictures.shape[1])
    for name, band in (("top", pictures[:, :rows]), ("bottom", pictures[:, -rows:])):
        error = np.square(np.diff(band.astype(np.float32), axis=0)).mean()
        if error < LEAST_OVERLAY_MSE:
            raise Rejected("overlay", f"The {name} fifth stands still: its MSE from frame to frame is {error:.2f}.")


def check_baseline(share: float) -> None:
    if share < LEAST_BASELINE:
        reason = f"The camera moves {share:.1%} of the distance to its surroundings, under {LEAST_BASELINE:.0%}."
        raise Rejected("baseline", reason)


def check_points(cache: Cache) -> None:
    for view in cache.photos:
        if (share := confident_share(view.read())) < LEAST_POINTS:
            raise Rejected("points", f"Confident points cover {share:.1%} of {view.name}, under {LEAST_POINTS:.0%}.")
