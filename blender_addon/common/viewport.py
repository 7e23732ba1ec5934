"""Selection and 3D views."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np
from mathutils import Euler

from .geometry import Array


def make_active(chosen: bpy.types.Object, select: bool = True) -> None:
    """Deselect everything else too, unless the artist has meanwhile gone to another scene or mode."""
    layer = bpy.context.view_layer
    layer.update()
    if bpy.context.mode != "OBJECT" or chosen.name not in layer.objects:
        return
    for selected in list(layer.objects.selected):
        selected.select_set(False)
    chosen.select_set(select)
    layer.objects.active = chosen


@contextmanager
def keeping_selection() -> Iterator[None]:
    """Around an operator that selects what it adds, and leaves Edit Mode."""
    objects = bpy.context.view_layer.objects
    selected, active, editing = list(objects.selected), objects.active, bpy.context.mode.startswith("EDIT")
    yield
    for item in selected:
        item.select_set(True)
    objects.active = active
    if editing:
        bpy.ops.object.mode_set(mode="EDIT")


def views() -> Iterator[Any]:
    """The 3D views of the current window."""
    areas = bpy.context.screen.areas if bpy.context.screen else ()
    return (area.spaces.active for area in areas if area.type == "VIEW_3D")


def show_points(positions: Array) -> None:
    """Look at `positions` [N, 3] from above, in a shading mode that has colours: Solid draws points grey."""
    sample = positions[:: max(1, len(positions) // 10_000)]
    centre = np.median(sample, axis=0)
    for view in views():
        if view.shading.type in {"SOLID", "WIREFRAME"}:
            view.shading.type = "MATERIAL"
        # Frame Selected would fit the farthest tree, and leave the place itself a speck.
        view.region_3d.view_perspective = "PERSP"
        view.region_3d.view_location = centre
        view.region_3d.view_distance = 4.5 * np.median(np.linalg.norm(sample - centre, axis=-1))
        view.region_3d.view_rotation = Euler((0.8, 0, 0.35)).to_quaternion()


def use_scene_lighting() -> None:
    """Unless told otherwise, Material Preview shows a studio's light and no sky, and Solid shows no textures.

    Solid also ignores a material's backface culling, which opens the rooms and hides the path's beads from the camera.
    """
    for view in views():
        view.shading.use_scene_world = view.shading.use_scene_lights = True
        chosen, view.shading.type = view.shading.type, "SOLID"  # the only mode in which Blender offers Texture
        if view.shading.color_type == "MATERIAL":
            view.shading.color_type = "TEXTURE"
        view.shading.show_backface_culling = True
        view.shading.type = chosen


def show_image(image: bpy.types.Image, paint: bool = False) -> None:
    """In an Image Editor that is open, or else where Blender shows renders."""
    if bpy.app.background:
        return

    def editors() -> list[tuple[Any, Any]]:
        windows = bpy.context.window_manager.windows
        return [(window, area) for window in windows for area in window.screen.areas if area.ui_type == "IMAGE_EDITOR"]

    if not editors():
        bpy.ops.render.view_show("INVOKE_DEFAULT")
    for window, area in editors()[:1]:
        editor = area.spaces.active
        editor.image, editor.ui_mode = image, "PAINT" if paint else "VIEW"
        if paint:
            with bpy.context.temp_override(window=window, area=area, region=area.regions[-1]):
                bpy.ops.image.view_all(fit_view=True)
