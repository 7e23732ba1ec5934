"""`blender -b shot.blend --command pantheon360`. docs/batch.md has the recipes."""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

from .cache import building, cache_object, surface
from .camera import paths
from .common.datablocks import settings_of
from .engine import jobs
from .errors import UserError
from .output import takes
from .settings import CHECKPOINT_KINDS, GENERATORS, PRESETS, VIDEO_QUALITIES, VIEWS

_command: Any = None
# The options that are scene settings of the same name.
_SETTINGS = (
    *("view", "width", "quality", "output", "audio", "logo", "video_quality", "generator", "scaffold"),
    *("seed", "sampling", "guidance", "checkpoint", "checkpoint_kind", "every_frame"),
)


def _absolute(text: str) -> Path:
    return Path(bpy.path.abspath(text)).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blender -b shot.blend --command pantheon360",
        description="Generate a video. What is not given comes from the .blend.",
    )
    source, move = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    source.add_argument(
        "--photos", nargs="+", type=_absolute, metavar="FILE", help="photos, a folder, a video or a PLY"
    )
    source.add_argument("--cache", type=_absolute, metavar="FOLDER", help="a cache to use instead of the scene's")
    move.add_argument("--camera", metavar="NAME", help="the camera object")
    move.add_argument(
        "--path", metavar="PRESET|FILE", help=f"a path file, or {', '.join(name for name, *_ in PRESETS)}"
    )
    parser.add_argument("--scene", metavar="NAME")
    parser.add_argument("--frames", nargs=2, type=int, metavar=("FIRST", "LAST"))
    parser.add_argument("--view", choices=[name for name, *_ in VIEWS])
    parser.add_argument("--width", type=int, metavar="PIXELS")
    parser.add_argument("--height", type=int, metavar="PIXELS", help="of a flat view")
    parser.add_argument("--fov", type=float, metavar="DEGREES", help="across a flat view")
    parser.add_argument("--audio", type=_absolute, metavar="FILE")
    parser.add_argument("--logo", type=_absolute, metavar="IMAGE")
    parser.add_argument("--video-quality", choices=[name for name, *_ in VIDEO_QUALITIES])
    parser.add_argument("--output", type=_absolute, metavar="FOLDER", help="where takes go")
    parser.add_argument("--quality", type=str.upper, choices=["DRAFT", "FINAL"], metavar="draft|final")
    parser.add_argument("--generator", choices=[name for name, *_ in GENERATORS])
    parser.add_argument("--scaffold", type=str.upper, choices=["ENGINE", "CYCLES"], metavar="engine|cycles")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--sampling", choices=["exact", "default", "draft"])
    parser.add_argument("--guidance", type=float, metavar="SCALE")
    parser.add_argument("--checkpoint", type=_absolute, metavar="FOLDER")
    parser.add_argument("--checkpoint-kind", choices=[name for name, *_ in CHECKPOINT_KINDS])
    parser.add_argument("--every-frame", action="store_true", default=None)
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--export", type=_absolute, metavar="FILE", help="write a .glb or a .png plan, and no video")
    goal.add_argument("--resume", action="store_true", help="finish the newest unfinished take")
    goal.add_argument("--take", metavar="NAME", help="add the frames to this take, which other machines also fill")
    parser.add_argument("--encode", action="store_true", help="with --take: only encode its frames as the MP4")
    return parser


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.frames and not 0 <= options.frames[0] <= options.frames[1]:
        parser.error("--frames needs 0 <= FIRST <= LAST")
    if any(pixels is not None and pixels < 1 for pixels in (options.width, options.height)):
        parser.error("--width and --height must be positive")
    if options.fov is not None and not 1 <= options.fov <= 170:
        parser.error("--fov must lie between 1 and 170")
    if options.guidance is not None and not 1 <= options.guidance <= 30:
        parser.error("--guidance must lie between 1 and 30")
    if options.encode and options.take is None:
        parser.error("--encode needs --take")
    if options.take is not None and (options.photos or options.path):
        parser.error("the parts of a --take must share one cache and path: save those in the .blend")
    if options.take is not None and (options.take in ("", "..") or Path(options.take).name != options.take):
        parser.error("--take is a name; give its folder with --output")
    return options


