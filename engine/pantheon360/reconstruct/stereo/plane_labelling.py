"""The planar model under the open sky: each superpixel takes a plane, by fusion moves (Lempitsky et al. 2010).

The choice weighs how well the plane matches the other photos and meets their surfaces, how near it passes to the
superpixel's own sure points and to the sweep's plane, which way edges run, and how well it meets its neighbours.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import maxflow
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import ONE, ZERO, byte, dot, f32, inline, kernel
from pantheon360.reconstruct.layout.skews import unskewed
from pantheon360.reconstruct.stereo.cost import SAMPLES as WINDOW_SAMPLES
from pantheon360.reconstruct.stereo.cost import new_scratch, open_window
from pantheon360.reconstruct.stereo.orientation import edge_directions, tangent_planes
from pantheon360.reconstruct.stereo.patchmatch import STEEPEST, Rig, plane_cost
from pantheon360.reconstruct.stereo.pyramid import State
from pantheon360.reconstruct.stereo.segments import STEP, Segments
from pantheon360.reconstruct.stereo.settings import Settings
from pantheon360.reconstruct.stereo.sky import SKY_PULL

SAMPLES = 6  # windows in a segment
RADIUS = 3.0  # of the matching window, in pixels
SETTLED = 0.7  # a segment with this share of sure pixels keeps its own plane
ANCHOR = f32(0.4)  # the cost of missing a sure point
IMPOSSIBLE = f32(5)
STEP_PARALLAX, LEAP_PARALLAX = 3, 60  # pixels, at which a depth edge costs once and twice `Settings.edge`
CONTRAST = 6.0  # the Lab difference at which a border becomes a likely place for an edge or a crease
LEAST_COHESION = 0.1
LEEWAY = 0.06  # in log distance, within which texture leaves the sweep's plane freely
ROUGH = 30.0  # the variance of grey levels from which texture outweighs smooth shading


class Site(NamedTuple):
    """Where a camera stands."""

    axes: Floats  # [3, 3] along its walls and up, in its own axes
    skews: Floats  # [h, w] see `Layout.skews`
    floor: float  # its inverse height in 1/m


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("...i,...i->...", first, second)


class Labelling:
    """One plane for each segment, and what they cost."""

    def __init__(self, rig: Rig, state: State, segments: Segments, site: Site, settings: Settings) -> None:
        self.rig, self.segments, self.site, self.settings = rig, segments, site, settings
        width = state.photo.shape[1]
        self.pixel = 2 * np.pi / (width * rig.baseline)  # the inverse distance of one pixel of parallax
        samples = segments.samples(SAMPLES)
        rays, planes = (each.reshape(-1, 3)[samples] for each in (sphere.ray_grid(width), state.planes))
        points, sure = _dots(planes, rays), state.sureness.reshape(-1)[samples]
        sampled = samples, points, sure, f32(self.pixel), f32(rig.nearest)
        window = new_scratch(RADIUS * 2 * np.pi / width)
        self.held = rig.backend.put((sampled, rig.views, sphere.angle_table(width), window))
        self.support, self.sky = segments.means(state.sureness), segments.means(state.sky)
        self.rough = segments.means(state.variance / (state.variance + ROUGH)) * (1 - self.support) * (1 - self.sky)
        self.doubt = state.doubt * (1 - self.support)
        directions = edge_directions(state.photo, site.axes, site.skews)
        self.skews = sphere.look_up(site.skews, segments.centres)
        self.directions = np.column_stack([segments.means(directions[..., axis]) for axis in range(3)])
        self.matched = planes[np.arange(len(rays)), sure.argmax(1)]
        self.prior, model = (tangent_planes(each, segments.centres[None])[0] for each in (state.prior, state.model))
        self.expected = _dots(self.prior, segments.centres)
        self.planes = np.where(self.support[:, None] > SETTLED, self.matched, model)
        self.costs = self._segment_costs(self.planes, np.arange(len(rays)))
        cohesion = LEAST_COHESION + (1 - LEAST_COHESION) * np.exp(-segments.border_contrasts / CONTRAST)
        self.strengths = segments.border_lengths * cohesion

    def _segment_costs(self, planes: Floats, chosen: Ints) -> Floats:
        backend, settings, site = self.rig.backend, self.settings, self.site
        held = backend.empty(chosen.shape, np.float32)
        backend.run(match_segments, len(chosen), chosen, planes, *self.held, held, pieces=1 + len(chosen) // 4000)
        planes, centres, doubt = planes[chosen], self.segments.centres[chosen], self.doubt[chosen]
        finite, normals = planes.any(1), sphere.normalized(planes)
        squareness, rise = np.abs(unskewed(normals @ site.axes, self.skews[chosen])), centres @ self.rig.up
        # Carried past an object's rim, a plane seen edge-on becomes a long sail. Only floors are often seen so.
        shape = settings.grazing * np.clip(1 - _dots(normals, centres) / 0.25, 0, 1) * (squareness[:, 2] < 0.98)
        shape += doubt * settings.crossing * _dots(self.directions[chosen], np.minimum(2 * squareness, 1))
        shape += SKY_PULL * self.sky[chosen]
        inverse, far = np.maximum(_dots(planes, centres), 0), 0.05 * site.floor
        nearer = np.log((inverse + far) / (np.maximum(self.expected[chosen], 0) + far))
        stray = (np.minimum(np.abs(nearer) / 0.1, 1) + np.minimum(np.abs(nearer) / 0.7, 2)) / 2
        place = settings.prior * stray * np.where(nearer > 0, settings.before, 1)
        place += settings.outside * np.clip((-rise * site.floor / (inverse + far / 10) - 1.05) * 6, 0, 1)
        # Between far photos, cars, foliage and gloss match nowhere, and must not gain by going where none can object.
        leaving = settings.leaving * self.rough[chosen] * np.clip(np.abs(nearer) / LEEWAY - 1, 0, 1)
        matching = backend.get(held)
        matching /= 1 + doubt * np.maximum(matching, 0) / settings.mismatch
        return (matching + shape * finite + place * doubt + leaving) * self.segments.areas[chosen]

    def _border_costs(self, first: Floats, second: Floats, borders: Ints) -> Floats:
        gap = (first - second) / self.pixel
        parallax = np.abs(_dots(gap, self.segments.border_rays[borders]))
        edge = np.minimum(parallax / STEP_PARALLAX, 1) + np.minimum(parallax / LEAP_PARALLAX, 1)
        crease = np.minimum(np.sqrt(_dots(gap, gap)) / LEAP_PARALLAX, 1)
        return self.strengths[borders] * (self.settings.edge * edge + self.settings.crease * crease)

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
        # Graph cuts need submodular terms. Raising a split border's cost gives an upper bound, so no move is uphill.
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

    def regional_proposals(self, sizes: tuple[int, ...]) -> Iterator[Floats]:
        """Regions of `sizes` segments across, that each take a member's plane, or a square one through its point."""
        random, centres = np.random.default_rng(0), self.segments.centres
        step = STEP * 2 * np.pi / self.segments.labels.shape[1]
        for number, size in enumerate(sizes):
            chances = self.segments.areas * (self.support + (0.1 if number % 3 == 0 else 1))
            count = min(int(4 * np.pi / (size * step) ** 2) + 1, len(centres))
            seeds = random.choice(len(centres), count, replace=False, p=chances / chances.sum())
            planes = (
                self.planes[seeds]
                if number % 3
                else np.where(self.support[seeds, None] > 0.1, self.matched[seeds], self.planes[seeds])
            )
            if number % 2:
                frames = unskewed(self.site.axes, self.skews[seeds, None])
                normals = frames[np.arange(count), :, random.integers(3, size=count)]
                facing = _dots(normals, centres[seeds])
                usable = np.abs(facing) > STEEPEST
                planes[usable] = (normals * _dots(planes, centres[seeds])[:, None])[usable] / facing[usable, None]
            yield planes[KDTree(centres[seeds]).query(centres)[1]]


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
            total += plane_cost(window, plane, sources, to_sources, scratch, cells)[0]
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
