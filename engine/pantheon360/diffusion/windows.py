"""Cutting a path of any length into windows of the length and pace that a model was trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from pantheon360.arrays import Bytes, Floats
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.settings import Settings

ROUNDING = 1e-6  # steps


class Paints(Protocol):
    """What the two modes need of `painter.Painter`."""

    @property
    def settings(self) -> Settings: ...

    def announce(self, ends_on_anchor: Sequence[bool]) -> None: ...

    def paint(self, guides: Sequence[Guide], ends_on_anchor: bool, number: int) -> Bytes: ...


@dataclass(frozen=True)
class Window:
    places: Floats  # [T] of its frames along the path, in the planner's unit
    ends_on_anchor: bool
    kept: int  # its first frames; any others retrace them, to fill the window


def plan_windows(end: float, anchors: Sequence[float], step: float, length: int) -> list[Window]:
    """Windows of `length` frames from 0 to `end`, each of which starts on the frame that ended the last.

    Frames are at most `step` apart. Windows end on those of `anchors` that leave none under half that pace, and slow
    down to do so. All are in one unit, such as metres or frame numbers.
    """
    stride = length - 1
    stops = [0.0]
    for anchor in sorted(anchors):
        if min(anchor - stops[-1], end - anchor) >= step * stride / 2:
            stops.append(anchor)
    windows = []
    for start, stop in pairwise([*stops, end]):
        anchored = stop in anchors and stop > start
        steps = max(1, math.ceil((stop - start) / step - ROUNDING))
        places = np.linspace(start, stop, 1 + (math.ceil(steps / stride) * stride if anchored else steps))
        padded = np.pad(places, (0, -(len(places) - 1) % stride), "reflect")
        for first in range(0, len(padded) - 1, stride):
            left = len(places) - first
            windows.append(Window(padded[first : first + length], anchored and left == length, min(left, length)))
    return windows