def _apply_settings(scene: bpy.types.Scene, options: argparse.Namespace) -> None:
    settings, render = settings_of(scene), scene.render
    for name in _SETTINGS:
        if (value := getattr(options, name)) is not None:
            setattr(settings, name, str(value) if isinstance(value, Path) else value)
    beside = options.output or (options.export and options.export.parent)
    if beside and not bpy.data.filepath and settings.caches.startswith("//"):  # which would mean the home folder
        settings.caches = str(beside / settings.caches.removeprefix("//"))
    if settings.view != "flat" and (options.height or options.fov):
        raise UserError("--height and --fov are for --view flat.")
    if settings.view == "flat" and (options.width or options.height):
        aspect = render.resolution_x / render.resolution_y
        render.resolution_x = options.width or round(options.height * aspect)
        render.resolution_y, render.resolution_percentage = options.height or round(options.width / aspect), 100


def _set_fov(scene: bpy.types.Scene, degrees: float | None) -> None:
    """Of every camera, since timeline markers may switch between them."""
    for lens in [item.data for item in scene.objects if degrees and item.type == "CAMERA"]:
        lens.animation_data_clear()
        lens.sensor_fit, lens.angle_x = "HORIZONTAL", math.radians(degrees)


def _work(options: argparse.Namespace) -> jobs.Job[None]:
    scene = bpy.data.scenes.get(options.scene) if options.scene else bpy.context.scene
    if not scene:
        raise UserError(f"There is no scene {options.scene!r}.")
    scene = settings_of(scene).shot or scene  # the file may have been saved while a take was playing
    settings = settings_of(scene)
    _apply_settings(scene, options)
    if options.resume:
        yield from takes.resume(scene)
        return
    if options.camera:
        if options.camera not in scene.objects or scene.objects[options.camera].type != "CAMERA":
            raise UserError(f"The scene {scene.name!r} has no camera {options.camera!r}.")
        scene.camera = scene.objects[options.camera]
    # Without a .blend the scene is Blender's default one, whose camera has nothing to do with the photos.
    path = options.path or (None if options.camera or (scene.camera and bpy.data.filepath) else "auto")
    if path and options.take is not None and not options.encode:
        raise UserError("The parts of a --take need a .blend with a camera.")
    if options.camera or path:
        scene.timeline_markers.clear()  # they would switch to other cameras

    if options.photos or options.cache:
        earlier = cache_object.scene_cache(scene)
        # Nobody looks at the viewport, so the surface is made only to catch shadows.
        settings.display = "SURFACE" if settings.scaffold == "CYCLES" and not options.export else "POINTS"
        if options.cache:
            yield from building.open_cache(scene, options.cache)
        else:
            yield from building.build_cache(scene, options.photos)
        if earlier:  # which may be animated
            settings.cache.parent, settings.cache.matrix_basis = earlier, Matrix()
    if options.export:
        yield from surface.export_mesh(scene, options.export)
        return
    if path and path not in [name for name, *_ in PRESETS]:
        yield from paths.import_path(scene, _absolute(path))
        path = None
    if options.frames:
        scene.frame_start, scene.frame_end = options.frames
    if path and options.take is None:
        settings.preset = path
        yield from paths.add_preset(scene, keep_range=bool(options.frames))
    _set_fov(scene, options.fov)
    if options.take is None:
        yield from takes.generate(scene)
    else:
        yield from (takes.encode_take if options.encode else takes.add_to_take)(scene, options.take)


def main(arguments: list[str]) -> int:
    """Returns the exit code: 0 done, 1 failed, 2 bad arguments."""
    try:
        jobs.run("Pantheon360", _work(_parse(arguments)))
    except SystemExit as stop:
        return int(stop.code or 0)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        return 1
    return 0


def register() -> None:
    global _command
    _command = bpy.utils.register_cli_command("pantheon360", main)


def unregister() -> None:
    bpy.utils.unregister_cli_command(_command)
