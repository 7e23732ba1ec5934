"""Keyframes, across the change to layered actions."""

from typing import Any

import bpy


def fcurves(owner: bpy.types.Object) -> Any:
    """The F-curves of an `owner` that has keyframes."""
    animation: Any = owner.animation_data
    if hasattr(animation.action, "fcurves"):
        return animation.action.fcurves
    return animation.action.layers[0].strips[0].channelbag(animation.action_slot).fcurves


def set_keys(owner: Any, name: str, frames: Any, values: Any, interpolation: str = "LINEAR", index: int = -1) -> None:
    """Replace the keys of the property `name` of `owner`, an object or one of its constraints."""
    owner.keyframe_insert(name, index=index)
    curve = fcurves(owner.id_data).find(owner.path_from_id(name), index=max(index, 0))
    curve.keyframe_points.clear()
    curve.keyframe_points.add(len(frames))
    for key, frame, value in zip(curve.keyframe_points, frames, values, strict=True):
        key.co, key.interpolation, key.easing = (frame, value), interpolation, "EASE_IN_OUT"
    curve.update()
