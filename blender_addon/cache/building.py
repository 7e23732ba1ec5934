"""The jobs that bring a cache into the scene."""

import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np

from ..common import folders, viewport
from ..common.datablocks import remember, settings_of
from ..common.geometry import transform_points
from ..engine.client import run_engine
from ..engine.install import engine_source
from ..engine.jobs import Job, is_running
from ..engine.neural import PI3_NOTICE
from ..engine.status import status
from ..errors import UserError
from . import cache_files, cache_object, first_look, photos, surface


def picked_inputs(scene: bpy.types.Scene) -> list[Path]:
    return [folders.resolve(entry.path) for entry in settings_of(scene).inputs]


def pick_inputs(scene: bpy.types.Scene, paths: list[Path]) -> None:
    settings_of(scene).inputs.clear()
    for path in paths:
        settings_of(scene).inputs.add().path = folders.store(path)


def pick_demo(scene: bpy.types.Scene) -> None:
    """The engine's own photos of two rooms, unpacked beside the caches."""
    folder = folders.resolve(settings_of(scene).caches) / "demo_home"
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
    first, find_scene = inputs[0], remember(scene, "scenes")
    folder = first.parent if first.name == cache_files.INDEX_NAME else first
    if len(inputs) > 1 or not cache_files.is_cache(folder):
        settings, name = settings_of(scene), (first.parent if len(inputs) > 1 else folder).stem
        options = [*solving_options(scene), "--reconstructor", settings.reconstructor, f"--ply-up={settings.ply_up}"]
        options += ["--projection", settings.projection]
        with folders.scratch() as early, new_cache_folder(scene, name or "cache") as folder:
            options += ["--first-look", early] if is_running() else []  # nobody watches a script
            build = run_engine("reconstruct", *inputs, "-o", folder, *options)
            yield from first_look.shown_during(build, scene, early)
    yield from open_cache(find_scene(), folder)


def open_cache(scene: bpy.types.Scene, folder: Path) -> Job[None]:
    cache = cache_object.load_cache(scene, folder)
    photos.list_photos(cache)
    viewport.make_active(cache, select=False)  # an outline around every point would hide the colours
    positions = cache_object.read_mesh(cache)[0][::100]
    viewport.show_points(transform_points(np.array(cache.matrix_world), positions))
    if cache_files.read_index(folder).get("reconstructor") == "pi3":
        status.warnings.append(PI3_NOTICE)
    count = len(settings_of(cache).photos)
    result = f"{cache.name} has {count} photos" if count else f"{cache.name} has {len(cache.data.vertices):,} points"
    if count and settings_of(scene).display == "SURFACE":
        yield from try_surface(scene)
    status.result = result


def try_surface(scene: bpy.types.Scene) -> Job[None]:
    """A cache is of use without its surface, so a failure here must not lose it."""
    try:
        yield from surface.build_surface(scene)
    except UserError as error:
        status.warnings.append(f"The photographs could not be put on a surface. {error}")


def solving_options(scene: bpy.types.Scene) -> list[object]:
    settings = settings_of(scene)
    return ["--camera-height", round(settings.camera_height, 4)] if settings.is_property_set("camera_height") else []


@contextmanager
def new_cache_folder(scene: bpy.types.Scene, name: str) -> Iterator[Path]:
    """It is removed again if the job fails or is cancelled."""
    folder = folders.new_folder(folders.resolve(settings_of(scene).caches), name)
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    status.notes.append(f"The 3D Cache is in {folder}")


def discard_invented(scene: bpy.types.Scene) -> Job[None]:
    done = yield from run_engine("discard", cache_object.cache_folder(cache_object.require_cache(scene)))
    status.result = f"Discarded {done['discarded']} invented views"
