"""The planar model that all photos share: their layouts fitted together, then planes for what stands in them."""

from dataclasses import replace
from itertools import chain

import cv2
import numpy as np
from scipy.spatial import KDTree

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.ground import height_above_floor
from pantheon360.reconstruct.layout import Layout
from pantheon360.reconstruct.layout.joint import Station, refit
from pantheon360.reconstruct.layout.sky import is_blue_overhead
from pantheon360.reconstruct.stereo.orientation import cornerness, tangent_planes
from pantheon360.reconstruct.stereo.plane_labelling import Labelling, Site
from pantheon360.reconstruct.stereo.pyramid import LOST, SURE, Level
from pantheon360.reconstruct.stereo.segments import find_segments

CLOUD_WIDTH = 256
FEATURE_AREA = 0.001  # steradians that one matched feature stands for
AGREEMENT = 0.06  # the logarithm of the ratio within which a network's distance agrees with a measured one
LEAST_MEASURED = 0.005  # the share of a photo's pixels from which stereo judges a proposal
TOWERING = 2.5  # camera heights above the camera, which few rooms reach
SKY_HIGH = 25.0  # and which few houses and trees do
REGIONS = (3, 6, 12, 24, 8) * 5  # in segments: how far one proposal spreads a plane


def _cloud(level: Level, view: int) -> tuple[Floats, Floats]:
    """A photo's sure points [P, 3] in the world, and the steradians [P] that each covers."""
    state, pose, rays = level.states[view], level.poses[view], sphere.ray_grid(CLOUD_WIDTH)
    planes, sureness = (sphere.resize(each, CLOUD_WIDTH, cv2.INTER_NEAREST) for each in (state.planes, state.sureness))
    inverse = np.einsum("hwi,hwi->hw", planes, rays)
    chosen = (sureness > SURE) & (inverse > 1e-3 * level.nearest)
    areas = sureness * sphere.solid_angles(CLOUD_WIDTH) * (2 * np.pi / CLOUD_WIDTH) ** 2
    return sphere.to_world(rays[chosen] / inverse[chosen, None], pose), areas[chosen]


def fit_layouts(level: Level) -> None:
    """Refit each layout to the points and to its neighbours. A network's depth takes its place if it fits better."""
    panoramas, stations = level.panoramas, []
    for view, (panorama, pose) in enumerate(zip(panoramas, level.poses, strict=True)):
        assert panorama.layout
        points, areas = _cloud(level, view)
        points = np.vstack([points, sphere.to_world(panorama.points, pose)])
        areas = np.append(areas, np.full(len(panorama.points), FEATURE_AREA))
        stations.append(Station(panorama.layout, pose, level.heights[view], points, areas))

    def fit(view: int) -> Layout:
        others, linked = ([stations[k] for k in each[view]] for each in (level.sources, level.linked))
        return refit(stations[view], others, linked)

    layouts = in_parallel(fit, level.active)
    for view, layout in zip(level.active, layouts, strict=True):
        panoramas[view].layout, state = layout, level.states[view]
        state.prior = state.model = best_prior(level, view)
    level.publish()
    level.choose_sources()


def best_prior(level: Level, view: int) -> Floats:
    """Inverse distances [H, W]: the layout's, or a network's if they fit the measured ones better."""
    state, proposal = level.states[view], level.panoramas[view].proposal
    layout = sphere.resize(level.layout_of(view), level.width, cv2.INTER_NEAREST_EXACT)
    if not proposal:
        return layout
    measured, proposed = level.inverse_of(state.planes), sphere.resize(proposal.inverse, level.width)
    sure = (state.sureness > SURE) & (measured > 0)
    if (both := sure & (proposed > 0)).mean() < LEAST_MEASURED:
        # With nothing to judge by, a proposal stands if its floor is level and fills the view below.
        pose, rise = level.poses[view], level.rays @ level.poses[view][2, :3]
        height = height_above_floor(proposed, pose) or 0
        flat = np.abs(proposed * height + rise)[rise < -0.7] < AGREEMENT
        return proposed * np.float32(height / level.heights[view]) if flat.mean() > 0.5 else layout
    proposed = proposed * np.median(measured[both] / proposed[both])
    return max((layout, proposed), key=lambda each: (np.abs(each - measured)[sure] < AGREEMENT * measured[sure]).sum())


