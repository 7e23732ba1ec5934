"""The jobs that bring a cache into the scene."""

import shutil
from pathlib import Path

import bpy

from . import cache_files, cache_object, folders, viewport
from .blocks import remember, settings_of
from .engine import run_engine
from .errors import UserError
from .jobs import Job
from .status import status


def picked_inputs(scene: bpy.types.Scene) -> list[Path]:
    return [folders.resolve(entry.path) for entry in settings_of(scene).inputs]


def pick_inputs(scene: bpy.types.Scene, paths: list[Path]) -> None:
    settings_of(scene).inputs.clear()
    for path in paths:
        settings_of(scene).inputs.add().path = folders.store(path)


def build_cache(scene: bpy.types.Scene, inputs: list[Path]) -> Job[None]:
    """From photos, a folder, a video, a transforms.json or a PLY. A finished cache is just loaded."""
    if not inputs:
        raise UserError("Pick 360° photos, a folder, a video or a PLY first.")
    first = inputs[0]
    folder = first.parent if first.name == cache_files.INDEX_NAME else first
    if len(inputs) > 1 or not cache_files.is_cache(folder):
        settings, find_scene = settings_of(scene), remember(scene, "scenes")
        name = (first.parent if len(inputs) > 1 else folder).stem
        folder = folders.new_folder(folders.resolve(settings.caches), name or "cache")
        options = ["--reconstructor", settings.reconstructor, "--camera-height", round(settings.camera_height, 4)]
        try:
            yield from run_engine("reconstruct", *inputs, "-o", folder, *options)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        scene = find_scene()
    cache = cache_object.load_cache(scene, folder)
    viewport.make_active(cache, select=False)  # an outline around every point would hide the colours
    viewport.show_points(cache_files.positions(cache_files.read_points(folder)[::100]))
    status.result = f"{cache.name} has {len(cache.data.vertices):,} points"
