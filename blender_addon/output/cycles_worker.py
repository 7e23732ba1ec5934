"""The script that a background Blender runs for `cycles_layers`. It reports in the engine's JSON lines."""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

BORDER_MARGIN = 16  # pixels, for thin parts that a single sample misses


def report(event: str, **fields: Any) -> None:
    # Blender's own output may have left a line open.
    print("\n" + json.dumps({"event": event, **fields}), flush=True)


def exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def set_up_film(scene: Any, task: dict[str, Any]) -> None:
    """Colours come out as they are, to match the photos, whatever the scene's view transform was."""
    render, view, cycles = scene.render, scene.view_settings, scene.cycles
    render.engine, render.film_transparent, render.use_persistent_data = "CYCLES", True, True
    render.resolution_x, render.resolution_y, render.resolution_percentage = task["width"], task["width"] // 2, 100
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


def set_up_depth(scene: Any, layer_name: str, folder: Path) -> Any:
    """Replaces the compositor by one that also saves depth. Returns the socket that depth is divided by."""
    for layer in scene.view_layers:
        layer.use = layer.use_pass_z = layer.name == layer_name
        layer.material_override, layer.pass_alpha_threshold, layer.samples = None, 0, 0
    scene.render.use_compositing, scene.render.use_single_layer, scene.render.compositor_device = True, False, "CPU"
    tree: Any
    if hasattr(scene, "node_tree"):
        scene.use_nodes = True
        tree = scene.node_tree
        tree.nodes.clear()
        picture, divide, files = (
            tree.nodes.new(f"CompositorNode{kind}") for kind in ("Composite", "Math", "OutputFile")
        )
        files.base_path, files.file_slots[0].path = str(folder), "#####"
    else:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Depth", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        picture, divide, files = map(tree.nodes.new, ("NodeGroupOutput", "ShaderNodeMath", "CompositorNodeOutputFile"))
        files.directory, files.file_name = str(folder), "#####"
        files.file_output_items.new("RGBA", "")
    set_format(files.format, "OPEN_EXR", "RGB", "32")
    files.format.exr_codec, scene.render.use_file_extension = "ZIP", True
    rendered = tree.nodes.new("CompositorNodeRLayers")
    rendered.scene, rendered.layer, divide.operation = scene, layer_name, "DIVIDE"
    tree.links.new(rendered.outputs["Image"], picture.inputs[0])
    tree.links.new(rendered.outputs["Depth"], divide.inputs[0])
    tree.links.new(divide.outputs[0], files.inputs[0])
    return divide.inputs[1]


def set_up_objects(scene: Any, task: dict[str, Any]) -> Any:
    """Returns the camera. Where the camera does not see the points, they still light the objects and show in them."""
    for name in task["other_caches"]:
        scene.objects[name].hide_render = True
    cache = scene.objects[task["cache"]]
    cache.visible_camera = task["with_points"]
    if task["with_points"]:
        cache.hide_render = False
        if cache.name not in scene.collection.objects:
            scene.collection.objects.link(cache)
    scene.timeline_markers.clear()
    lens = bpy.data.cameras.new("Pantheon360")
    lens.type, lens.panorama_type = "PANO", "EQUIRECTANGULAR"
    lens.clip_start, lens.clip_end = 1e-3 * min(task["scales"]), 1e5 * max(task["scales"])
    scene.camera = bpy.data.objects.new(lens.name, lens)
    scene.collection.objects.link(scene.camera)
    return scene.camera


def render_around_objects(scene: Any) -> None:
    """Objects mostly fill a small part of the sphere, so find it with one sample and render only that in full."""
    render, cycles = scene.render, scene.cycles
    quality = cycles.samples, cycles.use_denoising
    render.use_border, cycles.samples, cycles.use_denoising = False, 1, False
    bpy.ops.render.render(write_still=True)
    cycles.samples, cycles.use_denoising = quality

    image: Any = bpy.data.images.load(render.filepath)
    pixels = np.empty((render.resolution_y, render.resolution_x, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    bpy.data.images.remove(image)
    covered = pixels[..., 3] > 0
    if not covered.any():
        return
    for axis, used in (("x", covered.any(0)), ("y", covered.any(1))):
        first, last = np.flatnonzero(used)[[0, -1]]
        setattr(render, f"border_min_{axis}", max(0, (first - BORDER_MARGIN) / used.size))
        setattr(render, f"border_max_{axis}", min(1, (last + BORDER_MARGIN) / used.size))
    render.use_border, render.use_crop_to_border = True, False
    bpy.ops.render.render(write_still=True)


def render_frames(task: dict[str, Any]) -> None:
    bpy.ops.wm.open_mainfile(filepath=task["blend"], load_ui=False)
    scene, folder = bpy.data.scenes[task["scene"]], Path(task["folder"])
    set_up_film(scene, task)
    depth_scale = set_up_depth(scene, task["view_layer"], folder / "depth")
    camera = set_up_objects(scene, task)
    for done, (frame, matrix, scale) in enumerate(zip(task["frames"], task["cameras"], task["scales"], strict=True)):
        report("progress", stage="Cycles", done=done, total=len(task["frames"]))
        scene.frame_current, camera.matrix_basis, depth_scale.default_value = frame, Matrix(matrix), scale
        scene.render.filepath = str(folder / f"{frame:05}.png")
        with bpy.context.temp_override(scene=scene):
            if task["with_points"]:
                bpy.ops.render.render(write_still=True)
            else:
                render_around_objects(scene)
        report("preview", path=scene.render.filepath)


if __name__ == "__main__":
    threading.Thread(target=exit_with_parent, daemon=True).start()
    render_frames(json.loads(Path(sys.argv[-1]).read_bytes()))
    os._exit(0)  # the bpy wheel may crash while shutting down
