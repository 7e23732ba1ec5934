"""A last pass at twice the FINE width, for photos that match well. The level stays as it is, to spare memory."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.stereo.edges import snap_edges
from pantheon360.reconstruct.stereo.filters import tidied
from pantheon360.reconstruct.stereo.patchmatch import POLISH, sweep
from pantheon360.reconstruct.stereo.pyramid import FINE, RADIUS, Level

FINEST = 2 * FINE
SOURCES, SWEEPS, SNAPS = 2, 2, 2
MISMATCH = 0.65  # the cost past which a pixel keeps its coarser plane
MOST_AT_ONCE = 4  # photos; the three cubes of each alone hold 170 MB


def shows_more(level: Level, view: int) -> bool:
    return view in level.well_matched and level.panoramas[view].width >= FINEST


def measure_finest(level: Level) -> None:
    """Replaces the panoramas' finished distances."""

    def measure(view: int) -> None:
        state, panorama = level.states[view], level.panoramas[view]
        assert panorama.confidence is not None
        photo, rig = panorama.photo_at(FINEST), level.rig(view, SOURCES, measured_only=True, width=FINEST)
        start, sky = (sphere.resize(each, FINEST, cv2.INTER_NEAREST) for each in (state.planes, state.sky))
        panorama.confidence = trust = sphere.resize(panorama.confidence, FINEST, cv2.INTER_LINEAR)
        planes = start.copy()
        for turn in range(SWEEPS):
            cost = sweep(planes, rig, RADIUS, POLISH, turn, sparing=True)[0]
        np.copyto(planes, start, where=cost[..., None] > MISMATCH)
        for _ in range(SNAPS):
            planes = snap_edges(planes, level.inverse_of(planes), photo, sky, trust, rig, panorama.indoors)
        panorama.inverse = tidied(level.inverse_of(planes), photo, sky, level.least_gap(view))

    for first in range(0, len(level.active), MOST_AT_ONCE):
        in_parallel(measure, level.active[first : first + MOST_AT_ONCE])
