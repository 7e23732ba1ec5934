"""Rounds of the sweep, in which every photo chooses its planes in the light of the others' last."""

from dataclasses import replace

import numpy as np
from scipy import special

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.layout.furnishing import furnished
from pantheon360.reconstruct.stereo.model import best_prior
from pantheon360.reconstruct.stereo.orientation import tangent_planes
from pantheon360.reconstruct.stereo.pyramid import BEHIND, LOST, SURE, Level
from pantheon360.reconstruct.stereo.sweep.adjustment import adjust_faces
from pantheon360.reconstruct.stereo.sweep.choice import CLOSE
from pantheon360.reconstruct.stereo.sweep.faces import Faces
from pantheon360.reconstruct.stereo.sweep.networks import run_network
from pantheon360.reconstruct.stereo.sweep.scoring import BELIEVED, OUT_OF_REACH, Findings, find_planes

GUESSED = (0.15, 0.35)  # beliefs, under which a plane is a mere guess and over which it is none
LEEWAYS = {False: 0.7, True: 4.0}  # in the last round; only well-matched photos gain from a wide search
SPARSE = np.s_[::2, ::2]


def start_sweep(level: Level) -> None:
    """In the first round, photos go by each other's layouts, or by a network's depth where that fits better.

    Well-matched photos measure better than a network sees, so it has little say among them. Out of doors,
    where a layout is a mere guess, they go by what PatchMatch has measured.
    """
    level.doubts = [state.doubt for state in level.states]
    for view in level.active:
        state, panorama = level.states[view], level.panoramas[view]
        if not panorama.indoors:
            inverse, sure = level.inverse_of(state.planes)[SPARSE], state.sureness[SPARSE] > SURE
            level.anchors[view] = np.vstack([panorama.points, level.rays[SPARSE][sure] / (inverse[sure, None] + 1e-3)])
            continue
        assert panorama.layout
        height = np.float32(level.heights[view])
        if panorama.proposal and level.doubts[view] > LOST:
            inverse = best_prior(level, view) * height
            panorama.layout = replace(panorama.layout, inverse=inverse)
        else:
            inverse = furnished(panorama.layout, state.photo)
        state.published, state.belief = sphere.resize(inverse, level.width) / height, 0 * state.belief


def sweep_planes(level: Level) -> None:
    adopt(level, in_parallel(lambda view: find_planes(level, view), level.active))


def refine_planes(level: Level) -> None:
    """A last round, for small segments. It keeps the curves and the precision of PatchMatch where the two agree."""
    measured = [(state.planes, state.sureness > SURE) for state in level.states]
    findings = in_parallel(lambda view: find_planes(level, view, LEEWAYS[view in level.well_matched]), level.active)
    adopt(level, findings, adjust_faces(level, find_faces(level, findings)))
    level.appearances.clear()
    for view in level.active:
        state, (planes, sure) = level.states[view], measured[view]
        agreed = sure & (np.abs(level.inverse_of(planes) - state.model) < 2 * CLOSE * state.model)
        state.planes = np.where(agreed[..., None], planes, state.planes)
        # What one photo alone shows, such as a passer-by, matches least badly behind a wall that others have measured.
        state.guessed = np.maximum(state.guessed, state.model < BEHIND * state.bound)


def find_faces(level: Level, findings: list[Findings]) -> dict[int, Faces]:
    faces = {}
    for view, found in zip(level.active, findings, strict=True):
        segments, frames = level.appearances[view].segments, level.appearances[view].volume.frames
        faces[view] = Faces(segments, found.planes, found.pinned(segments), frames, level.heights[view])
    return faces


def adopt(level: Level, findings: list[Findings], adjusted: list[Floats] | None = None) -> None:
    """`adjusted` planes [H, W, 3] take the place of those that were found."""
    for number, (view, (planes, signs)) in enumerate(zip(level.active, findings, strict=True)):
        state, indoors = level.states[view], level.panoramas[view].indoors
        labels = level.appearances[view].segments.labels
        belief = special.expit(run_network("belief", signs, indoors)[:, 0])[labels]
        if belief.mean() >= 0.5:
            state.planes, state.belief = adjusted[number] if adjusted else planes[labels], belief
            state.guessed = np.interp(belief, GUESSED, (1, 0)).astype(np.float32)
        elif indoors:
            # More likely wrong than right, as on a blank photo. The layout at least has its floor where the floor is.
            state.planes = tangent_planes(level.layout_of(view), level.rays)
            state.belief = state.guessed = 0 * belief
        else:
            continue  # as in a wood, where nothing is square; what PatchMatch measured stands
        # Clouds that drift would pass for something a few hundred metres off.
        far = level.inverse_of(state.planes) * level.heights[view] < 2 * np.exp(-OUT_OF_REACH)
        state.planes = state.planes * ~(far & (state.sky > 0.5))[..., None]
        state.published = state.model = state.prior = level.inverse_of(state.planes)
        state.sureness = state.belief * (state.belief > BELIEVED)
        level.swept.add(view)
    level.choose_sources()
