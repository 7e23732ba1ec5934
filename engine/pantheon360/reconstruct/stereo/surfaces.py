"""Carrying planes across what stereo is unsure of: blank walls, the sky, and what only one photo sees.

Each superpixel takes one plane. The choice weighs how well the plane matches the other photos, how near it passes
to the superpixel's own sure points, and how well it meets its neighbours, and is improved by graph cuts.
"""

from collections.abc import Iterator
from typing import Any

import maxflow
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats, Ints
from pantheon360.compiled import ONE, ZERO, dot, f32, kernel
from pantheon360.reconstruct.stereo.cube import byte
from pantheon360.reconstruct.stereo.guess import Guess
from pantheon360.reconstruct.stereo.patchmatch import STEEPEST, Rig, plane_cost
from pantheon360.reconstruct.stereo.segments import SAMPLES, STEP, Segments
from pantheon360.reconstruct.stereo.sky import SKY_PULL
from pantheon360.reconstruct.stereo.window import SAMPLES as WINDOW_SAMPLES
from pantheon360.reconstruct.stereo.window import new_scratch, open_window

RADIUS = 3.0  # pixels
EDGE_COST = 1.5  # of one pixel of depth edge where the colour does not change, against a pixel's matching cost
CREASE_COST = 0.6
CONTRAST = 6.0  # the Lab difference at which a border becomes a likely place for either
LEAST_COHESION = 0.1
ANCHOR = f32(0.4)  # the cost of missing a sure point
REGION_SIZES = (3, 6, 12, 24) * 6  # in superpixels: how far one proposal spreads a plane
SLANT_COST = 0.3
GUESS_PULL = 0.8  # the cost of leaving a guessed layout that has full weight
IMPOSSIBLE = f32(5)


class Labelling:
    """One plane for each segment, and what they cost."""

    def __init__(
        self, rig: Rig, segments: Segments, planes: Floats, sureness: Floats, sky: Floats, guess: Guess | None
    ) -> None:
        """`planes` [H, W, 3] are PatchMatch's, and `sureness` [H, W] says from 0 to 1 which to believe."""
        self.rig, self.segments = rig, segments
        width = sureness.shape[1]
        self.pixel = 2 * np.pi / (width * rig.baseline)  # the inverse distance of one pixel of parallax
        rays = sphere.ray_grid(width).reshape(-1, 3)
        self.sure = sureness.reshape(-1)[segments.samples]
        self.points = (planes.reshape(-1, 3)[segments.samples] * rays[segments.samples]).sum(-1)
        self.angles, self.window = sphere.angle_table(width), new_scratch(RADIUS * 2 * np.pi / width)
        self.support, self.sky = segments.means(sureness), segments.means(sky)
        surest = np.take_along_axis(segments.samples, self.sure.argmax(1)[:, None], 1)[:, 0]
        self.anchors = rays[surest], self.points[np.arange(len(surest)), self.sure.argmax(1)]
        self.own = planes.reshape(-1, 3)[surest]
        self.guessed = guess.planes_along(segments.centres) if guess else self.own
        self.doubt = (GUESS_PULL * guess.weight if guess else 0) * (1 - self.support)
        self.planes = self.own.copy()
        self.costs = self._matching_costs(self.planes, np.arange(len(surest)))
        self.open = self.support < 0.7  # the rest keep their own plane
        cohesion = LEAST_COHESION + (1 - LEAST_COHESION) * np.exp(-segments.border_contrasts / CONTRAST)
        self.strengths = segments.border_lengths * cohesion

    def _matching_costs(self, planes: Floats, chosen: Ints) -> Floats:
        costs = np.empty(len(chosen), np.float32)
        rig, samples = self.rig, self.segments.samples
        arguments = *rig.views, self.angles, self.window
        _segment_costs(
            chosen, planes, samples, self.points, self.sure, f32(self.pixel), f32(rig.nearest), *arguments, costs
        )
        costs += SKY_PULL * self.sky[chosen] * planes[chosen].any(1)
        # Carried past an object's rim, a plane seen edge-on becomes a long sail. Floors are often seen so.
        normals = sphere.normalized(planes[chosen])
        slant = np.clip(1 - np.einsum("si,si->s", normals, self.segments.centres[chosen]) / 0.35, 0, 1)
        costs += SLANT_COST * slant * (np.abs(normals @ rig.up) < 0.98) * normals.any(1)
        centres = self.segments.centres[chosen]
        offered, guessed = (np.einsum("si,si->s", each, centres) for each in (planes[chosen], self.guessed[chosen]))
        costs += self.doubt[chosen] * np.minimum(np.abs(offered - guessed) / (0.3 * np.abs(guessed) + self.pixel), 1)
        return costs * self.segments.areas[chosen]

    def _border_costs(self, first: Floats, second: Floats, borders: Ints) -> Floats:
        gap = first - second
        step = np.abs(np.einsum("bi,bi->b", gap, self.segments.border_rays[borders])) / (3.0 * self.pixel)
        bend = np.sqrt(np.einsum("bi,bi->b", gap, gap)) / (60.0 * self.pixel)
        return self.strengths[borders] * (
            EDGE_COST * (np.minimum(step, 1) + 1.0 * np.minimum(step / 20, 1)) + CREASE_COST * np.minimum(bend, 1)
        )

    def offer(self, proposal: Floats) -> None:
        """Let each open segment take its plane in `proposal` [S, 3] where, all together, that costs less."""
        proposal = np.ascontiguousarray(proposal, np.float32)
        facing = np.einsum("si,si->s", proposal, self.segments.centres)
        free = self.open & (facing >= 0) & (facing < self.rig.nearest) & (proposal != self.planes).any(1)
        chosen = np.flatnonzero(free)
        if not len(chosen):
            return
        costs = self.costs.copy()
        costs[chosen] = self._matching_costs(proposal, chosen)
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
        for inverse in self.rig.nearest * np.geomspace(0.02, 0.8, 30):
            poor = self.costs > 0.5 * self.segments.areas
            yield np.where(poor[:, None], self.segments.centres * inverse, self.planes)


