"""Distance maps for one group of posed panoramas, as a list of stages over one `Level`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.exposure import match_exposures
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.consensus import agree_on_surfaces
from pantheon360.reconstruct.stereo.edges import snap_edges
from pantheon360.reconstruct.stereo.filters import tidied
from pantheon360.reconstruct.stereo.finest import measure_finest, shows_more
from pantheon360.reconstruct.stereo.model import find_open_air, fit_layouts, label_planes, measure_heights
from pantheon360.reconstruct.stereo.orientation import tangent_planes
from pantheon360.reconstruct.stereo.patchmatch import POLISH, SEARCH
from pantheon360.reconstruct.stereo.proposals import follow_proposals
from pantheon360.reconstruct.stereo.pyramid import COARSE, FINE, LOST, MATCHED, MIDDLE, SURE, Level
from pantheon360.reconstruct.stereo.refinement.stage import far_apart, refine_distances
from pantheon360.reconstruct.stereo.straighten import straighten_lines
from pantheon360.reconstruct.stereo.sweep.stage import refine_planes, start_sweep, sweep_planes
from pantheon360.reconstruct.tripod import find_tripods

CONFIRMED = 0.5  # a confidence
GIVING_WAY = 0.9
MOST_AT_ONCE = 12  # views at the FINE width, each of which takes about 60 MB

Stage = Callable[[Level], None]


def estimate_depth(panoramas: list[Panorama], report: Reporter) -> None:
    """Fill in each posed panorama's inverse distances, confidence and tripod."""
    level = Level(panoramas, report=report)
    for stage in report.track("Measuring distances", STAGES):
        stage(level)


def among(chosen: Callable[[Level, int], bool], *stages: Stage) -> Stage:
    """`stages` for the active views that are `chosen` when they begin."""

    def run(level: Level) -> None:
        before, level.active = level.active, [view for view in level.active if chosen(level, view)]
        for stage in stages if level.active else ():
            stage(level)
        level.active = before

    run.__name__ = f"{chosen.__name__}_{getattr(stages[0], 'func', stages[0]).__name__}"
    return run


def indoors(level: Level, view: int) -> bool:
    return level.panoramas[view].indoors


def outdoors(level: Level, view: int) -> bool:
    return not indoors(level, view)


def unswept(level: Level, view: int) -> bool:
    """Out of doors, where the sweep doubted its own planes, as in a wood."""
    return outdoors(level, view) and view not in level.swept


def planar(level: Level, view: int) -> bool:
    """All but those that are `unswept`, and those out of doors that PatchMatch measures better."""
    return indoors(level, view) or (view in level.swept and not well_matched(level, view))


def well_matched(level: Level, view: int) -> bool:
    return view in level.well_matched


def in_parts(*stages: Stage) -> Stage:
    """The last `stages`, for a few neighbouring views at a time, so that a large tour fits in memory."""

    def parts(level: Level) -> None:
        level.appearances.clear()
        for views in level.report.track("Sharpening distances", _neighbourhoods(level.views, level.poses[:, :3, 3])):
            part = level.part(views)
            for stage in stages:
                stage(part)

    return parts


def _neighbourhoods(views: list[int], positions: Floats) -> list[list[int]]:
    """`views`, halved across the longest side of their `positions` [N, 3] until each set is small enough."""
    if len(views) <= MOST_AT_ONCE:
        return [sorted(views)]
    along = positions[:, np.ptp(positions[views], axis=0).argmax()]
    views, middle = sorted(views, key=along.__getitem__), len(views) // 2
    return _neighbourhoods(views[:middle], positions) + _neighbourhoods(views[middle:], positions)


def match(moves: Ints, first: int, stop: int) -> Stage:
    return partial(Level.match, moves=moves, turns=range(first, stop))


def match_tones(level: Level) -> None:
    photos, inverses, usable = zip(*((each.photo, each.published, each.usable) for each in level.states), strict=True)
    exposures = match_exposures(list(photos), list(inverses), list(usable), level.poses, rough=True)
    for panorama, exposure in zip(level.panoramas, exposures, strict=True):
        panorama.exposure = exposure


def restart(level: Level) -> None:
    """What matching is not sure of starts again from the model."""
    for state in (level.states[view] for view in level.active):
        planes = tangent_planes(state.model, level.rays)
        state.planes = np.where(state.sureness[..., None] > SURE, state.planes, planes)


def trust_model(level: Level) -> None:
    """The model so far becomes the prior. Foliage matches worse in detail, and has to keep its place."""
    for state in (level.states[view] for view in level.active):
        state.prior = state.model


def mask_photographer(level: Level) -> None:
    usable = [each.usable(level.width) for each in level.panoramas]
    tripods = find_tripods(level.in_common_tones(), [each.published for each in level.states], usable, level.poses)
    for view in level.views:
        level.panoramas[view].tripod = tripods[view]
    level.masking_rigs = False


def enlarge(level: Level) -> None:
    level.resize(FINE if max(each.photo.shape[1] for each in level.panoramas) > MIDDLE else MIDDLE)
    level.well_matched = {view for view in level.views if level.width == FINE and level.states[view].doubt < LOST}


def sharpen_edges(level: Level) -> None:
    inverses = level.inverses()
    trusts = level.confidences(inverses, {*level.active}.union(*(level.sources[view] for view in level.active)))
    for view, trust in trusts.items():
        state = level.states[view]
        state.published, state.belief, state.bound = inverses[view], trust * state.usable, np.zeros_like(trust)

    def snap(view: int) -> None:
        state, rig = level.states[view], level.rig(view, MATCHED, measured_only=True)
        maps = state.planes, inverses[view], state.photo, state.sky, state.belief
        state.planes = snap_edges(*maps, rig, indoors(level, view))

    in_parallel(snap, level.active)


def finish(level: Level) -> None:
    inverses = level.inverses()

    def tidy(view: int) -> None:
        inverses[view] = tidied(inverses[view], level.states[view].photo, level.states[view].sky, level.least_gap(view))

    in_parallel(tidy, level.views)
    for view, confidence in level.confidences(inverses, level.views).items():
        # A guess that no photo confirms gives way, or a passer-by would show through the wall that it hides in.
        confidence *= 1 - GIVING_WAY * level.states[view].guessed * (confidence < CONFIRMED)
        level.panoramas[view].inverse, level.panoramas[view].confidence = inverses[view], confidence


FIRST_STAGES: list[Stage] = [
    partial(Level.start, width=COARSE),
    fit_layouts,
    restart,
    match_tones,
    match(SEARCH, 0, 4),
    find_open_air,
    measure_heights,
    partial(Level.resize, width=MIDDLE),
    among(outdoors, match(SEARCH, 0, 3), fit_layouts),
    start_sweep,
]
FINE_STAGES: list[Stage] = [
    enlarge,
    among(planar, refine_planes),
    among(
        well_matched,
        among(indoors, match(POLISH, 0, 4), restart),
        among(outdoors, match(SEARCH, 0, 2), match(POLISH, 2, 4), trust_model, label_planes),
        *[sharpen_edges] * 2,
    ),
    *[agree_on_surfaces] * 2,
]
STAGES: list[Stage] = [
    *FIRST_STAGES,
    *[sweep_planes] * 2,
    match_tones,
    match(SEARCH, 0, 2),
    among(unswept, label_planes, match_tones),
    restart,
    mask_photographer,
    in_parts(
        *FINE_STAGES,
        among(far_apart, refine_distances, agree_on_surfaces),
        *[sharpen_edges] * 2,
        straighten_lines,
        follow_proposals,
        finish,
        among(shows_more, measure_finest),
    ),
]
