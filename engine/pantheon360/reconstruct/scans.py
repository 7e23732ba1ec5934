"""Given depth, checked against the other photos: its unit, the poses' convention, its errors and its holes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.events import Reporter
from pantheon360.geometry.visibility import colour_difference, neighbours, sight
from pantheon360.kernels.jit import in_parallel
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.conventions import AS_GIVEN, READINGS, convert_poses
from pantheon360.reconstruct.dropouts import Scan, as_scan, find_dropouts, mended
from pantheon360.reconstruct.scene import Panorama, Proposal, poses_of

TRIAL_WIDTH, TRIALS = 256, 3  # pixels and pairs, by which conventions are judged
MILLIMETRES = 500  # depth whose median is larger is not in metres, if the photos agree
RIM = 3  # pixels around a hole, which resampling may have mixed with its zeros
SHORT = 0.97  # of the distance just outside that rim
STEEP = 0.9  # of the distance of a neighbouring pixel
DAMAGED = 0.003  # the share of the sphere, guessed and unconfirmed, from which stereo is worth its time
_ROW_AREAS = sphere.solid_angles(TRIAL_WIDTH)[:, 0]
CLASH = 25  # levels of colour difference


def check_conventions(panoramas: list[Panorama], report: Reporter) -> float:
    """Convert the poses to the reading under which the scans agree, and return the depth's metres for each unit."""
    scans = {
        each: sphere.resize(each.scan, TRIAL_WIDTH, cv2.INTER_NEAREST_EXACT)
        for each in panoramas
        if each.scan is not None
    }
    pairs = [(a, b) for a, b in zip(scans, list(scans)[1:], strict=False) if a.group == b.group][:TRIALS]
    if not pairs:
        return 1.0
    large = np.median(sphere.inverted(first := scans[pairs[0][0]])[first > 0]) > MILLIMETRES

    def agreement(trial: tuple[str, float]) -> float:
        reading, unit = trial
        shares = []
        for a, b in pairs:
            poses = [READINGS[reading](pose) for pose in poses_of([a, b])]
            seen = sight(scans[a] / unit, poses[0], scans[b] / unit, poses[1])
            own, theirs = (sphere.resize(each.photo, TRIAL_WIDTH) for each in (a, b))
            alike = colour_difference(own, sphere.fetch(theirs, seen.columns, seen.rows)) < CLASH
            shares.append(np.mean(alike & (np.abs(seen.gap) < 1), where=scans[a] > 0))
        return float(np.mean(shares))

    trials = {trial: agreement(trial) for trial in product(READINGS, (1.0, 1e-3) if large else (1.0,))}
    reading, unit = best = max(trials, key=lambda trial: trials[trial])
    if trials[best] < 0.05 + 1.5 * trials[AS_GIVEN, 1.0]:
        reading, unit = AS_GIVEN, 1.0
    if unit != 1:
        report.note("The photos show that the depth is given in millimetres. It is converted.")
    convert_poses(panoramas, reading, False, report)
    return unit


