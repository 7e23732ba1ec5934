"""The built add-on in the bpy wheel. Its operators block until they are done, as they do in any script."""

import json
import os
import shutil
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import build_addon

from .clock import seconds, typical

MODULE = "bl_ext.user_default.pantheon360"
CYCLES_FRAMES = 3


def start(folder: str) -> Any:
    """bpy with the add-on and an empty scene. All that it writes goes into `folder`."""
    os.environ["BLENDER_USER_RESOURCES"] = f"{folder}/user"  # read when bpy is imported
    Path(folder, "user").mkdir(parents=True)
    import bpy

    archive = build_addon.build(Path(folder))
    bpy.ops.extensions.package_install_files(filepath=str(archive), repo="user_default", enable_on_install=True)
    bpy.ops.wm.read_homefile(use_empty=True)
    settings = bpy.context.scene.pantheon360
    settings.output, settings.caches, settings.generator = f"{folder}/takes", f"{folder}/caches", "reproject"
    settings.display = "POINTS"  # `show_photos` is timed by itself
    return bpy


def cycles_frame(folder: str, cache: str, path: str, width: int) -> float:
    """With the add-on's own settings and one sample, after the frame that builds the BVH, and with nothing written."""
    bpy = start(folder)
    bpy.ops.pantheon360.import_cache(filepath=f"{cache}/transforms.json")
    scene, worker = bpy.context.scene, import_module(f"{MODULE}.output.cycles_worker")
    task = {"cache": scene.pantheon360.cache.name, "hidden": [], "surfaces": [], "shots": [{"scale": 1}]}
    task |= {"size": (width, width // 2), "samples": 1, "with_points": True}
    worker.set_up_film(scene, task)
    camera = worker.set_up_objects(scene, task)

    def render(frame: dict[str, Any]) -> None:
        camera.matrix_basis = worker.Matrix(frame["transform_matrix"])
        bpy.ops.render.render()

    return typical(render, json.loads(Path(path).read_text())["frames"])


def preview_frame(folder: str, cache: str, cold: bool) -> float:
    """`cold` is without an engine that waits from the last preview."""
    bpy = start(folder)
    bpy.ops.pantheon360.import_cache(filepath=f"{cache}/transforms.json")
    bpy.ops.pantheon360.add_camera_path()

    def preview(frame: int) -> None:
        if cold:
            import_module(MODULE).engine.worker.dismiss()
        bpy.context.scene.frame_set(frame)
        bpy.ops.pantheon360.preview_frame()

    return typical(preview, [40, 90, 190])


def preview_with_proxy(folder: str, cache: str) -> float:
    """A true box stands on the floor between the first two photos, and is moved before each preview."""
    bpy = start(folder)
    bpy.ops.pantheon360.import_cache(filepath=f"{cache}/transforms.json")
    bpy.ops.pantheon360.add_camera_path()
    bpy.context.scene.frame_set(20)
    bpy.ops.pantheon360.add_true_surface()
    frames = json.loads(Path(cache, "transforms.json").read_text())["frames"]
    x, y, _ = np.mean([frame["transform_matrix"] for frame in frames[:2]], 0)[:3, 3]

    def preview(shift: float) -> None:
        bpy.data.objects["True Box"].location = x + shift, y, 0.5
        bpy.ops.pantheon360.preview_frame()

    preview(0)
    return median(seconds(partial(preview, shift)) for shift in (0.1, 0.2, 0.3))


def operators(folder: str, inputs: str, cloud: str, clip: str, frames: int, width: int) -> dict[str, float]:
    """Seconds for each operator, in the order in which an artist might press them."""
    bpy = start(folder)
    scene, times = bpy.context.scene, {}
    settings, scene.frame_end, clip = scene.pantheon360, frames, shutil.copy(clip, folder)
    settings.width = width

    def press(name: str, remark: str = "", **properties: Any) -> None:
        def work() -> None:
            getattr(bpy.ops.pantheon360, name)(**properties)
            bpy.context.view_layer.update()

        times[f"`{name}`{remark}"] = seconds(work)

    press("pick_demo")
    press("import_cache", ", a PLY", filepath=cloud)
    bpy.data.objects.remove(settings.cache)
    press("pick_inputs", filepath=inputs)
    press("build_cache", ", poses and depth given")
    index = import_module(MODULE).cache.cache_object.cache_folder(settings.cache) / "transforms.json"
    bpy.data.objects.remove(settings.cache)
    press("import_cache", ", a cache", filepath=str(index))
    for name in ("show_photos", "add_camera_path", "fit_path", "check_path", "preview_frame", "generate"):
        press(name)
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
        press("look_around")
        press("back_to_shot")
    for name in ("export_path", "import_path"):
        press(name, filepath=f"{folder}/path.json")
    scene.cursor.location = (0.85, 1.45, 1)  # in the room's pillar
    press("add_eraser")
    press("erase")
    press("preview_frame", ", with erased points")
    heights = np.empty((len(settings.cache.data.vertices), 3), np.float32)
    settings.cache.data.vertices.foreach_get("co", heights.ravel())
    settings.cache.data.vertices.foreach_set("select", heights[:, 2] < 0.005)
    press("set_floor")
    press("set_distance")
    settings.generator, settings.scaffold, scene.frame_end = "scaffold", "CYCLES", CYCLES_FRAMES
    press("generate", f", {CYCLES_FRAMES} frames of the Cycles scaffold")
    for name in ("tag_video", "stabilize"):
        press(name, filepath=clip)
    for name in ("discard_invented", "check_computer", "cancel"):
        press(name)
    return times
