"""The planes that each segment may take: three orientations, at numbered offsets from the camera.

Lengths are in camera heights. Offsets grow by 3% a step from number 0 at one camera height, so the floor is among
them. Far ones are evenly spaced in parallax instead, up to infinity. A volume [S, 3, BINS] lists each segment's planes
from near to far, and a cell is a flat index into it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.reconstruct.layout.skews import unskewed
from pantheon360.reconstruct.stereo.segments import Segments

STEP = 0.03
BINS = 136
NEAREST = -52  # in steps: 0.2 camera heights along the ray
FAR, INFINITE = 42, 75  # offset numbers
LOWEST, HIGHEST = -1.35, 4.0  # above the camera; stairs lead below the floor
OPEN_AIR = np.exp(32 * STEP)  # the factor by which all planes lie farther off out of doors
WINDOWS = 0.5  # the sine of the elevation within which the view outside may lie lower or higher
GRAZING = 0.06  # the cosine under which a plane is seen edge-on
SAMPLES = 16  # pixels that stand for a segment


def inverse_offsets(numbers: Floats | Ints) -> Floats:
    """The last is not quite 0, so that its planes keep their orientation."""
    return np.exp(-STEP * np.minimum(numbers, FAR)) * (1 - STEP * (numbers - FAR).clip(0, INFINITE - FAR))


def offset_numbers(inverses: Floats) -> Floats:
    far = np.exp(-STEP * FAR)
    return -np.log(np.maximum(inverses, far)) / STEP + ((1 - inverses / far) / STEP).clip(0, INFINITE - FAR)


class Volume:
    def __init__(self, segments: Segments, axes: Floats, skews: Floats, indoors: bool) -> None:
        """`axes` [3, 3] run along the walls and up, in the camera's axes. `skews` [h, w] turn some of the walls."""
        self.segments, self.axes, self.indoors = segments, axes.astype(np.float32), indoors
        self.unit = np.float32(1 if indoors else OPEN_AIR)  # of offsets, in camera heights
        self.samples = segments.samples(SAMPLES)
        self.sample_rays = sphere.ray_grid(segments.labels.shape[1]).reshape(-1, 3)[self.samples]
        self.ways = segments.centres.astype(np.float32) @ self.axes  # [S, 3] each centre in the room's axes
        self.skews = sphere.look_up(skews, segments.centres)  # [S]
        self.frames = unskewed(self.axes, self.skews[:, None])  # [S, 3, 3] each segment's own axes
        along = unskewed(self.ways, self.skews)
        signs = np.where(along < 0, np.float32(-1), np.float32(1))
        self.normals = (self.frames * signs[:, None]).transpose(0, 2, 1).copy()  # [S, 3, 3] away from the camera
        self.facing = np.maximum(np.abs(along), np.float32(GRAZING))
        self.firsts: Ints = NEAREST + np.rint(np.log(self.facing) / STEP).astype(np.int32)  # [S, 3] offset numbers
        numbers = np.arange(lowest := self.firsts.min(), self.firsts.max() + BINS)
        log_offsets = sliding_window_view(-np.log(inverse_offsets(numbers) / self.unit).astype(np.float32), BINS)
        self.log_distances = log_offsets[self.firsts - lowest] - np.log(self.facing)[..., None]
        heights = np.exp(self.log_distances) * self.ways[:, 2, None, None]
        outside = (np.abs(self.ways[:, 2:]) < WINDOWS) & (self.facing == self.facing.max(1, keepdims=True))
        counts = np.where(outside, BINS, ((heights > LOWEST) & (heights < (HIGHEST if indoors else np.inf))).sum(-1))
        ahead = ((self.sample_rays @ self.frames) * signs[:, None]).min(1) > GRAZING / 2
        ahead |= self.facing == self.facing.max(1, keepdims=True)
        self.counts: Ints = np.minimum(counts, INFINITE + 1 - self.firsts) * ahead  # [S, 3] of possible planes
        self.possible: Mask = np.arange(BINS) < self.counts[..., None]  # [S, 3, BINS]

    def narrow(self, nearest: Floats, farthest: Floats | float = np.inf) -> None:
        """Rule out the planes beyond these log distances [S], unless that would leave a segment none."""
        nearest, farthest = nearest[:, None, None], np.reshape(farthest, (-1, 1, 1))
        within = self.possible & (self.log_distances >= nearest) & (self.log_distances <= farthest)
        self.possible = np.where(within.any((1, 2), keepdims=True), within, self.possible)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.ways), 3, BINS

    def cells(self, segments: Ints) -> Ints:
        """The possible planes of `segments`, in order."""
        row, axis, place = np.nonzero(self.possible[segments])
        return (segments[row] * 3 + axis) * BINS + place

    def planes(self, cells: Ints, nudges: Floats | float = 0.0) -> Floats:
        """[C, 3] as `stereo.cost` has planes, per camera height. `nudges` [C] move them by parts of a step."""
        rows, places = np.divmod(cells, BINS)
        inverse = inverse_offsets(self.firsts.ravel()[rows] + places + nudges) / self.unit
        return (self.normals.reshape(-1, 3)[rows] * inverse[:, None]).astype(np.float32)

    def border_shifts(self) -> Ints:
        """[B, 2, 3]: added to a bin of either segment, the distance in steps at which that plane meets the border."""
        borders = self.segments.borders
        facing = np.abs(unskewed((self.segments.border_rays @ self.axes)[:, None], self.skews[borders])).clip(GRAZING)
        return self.firsts[borders] - NEAREST - np.rint(np.log(facing) / STEP).astype(np.int32)
