"""The jobs that bring a cache into the scene."""

import shutil
import tarfile
from pathlib import Path

import bpy

from ..common import folders, viewport
from ..common.datablocks import remember, settings_of
from ..engine.client import run_engine
from ..engine.install import engine_source
from ..engine.jobs import Job
from ..engine.neural import PI3_NOTICE
from ..engine.status import status
from ..errors import UserError
from . import cache_files, cache_object


def picked_inputs(scene: bpy.types.Scene) -> list[Path]:
    return [folders.resolve(entry.path) for entry in settings_of(scene).inputs]


def pick_inputs(scene: bpy.types.Scene, paths: list[Path]) -> None:
    settings_of(scene).inputs.clear()
    for path in paths:
        settings_of(scene).inputs.add().path = folders.store(path)


def pick_demo(scene: bpy.types.Scene) -> None:
    """The engine's own three photos of a room, unpacked beside the caches."""
    folder = folders.resolve(settings_of(scene).caches) / "demo_room"
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(engine_source()) as archive:
        for member in archive:
            if Path(member.name).match("demo_scene/*.jpg"):
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    pick_inputs(scene, [folder])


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
        options = ["--reconstructor", settings.reconstructor, "--projection", settings.projection]
        options.append(f"--ply-up={settings.ply_up}")
        if settings.is_property_set("camera_height"):
            options += ["--camera-height", round(settings.camera_height, 4)]
        try:
            yield from run_engine("reconstruct", *inputs, "-o", folder, *options)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        scene = find_scene()
        status.notes.append(f"The 3D Cache is in {folder}")
    cache = cache_object.load_cache(scene, folder)
    viewport.make_active(cache, select=False)  # an outline around every point would hide the colours
    viewport.show_points(cache_files.positions(cache_files.read_points(folder)[::100]))
    if cache_files.read_index(folder).get("reconstructor") == "pi3":
        status.warnings.append(PI3_NOTICE)
    status.result = f"{cache.name} has {len(cache.data.vertices):,} points"


def discard_invented(scene: bpy.types.Scene) -> Job[None]:
    done = yield from run_engine("discard", cache_object.cache_folder(cache_object.require_cache(scene)))
    status.result = f"Discarded {done['discarded']} invented views"
