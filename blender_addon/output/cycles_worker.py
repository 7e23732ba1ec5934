"""The script that a background Blender runs for `cycles_layers`. It reports in the engine's JSON lines."""

import json
import os
import runpy
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

BORDER_MARGIN = 16  # pixels, for thin parts that a single sample misses
FAINTEST_SHADOW = 0.005  # share of the light; under one level of 255
# This Blender need not have the add-on enabled, so it cannot import it.
rename = runpy.run_path(str(Path(__file__).parents[1] / "common" / "folders.py"))["rename"]
smooth_shadows = runpy.run_path(str(Path(__file__).with_name("shadow_filter.py")))["smooth_shadows"]


def report(event: str, **fields: Any) -> None:
    # Blender's own output may have left a line open.
    print("\n" + json.dumps({"event": event, **fields}), flush=True)


def exit_with_parent() -> None:
    # On Windows a pending read of standard input stalls libraries that inspect it as they load, so read a copy.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=lambda: (os.read(pipe, 1), os._exit(1)), daemon=True).start()


def open_scene(work: Path, task: dict[str, Any], use_scripts: bool) -> Any:
    """The saved copy, with what a saved file leaves behind."""
    # Blender looks for baked simulations beside the file, in a folder that is named after it.
    bakes = Path(task["original"]).parent / f"blendcache_{Path(task['original']).stem}"
    if task["original"] and bakes.is_dir():
        shutil.copytree(bakes, work / "blendcache_shot", dirs_exist_ok=True)
    bpy.ops.wm.open_mainfile(filepath=str(work / "shot.blend"), load_ui=False, use_scripts=use_scripts)
    for number, name in enumerate(task["painted"]):
        image: Any = bpy.data.images.get(name)
        if image:
            pixels = np.load(work / f"painted {number}.npy")
            image.scale(pixels.shape[1], pixels.shape[0])
            image.pixels.foreach_set(pixels.ravel())
            image.pack()
    return bpy.data.scenes[task["scene"]]


def set_up_film(scene: Any, task: dict[str, Any]) -> None:
    """Colours come out as they are, to match the photos, whatever the scene's view transform was."""
    render, view, cycles = scene.render, scene.view_settings, scene.cycles
    render.engine, render.film_transparent, render.use_persistent_data = "CYCLES", True, True
    (render.resolution_x, render.resolution_y), render.resolution_percentage = task["size"], 100
    render.pixel_aspect_x = render.pixel_aspect_y = 1
    render.use_border = render.use_sequencer = render.use_stamp = render.use_multiview = render.use_motion_blur = False
    render.dither_intensity, cycles.film_exposure, cycles.samples, cycles.time_limit = 0, 1, task["samples"], 0
    scene.display_settings.display_device = "sRGB"
    view.view_transform, view.look, view.exposure, view.gamma, view.use_curve_mapping = "Standard", "None", 0, 1, False
    if hasattr(view, "use_white_balance"):
        view.use_white_balance = False
    set_format(render.image_settings, "PNG", "RGBA", "8")
    if not sys.modules["_cycles"].with_openimagedenoise:  # Debian builds Blender without it
        cycles.use_denoising = False
    # Most of the frame is empty or plain emission, and needs no more than the fewest samples that Cycles allows.
    cycles.use_adaptive_sampling, cycles.adaptive_min_samples = True, cycles.adaptive_min_samples or 16
    if task["with_points"]:  # every ray through its pixel's centre, as in the engine
        cycles.use_denoising, cycles.pixel_filter_type, cycles.filter_width = False, "BLACKMAN_HARRIS", 0.01


def set_format(settings: Any, file_format: str, mode: str, bits: str) -> None:
    if hasattr(settings, "media_type"):
        settings.media_type = "IMAGE"
    settings.file_format, settings.color_mode, settings.color_depth = file_format, mode, bits
    settings.color_management = "FOLLOW_SCENE"


