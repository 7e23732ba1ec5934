"""Keyframes, across the change to layered actions."""

from typing import Any

import bpy


def fcurves(owner: bpy.types.Object) -> Any:
    """The F-curves of `owner`, if it has any."""
    animation: Any = owner.animation_data
    if not (animation and animation.action):
        return []
    if hasattr(animation.action, "fcurves"):
        return animation.action.fcurves
    strips = [strip for layer in animation.action.layers for strip in layer.strips]
    channels = strips[0].channelbag(animation.action_slot) if strips and animation.action_slot else None
    return channels.fcurves if channels else []


def find_curve(owner: Any, name: str, index: int = 0) -> Any:
    """The F-curve of the property `name` of `owner`, or None if it has no keys."""
    wanted = owner.path_from_id(name), index
    keyed = (curve for curve in fcurves(owner.id_data) if len(curve.keyframe_points))
    return next((curve for curve in keyed if (curve.data_path, curve.array_index) == wanted), None)


def stretch_keys(curve: Any, first: float, last: float) -> None:
    """Moves the keys of `curve`, with their handles, in proportion, so that they span `first` to `last`."""
    start, end = curve.keyframe_points[0].co.x, curve.keyframe_points[-1].co.x
    scale = (last - first) / (end - start) if end > start else 1
    for key in curve.keyframe_points:
        for point in (key.co, key.handle_left, key.handle_right):
            point.x = first + (point.x - start) * scale
    curve.update()


def drive(owner: Any, name: str, index: int) -> Any:
    """Makes a property follow one variable, which is returned. Such a driver needs no permission to run scripts."""
    owner.driver_remove(name, index)
    driver = owner.driver_add(name, index).driver
    driver.type = "SUM"
    return driver.variables.new()


def set_keys(owner: Any, name: str, frames: Any, values: Any, interpolation: str = "LINEAR", index: int = -1) -> None:
    """Replace the keys of the property `name` of `owner`, an object or one of its constraints."""
    owner.keyframe_insert(name, index=index)
    curve = find_curve(owner, name, max(index, 0))
    curve.keyframe_points.clear()
    curve.keyframe_points.add(len(frames))
    for key, frame, value in zip(curve.keyframe_points, frames, values, strict=True):
        key.co, key.interpolation, key.easing = (frame, value), interpolation, "EASE_IN_OUT"
    curve.update()
