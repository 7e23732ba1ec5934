"""Inputs to a cache: choose a reconstructor, let it supply what the inputs lack, and gather the result."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.neural.catalogue import MODELS
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.dropouts import Scan, as_scan, find_dropouts, mended
from pantheon360.reconstruct.exposure import match_exposures
from pantheon360.reconstruct.inputs import Inputs, Shot
from pantheon360.reconstruct.neural_choice import best_neural
from pantheon360.reconstruct.scene import DEFAULT_CAMERA_HEIGHT, WORK_WIDTH, Panorama, poses_of

# A reconstructor fills in each panorama's pose, unless it is given, and its inverse distances. Its second argument
# is the camera's height in metres. Modules load on use, since each brings libraries that the others do without.
Reconstructor = Callable[[list[Panorama], float, Reporter], None]
RECONSTRUCTORS = {
    "stereo": ("pantheon360.reconstruct.stereo.reconstructor", "reconstruct_stereo"),
    "layout": ("pantheon360.reconstruct.layout", "reconstruct_layout"),
    "pi3": ("pantheon360.reconstruct.pi3.reconstructor", "reconstruct_pi3"),
    "monocular": ("pantheon360.reconstruct.monocular", "reconstruct_monocular"),
}


def build_cache(
    inputs: Inputs, *, reconstructor: str = "auto", camera_height: float | None = None, report: Reporter = SILENT
) -> Cache:
    """`camera_height` is in metres above the floor. Poses and distances that `inputs` give are kept as they are."""
    if reconstructor not in ("auto", *RECONSTRUCTORS):
        raise UserError(f"There is no reconstructor {reconstructor!r}. Choose auto, {', '.join(RECONSTRUCTORS)}.")
    if inputs.points is not None:
        return Cache([], inputs.points, "ply")
    shots, panoramas = _read(inputs.shots, report)
    if all(shot.has_depth for shot in shots):
        reconstructor = "given"
        report.note("Using the given poses and depth.")
    else:
        if reconstructor == "auto":
            reconstructor = best_neural(len(shots), report) or _best(shots)
        if reconstructor in MODELS:
            MODELS[reconstructor].require()
        if reconstructor == "layout" and len(shots) > 1 and shots[0].pose is None:
            raise UserError(f"{shots[1].name}: `layout` cannot place one photo beside another. Use `stereo`.")
        report.note(f"Reconstructing with {reconstructor}.")
        module, name = RECONSTRUCTORS[reconstructor]
        reconstruct: Reconstructor = getattr(import_module(module), name)
        reconstruct(panoramas, camera_height or DEFAULT_CAMERA_HEIGHT, report)
    placed = [(shot, panorama) for shot, panorama in zip(shots, panoramas, strict=True) if panorama.pose is not None]
    _match_exposures([panorama for _, panorama in placed])
    return Cache([_view(shot, panorama) for shot, panorama in placed], reconstructor=reconstructor)


def _best(shots: list[Shot]) -> str:
    return "stereo" if len(shots) > 1 else "layout"


def _read(shots: list[Shot], report: Reporter) -> tuple[list[Shot], list[Panorama]]:
    loaded = in_parallel(_load, shots, report, "Reading photos")
    scans = [scan for _, scan in loaded if scan]
    shots = in_parallel(lambda number: _mend(shots[number], *loaded[number], scans), range(len(shots)))
    return shots, [panorama for panorama, _ in loaded]


def _load(shot: Shot) -> tuple[Panorama, Scan | None]:
    pixels = shot.read()
    width = min(shot.width, WORK_WIDTH)
    mask = None if pixels.mask is None else sphere.resize_mask(pixels.mask, width)
    if mask is not None and not mask.any():
        raise UserError(f"{shot.name}: its mask hides the whole photo. White marks what to keep.")
    photo = sphere.resize(pixels.photo, width)
    panorama = Panorama(shot.name, photo, mask, shot.pose, recorded_up=shot.recorded_up, tracked=shot.tracked)
    if pixels.distance is None or shot.pose is None:
        return panorama, None
    panorama.inverse = sphere.inverted(sphere.resize(pixels.distance, width, cv2.INTER_NEAREST))
    return panorama, as_scan(replace(pixels, photo=photo), shot.pose)


def _mend(shot: Shot, panorama: Panorama, scan: Scan | None, scans: list[Scan]) -> Shot:
    """Give `panorama`, and the shot that is returned, distances in those holes of its depth that are not sky."""
    if scan is None or panorama.inverse is None or (dropouts := find_dropouts(scan, scans)) is None:
        return shot
    small = mended(Pixels(panorama.photo, distance=sphere.inverted(panorama.inverse)), dropouts)
    assert small.distance is not None
    panorama.inverse = sphere.inverted(small.distance)
    return replace(shot, read=lambda: mended(shot.read(), dropouts))


def _match_exposures(panoramas: list[Panorama]) -> None:
    inverses = [each.inverse for each in panoramas if each.inverse is not None]
    usable = [each.usable(512) for each in panoramas]
    exposures = match_exposures([each.photo for each in panoramas], inverses, usable, poses_of(panoramas))
    for panorama, exposure in zip(panoramas, exposures, strict=True):
        panorama.exposure = exposure


def _view(shot: Shot, panorama: Panorama) -> View:
    assert panorama.pose is not None
    tripod, inverse, confidence = panorama.tripod, panorama.inverse, panorama.confidence

    def read() -> Pixels:
        pixels = shot.read()
        if tripod is not None:
            clear = ~sphere.resize(tripod.view(np.uint8), shot.width, cv2.INTER_NEAREST).view(bool)
            pixels = replace(pixels, mask=clear if pixels.mask is None else clear & pixels.mask)
        if shot.has_depth or inverse is None:
            return pixels
        return replace(pixels, distance=sphere.inverted(inverse), confidence=confidence)

    return View(shot.name, panorama.pose, shot.width, read, panorama.exposure)
