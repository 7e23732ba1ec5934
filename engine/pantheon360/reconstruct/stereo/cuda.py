"""Stereo's cost kernels, shared out among a CUDA GPU's threads. Each has its namesake's arguments."""

from typing import Any

import numpy as np
from numba import cuda

from pantheon360.kernels.backend import DeviceArray
from pantheon360.kernels.cuda import each_item, twin
from pantheon360.reconstruct.stereo.cost import SAMPLES, SCRATCH, copy_offsets
from pantheon360.reconstruct.stereo.edges import VOTERS, snap_pixel
from pantheon360.reconstruct.stereo.patchmatch import RUN, improve
from pantheon360.reconstruct.stereo.plane_labelling import segment_cost
from pantheon360.reconstruct.stereo.window_features import INTEGER_SCRATCH, describe_row

CELLS = 2 * SAMPLES


def _each_run(lines: int, maps: Any, *rest: Any) -> tuple[int, int]:
    turn = rest[-1]
    return -(-maps[0].shape[1 - turn % 2] // RUN), lines


@twin(_each_run)
def sweep_lines(lines: int, maps: Any, views: Any, window: DeviceArray, moves: DeviceArray, turn: int) -> None:
    line, run = cuda.grid(2)
    if line < lines:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(CELLS, np.int32)
        copy_offsets(window, scratch)
        for done in range(run * RUN, min((run + 1) * RUN, maps[0].shape[1 - turn % 2])):
            improve(line, done, maps, views, scratch, cells, moves, turn)


@twin(each_item)
def match_segments(
    count: int,
    chosen: DeviceArray,
    planes: DeviceArray,
    sampled: Any,
    views: Any,
    angles: DeviceArray,
    offsets: DeviceArray,
    costs: DeviceArray,
) -> None:
    n = cuda.grid(1)
    if n < count:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(CELLS, np.int32)
        copy_offsets(offsets, scratch)
        costs[n] = segment_cost(chosen[n], planes, sampled, views, angles, scratch, cells)


@twin(lambda rows, maps, *_: (rows, maps[0].shape[1]))
def snap_rows(rows: int, maps: Any, views: Any, voters: DeviceArray, offsets: DeviceArray, baseline: Any) -> None:
    x, y = cuda.grid(2)
    if x < maps[0].shape[1]:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(CELLS, np.int32)
        copy_offsets(offsets, scratch)
        snap_pixel(x, y, maps, views, voters, baseline, (scratch, cells, cuda.local.array((6, VOTERS), np.float32)))


@twin(each_item)
def describe_rows(count: int, work: Any, views: Any, features: DeviceArray) -> None:
    item = cuda.grid(1)
    if item < count:
        scratch, cells = cuda.local.array(SCRATCH, np.float32), cuda.local.array(INTEGER_SCRATCH, np.int32)
        describe_row(item, work, views, features, scratch, cells)