def set_up_depth(scene: Any, layer_name: str) -> tuple[Any, Any]:
    """Replaces the compositor by one that also saves depth. Returns its file node, and depth's divisor socket."""
    for layer in scene.view_layers:
        layer.use = layer.use_pass_z = layer.name == layer_name
        layer.material_override, layer.pass_alpha_threshold, layer.samples = None, 0.01, 0
        layer.cycles.use_pass_shadow_catcher = False  # so that shadows come as alpha
    scene.render.use_compositing, scene.render.use_single_layer, scene.render.compositor_device = True, False, "CPU"
    tree: Any
    if hasattr(scene, "node_tree"):
        scene.use_nodes = True
        tree = scene.node_tree
        tree.nodes.clear()
        picture, divide, files = (
            tree.nodes.new(f"CompositorNode{kind}") for kind in ("Composite", "Math", "OutputFile")
        )
        files.file_slots[0].path = "#####"
    else:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Depth", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        picture, divide, files = map(tree.nodes.new, ("NodeGroupOutput", "ShaderNodeMath", "CompositorNodeOutputFile"))
        files.file_name = "#####"
        files.file_output_items.new("RGBA", "")
    set_format(files.format, "OPEN_EXR", "RGB", "32")
    files.format.exr_codec, scene.render.use_file_extension = "ZIP", True
    rendered = tree.nodes.new("CompositorNodeRLayers")
    rendered.scene, rendered.layer, divide.operation = scene, layer_name, "DIVIDE"
    tree.links.new(rendered.outputs["Image"], picture.inputs[0])
    tree.links.new(rendered.outputs["Depth"], divide.inputs[0])
    tree.links.new(divide.outputs[0], files.inputs[0])
    return files, divide.inputs[1]


def set_up_objects(scene: Any, task: dict[str, Any]) -> Any:
    """Returns the camera. The place lights the objects, shows in them, hides them and catches their shadows."""
    for name in task["hidden"]:
        scene.objects[name].hide_render = True
    cache, surfaces = scene.objects[task["cache"]], [scene.objects[name] for name in task["surfaces"]]
    cache.visible_camera, cache.hide_render = task["with_points"], bool(surfaces)
    for item in surfaces or [cache]:
        item.hide_render = False
        if item.name not in scene.collection.objects:
            scene.collection.objects.link(item)
    for surface in surfaces:
        surface.is_shadow_catcher = True
        surface.active_material.node_tree.nodes["Catches Shadows"].outputs[0].default_value = 1
    scene.timeline_markers.clear()
    lens = bpy.data.cameras.new("Pantheon360")
    lens.type, lens.panorama_type, lens.sensor_fit = "PANO", "EQUIRECTANGULAR", "HORIZONTAL"
    scales = [shot["scale"] for shot in task["shots"]]
    lens.clip_start, lens.clip_end = 1e-3 * min(scales), 1e5 * max(scales)
    scene.camera = bpy.data.objects.new(lens.name, lens)
    scene.collection.objects.link(scene.camera)
    return scene.camera


def set_lens(scene: Any, divisor: Any, lens: list[float], scale: float) -> None:
    """A flat view. Its depth pass is measured along the axis, so each pixel gets a `divisor` of its own."""
    camera, (fov, shift_x, shift_y) = scene.camera.data, lens
    camera.type, camera.angle_x, camera.shift_x, camera.shift_y = "PERSP", np.radians(fov), shift_x, shift_y
    width, height = scene.render.resolution_x, scene.render.resolution_y
    across, up = np.meshgrid(*((np.arange(count) + 0.5 - count / 2) / width for count in (width, height)))
    off_axis = 2 * np.tan(np.radians(fov) / 2) * np.hypot(across + shift_x, up + shift_y)
    pixels = np.ones((height, width, 4), np.float32)
    pixels[..., :3] = (scale / np.hypot(1, off_axis))[..., None]
    tree = divisor.id_data
    node = divisor.links[0].from_node if divisor.links else tree.nodes.new("CompositorNodeImage")
    if node.image:
        bpy.data.images.remove(node.image)
    node.image = bpy.data.images.new("Divisor", width, height, float_buffer=True, is_data=True)
    node.image.pixels.foreach_set(pixels.ravel())
    tree.links.new(node.outputs[0], divisor)


