"""Inputs to a cache: choose a reconstructor, let it supply what the inputs lack, and gather the result."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from importlib import import_module

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.media.photos import Photo
from pantheon360.neural.catalogue import MODELS
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.inputs import Inputs
from pantheon360.reconstruct.neural_choice import best_neural
from pantheon360.reconstruct.pipeline import STAGES, STAGES_FOR_SCANS, Network, Scene, place
from pantheon360.reconstruct.registry import RECONSTRUCTORS
from pantheon360.reconstruct.rough import first_look, small_view
from pantheon360.reconstruct.scene import DEFAULT_CAMERA_HEIGHT, WORK_WIDTH, Panorama
from pantheon360.reconstruct.twins import fuse_brackets
from pantheon360.reconstruct.update import stages_for_update
from pantheon360.surface.fusion import fuse_surface

# Up to this many, an update keeps its photos until they are saved. Decoding twice would be much of its time.
KEPT_PIXELS = 120_000_000


def build_cache(
    inputs: Inputs,
    *,
    reconstructor: str = "auto",
    camera_height: float | None = None,
    settled: Collection[int] = (),
    show_first_look: Callable[[Cache], None] | None = None,
    report: Reporter = SILENT,
) -> Cache:
    """`camera_height` is in metres above the floor. Exact poses that `inputs` give are kept as they are.

    So is the depth of the photos whose numbers are `settled`; see `update`. `show_first_look` gets a rough cache as
    soon as the photos are placed.
    """
    if reconstructor not in ("auto", *RECONSTRUCTORS):
        raise UserError(f"There is no reconstructor {reconstructor!r}. Choose auto, {', '.join(RECONSTRUCTORS)}.")
    photos, automatic = inputs.photos, reconstructor == "auto"
    exact = [photo.pose is not None and not photo.approximate for photo in photos]
    given = all(exact) and all(photo.has_depth for photo in photos)
    if camera_height and given:
        report.warning("--camera-height has no effect, since the input brings its own scale.")
    if inputs.points is not None:
        return Cache([], inputs.points, "ply")
    plain = "stereo" if len(photos) > 1 else "layout"
    if automatic and not given:
        reconstructor = best_neural(len(photos), report) or plain
    if not given:
        _check_choice(reconstructor, photos, all(exact))
    if settled and sum(photo.width**2 // 2 for photo in photos) <= KEPT_PIXELS:
        photos = [replace(photo, read=cache(photo.read)) for photo in photos]
    panoramas = in_parallel(lambda n: _load(photos[n], n in settled), range(len(photos)), report, "Reading photos")
    matches = reconstructor == "auto" or RECONSTRUCTORS[reconstructor].matches
    scene = Scene(panoramas, camera_height or DEFAULT_CAMERA_HEIGHT, report, stereo=matches)
    if given:
        report.note("Using the given poses and depth.")
        reconstructor = "given"
    else:
        report.note(f"Reconstructing with {reconstructor}.")
        scene.network = _network(reconstructor, optional=automatic)
    stages = stages_for_update(panoramas, {panoramas[number] for number in settled}) if settled else STAGES
    # In a caller's process OpenBLAS has threads of its own, which would only spin beside ours.
    with ThreadpoolController().select(internal_api="openblas").limit(limits=1):
        for stage in STAGES_FOR_SCANS if given else stages:
            stage(scene)
            if stage is place and show_first_look and not settled:
                show_first_look(first_look(scene))
    if scene.network and not any(each.proposal for each in scene.panoramas):
        reconstructor = plain
    sources = dict(zip(panoramas, photos, strict=True))
    views = [_view(each, sources) for each in scene.panoramas]
    # A scan's confidence is known only at its own size.
    small = [
        view if each.scan is not None else small_view(each) for each, view in zip(scene.panoramas, views, strict=True)
    ]
    surface = cache(partial(fuse_surface, small))
    return Cache(views, reconstructor=reconstructor, links=tuple(scene.links), read_surface=surface)


def _check_choice(reconstructor: str, photos: list[Photo], posed: bool) -> None:
    if reconstructor in MODELS:
        MODELS[reconstructor].require()
    if reconstructor == "layout" and len(photos) > 1 and not posed:
        raise UserError(f"{photos[1].name}: `layout` cannot place one photo beside another. Use `stereo`.")
    if reconstructor == "stereo" and len(photos) < 2:
        raise UserError(f"{photos[0].name}: stereo needs two or more photos. For one, use `--reconstructor layout`.")


def _network(reconstructor: str, optional: bool) -> Network | None:
    module, name, *_ = RECONSTRUCTORS[reconstructor]

    def propose(panoramas: list[Panorama], report: Reporter) -> None:
        try:
            getattr(import_module(module), str(name))(panoramas, report)
        except (UserError, RuntimeError, MemoryError) as error:
            if not optional:
                raise
            report.note(f"Going on without {reconstructor}. {error}")

    return propose if name else None


def _load(photo: Photo, settled: bool) -> Panorama:
    pixels = photo.read()
    width = min(photo.width, WORK_WIDTH)
    mask = None if pixels.mask is None else sphere.resize_mask(pixels.mask, width)
    if mask is not None and not mask.any():
        raise UserError(f"{photo.name}: its mask hides the whole photo. White marks what to keep.")
    panorama = Panorama(photo.name, sphere.resize(pixels.photo, width), mask, photo.pose, width=photo.width)
    panorama.recorded_up, panorama.tracked = photo.recorded_up, photo.tracked
    panorama.approximate, panorama.group, panorama.hints = photo.approximate, photo.group, photo.hints
    panorama.read_photo = lambda: photo.read().photo
    if pixels.distance is None:
        return panorama
    width = min(pixels.distance.shape[1], WORK_WIDTH)
    inverse = sphere.inverted(sphere.resize(pixels.distance, width, cv2.INTER_NEAREST_EXACT))
    if settled:
        panorama.inverse, panorama.repair = inverse, lambda given: given
        panorama.confidence = None if pixels.confidence is None else sphere.resize(pixels.confidence, width)
    else:
        panorama.scan = inverse
    return panorama


def _view(panorama: Panorama, photos: dict[Panorama, Photo]) -> View:
    assert panorama.pose is not None and panorama.inverse is not None
    # Only what `read` needs outlives the reconstruction.
    photo, brackets = photos[panorama], [(photos[each], rotation) for each, rotation in panorama.brackets]
    tripod, inverse, confidence, repair = panorama.tripod, panorama.inverse, panorama.confidence, panorama.repair

    def read() -> Pixels:
        pixels = photo.read()
        pixels = replace(
            pixels, photo=fuse_brackets(pixels.photo, [(each.read().photo, turn) for each, turn in brackets])
        )
        if tripod is not None:
            clear = ~sphere.resize(tripod.view(np.uint8), photo.width, cv2.INTER_NEAREST).view(bool)
            pixels = replace(pixels, mask=clear if pixels.mask is None else clear & pixels.mask)
        if repair:
            return repair(pixels)
        return replace(pixels, distance=sphere.inverted(inverse), confidence=confidence)

    return View(photo.name, panorama.pose, photo.width, read, panorama.exposure, group=panorama.group)
