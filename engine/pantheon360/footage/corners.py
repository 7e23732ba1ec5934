"""Corners followed from frame to frame by optical flow."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask

CELLS = 40  # around the horizon; each holds about one corner
# Degrees of latitude. The poles are too distorted, and under the camera is the hand that holds it.
HIGHEST, LOWEST = 63, -54
FAINTEST = 1e-4  # OpenCV's smaller eigenvalue of a corner
MOST_DRIFT = 0.4  # pixels, after following a corner forward and back
WINDOW = (11, 11)
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


class CornerTracker:
    def __init__(self, width: int) -> None:
        self.width, self.margin = width, width // 16
        self.places = np.zeros((0, 2), np.float32)  # [N, 2] columns and rows
        self.ids = np.zeros(0, int)
        self.issued = 0
        self.topped_up = 0  # how many corners there were after the last search
        self.previous: Bytes | None = None

    def advance(self, grey: Bytes) -> tuple[Ints, Floats]:
        """The ascending ids [N] and unit rays [N, 3] of the corners in the next frame, `grey` [width/2, width]."""
        padded = sphere.pad(grey, self.margin)
        if self.previous is not None and len(self.ids):
            self._follow(self.previous, padded)
        if len(self.ids) <= 0.9 * self.topped_up:
            self._top_up(grey)
        self.previous = padded
        columns, rows = self.places.T.astype(float)
        return self.ids, sphere.pixels_to_rays(columns, rows, self.width)

    def _follow(self, before: Bytes, after: Bytes) -> None:
        start = self.places + self.margin
        there, found = _flow(before, after, start, start, 4)
        back, found_back = _flow(after, before, there, start, 1)
        places = there - self.margin
        places[:, 0] %= self.width
        latitudes = np.degrees(sphere.latitudes(places[:, 1], self.width))
        keep = found & found_back & (np.linalg.norm(back - start, axis=1) < MOST_DRIFT)
        keep &= (latitudes < HIGHEST + 8) & (latitudes > LOWEST - 8)
        # Walking herds the corners together behind the camera, where the oldest two of a cell are enough.
        cells = self._cells(places) @ [1, CELLS + 1]
        crowd = np.triu((cells[:, None] == cells) & keep[:, None], 1).sum(0)
        keep &= crowd < 2
        self.places, self.ids = places[keep], self.ids[keep]

    def _cells(self, places: Floats) -> Ints:
        return (places * (CELLS / self.width)).astype(int)

    def _top_up(self, grey: Bytes) -> None:
        """Start on the best corner of each empty cell."""
        size = max(4, self.width // (2 * CELLS))
        strength = cv2.cornerMinEigenVal(sphere.resize(grey, CELLS * size), 3)
        blocks = strength.reshape(CELLS // 2, size, CELLS, size).swapaxes(1, 2).reshape(CELLS // 2, CELLS, -1)
        latitudes = np.degrees(sphere.latitudes(np.arange(CELLS / 2), CELLS))[:, None]
        wanted = (blocks.max(-1) > FAINTEST) & (latitudes < HIGHEST) & (latitudes > LOWEST)
        columns, rows = self._cells(self.places).T
        wanted[rows, columns % CELLS] = False
        rows, columns = np.nonzero(wanted)
        down, across = np.divmod(blocks.argmax(-1)[wanted], size)
        new = (np.column_stack([columns * size + across, rows * size + down]) + 0.5) * self.width / (CELLS * size) - 0.5
        self.places = np.vstack([self.places, new]).astype(np.float32)
        self.ids = np.append(self.ids, self.issued + np.arange(len(new)))
        self.issued, self.topped_up = self.issued + len(new), len(self.ids)


def _flow(before: Bytes, after: Bytes, places: Floats, guesses: Floats, levels: int) -> tuple[Floats, Mask]:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, places, guesses.copy(), None, None, WINDOW, levels, STOP, cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    return np.asarray(moved, np.float32), found[:, 0] > 0