def find_open_air(level: Level) -> None:
    """One photo may take a sunset for a ceiling, a white ceiling for clouds, or clutter for trees.

    Matching tells, by how high things rise.
    """

    def measured(view: int) -> tuple[float, float]:
        """The shares of the photo that are measured above the horizon, and that are towering."""
        state, up, points = level.states[view], level.poses[view][2, :3], level.panoramas[view].points
        sure = (state.sureness > SURE) & cornerness(state.photo)
        # Between far photos stereo measures little, and keeps to a false ceiling; matched features do not.
        rises = np.append(level.rays[sure] @ up, sphere.normalized(points) @ up)
        inverses = np.append(level.inverse_of(state.planes)[sure], 1 / np.linalg.norm(points, axis=1))
        above = np.repeat([1 / sure.size, FEATURE_AREA / (4 * np.pi)], [sure.sum(), len(points)]) * (rises > 0.1)
        heights = rises / (inverses * level.heights[view] + 1e-6)
        # What lies at infinity is a cloud, or in a room the same lamp in the next bay.
        cloudy = 1 - level.panoramas[view].familiarity
        return above.sum(), above @ np.where(heights > SKY_HIGH, cloudy, heights > TOWERING)

    def check(view: int) -> None:
        # Neighbours vote too, since one photo may measure little.
        panorama, (above, towering) = level.panoramas[view], shares[[view, *level.sources[view]]].sum(0)
        if not (layout := panorama.layout) or above < LEAST_MEASURED:
            return
        if layout.sky is None or not layout.sky.any():
            outdoors = bool(towering > above / 2 and shares[view, 1] > shares[view, 0] / 2)
            if not outdoors and layout.plan.ceiling:
                return
        # A yard may have little that is tall in it.
        elif (outdoors := bool(towering > above / 10)) or is_blue_overhead(panorama.photo, layout.up):
            return
        panorama.layout = layout.redone(panorama.photo, panorama.mask, outdoors)

    shares = np.array(in_parallel(measured, range(len(level.states))))
    in_parallel(check, level.views)


def measure_heights(level: Level) -> None:
    """A hand-held camera's height changes."""
    for view in level.active:
        state = level.states[view]
        found = height_above_floor(level.inverse_of(state.planes), level.poses[view], state.sureness)
        # Far from what the pairs of photos said, it is a bed, or a reflection in the floor.
        if found and state.doubt < LOST * 0.6 and abs(np.log(found / level.heights[view])) < 0.2:
            level.heights[view] = found


def label_planes(level: Level) -> None:
    """Let superpixels take planes at any angle. Photos offer each other theirs, so that a wall is one plane in all."""

    def label(view: int) -> Floats:
        state, pose, panorama = level.states[view], level.poses[view], level.panoramas[view]
        assert panorama.layout
        site = Site(panorama.axes, panorama.layout.skews, 1 / level.heights[view])
        segments = find_segments(state.photo)
        settings = level.settings if view in level.swept else replace(level.settings, leaving=0)
        labelling = Labelling(level.rig(view), state, segments, site, settings)
        everywhere = [
            np.broadcast_to(each, segments.centres.shape) for each in (np.zeros(3), -pose[2, :3] * site.floor)
        ]
        for proposal in chain(
            [labelling.prior, labelling.matched],
            everywhere,
            (_planes_of(level, other, view, segments.centres) for other in level.sources[view]),
            labelling.regional_proposals(REGIONS),
            everywhere,
        ):
            labelling.offer(proposal)
        return labelling.planes[segments.labels]

    for view, planes in zip(level.active, in_parallel(label, level.active), strict=True):
        state = level.states[view]
        state.model = level.inverse_of(planes)
        state.planes = np.where(state.sureness[..., None] > SURE, state.planes, planes)
    level.publish()


def _planes_of(level: Level, other: int, view: int, rays: Floats) -> Floats:
    """The planes [S, 3] of the photo `other` that lie nearest `rays` [S, 3] of the photo `view`, in that one's axes."""
    motion, theirs = sphere.relative(level.poses[other], level.poses[view]), sphere.ray_grid(CLOUD_WIDTH // 2)
    planes = tangent_planes(level.states[other].model, theirs).reshape(-1, 3)
    inverse = np.einsum("si,si->s", planes, theirs.reshape(-1, 3))
    planes = sphere.rotate(planes, motion[:3, :3])
    facing = 1 + planes @ motion[:3, 3]
    if not (seen := (inverse > 0) & (facing > 0.05)).any():
        return np.zeros_like(rays)
    points = sphere.to_world(theirs.reshape(-1, 3)[seen] / inverse[seen, None], motion)
    return (planes[seen] / facing[seen, None])[KDTree(sphere.normalized(points)).query(rays)[1]]
