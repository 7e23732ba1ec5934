"""Rounds of the sweep, in which every photo under a ceiling chooses its planes in the light of the others' last."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import special

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.geometry.visibility import sight
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.stereo.model import best_prior
from pantheon360.reconstruct.stereo.orientation import tangent_planes
from pantheon360.reconstruct.stereo.pyramid import LOST, SURE, Level, State
from pantheon360.reconstruct.stereo.sweep.choice import CLOSE, Choice
from pantheon360.reconstruct.stereo.sweep.features import Appearance, Priors, bump, diffused
from pantheon360.reconstruct.stereo.sweep.inference import FLIPPED
from pantheon360.reconstruct.stereo.sweep.matching import Matcher
from pantheon360.reconstruct.stereo.sweep.networks import run_network
from pantheon360.reconstruct.stereo.sweep.volume import Volume

SOURCES = 3
BATCH = 8000  # cells whose features are held at once
BELIEVED = 0.6
GUESSED = (0.15, 0.35)  # beliefs, under which a plane is a mere guess and over which it is none
SIGHT_WIDTH = 128
HIDDEN = 2  # pixels of parallax behind another photo's surface
UNSEEN = (0.05, 0.3)  # the shares of its surroundings that others see, at which a segment counts as unseen and as seen
RECEDING = (0.05, 0.15, 0.7, 1.7)  # log distances behind the layout, over which its cost comes in and then doubles
# A network's depth has no say, and its full say, at these shares of agreement with what the sweep believes.
BORNE_OUT = (0.5, 0.8)
AROUND = 14  # pixels within which the last round looks for distances to try
LEEWAY = (0.7, 0.08)  # log distance beyond those, without belief and with it


class Findings(NamedTuple):
    planes: Floats  # [S, 3] see `stereo.cost`
    signs: Floats  # [S, F] of whether each is right


def start_sweep(level: Level) -> None:
    """In the first round, photos go by each other's layouts, or by a network's depth where that fits better.

    Well-matched photos measure better than a network sees, so it has little say among them.
    """
    level.doubts = [state.doubt for state in level.states]
    for view in level.active:
        state, panorama = level.states[view], level.panoramas[view]
        if panorama.proposal and panorama.layout and level.doubts[view] > LOST:
            inverse = best_prior(level, view) * np.float32(level.heights[view])
            panorama.layout = replace(panorama.layout, inverse=inverse)
        state.published, state.belief = sphere.resize(level.layout_of(view), level.width), 0 * state.belief


def sweep_planes(level: Level) -> None:
    adopt(level, in_parallel(lambda view: find_planes(level, view), level.active))


def scorers(level: Level, view: int) -> tuple[Priors, Matcher]:
    state, panorama, height = level.states[view], level.panoramas[view], float(level.heights[view])
    assert panorama.layout
    if view not in level.appearances or level.appearances[view].segments.labels.shape != state.usable.shape:
        level.appearances[view] = Appearance(state.photo, panorama.axes)
    appearance = level.appearances[view]
    priors = Priors(appearance, panorama.layout, panorama.points / height, state.published * height, state.belief)
    return priors, Matcher(appearance.volume, state.photo, level.rig(view, SOURCES), height)


def find_planes(level: Level, view: int, nearby: bool = False) -> Findings:
    """With `nearby`, a segment tries only the distances that have been found around it."""
    priors, matcher = scorers(level, view)
    if nearby:
        _narrow(priors.volume, level.states[view], matcher.height)
    volume, settings = priors.volume, level.settings
    alone, matched = np.zeros((2, *volume.shape), np.float32)
    for segments in np.array_split(np.arange(len(alone)), volume.possible.sum() // BATCH + 1):
        cells = volume.cells(segments)
        alone.ravel()[cells] = run_network("prior", priors.of_cells(cells))[:, 0]
        matched.ravel()[cells] = _verdicts(matcher.features(segments)).sum(0)
    # What no other photo can measure would break into shards, so it keeps to the layout and to larger planes.
    unseen = level.doubts[view] * _unseen(level, view, volume.segments.centres)
    unaided = np.maximum(unseen, priors.appearance.blankness)
    behind = volume.log_distances - priors.log_layout[:, None, None]
    scores = matched + settings.single_view * alone + settings.proposed * level.doubts[view] * _proposed(level, view)
    scores += unaided[:, None, None] * (settings.single_view * alone + settings.unaided * bump(behind, 2 * CLOSE))
    scores -= settings.receding * level.doubts[view] * np.interp(behind, RECEDING, (0, 1, 1, 2)).astype(np.float32)
    forth, back = (run_network("border", priors.of_borders(flipped)) for flipped in (False, True))
    cohesion = settings.cohesion * (1 + 3 * unaided[volume.segments.borders].min(1, keepdims=True))
    choice = Choice(priors.appearance, scores, (forth + back[:, FLIPPED[:10]]) / 2, cohesion)

    planes = choice.planes / matcher.height
    seen, everyone = matcher.features_on(planes), np.arange(len(planes))
    best, worst = (seen[pick(_verdicts(seen), 0), everyone] for pick in (np.argmax, np.argmin))
    chances = [np.sqrt(choice.chances(each)) for each in (scores, matched)]
    signs = np.column_stack([*chances, best, worst, priors.of_cells(choice.cells), choice.coplanar.diagonal()])
    return Findings(planes, np.hstack([signs, diffused(signs, choice.coplanar, 8)]).astype(np.float32))


def _unseen(level: Level, view: int, rays: Floats) -> Floats:
    """From 0 to 1 [S]: no source sees the surroundings of `rays` [S, 3]. The first round has yet to open the doors."""
    if view not in level.swept:
        return np.zeros(len(rays), np.float32)
    views = [view, *level.sources[view][:SOURCES]]
    own, *others = (sphere.resize(level.states[each].published, SIGHT_WIDTH, cv2.INTER_NEAREST) for each in views)
    gaps = [
        sight(own, level.poses[view], other, level.poses[each]).gap
        for each, other in zip(views[1:], others, strict=True)
    ]
    seen = sphere.blur((np.max(gaps, 0) > -HIDDEN).astype(np.float32), 3)
    return np.interp(sphere.look_up(seen, rays), UNSEEN, (1, 0)).astype(np.float32)


def _narrow(volume: Volume, state: State, height: float) -> None:
    inverse, centres = state.published * np.float32(height), volume.segments.centres
    nearest, farthest = (sphere.look_up(bound(inverse, AROUND), centres) for bound in (sphere.dilate, sphere.erode))
    leeway = np.interp(volume.segments.means(state.belief), (0, 1), LEEWAY)
    volume.narrow(-np.log(nearest + 1e-3) - leeway, -np.log(farthest + 1e-6) + leeway)


def _verdicts(features: Floats) -> Floats:
    """Log-likelihood ratios [K, C] from `Matcher.features`."""
    return run_network("match", features.reshape(-1, features.shape[-1])).reshape(features.shape[:2])


def _proposed(level: Level, view: int) -> Floats | float:
    """From 0 to 1 [S, 3, BINS]: a network's depth lies on the plane, and agrees with the surfaces found so far."""
    state, proposal, appearance = level.states[view], level.panoramas[view].proposal, level.appearances[view]
    if not proposal:
        return 0.0
    samples = appearance.volume.samples
    proposed, found = (
        np.log(np.median(each.ravel()[samples], 1) + 1e-6)
        for each in (sphere.resize(proposal.inverse, level.width), state.published * level.heights[view])
    )
    believed = state.belief.ravel()[samples[:, 0]] > BELIEVED
    believed |= not believed.any()  # then the first guess is all there is to agree with
    proposed += np.median((found - proposed)[believed])
    say = np.interp((np.abs(found - proposed) < 2 * CLOSE)[believed].mean(), BORNE_OUT, (0, 1))
    return (say * bump(appearance.volume.log_distances + proposed.clip(-5)[:, None, None], CLOSE)).astype(np.float32)


