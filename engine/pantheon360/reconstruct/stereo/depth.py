"""Distance maps for posed panoramas: PatchMatch from coarse to fine, planes across what stays unsure, then edges."""

from collections.abc import Iterator

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints
from pantheon360.cache.tone import to_common
from pantheon360.events import Reporter
from pantheon360.geometry.visibility import UNSEEN, confidences, neighbours
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.exposure import match_exposures
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.edges import snap_edges
from pantheon360.reconstruct.stereo.filters import without_specks, without_steps, without_tears
from pantheon360.reconstruct.stereo.guess import LOST, Guess, guess_layouts
from pantheon360.reconstruct.stereo.main_planes import find_main_planes, in_camera
from pantheon360.reconstruct.stereo.patchmatch import POLISH, SEARCH
from pantheon360.reconstruct.stereo.plane_labelling import choose_planes
from pantheon360.reconstruct.stereo.poles import with_whole_poles
from pantheon360.reconstruct.stereo.pyramid import UNKNOWN, Level
from pantheon360.reconstruct.tripod import SUSPECT, below, find_tripods

COARSE, MIDDLE, FINE = 256, 512, 1024
NEAREST = 8  # the first search reaches in to this fraction of the distance between photos
SURE = 0.5
EDGE_ROUNDS = 4
DOUBTFUL = 0.3  # confidence
STEPS_PER_PHOTO = 6


def estimate_depth(panoramas: list[Panorama], walls: Floats, report: Reporter) -> None:
    """Fill in each posed panorama's inverse distances, confidence and tripod. `walls` [3, 3] are the scene's axes."""
    steps = _steps(panoramas, walls)
    for _ in report.track("Measuring distances", steps, STEPS_PER_PHOTO * len(panoramas)):
        pass


def _steps(panoramas: list[Panorama], walls: Floats) -> Iterator[None]:
    poses, photos = poses_of(panoramas), [each.photo for each in panoramas]
    poses[:, :3, 3] -= poses[0, :3, 3].round(-3)  # map coordinates are too large for float32
    gap = np.median([np.linalg.norm(poses[i][:3, 3] - poses[j][:3, 3]) for i, (j,) in enumerate(neighbours(poses, 1))])
    # Until the tripod is found, all that may be tripod is left out.
    usable = [each.usable(MIDDLE) & ~below(SUSPECT, MIDDLE) for each in panoramas]
    level = Level(photos, usable, poses, [np.zeros((1, 2, 3), np.float32)] * len(poses), COARSE, NEAREST / float(gap))
    yield from _match(level, SEARCH, range(8))
    level.confer()
    sure = np.concatenate(
        [each[state.sureness > SURE] for each, state in zip(level.inverses(), level.states, strict=True)]
    )
    if len(sure) > 100:
        level.nearest = float(np.clip(3 * np.quantile(sure, 0.99), 0.1 / gap, level.nearest))
    yield from _match(level, SEARCH, range(8, 12))
    photos = list(map(to_common, photos, match_exposures(photos, level.inverses(), usable, poses)))

    level = Level(photos, usable, poses, [state.planes for state in level.states], MIDDLE, level.nearest)
    yield from _refine(level, SEARCH)
    guesses = guess_layouts(panoramas, level)
    level.nearest = max([level.nearest, *(1.5 * float(guess.inverse.max()) for guess in guesses if guess)])
    _complete(level, walls, guesses)
    usable = [each.usable(MIDDLE) for each in panoramas]
    tripods = find_tripods([state.photo for state in level.states], level.inverses(), usable, poses)
    for panorama, tripod in zip(panoramas, tripods, strict=True):
        panorama.tripod = tripod

    width = FINE if max(photo.shape[1] for photo in photos) > MIDDLE else MIDDLE
    usable = [each.usable(width) for each in panoramas]
    level = Level(photos, usable, poses, [state.planes for state in level.states], width, level.nearest)
    yield from _refine(level, POLISH)
    _complete(level, walls, guesses)
    for _ in range(EDGE_ROUNDS):
        _snap(level, _confidences(level, level.inverses(), guesses))
    pixel = float(2 * np.pi / (width * gap))
    # What shifts by under a quarter of a pixel from photo to photo is as good as sky.
    inverses = [each * (each > pixel / 4) for each in level.inverses()]
    inverses = [
        without_tears(without_specks(each, state.sky, pixel), state.photo, pixel)
        for each, state in zip(inverses, level.states, strict=True)
    ]
    inverses = [
        without_steps(each) if guess and guess.weight > LOST else with_whole_poles(each, photo, pose[2, :3], pixel)
        for each, guess, photo, pose in zip(inverses, guesses, photos, poses, strict=True)
    ]
    for panorama, inverse, confidence in zip(panoramas, inverses, _confidences(level, inverses, guesses), strict=True):
        panorama.inverse, panorama.confidence = inverse, confidence