def choose_planes(
    rig: Rig,
    segments: Segments,
    planes: Floats,
    sureness: Floats,
    sky: Floats,
    guess: Guess | None,
    shared: Floats,
    axes: Floats,
) -> Floats:
    """A plane [H, W, 3] for every pixel. `shared` [K, 3] are the scene's main planes, in the camera's axes."""
    labelling = Labelling(rig, segments, planes, sureness, sky, guess)
    if guess:
        labelling.offer(labelling.guessed)
    everywhere = [np.broadcast_to(plane, labelling.planes.shape) for plane in [np.zeros(3), *shared]]
    for proposal in everywhere:
        labelling.offer(proposal)
    for proposal in labelling.shell_proposals():
        labelling.offer(proposal)
    for proposal in labelling.local_proposals(axes):
        labelling.offer(proposal)
    for proposal in everywhere[:6]:
        labelling.offer(proposal)
    return labelling.planes[segments.labels]


@kernel
def _segment_costs(
    chosen: Ints,
    planes: Floats,
    samples: Ints,
    points: Floats,
    sure: Floats,
    pixel: Any,
    nearest: Any,
    cube: Array,
    sources: Any,
    to_sources: Floats,
    angles: Floats,
    offsets: Floats,
    costs: Floats,
) -> None:
    width = angles.shape[1] // 2
    scratch, cells = offsets.copy(), np.empty(2 * WINDOW_SAMPLES, np.int32)
    for n, segment in enumerate(chosen):
        plane, total = (planes[segment, 0], planes[segment, 1], planes[segment, 2]), ZERO
        for k in range(SAMPLES):
            window = open_window(
                cube, angles, samples[segment, k] % width, samples[segment, k] // width, scratch, cells
            )
            inverse = dot(plane, window[0])
            if inverse < 0 or inverse > nearest:
                total += IMPOSSIBLE
                continue
            if byte(window[5], 3) == 0:
                continue
            total += plane_cost(window, plane, sources, to_sources, scratch, cells)
            miss = abs(inverse - points[segment, k]) / (f32(2) * pixel + f32(0.02) * inverse)
            total += ANCHOR * sure[segment, k] * min(miss, ONE)
        costs[n] = total / f32(SAMPLES)
