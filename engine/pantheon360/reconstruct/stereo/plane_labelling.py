"""Carrying planes across what stereo is unsure of: blank walls, the sky, and what only one photo sees.

Each superpixel takes one plane. The choice weighs how well the plane matches the other photos, how near it passes
to the superpixel's own sure points, and how well it meets its neighbours, and is improved by graph cuts.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import maxflow
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import ONE, ZERO, byte, dot, f32, inline, kernel
from pantheon360.reconstruct.stereo.cost import SAMPLES as WINDOW_SAMPLES
from pantheon360.reconstruct.stereo.cost import new_scratch, open_window
from pantheon360.reconstruct.stereo.guess import Guess
from pantheon360.reconstruct.stereo.patchmatch import STEEPEST, Rig, plane_cost
from pantheon360.reconstruct.stereo.pyramid import State
from pantheon360.reconstruct.stereo.segments import SAMPLES, STEP, find_segments
from pantheon360.reconstruct.stereo.sky import SKY_PULL

RADIUS = 3.0  # of the matching window, in pixels
SETTLED = 0.7  # a segment with this share of sure pixels keeps its own plane

# Costs for each pixel of a segment, in the units of its matching cost.
ANCHOR = f32(0.4)  # of missing a sure point
GUESS_PULL = 0.8  # of leaving a guessed layout that has full weight
SLANT_COST = 0.3  # of a plane seen edge-on
IMPOSSIBLE = f32(5)
POOR = 0.5

# Costs for each pixel of a border where the colour does not change.
EDGE_COST, CREASE_COST = 1.5, 0.6
STEP_PARALLAX, LEAP_PARALLAX = 3, 60  # pixels, at which a depth edge costs once and twice EDGE_COST
CONTRAST = 6.0  # the Lab difference at which a border becomes a likely place for an edge or a crease
LEAST_COHESION = 0.1

REGION_SIZES = (3, 6, 12, 24) * 6  # in segments: how far one proposal spreads a plane
SHELLS = np.geomspace(0.02, 0.8, 30)  # shares of the nearest inverse distance


def choose_planes(rig: Rig, state: State, guess: Guess | None, shared: Floats, axes: Floats) -> Floats:
    """A plane [H, W, 3] for every pixel. The scene's main planes `shared` [K, 3] and `axes` are in the camera's."""
    labelling = Labelling(rig, state, guess)
    everywhere = [np.broadcast_to(plane, labelling.planes.shape) for plane in [np.zeros(3), *shared]]
    for proposal in chain(
        [labelling.guessed], everywhere, labelling.shell_proposals(), labelling.local_proposals(axes), everywhere[:6]
    ):
        labelling.offer(proposal)
    return labelling.planes[labelling.segments.labels]


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("...i,...i->...", first, second)


class Labelling:
    """One plane for each segment, and what they cost."""

    def __init__(self, rig: Rig, state: State, guess: Guess | None) -> None:
        segments, width = find_segments(state.photo), state.photo.shape[1]
        self.rig, self.segments = rig, segments
        self.pixel = 2 * np.pi / (width * rig.baseline)  # the inverse distance of one pixel of parallax
        rays, planes = (each.reshape(-1, 3)[segments.samples] for each in (sphere.ray_grid(width), state.planes))
        points, sure = _dots(planes, rays), state.sureness.reshape(-1)[segments.samples]
        sampled = segments.samples, points, sure, f32(self.pixel), f32(rig.nearest)
        window = new_scratch(RADIUS * 2 * np.pi / width)
        self.held = rig.backend.put((sampled, rig.views, sphere.angle_table(width), window))
        surest = np.arange(len(rays)), sure.argmax(1)
        self.anchors = rays[surest], points[surest]
        self.support, self.sky = segments.means(state.sureness), segments.means(state.sky)
        self.planes = planes[surest]
        self.guessed = guess.planes_along(segments.centres) if guess else planes[surest]
        self.doubt = (GUESS_PULL * guess.weight if guess else 0) * (1 - self.support)
        self.costs = self._segment_costs(self.planes, surest[0])
        cohesion = LEAST_COHESION + (1 - LEAST_COHESION) * np.exp(-segments.border_contrasts / CONTRAST)
        self.strengths = segments.border_lengths * cohesion

    def _segment_costs(self, planes: Floats, chosen: Ints) -> Floats:
        backend = self.rig.backend
        held = backend.empty(chosen.shape, np.float32)
        backend.run(match_segments, len(chosen), chosen, planes, *self.held, held, pieces=1 + len(chosen) // 1000)
        costs = backend.get(held)
        planes, centres = planes[chosen], self.segments.centres[chosen]
        finite, normals = planes.any(1), sphere.normalized(planes)
        costs += SKY_PULL * self.sky[chosen] * finite
        # Carried past an object's rim, a plane seen edge-on becomes a long sail. Only floors are often seen so.
        slant = np.clip(1 - _dots(normals, centres) / 0.35, 0, 1)
        costs += SLANT_COST * slant * (np.abs(normals @ self.rig.up) < 0.98) * finite
        guessed = _dots(self.guessed[chosen], centres)
        stray = np.abs(_dots(planes, centres) - guessed) / (0.3 * np.abs(guessed) + self.pixel)
        return (costs + self.doubt[chosen] * np.minimum(stray, 1)) * self.segments.areas[chosen]

    def _border_costs(self, first: Floats, second: Floats, borders: Ints) -> Floats:
        gap = (first - second) / self.pixel
        parallax = np.abs(_dots(gap, self.segments.border_rays[borders]))
        edge = np.minimum(parallax / STEP_PARALLAX, 1) + np.minimum(parallax / LEAP_PARALLAX, 1)
        crease = np.minimum(np.sqrt(_dots(gap, gap)) / LEAP_PARALLAX, 1)
        return self.strengths[borders] * (EDGE_COST * edge + CREASE_COST * crease)

    def offer(self, proposal: Floats) -> None:
        """Let each unsettled segment take its plane in `proposal` [S, 3] where, all together, that costs less."""
        proposal = np.ascontiguousarray(proposal, np.float32)
        facing = _dots(proposal, self.segments.centres)
        free = (self.support < SETTLED) & (facing >= 0) & (facing < self.rig.nearest) & (proposal != self.planes).any(1)
        chosen = np.flatnonzero(free)
        if not len(chosen):
            return
        costs = self.costs.copy()
        costs[chosen] = self._segment_costs(proposal, chosen)
        proposal = np.where(free[:, None], proposal, self.planes)
        borders = np.flatnonzero(free[self.segments.borders].any(1))
        a, b = self.segments.borders[borders].T
        neither, second, first, both = (
            self._border_costs(left[a], right[b], borders)
            for left in (self.planes, proposal)
            for right in (self.planes, proposal)
        )
        # A cut needs a split border to cost at least as much as the two unsplit ones. Raising it never misleads.
        excess = np.maximum(neither + both - first - second, 0)
        first, second = first + excess / 2, second + excess / 2
        count = len(free)
        change = costs - self.costs + np.bincount(a, first - neither, count) + np.bincount(b, both - first, count)
        graph = maxflow.GraphFloat()
        nodes = graph.add_nodes(count)
        graph.add_edges(a, b, np.maximum(first + second - neither - both, 0), np.zeros(len(a)))
        graph.add_grid_tedges(nodes, np.maximum(change, 0), np.maximum(-change, 0))
        graph.maxflow()
        taken = graph.get_grid_segments(nodes) & free
        self.planes[taken], self.costs[taken] = proposal[taken], costs[taken]

    def local_proposals(self, axes: Floats) -> Iterator[Floats]:
        """Regions that each take the plane of one member, or a plane along one of `axes` [3, 3] through its point."""
        random, centres = np.random.default_rng(0), self.segments.centres
        step = STEP * 2 * np.pi / self.segments.labels.shape[1]
        chances = self.segments.areas * (self.support + 0.1)
        for number, size in enumerate(REGION_SIZES):
            count = min(int(4 * np.pi / (size * step) ** 2) + 1, len(centres))
            seeds = random.choice(len(centres), count, replace=False, p=chances / chances.sum())
            planes = self.planes[seeds]
            if number % 3 == 1:
                normals, (rays, inverse) = axes.T[random.integers(3, size=count)], self.anchors
                facing = (normals * rays[seeds]).sum(1)
                usable = (np.abs(facing) > STEEPEST) & (self.support[seeds] > 0.1)
                planes[usable] = (normals * inverse[seeds, None])[usable] / facing[usable, None]
            yield planes[KDTree(centres[seeds]).query(centres)[1]]

    def shell_proposals(self) -> Iterator[Floats]:
        """Spheres around the camera, for segments that match poorly: foliage has a distance but no plane."""
        for inverse in self.rig.nearest * SHELLS:
            poor = self.costs > POOR * self.segments.areas
            yield np.where(poor[:, None], self.segments.centres * inverse, self.planes)


@inline
def segment_cost(
    segment: int, planes: Floats, sampled: Any, views: Any, angles: Floats, scratch: Floats, cells: Ints
) -> Any:
    """`sampled` holds the samples' flat indices, inverse distances and sureness, [S, SAMPLES] each, then the inverse
    distances of one pixel of parallax and of the nearest surface allowed."""
    (samples, points, sure, pixel, nearest), (cube, sources, to_sources) = sampled, views
    width = angles.shape[1] // 2
    plane, total = (planes[segment, 0], planes[segment, 1], planes[segment, 2]), ZERO
    for k in range(SAMPLES):
        window = open_window(cube, angles, samples[segment, k] % width, samples[segment, k] // width, scratch, cells)
        inverse = dot(plane, window[0])
        if inverse < 0 or inverse > nearest:
            total += IMPOSSIBLE
        elif byte(window[5], 3) > 0:
            total += plane_cost(window, plane, sources, to_sources, scratch, cells)
            miss = abs(inverse - points[segment, k]) / (f32(2) * pixel + f32(0.02) * inverse)
            total += ANCHOR * sure[segment, k] * min(miss, ONE)
    return total / f32(SAMPLES)


@kernel
def match_segments(
    start: int,
    stop: int,
    chosen: Ints,
    planes: Floats,
    sampled: Any,
    views: Any,
    angles: Floats,
    offsets: Floats,
    costs: Floats,
) -> None:
    scratch, cells = offsets.copy(), np.empty(2 * WINDOW_SAMPLES, np.int32)
    for n in range(start, stop):
        costs[n] = segment_cost(chosen[n], planes, sampled, views, angles, scratch, cells)
