"""The 360° camera, and the constraints that carry it along a curve."""

from math import pi
from typing import Any

import bpy

from ..cache import cache_object
from ..common.animation import drive, find_curve, set_keys, stretch_keys
from ..common.datablocks import settings_of
from ..common.geometry import Array

_FOLLOW, _TRACK = "Pantheon360 Path", "Pantheon360 Target"
_WIDE_LENS = 18  # millimetres: 90° across, as rooms are filmed


def new_camera(scene: bpy.types.Scene) -> bpy.types.Object:
    """A camera for the scene's view, which becomes the scene's."""
    lens = bpy.data.cameras.new("360 Camera")
    lens.panorama_type, lens.display_size, lens.clip_start = "EQUIRECTANGULAR", 0.4, 0.02
    lens.lens = _WIDE_LENS
    camera = bpy.data.objects.new(lens.name, lens)
    camera.show_in_front = True
    scene.collection.objects.link(camera)
    scene.camera, settings_of(camera).follows_view = camera, True
    match_view(scene)
    return camera


def match_view(scene: Any) -> None:
    """Keeps the add-on's own cameras the kind that the video is, so that Blender's own render shows the same."""
    for camera in scene.objects:
        if camera.type == "CAMERA" and (settings_of(camera).follows_view or follows_path(camera)):
            camera.data.type = "PERSP" if settings_of(scene).view == "flat" else "PANO"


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
    if not has_own_keys(scene.camera):
        eased = settings.ease and not is_closed(settings.path)
        set_keys(follow, "offset_factor", _span(scene), [0, 1], "SINE" if eased else "LINEAR")
        settings_of(scene.camera).keyed_span = _span(scene)
    aim_camera(scene)


def fit_to_range(scene: bpy.types.Scene) -> None:
    """Spreads the move over the frame range, keeping the rhythm of any keys that the artist set."""
    follow_path(scene)
    if has_own_keys(scene.camera):
        stretch_keys(find_curve(scene.camera.constraints[_FOLLOW], "offset_factor"), *_span(scene))


def has_own_keys(camera: Any) -> bool:
    """Whether the camera's progress along the curve is keyed in any other way than `follow_path` left it."""
    if not (follows_path(camera) and (curve := find_curve(camera.constraints[_FOLLOW], "offset_factor"))):
        return False
    keys, settings = curve.keyframe_points, settings_of(camera)
    shape = [key.co.y for key in keys], keys[0].interpolation, keys[0].easing
    if shape not in (([0, 1], "SINE", "EASE_IN_OUT"), ([0, 1], "LINEAR", "EASE_IN_OUT")):
        return True
    # Files saved with 0.3.0 do not record the span.
    return settings.is_property_set("keyed_span") and [key.co.x for key in keys] != list(settings.keyed_span)


def _span(scene: bpy.types.Scene) -> tuple[int, int]:
    # A loop comes back to its start one frame after the last, so that no picture shows twice.
    return scene.frame_start, max(scene.frame_end + is_closed(settings_of(scene).path), scene.frame_start + 1)


def aim_camera(scene: bpy.types.Scene) -> None:
    settings, camera = settings_of(scene), scene.camera
    if not follows_path(camera):
        return
    follow: Any = camera.constraints[_FOLLOW]
    follow.use_curve_follow = settings.facing == "PATH"
    camera.rotation_euler = (pi / 2, 0, 0)
    if settings.facing == "FIXED":  # by a driver, so that keys on Heading turn the camera
        source = drive(camera, "delta_rotation_euler", 2).targets[0]
        source.id_type, source.id, source.data_path = "SCENE", scene, settings.path_from_id("heading")
    else:
        camera.driver_remove("delta_rotation_euler", 2)
        camera.delta_rotation_euler.z = 0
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
