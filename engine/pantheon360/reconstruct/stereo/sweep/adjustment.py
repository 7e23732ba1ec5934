"""Placing all photos' faces together, far more finely than the sweep's steps.

Faces meet where the photo shows their crease, and a face that two photos see is one plane. So the floor's edges place
the walls, the walls place the ceiling, and the ceiling places the walls whose feet are hidden.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.shapes import bump
from pantheon360.reconstruct.stereo.pyramid import Level
from pantheon360.reconstruct.stereo.sweep.creases import Crease, find_creases, mitred, score_creases
from pantheon360.reconstruct.stereo.sweep.faces import FLAT, LEAST_AREA, SHIFTS, USUAL_AREA, Faces

PARALLEL = np.cos(np.radians(6))
SAME_PLANE = 0.008  # the share of their two offsets by which two photos' faces of one plane differ
ONE_CEILING = 10.0  # for two neighbours' ceilings being equally high, as most are
PASSES = 25
ECHO = 0.5  # the weight of a message; at 1, a room's faces would talk each other into their first guess

Tie = tuple[tuple[int, int], Floats]  # two faces, and the scores [K, K] of their SHIFTS


def adjust_faces(level: Level, faces: dict[int, Faces]) -> list[Floats]:
    """The planes [H, W, 3] of each view that has `faces`."""
    firsts = dict(zip(faces, np.cumsum([0, *(len(each.offsets) for each in faces.values())]), strict=False))
    pairs = sorted({(min(a, b), max(a, b)) for a in faces for b in level.sources[a] if b in faces})
    creases: dict[int, list[Crease]] = {}

    def ties_of(view: int) -> list[Tie]:
        creases[view] = list(find_creases(faces[view]))
        tables = score_creases(faces[view], creases[view], level.states[view].photo)
        ties = [(firsts[view] + np.array(each.faces), table) for each, table in zip(creases[view], tables, strict=True)]
        for other in (b for a, b in pairs if a == view):
            both, to_other = (faces[view], faces[other]), sphere.relative(level.poses[view], level.poses[other])
            rise = level.poses[other, 2, 3] - level.poses[view, 2, 3]
            shared = [*_shared_faces(*both, to_other), *_shared_ceiling(*both, rise)]
            ties += [((firsts[view] + own, firsts[other] + theirs), table) for (own, theirs), table in shared]
        return ties

    ties = [tie for each in in_parallel(ties_of, list(faces)) for tie in each]
    shifts = SHIFTS[_best_labels(np.vstack([each.scores for each in faces.values()]), ties)]

    def planes_of(view: int) -> Floats:
        own = shifts[firsts[view] : firsts[view] + len(faces[view].offsets)]
        return mitred(faces[view], creases[view], *faces[view].shifted(own))

    return in_parallel(planes_of, list(faces))


def _shared_faces(own: Faces, other: Faces, to_other: Floats) -> Iterator[Tie]:
    """The faces that two photos both see. `to_other` [4, 4] is from the first one's axes to the second's."""
    members = np.flatnonzero(own.of_segment >= 0)
    ours, rays = own.of_segment[members], own.segments.centres[members]
    points = rays * (own.offsets[ours] / np.einsum("si,si->s", own.normals[ours], rays).clip(0.02))[:, None]
    there = sphere.to_world(points, to_other)
    theirs = other.of_segment[sphere.look_up(other.segments.labels, there)]
    # The pixels that a segment covers in the photo that is farther from it.
    areas = own.segments.areas[members] * np.minimum((points**2).sum(1) / (there**2).sum(1), 1)
    pairs, numbers = np.unique(np.column_stack([ours, theirs]), axis=0, return_inverse=True)
    for number in np.flatnonzero((np.bincount(numbers, areas) > LEAST_AREA / 4) & (pairs[:, 1] >= 0)):
        (first, second), weights = pairs[number], areas * (numbers == number)
        normal, reach = other.normals[second] @ to_other[:3, :3], float(own.offsets[first] + other.offsets[second])
        offsets = normal @ np.average(points, 0, weights) * np.exp(SHIFTS) + other.normals[second] @ to_other[:3, 3]
        gaps = np.subtract.outer(offsets, other.offsets[second] * np.exp(SHIFTS))
        if normal @ own.normals[first] > PARALLEL and abs(gaps[len(SHIFTS) // 2, len(SHIFTS) // 2]) < FLAT * reach:
            yield (first, second), np.sqrt(weights.sum() / USUAL_AREA) * bump(gaps, SAME_PLANE * reach)


def _shared_ceiling(own: Faces, other: Faces, rise: float) -> Iterator[Tie]:
    """`rise` is how many metres higher the other camera stands."""
    if own.ceiling is not None and other.ceiling is not None:
        ours, theirs = own.offsets[own.ceiling], other.offsets[other.ceiling]
        gaps = np.subtract.outer(ours * np.exp(SHIFTS), theirs * np.exp(SHIFTS) + rise)
        yield (own.ceiling, other.ceiling), ONE_CEILING * bump(gaps, 1.5 * SAME_PLANE * (ours + theirs))


def _best_labels(scores: Floats, ties: list[Tie]) -> Ints:
    """A label [F] for each node with `scores` [F, K], by tree-reweighted belief propagation (Wainwright 2005)."""
    count = scores.shape[1]
    ends = np.reshape([pair for pair, _ in ties], (-1, 2)).astype(int).T
    tables = np.reshape([table for _, table in ties], (-1, count, count)).astype(np.float32) / ECHO
    # The sender's label comes first, so that each maximum is over whole rows.
    towards = [np.ascontiguousarray(tables.transpose(order)) for order in ((2, 0, 1), (1, 0, 2))]
    inbox = sparse.csr_array((np.full(ends.size, ECHO), (ends.ravel(), np.arange(ends.size))), (len(scores), ends.size))
    messages, beliefs = np.zeros((*ends.shape, count), np.float32), scores
    for _ in range(PASSES):
        said = (beliefs[ends] - messages).astype(np.float32)[::-1]
        sent = np.array([(table + each.T[..., None]).max(0) for table, each in zip(towards, said, strict=True)])
        messages = (messages + sent - sent.max(2, keepdims=True)) / 2
        beliefs = scores + inbox @ messages.reshape(-1, count)
    return beliefs.argmax(1)
