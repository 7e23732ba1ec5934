"""A rough place to look at while the engine measures the real one."""

from contextlib import closing
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..common import viewport
from ..common.datablocks import remember, settings_of
from ..engine.jobs import Job
from ..engine.status import status
from . import cache_files, cache_object, point_display

_ROLE = "FIRST_LOOK"
_POINTS = 100_000  # few, since drawing them takes cores from the engine


def shown_during(build: Job[Any], scene: bpy.types.Scene, folder: Path) -> Job[None]:
    """Runs `build`, whose preview says that `folder` holds a small cache. A scene with no cache yet shows that one."""
    find_scene, is_waiting = remember(scene, "scenes"), not cache_object.scene_cache(scene)
    try:
        with closing(build):
            for _ in build:
                if is_waiting and status.latest_frame:
                    is_waiting = False
                    _show(find_scene(), folder)
                yield
    finally:
        _remove()


def _show(scene: bpy.types.Scene, folder: Path) -> None:
    photos, points = cache_files.read_photos(folder), cache_files.read_points(folder)
    step = -(-len(points) // _POINTS)
    points = np.array(points[::step])
    positions, radii = cache_files.positions(points), points["point_radius"] * step**0.5
    mesh = point_display.new_point_mesh("First Look", positions, cache_files.colours(points), radii)
    cloud = _add(scene, "First Look", mesh)
    eye_level = max(photo.pose[2, 3] for photo in photos)  # so that no ceiling hides the rooms
    point_display.set_display(cloud, budget=_POINTS, confidence=0, size=1, height=eye_level)
    for photo in photos:
        marker = _add(scene, photo.name, None)
        marker.location, marker.empty_display_type, marker.empty_display_size = photo.pose[:3, 3], "SPHERE", 0.1
        marker.show_in_front = True
    viewport.show_points(positions)


def _add(scene: bpy.types.Scene, name: str, mesh: bpy.types.Mesh | None) -> Any:
    item = bpy.data.objects.new(name, mesh)
    item.hide_select, item.hide_render, settings_of(item).role = True, True, _ROLE
    scene.collection.objects.link(item)
    return item


def _remove() -> None:
    """Found by their role, so that those of an earlier build, which an undo or a save kept, go too."""
    items: list[Any] = [item for item in bpy.data.objects if settings_of(item).role == _ROLE]
    trees = [modifier.node_group for item in items for modifier in item.modifiers]
    bpy.data.batch_remove([*items, *trees, *(item.data for item in items if item.data)])