def take_scans(panoramas: list[Panorama], unit: float, stereo: bool) -> None:
    """Give each panorama with a scan its `inverse`, and the `repair` that makes the same of its full-size depth.

    With `stereo`, a badly damaged scan is only a proposal for now, and its `complete` takes what is then measured.
    """
    panoramas = [each for each in panoramas if each.scan is not None]
    if not panoramas:
        return
    poses = poses_of(panoramas)
    inverses = [each.scan / np.float32(unit) for each in panoramas if each.scan is not None]
    nearby = neighbours(poses, 3)
    wrong = in_parallel(lambda view: _contradicted(view, nearby[view], panoramas, inverses, poses), range(len(poses)))
    depths = [
        Pixels(each.photo, each.mask, sphere.inverted(inverse * ~bad))
        for each, inverse, bad in zip(panoramas, inverses, wrong, strict=True)
    ]
    scans: list[Scan] = list(map(as_scan, depths, poses))

    def take(view: int) -> Floats:
        dropouts, panorama = find_dropouts(scans[view], scans), panoramas[view]
        panorama.repair = partial(_repaired, unit, wrong[view], dropouts)
        distance = _repaired(1.0, wrong[view], dropouts, depths[view]).distance
        assert distance is not None
        panorama.inverse = sphere.inverted(distance)
        return sphere.resize(panorama.inverse, TRIAL_WIDTH, cv2.INTER_NEAREST_EXACT)

    filled = in_parallel(take, range(len(poses)))
    for view, panorama in enumerate(panoramas):
        # A hole in a wall is soon filled, and the other scans then agree. One that spans an outline is not.
        guessed = (sphere.resize(scans[view].inverse, TRIAL_WIDTH, cv2.INTER_NEAREST_EXACT) == 0) & (filled[view] > 0)
        for other in nearby[view]:
            guessed &= np.abs(sight(filled[view], poses[view], filled[other], poses[other]).gap) > 1
        if stereo and nearby[view] and np.average(guessed.mean(1), weights=_ROW_AREAS) > DAMAGED:
            assert panorama.inverse is not None
            panorama.proposal, panorama.inverse = Proposal(panorama.inverse), None
            panorama.complete = partial(_completing, unit, wrong[view], inverses[view])


def _completing(unit: float, wrong: Mask, scan: Floats, measured: Floats) -> Callable[[Pixels], Pixels]:
    """The repair that puts `measured` inverse distances into the holes of `scan`, and around its `wrong` points."""
    differs = np.abs(sphere.resize(measured, scan.shape[1], cv2.INTER_NEAREST_EXACT) - scan) > (1 - SHORT) * scan
    return partial(_repaired, unit, wrong | sphere.dilate(wrong, RIM) & differs, measured)


def _repaired(unit: float, wrong: Mask, dropouts: Floats | None, pixels: Pixels) -> Pixels:
    assert pixels.distance is not None
    kept = sphere.resize_mask(~wrong, pixels.distance.shape[1])
    pixels = replace(pixels, distance=pixels.distance * kept * np.float32(unit))
    return pixels if dropouts is None else mended(pixels, dropouts)


def _contradicted(
    view: int, others: list[int], panoramas: list[Panorama], inverses: list[Floats], poses: Floats
) -> Mask:
    """True [h, w] where no other scan confirms a point, and one sees through it or it juts out from a hole's rim."""
    inverse = inverses[view]
    width, holes = inverse.shape[1], inverse == 0
    rim = sphere.dilate(holes, RIM)
    outside = sphere.dilate(inverse * ~rim, 2 * RIM + 1)
    steep = inverse * STEEP > sphere.erode(np.where(holes, np.inf, inverse), 1)
    suspect = rim & steep & (outside > 0) & (inverse * SHORT > outside)
    confirmed, seen_through = np.zeros((2, *holes.shape), bool)
    photo = sphere.resize(panoramas[view].photo, width)
    for other in others:
        theirs = sphere.resize(inverses[other], width, cv2.INTER_NEAREST_EXACT)
        seen = sight(inverse, poses[view], theirs, poses[other])
        # Beside an outline, or through a hole, the other scan tells nothing.
        plain = (sphere.erode(theirs, 2) > 0.75 * sphere.dilate(theirs, 2)) & panoramas[other].usable(width)
        telling = sphere.fetch(plain.view(np.uint8), seen.columns, seen.rows, cv2.INTER_NEAREST) > 0
        colours = sphere.fetch(sphere.resize(panoramas[other].photo, width), seen.columns, seen.rows)
        clash = sphere.blur(colour_difference(photo, colours), width / 100) > CLASH / 2
        suspect |= telling & (seen.gap > 3) & (rim | clash)
        confirmed |= np.abs(seen.gap) < 1
        seen_through |= seen.gap > 3
    # A wrong point may have the right colour or be confirmed by chance, so a contradicted patch takes those in.
    wrong = suspect & ~confirmed
    return (wrong | sphere.dilate(sphere.erode(wrong, 1), width // 32) & (seen_through | ~confirmed)) & ~holes