def _match(level: Level, moves: Ints, turns: range) -> Iterator[None]:
    for view in level.views:
        level.match(view, moves, turns)
        yield


def _refine(level: Level, last_moves: Ints) -> Iterator[None]:
    yield from _match(level, SEARCH, range(2))
    level.confer()
    yield from _match(level, last_moves, range(2, 4))
    level.confer()


def _complete(level: Level, walls: Floats, guesses: list[Guess | None]) -> None:
    """Give every pixel that is not sure the plane of its superpixel."""
    thinned = (
        np.random.default_rng(0).random(level.rays.shape[:2])
        < sphere.solid_angles(level.width) * (COARSE / level.width) ** 2
    )
    clouds = []
    for state, inverse, pose in zip(level.states, level.inverses(), level.poses, strict=True):
        chosen = thinned & (state.sureness > SURE) & (inverse > 1e-3 * level.nearest)
        points = sphere.to_world(level.rays[chosen] / inverse[chosen, None], pose)
        clouds.append(
            (points, sphere.rotate(sphere.normalized(state.planes[chosen]), pose[:3, :3]), 1 / inverse[chosen])
        )

    def complete(view: int) -> None:
        state, pose = level.states[view], level.poses[view]
        nearby = [clouds[each] for each in (view, *level.neighbours[view])]
        points, normals, distances = (np.concatenate(part) for part in zip(*nearby, strict=True))
        guess = guesses[view]
        if guess:  # where so little matches, much of it does by chance
            state.sureness = state.sureness * (1 - guess.weight)
        shared = in_camera(find_main_planes(points, normals, distances, walls), pose)
        planes = choose_planes(level.rig(view), state, guess, shared, pose[:3, :3].T @ walls)
        state.planes = np.where(state.sureness[..., None] > SURE, state.planes, planes)

    in_parallel(complete, level.views)


def _confidences(level: Level, inverses: list[Floats], guesses: list[Guess | None]) -> list[Floats]:
    photos, usable = [state.photo for state in level.states], [state.usable for state in level.states]
    checked = confidences(photos, inverses, usable, level.poses)
    # Guessed layouts agree with each other only where they are blank, which must not outweigh all else.
    return [
        each + (np.minimum(each, UNSEEN) - each) * guess.weight if guess else each
        for each, guess in zip(checked, guesses, strict=True)
    ]


def _snap(level: Level, trusts: list[Floats]) -> None:
    inverses = level.inverses()
    for state, inverse, trust in zip(level.states, inverses, trusts, strict=True):
        state.published = np.where((trust > DOUBTFUL) & state.usable, inverse, UNKNOWN)
        state.bound = np.zeros_like(inverse)

    def snap(view: int) -> None:
        state, trust = level.states[view], trusts[view]
        state.planes = snap_edges(
            state.planes,
            inverses[view],
            state.photo,
            state.sky,
            trust * state.usable,
            trust < DOUBTFUL,
            level.rig(view),
        )

    in_parallel(snap, level.views)
