"""Stereo's cost kernels, shared out among a CUDA card's threads. Each has its namesake's arguments."""

from typing import Any

import numpy as np
from numba import cuda

from pantheon360.launching import each_item, twin
from pantheon360.processors import Held
from pantheon360.reconstruct.stereo.edges import VOTERS, snap_pixel
from pantheon360.reconstruct.stereo.patchmatch import RUN, improve
from pantheon360.reconstruct.stereo.surfaces import segment_cost
from pantheon360.reconstruct.stereo.window import SAMPLES, SCRATCH, copy_offsets

CELLS = 2 * SAMPLES


def _each_run(lines: int, maps: Any, *rest: Any) -> tuple[int, int]:
    turn = rest[-1]
    return -(-maps[0].shape[1 - turn % 2] // RUN), lines


@twin(_each_run)
def sweep_lines(lines: int, maps: Any, views: Any, window: Held, moves: Held, turn: int) -> None:
    line, run = cuda.grid(2)
    if line < lines:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(CELLS, np.int32)
        copy_offsets(window, scratch)
        for done in range(run * RUN, min((run + 1) * RUN, maps[0].shape[1 - turn % 2])):
            improve(line, done, maps, views, scratch, cells, moves, turn)


@twin(each_item)
def match_segments(
    count: int, chosen: Held, planes: Held, sampled: Any, views: Any, angles: Held, offsets: Held, costs: Held
) -> None:
    n = cuda.grid(1)
    if n < count:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(CELLS, np.int32)
        copy_offsets(offsets, scratch)
        costs[n] = segment_cost(chosen[n], planes, sampled, views, angles, scratch, cells)


@twin(lambda rows, maps, *_: (rows, maps[0].shape[1]))
def snap_rows(rows: int, maps: Any, views: Any, voters: Held, offsets: Held, baseline: Any) -> None:
    x, y = cuda.grid(2)
    if x < maps[0].shape[1]:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(CELLS, np.int32)
        copy_offsets(offsets, scratch)
        snap_pixel(x, y, maps, views, voters, baseline, (scratch, cells, cuda.local.array((6, VOTERS), np.float32)))
