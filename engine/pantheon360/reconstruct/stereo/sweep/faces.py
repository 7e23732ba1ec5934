"""Faces: the large flat pieces of one photo, such as a wall or a wardrobe's front. Each is one plane."""

import numpy as np

from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.graphs import components
from pantheon360.reconstruct.shapes import bump
from pantheon360.reconstruct.stereo.segments import Segments
from pantheon360.reconstruct.stereo.sweep.volume import STEP

SHIFTS = np.linspace(-0.1, 0.1, 41, dtype=np.float32)  # by which the logarithm of a face's offset may change
DOWN, UP = 4, 5  # facings: twice the axis, and one more if the face lies up that axis from the camera
PLAIN = 2.5  # the Lab difference under which a border is no reason for a step
LEAST_AREA, USUAL_AREA = 500, 1000  # pixels
FARTHEST = 12  # camera heights
# A face has this share of its area this near its plane, in log offset. A slanted or a round wall has less.
FLAT_SHARE, FLAT = 0.6, 0.06
PINNED_SAY = 3  # against 1 for a segment that matching does not pin
PINNED_LEEWAY = 0.02  # a pinned segment that lies farther from its face stands out of it, as a picture does
FLOOR_SAY, FLOOR_SPREAD = 150, 0.005  # the poses have measured the floor


class Faces:
    def __init__(self, segments: Segments, planes: Floats, pinned: Mask, frames: Floats, height: float) -> None:
        """`planes` [S, 3] lie across one axis of their `frames` [S, 3, 3]. `height` is the camera's, in metres."""
        self.segments, self.planes, self.pinned = segments, planes, pinned
        across = np.abs(np.einsum("si,sij->sj", planes, frames)).argmax(1)
        axes = frames[np.arange(len(planes)), :, across]
        inverses = np.einsum("si,si->s", planes, axes)
        normals = axes * np.where(inverses > 0, 1, -1)[:, None]
        self._own_offsets = offsets = -np.log(np.abs(inverses) + 1e-6)
        facings = 2 * across + (inverses > 0)
        self.of_segment: Ints = np.full(len(planes), -1)  # [S] each one's face, or -1
        found: list[tuple[int, float]] = []
        scores = []
        for members in _pieces(segments, normals, offsets):
            middle = np.quantile(offsets[members], 0.5, weights=segments.areas[members], method="inverted_cdf")
            gaps = np.abs(offsets[members] - middle)
            if np.average(gaps < FLAT, weights=segments.areas[members]) < FLAT_SHARE or middle > np.log(
                FARTHEST * height
            ):
                continue
            members = members[gaps < SHIFTS[-1]]
            says = segments.areas[members] * np.where(pinned[members], PINNED_SAY, 1)
            if facings[members[0]] == DOWN and abs(middle - np.log(height)) < FLAT:
                fit = FLOOR_SAY * bump(SHIFTS, FLOOR_SPREAD)
            else:
                fit = says @ bump(offsets[members, None] - middle - SHIFTS, STEP) / says.sum()
            self.of_segment[members] = len(found)
            found.append((members[0], middle))
            scores.append(fit * np.sqrt(says.sum() / USUAL_AREA))
        firsts = [first for first, _ in found]
        self.facings: Ints = facings[firsts]  # [F]
        self.offsets = np.exp([middle for _, middle in found])  # [F] metres from the camera
        self.normals = normals[firsts]  # [F, 3] away from the camera
        self.scores = np.reshape(scores, (-1, len(SHIFTS)))  # [F, K] of each shift, by the sweep alone
        overhead = (self.facings == UP) * self.scores.max(1)
        self.ceiling = int(overhead.argmax()) if overhead.any() else None  # the largest face overhead

    def shifted(self, shifts: Floats) -> tuple[Floats, Mask]:
        """The segments' planes [S, 3] with each face moved by `shifts` [F], and which [S] lie on their face."""
        on = self.of_segment >= 0
        offsets = (self.offsets * np.exp(shifts))[self.of_segment[on]]
        follows = ~self.pinned[on] | (np.abs(np.log(offsets) - self._own_offsets[on]) < PINNED_LEEWAY)
        on[on] = follows
        planes = self.planes.copy()
        planes[on] = self.normals[self.of_segment[on]] / offsets[follows, None]
        return planes, on


def _pieces(segments: Segments, normals: Floats, offsets: Floats) -> list[Ints]:
    """The segments of each large connected set that lies on one plane, or steps only where the photo shows no edge."""
    first, second = segments.borders.T
    most = np.where(segments.border_contrasts < PLAIN, SHIFTS[-1], 0.4 * STEP)
    joined = (normals[first] == normals[second]).all(1) & (np.abs(offsets[first] - offsets[second]) < most)
    pieces = components(len(normals), segments.borders[joined])
    return [np.flatnonzero(pieces == each) for each in np.flatnonzero(np.bincount(pieces, segments.areas) > LEAST_AREA)]
