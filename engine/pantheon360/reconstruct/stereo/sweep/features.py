"""What one photo suggests of its own planes and of the borders between them. Lengths are in camera heights."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.reconstruct.layout import Layout
from pantheon360.reconstruct.layout.cues import to_lab
from pantheon360.reconstruct.layout.plan import COLUMNS, LOG_INVERSES, shifts_around
from pantheon360.reconstruct.layout.plan import STEP as PLAN_STEP
from pantheon360.reconstruct.layout.single_view import FLOOR, UNDERSIDE
from pantheon360.reconstruct.layout.skews import unskewed
from pantheon360.reconstruct.shapes import bump, soft_sign
from pantheon360.reconstruct.stereo.orientation import edge_directions, log_brightness, tangent_planes
from pantheon360.reconstruct.stereo.segments import find_segments
from pantheon360.reconstruct.stereo.sweep.guesses import Guesses
from pantheon360.reconstruct.stereo.sweep.volume import BINS, Volume

LOOK_SCALES = np.array([7, 2.5, 2.5, 0.7], np.float32)  # Lab, and the logarithm of roughness
SURROUNDINGS = 1.0  # radians within which a segment's look is compared with the floor's, the walls' and the ceiling's
EXAMPLES = 900  # the most segments that it is compared with
# The sines of the angles from the horizon between which a photo nearly always shows floor or ceiling, and no tripod.
STEEP = (0.78, 0.9)
BLANK = (-0.45, -0.3)  # the busyness of a surface without even shading, such as a burnt-out one, and of any other
POINT_REACH = np.radians(5)


def diffused(values: Floats, averaging: sparse.csr_array, steps: int) -> Floats:
    """`values` [S, C] after `steps` of `averaging` [S, S]."""
    for _ in range(steps):
        values = averaging @ values
    return values


class Appearance:
    """What does not depend on the layout."""

    def __init__(self, photo: Bytes, axes: Floats, skews: Floats, indoors: bool) -> None:
        self.segments = segments = find_segments(photo)
        self.volume = Volume(segments, axes, skews, indoors)
        grey = log_brightness(photo)
        roughness = np.log(segments.means(np.abs(grey - sphere.blur(grey, 1.5))) + 0.003)
        self.looks = np.column_stack([segments.means(to_lab(photo)), roughness]).astype(np.float32)
        directions = edge_directions(photo, axes, skews)
        self.directions, self.border_directions = segments.means(directions), segments.border_means(directions)
        self.smoothing = self.averaging(segments.border_lengths * np.exp(-segments.border_contrasts / 6))
        self.wide_directions = diffused(self.directions, self.smoothing, 12)
        # Floors and ceilings are plain and unbroken, and furniture is not.
        around = self.averaging(segments.border_lengths)
        lengths, contrasts = (
            np.bincount(segments.borders.ravel(), np.repeat(segments.border_lengths * each, 2))
            for each in (1, segments.border_contrasts)
        )
        busyness = np.log(contrasts / lengths + 0.3)[:, None] / 2
        nearby = diffused(busyness, around, 5)
        self.context = np.hstack([busyness, nearby, self._from_pole(-1), self._from_pole(1)])
        self.blankness = np.interp(nearby[:, 0], BLANK, (1, 0)).astype(np.float32)

    def _from_pole(self, side: int) -> Floats:
        """From 0 to about 1 [S, 3]: how a segment differs from the floor below (`side` -1) or the ceiling above (1).

        These are the contrast that a path from there must cross, and how unlike it looks, alone and with its like.
        """
        segments, rise = self.segments, side * self.volume.ways[:, 2]
        seeds = np.flatnonzero((rise > STEEP[0]) & (rise < STEEP[1]))
        usual = np.median(segments.border_contrasts[np.isin(segments.borders[:, 0], seeds)])
        tolls = np.maximum(segments.border_contrasts - 1.5 * usual, 0.1) ** 2
        graph = sparse.csr_array((tolls, tuple(segments.borders.T)), (len(rise),) * 2)
        barriers = np.sqrt(csgraph.dijkstra(graph, directed=False, indices=seeds, min_only=True))
        looks = self.looks / LOOK_SCALES
        unlike = np.log(bump(cdist(looks, looks[seeds]), 1).mean(1)) / -5
        return np.column_stack([soft_sign(barriers, 10), unlike, diffused(unlike, self.smoothing, 6)])

    def averaging(self, weights: Floats) -> sparse.csr_array:
        """The matrix [S, S] that averages each segment with its neighbours, by the `weights` [B] of their borders."""
        count, (first, second) = len(self.segments.areas), self.segments.borders.T
        links = sparse.coo_array((weights, (first, second)), (count, count))
        links = links + links.T + 4 * sparse.eye_array(count)
        return sparse.csr_array(links / links.sum(1)[:, None], dtype=np.float32)

    def contacts(self, likeness: Floats, side: int) -> Floats:
        """How far out [S] each segment's plumb line meets the floor (`side` -1) or the ceiling (1), by `likeness`.

        It is the logarithm of a share of that surface's distance from the camera.
        """
        volume, angles = self.volume, np.linspace(1.2, 0.03, 96, dtype=np.float32)
        turns = np.linspace(0, 2 * np.pi, COLUMNS, endpoint=False, dtype=np.float32)[:, None]
        rays = np.broadcast_arrays(
            np.cos(turns) * np.cos(angles), np.sin(turns) * np.cos(angles), side * np.sin(angles)
        )
        seen = likeness[sphere.look_up(self.segments.labels, np.stack(rays, -1) @ volume.axes.T)]
        columns = np.rint(np.arctan2(volume.ways[:, 1], volume.ways[:, 0]) * COLUMNS / (2 * np.pi)).astype(int)
        totals = np.cumsum(seen - 0.45, 1)[columns] - 99 * (np.sin(angles) < side * volume.ways[:, 2:])
        return -np.log(np.tan(angles[totals.argmax(1)]))

    def likeness(self, kinds: Floats) -> Floats:
        """From 0 to 1 [S, K]: how much each segment looks like the nearby ones that `kinds` [S, K] weigh."""
        examples = slice(None, None, len(kinds) // EXAMPLES + 1)
        ways, looks = self.volume.ways, self.looks / LOOK_SCALES
        squares = (looks * looks).sum(1)
        nearby = np.exp((ways @ ways[examples].T - 1) * np.float32(2 / SURROUNDINGS**2)) + np.float32(0.05)
        alike = bump(squares[:, None] + squares[examples] - 2 * looks @ looks[examples].T, 2)
        weights = kinds[examples].astype(np.float32)
        density = (nearby * alike) @ weights / (nearby @ weights + 1e-3) + 0.003
        return density / density.sum(1, keepdims=True)


class Priors:
    def __init__(self, appearance: Appearance, layout: Layout, points: Floats, last: Floats, belief: Floats) -> None:
        """`points` [P, 3] are matched features, in the camera's axes.

        `last` [H, W] holds the inverse distances so far, which teach how the floor looks, by their `belief`.
        """
        self.appearance, self.volume = appearance, appearance.volume
        volume, centres = self.volume, appearance.segments.centres.astype(np.float32)
        self.planes = tangent_planes(layout.inverse, centres[None])[0]
        self.log_layout = -np.log(np.maximum(np.einsum("si,si->s", self.planes, centres), 0.02))
        self.ceiling, rise = np.float32(layout.plan.ceiling), volume.ways[:, 2]
        columns = np.rint(sphere.rays_to_pixels(centres @ layout.squared, COLUMNS)[0]).astype(int) % COLUMNS
        self.log_level = np.log(np.hypot(*volume.ways.T[:2]) + np.float32(1e-3))
        self.columns, self.log_walls = columns, -np.log(layout.plan.walls[columns]).astype(np.float32)
        self.wall_cues = _wall_cues(layout)
        self.aligned = np.abs(unskewed(sphere.normalized(self.planes) @ volume.axes, volume.skews))
        drops = tangent_planes(last, centres[None])[0] @ -volume.axes[:, 2]
        # Out of doors, the sky takes the ceiling's place in every feature.
        floor = np.abs(drops - 1) < 0.08
        ceiling = drops < -0.6 * self.ceiling if self.ceiling else sphere.look_up(last, centres) < 0.01
        clearance = (self.log_walls - self.log_level - self.log_layout).clip(0, 1)
        say = appearance.segments.means(belief)[:, None] + 0.1
        examples = say * np.column_stack([floor * (rise > -0.93) * clearance, ceiling, ~floor & ~ceiling])
        self.guesses = None
        if surfaces := layout.surfaces(centres):
            found = np.log(sphere.look_up(last, centres) + np.float32(0.01))
            self.guesses = Guesses(surfaces, volume.ways, found, say[:, 0].astype(np.float32))
            guessed = self.guesses.chances[:, [FLOOR, UNDERSIDE]]
            self.likeness = appearance.likeness(examples * np.column_stack([guessed, 1 - guessed.sum(1)]))
            flats: Floats = (self.likeness[:, :2] + guessed) / 2
        else:
            self.likeness = flats = appearance.likeness(examples)
        self.log_feet = appearance.contacts(flats[:, 0], -1)
        self.log_heads = appearance.contacts(flats[:, 1], 1) - np.log(self.ceiling or np.float32(0.1))
        self.log_points, self.has_points = _nearest_points(centres, points)
        self.rows = self._of_rows()

    def _of_rows(self) -> Floats:
        """[S * 3, F] for each segment and orientation."""
        appearance, volume = self.appearance, self.volume
        level, rise = np.array([0, 0, 1], np.float32), volume.ways[:, 2:]
        parts = [level * (rise < 0), level * (rise > 0), rise, volume.facing, self.aligned, self.aligned[:, 2:]]
        for directions, scale in ((appearance.directions, 0.15), (appearance.wide_directions, 0.08)):
            along_others = directions.sum(1, keepdims=True) - directions
            parts += [soft_sign(each, scale) for each in (directions, along_others, directions[:, 2:])]
        parts += [*self.likeness.T[:2, :, None], *diffused(self.likeness, appearance.smoothing, 6).T[:2, :, None]]
        parts += [appearance.looks[:, 3:] / 2 + 2, self.has_points[:, None], *appearance.context.T[..., None]]
        parts += self.guesses.of_rows() if self.guesses else []
        return np.stack(np.broadcast_arrays(*parts), -1).reshape(-1, len(parts)).astype(np.float32)

    def of_cells(self, cells: Ints) -> Floats:
        """[C, F]"""
        rows = cells // BINS
        segment, axis = np.divmod(rows, 3)
        log_distance = self.volume.log_distances.ravel()[cells].clip(max=4)
        height = np.exp(log_distance) * self.volume.ways[segment, 2]
        log_level = log_distance + self.log_level[segment]
        past_layout, past_wall = log_distance - self.log_layout[segment], log_level - self.log_walls[segment]
        past_points, has_points = log_distance - self.log_points[segment], self.has_points[segment]
        past_ceiling = height * self.ceiling - 1 if self.ceiling else np.exp(-log_distance) - np.float32(np.exp(-4))
        past_feet = log_level - self.log_feet[segment]
        steps = (
            ((-log_level - np.float32(LOG_INVERSES[0])) / PLAN_STEP + 0.5).astype(int).clip(0, len(LOG_INVERSES) - 1)
        )
        places = (self.columns[segment] * 3 + axis) * len(LOG_INVERSES) + steps
        own = [
            log_distance / 2,
            height.clip(-2, 2),
            on_floor := bump(height + 1, 0.012),
            soft_sign(height + 1, 0.05),
            soft_sign(height + 0.45, 0.2),
            bump(past_ceiling, 0.025),
            soft_sign(past_ceiling, 0.12),
            bump(past_layout, 0.025),
            soft_sign(past_layout, 0.08),
            past_layout.clip(max=3) / 2,
            soft_sign(past_wall, 0.08),
            soft_sign(np.exp(log_level) - np.exp(self.log_walls)[segment], 0.4),
            bump(past_feet, 0.06),
            soft_sign(past_feet, 0.2),
            soft_sign(log_level - self.log_heads[segment], 0.15),
            has_points * bump(past_points, 0.04),
            has_points * soft_sign(past_points, 0.15),
        ]
        own += self.guesses.of_cells(rows, log_distance, on_floor) if self.guesses else []
        return np.concatenate([self.rows.take(rows, 0), self.wall_cues.take(places, 0), np.array(own).T], 1)

    def of_borders(self, flipped: bool) -> Floats:
        """[B, F] from the first segment of each border to the second, or `flipped`."""
        appearance, volume, segments = self.appearance, self.volume, self.appearance.segments
        first, second = segments.borders.T[:: -1 if flipped else 1]
        both = np.array([segments.border_rays @ volume.axes, volume.ways[second] - volume.ways[first]])
        ways, heading = unskewed(both, volume.skews[first])
        heading = sphere.normalized(heading) * np.sign(ways)
        looks = (appearance.looks[second] - appearance.looks[first]) / LOOK_SCALES
        inverses = [
            np.einsum("bi,bi->b", self.planes[each], segments.border_rays).clip(0.02) for each in (first, second)
        ]
        parts = [
            soft_sign(segments.border_contrasts, 2),
            soft_sign(segments.border_contrasts, 15),
            soft_sign(looks, 1),
            soft_sign(np.hypot(looks[:, 1], looks[:, 2]), 1),
            np.minimum(appearance.looks[first, 3], appearance.looks[second, 3]) / 2 + 2,
            soft_sign(appearance.border_directions, 0.3),
            soft_sign(segments.border_lengths, 5),
            heading,
            np.abs(ways),
            ways[:, 2],
            soft_sign(np.log(inverses[1] / inverses[0]), 0.1),
            *(part[each] for part in (self.aligned, self.likeness[:, :2]) for each in (first, second)),
            *(appearance.context[each] for each in (first, second)),
            *(soft_sign(appearance.wide_directions[each], 0.08) for each in (first, second)),
            *(self.guesses.of_borders(first, second) if self.guesses else []),
        ]
        return np.column_stack(parts).astype(np.float32)


def _wall_cues(layout: Layout) -> Floats:
    """[COLUMNS * 3 * steps, 4]: the edges at the foot and the head of a wall across each axis, and its scores."""
    foot, head, lower, upper = layout.scores.under(int(shifts_around(layout.plan.ceiling or 1, 0)[0]))
    scores = [soft_sign(each - each.max((1, 2), keepdims=True), 1) for each in (lower, lower + upper)]
    # The plan's first type of wall lies across the second axis. Its third, a round one, stands in for level planes.
    return np.stack([foot, head, *scores], -1)[:, [1, 0, 2]].reshape(-1, 4).astype(np.float32)


def _nearest_points(centres: Floats, points: Floats) -> tuple[Floats, Floats]:
    """The log distance [S] of the point nearest each of the rays `centres` [S, 3], and from 0 to 1 how near it is."""
    if not len(points):
        return np.zeros(len(centres), np.float32), np.zeros(len(centres), np.float32)
    angles, nearest = KDTree(sphere.normalized(points)).query(centres)
    log_distances = np.log(np.linalg.norm(points, axis=1))[nearest]
    return log_distances.astype(np.float32), np.maximum(1 - angles / POINT_REACH, 0).astype(np.float32)
