"""One photo's planes, chosen by what it shows and by what the other photos have found so far."""

from typing import NamedTuple

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.geometry.visibility import sight
from pantheon360.kernels.jit import spread
from pantheon360.reconstruct.shapes import bump
from pantheon360.reconstruct.stereo.pyramid import Level, State
from pantheon360.reconstruct.stereo.segments import Segments
from pantheon360.reconstruct.stereo.sweep.choice import CLOSE, Choice
from pantheon360.reconstruct.stereo.sweep.features import Appearance, Priors, diffused
from pantheon360.reconstruct.stereo.sweep.inference import FLIPPED
from pantheon360.reconstruct.stereo.sweep.matching import Matcher
from pantheon360.reconstruct.stereo.sweep.networks import run_network
from pantheon360.reconstruct.stereo.sweep.volume import Volume

SOURCES = 3
BATCH = 8000  # cells whose features are held at once
BELIEVED = 0.6
SKY, OUT_OF_REACH = 0.9, 5.0  # the likeness from which a segment tries only log distances beyond that
SIGHT_WIDTH = 128
HIDDEN = 2  # pixels of parallax behind another photo's surface
UNSEEN = (0.05, 0.3)  # the shares of its surroundings that others see, at which a segment counts as unseen and as seen
RECEDING = (0.05, 0.15), (0.7, 1.7)  # log distances behind the layout, over which its cost comes in and then doubles
# A network's depth has no say, and its full say, at these shares of agreement with what the sweep believes.
BORNE_OUT = (0.5, 0.8)
AROUND = 14  # pixels within which the last round looks for distances to try
LEAST_LEEWAY = 0.08
OUTLINED = 5.0  # the Lab difference from which a border gives matching a hold
PINNED = 0.3  # the chance, by matching alone, from which a segment's own distance stands


class Findings(NamedTuple):
    planes: Floats  # [S, 3] see `stereo.cost`
    signs: Floats  # [S, F] of whether each is right

    def pinned(self, segments: Segments) -> Mask:
        """[S]: those whose distance the other photos have measured."""
        outlined = np.isin(np.arange(len(self.planes)), segments.borders[segments.border_contrasts > OUTLINED])
        return outlined & (self.signs[:, 1] ** 2 > PINNED)


def scorers(level: Level, view: int) -> tuple[Priors, Matcher]:
    state, panorama, height = level.states[view], level.panoramas[view], float(level.heights[view])
    assert panorama.layout
    if view not in level.appearances or level.appearances[view].segments.labels.shape != state.usable.shape:
        level.appearances[view] = new = Appearance(state.photo, panorama.axes, panorama.layout.skews, panorama.indoors)
        new.volume.narrow(np.where(new.segments.means(state.sky) > SKY, OUT_OF_REACH, -np.inf))
    appearance, points = level.appearances[view], level.anchors.get(view, panorama.points)
    priors = Priors(appearance, panorama.layout, points / height, state.published * height, state.belief)
    return priors, Matcher(appearance.volume, state.photo, level.rig(view, SOURCES), height)


def find_planes(level: Level, view: int, leeway: float | None = None) -> Findings:
    """With a `leeway`, a segment tries only log distances that near those around it; if believed, nearer still."""
    priors, matcher = scorers(level, view)
    if leeway:
        _narrow(priors.volume, level.states[view], matcher.height, leeway)
    volume, settings, indoors = priors.volume, level.settings, priors.volume.indoors
    alone, matched = np.zeros((2, *volume.shape), np.float32)
    batches = np.array_split(np.arange(len(alone)), volume.possible.sum() // BATCH + 1)

    def score(start: int, stop: int) -> None:
        for segments in batches[start:stop]:
            cells = volume.cells(segments)
            alone.ravel()[cells] = run_network("prior", priors.of_cells(cells), indoors)[:, 0]
            matched.ravel()[cells] = _verdicts(matcher.features(segments), indoors).sum(0)

    spread(score, len(batches))
    # What no other photo can measure would break into shards, so it keeps to the layout and to larger planes.
    unseen = level.doubts[view] * _unseen(level, view, volume.segments.centres)
    unaided = np.maximum(unseen, priors.appearance.blankness)
    behind = volume.log_distances - priors.log_layout[:, None, None]
    scores = matched + settings.single_view * alone + settings.proposed * level.doubts[view] * _proposed(level, view)
    scores += unaided[:, None, None] * (settings.single_view * alone + settings.unaided * bump(behind, 2 * CLOSE))
    for start, end in RECEDING:
        scores -= settings.receding * level.doubts[view] / (end - start) * (behind.clip(start, end) - start)
    forth, back = (run_network("border", priors.of_borders(flipped), indoors) for flipped in (False, True))
    cohesion = settings.cohesion * (1 + 3 * unaided[volume.segments.borders].min(1, keepdims=True))
    choice = Choice(priors.appearance, scores, (forth + back[:, FLIPPED[:10]]) / 2, cohesion)

    planes = choice.planes / matcher.height
    seen, everyone = matcher.features_on(planes), np.arange(len(planes))
    best, worst = (seen[pick(_verdicts(seen, indoors), 0), everyone] for pick in (np.argmax, np.argmin))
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


def _narrow(volume: Volume, state: State, height: float, most: float) -> None:
    inverse, centres = state.published * np.float32(height), volume.segments.centres
    nearest, farthest = (sphere.look_up(bound(inverse, AROUND), centres) for bound in (sphere.dilate, sphere.erode))
    leeway = np.interp(volume.segments.means(state.belief), (0, 1), (most, LEAST_LEEWAY))
    volume.narrow(-np.log(nearest + 1e-3) - leeway, -np.log(farthest + 1e-6) + leeway)


def _verdicts(features: Floats, indoors: bool) -> Floats:
    """Log-likelihood ratios [K, C] from `Matcher.features`."""
    return run_network("match", features.reshape(-1, features.shape[-1]), indoors).reshape(features.shape[:2])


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