def load_render(render: Any) -> tuple[Any, Any]:
    """The picture that was written last, and its pixels [H, W, 4] from 0 to 1."""
    image: Any = bpy.data.images.load(render.filepath)
    pixels = np.empty((render.resolution_y, render.resolution_x, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return image, pixels


def source_gain(scene: Any, task: dict[str, Any]) -> float:
    """How many times more light the place's windows and lamps give than they show; see `cache.lighting`."""
    # The artist may have replaced or rewired the material.
    materials = filter(None, (scene.objects[name].active_material for name in task["surfaces"]))
    nodes = filter(None, (each.node_tree.nodes.get("Source Gain") for each in materials if each.node_tree))
    return max((node.inputs["To Max"].default_value for node in nodes), default=3)


def render_around_objects(scene: Any, gain: float) -> None:
    """Objects and shadows mostly fill part of the frame, so find it with one sample and render only that in full."""
    render, cycles = scene.render, scene.cycles
    quality = cycles.samples, cycles.use_denoising
    render.use_border, cycles.samples, cycles.use_denoising = False, 1, False
    bpy.ops.render.render(write_still=True)
    cycles.samples, cycles.use_denoising = quality

    image, pixels = load_render(render)
    bpy.data.images.remove(image)
    # One sample of a faint shadow is a few black specks, so shadows are judged by the cell.
    cell = max(BORDER_MARGIN, render.resolution_x // 64)
    starts = [np.arange(0, count, cell) for count in pixels.shape[:2]]
    shadow, colour = (
        np.add.reduceat(np.add.reduceat(layer, starts[0], 0), starts[1], 1)
        for layer in (pixels[..., 3], pixels[..., :3].max(-1) * pixels[..., 3])
    )
    covered = (colour > 0) | (shadow > FAINTEST_SHADOW * cell**2)
    render.use_border, render.use_crop_to_border = True, False
    for axis, used, count in (("x", covered.any(0), pixels.shape[1]), ("y", covered.any(1), pixels.shape[0])):
        first, last = np.flatnonzero(used)[[0, -1]] if used.any() else (0, 0)
        setattr(render, f"border_min_{axis}", max(0, (first - 1) * cell / count))
        setattr(render, f"border_max_{axis}", min(1, (last + 2) * cell / count))
    if not pixels[..., 3].any():
        return
    bpy.ops.render.render(write_still=True)
    if not cycles.use_denoising:
        image, pixels = load_render(render)
        smooth_shadows(pixels, min(cycles.samples, cycles.adaptive_min_samples), gain)
        image.pixels.foreach_set(pixels.ravel())
        image.save()
        bpy.data.images.remove(image)


def render_frames(work: Path, folder: Path, use_scripts: bool) -> None:
    """Frames that an earlier run finished are kept."""
    task = json.loads((work / "cycles.json").read_bytes())
    scene = open_scene(work, task, use_scripts)
    set_up_film(scene, task)
    files, divisor = set_up_depth(scene, task["view_layer"])
    camera = set_up_objects(scene, task)
    scene.render.filepath, lens = str(work / "rendering.png"), None
    for done, shot in enumerate(task["shots"]):
        picture = folder / shot["folder"] / f"{shot['frame']:05}.png"
        if picture.exists():
            continue
        report("progress", stage="Cycles", done=done, total=len(task["shots"]))
        scene.frame_current, camera.matrix_basis = shot["frame"], Matrix(shot["camera"])
        setattr(files, "directory" if hasattr(files, "directory") else "base_path", str(picture.parent / "depth"))
        divisor.default_value = shot["scale"]
        if shot["lens"] and lens != (shot["lens"], shot["scale"]):
            lens = shot["lens"], shot["scale"]
            set_lens(scene, divisor, *lens)
        with bpy.context.temp_override(scene=scene):
            if task["with_points"]:
                bpy.ops.render.render(write_still=True)
            else:
                render_around_objects(scene, source_gain(scene, task))
        rename(Path(scene.render.filepath), picture)  # which marks the frame as whole
        report("preview", path=str(picture))
    if bpy.app.autoexec_fail:
        report("warning", message=f"This file's scripts are not allowed to run: {bpy.app.autoexec_fail_message}")


if __name__ == "__main__":
    exit_with_parent()
    render_frames(Path(sys.argv[-3]), Path(sys.argv[-2]), sys.argv[-1] == "scripts")
    os._exit(0)  # the bpy wheel may crash while shutting down