def refine_planes(level: Level) -> None:
    """A last round, for small segments. It keeps the curves and the precision of PatchMatch where the two agree.

    Only well-matched photos gain from trying every distance again.
    """
    measured = [(state.planes, state.sureness > SURE) for state in level.states]
    adopt(level, in_parallel(lambda view: find_planes(level, view, view not in level.well_matched), level.active))
    level.appearances.clear()
    for view in level.active:
        state, (planes, sure) = level.states[view], measured[view]
        agreed = sure & (np.abs(level.inverse_of(planes) - state.model) < 2 * CLOSE * state.model)
        state.planes = np.where(agreed[..., None], planes, state.planes)


def adopt(level: Level, findings: list[Findings]) -> None:
    for view, (planes, signs) in zip(level.active, findings, strict=True):
        state, labels = level.states[view], level.appearances[view].segments.labels
        state.planes, state.belief = planes[labels], special.expit(run_network("belief", signs)[:, 0])[labels]
        state.guessed = np.interp(state.belief, GUESSED, (1, 0)).astype(np.float32)
        if state.belief.mean() < 0.5:
            # More likely wrong than right, as on a blank photo. The layout at least has its floor where the floor is.
            state.planes = tangent_planes(level.layout_of(view), level.rays)
            state.belief = state.guessed = 0 * state.belief
        state.published = state.model = state.prior = level.inverse_of(state.planes)
        state.sureness = state.belief * (state.belief > BELIEVED)
    level.swept.update(level.active)
    level.choose_sources()
