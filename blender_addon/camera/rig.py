"""The 360° camera, and the constraints that carry it along a curve."""

from math import pi
from typing import Any

import bpy

from ..cache import cache_object
from ..common.animation import set_keys
from ..common.datablocks import settings_of
from ..common.geometry import Array

_FOLLOW, _TRACK = "Pantheon360 Path", "Pantheon360 Target"


def new_camera(scene: bpy.types.Scene) -> bpy.types.Object:
    """An equirectangular camera, which becomes the scene's."""
    lens = bpy.data.cameras.new("360 Camera")
    lens.type, lens.panorama_type, lens.display_size = "PANO", "EQUIRECTANGULAR", 0.4
    camera = bpy.data.objects.new(lens.name, lens)
    camera.show_in_front = True
    scene.collection.objects.link(camera)
    scene.camera = camera
    return camera


def new_curve(cache: bpy.types.Object, name: str, knots: Array, closed: bool) -> bpy.types.Object:
    """A Bézier curve through `knots` [N, 3], which are in the cache object's space."""
    curve = bpy.data.curves.new(name, "CURVE")
    # Follow Path moves in straight steps between the curve's evaluated points.
    curve.dimensions, curve.resolution_u, curve.twist_mode = "3D", 64, "Z_UP"
    spline = curve.splines.new("BEZIER")
    spline.use_cyclic_u = closed
    spline.bezier_points.add(len(knots) - 1)
    for point, knot in zip(spline.bezier_points, knots, strict=True):
        point.co = knot
        point.handle_left_type = point.handle_right_type = "AUTO"
    path = cache_object.add_child(cache, name, curve)
    path.show_in_front = True
    return path


def is_closed(path: bpy.types.Object | None) -> bool:
    return bool(path and path.data.splines and path.data.splines[0].use_cyclic_u)


def follows_path(camera: bpy.types.Object | None) -> bool:
    return bool(camera and _FOLLOW in camera.constraints)


def follow_path(scene: bpy.types.Scene) -> None:
    """Send the scene's 360° camera along the chosen curve over the frame range. Other cameras are left alone."""
    settings = settings_of(scene)
    if not settings.path:
        return
    if not follows_path(scene.camera):
        camera = new_camera(scene)
        settings_of(camera).level_horizon = True
        camera.constraints.new("FOLLOW_PATH").name = _FOLLOW
    follow: Any = scene.camera.constraints[_FOLLOW]
    follow.target, follow.use_fixed_location = settings.path, True
    settings.path.data.use_path = True
    closed = is_closed(settings.path)
    # A loop comes back to its start one frame after the last, so that no picture shows twice.
    frames = [scene.frame_start, max(scene.frame_end + closed, scene.frame_start + 1)]
    set_keys(follow, "offset_factor", frames, [0, 1], "SINE" if settings.ease and not closed else "LINEAR")
    aim_camera(scene)


def aim_camera(scene: bpy.types.Scene) -> None:
    settings, camera = settings_of(scene), scene.camera
    if not follows_path(camera):
        return
    follow: Any = camera.constraints[_FOLLOW]
    follow.use_curve_follow = settings.facing == "PATH"
    camera.rotation_euler = (pi / 2, 0, settings.heading if settings.facing == "FIXED" else 0)
    if _TRACK in camera.constraints:
        camera.constraints.remove(camera.constraints[_TRACK])
    if settings.facing != "TARGET":
        return
    if not settings.target:
        target = bpy.data.objects.new("360 Target", None)
        scene.collection.objects.link(target)
        target.parent, target.show_in_front = cache_object.scene_cache(scene), True
        target.matrix_world.translation = scene.cursor.location
        settings.target = target  # whose update comes back here
        return
    track: Any = camera.constraints.new("TRACK_TO")
    track.name, track.target, track.track_axis, track.up_axis = _TRACK, settings.target, "TRACK_NEGATIVE_Z", "UP_Y"
    # Taking "up" from a target that belongs to the cache lets the whole shot be turned.
    track.use_target_z = cache_object.is_cache(settings.target.parent)
