"""What EEVEE needs to set objects into the photographs: it has no shadow catcher, and reflects only what probes see.

Two very bright lamps light nothing but the place. The red one is blocked by the artist's objects and the green one by
nothing, so green minus red is those objects' shadow, and the place's material darkens the photographs by it.
"""

from typing import Any

import bpy
import numpy as np

from ..common.geometry import Array
from . import cache_object
from .lighting import SHADOW_LAMP_STRENGTH

_INDOOR_ANGLE = np.radians(40)  # the width of the light from above, where there is no sun
_MOST_PROBES = 12  # each renders six pictures for each frame
_LEAST_REACH = 4.0  # metres


def add_shadow_lamps(cache: bpy.types.Object, surfaces: list[bpy.types.Object]) -> None:
    """They shine as the cache's sun does, or from above without one."""
    if bpy.app.version < (4, 3):  # whose EEVEE ignores light linking, and would light the objects too
        return
    receivers: Any = bpy.data.collections.new(f"{cache.name} Shadow Receivers")
    blockers: Any = bpy.data.collections.new(f"{cache.name} Shadow Blockers")
    for surface in surfaces:
        receivers.objects.link(surface)
        blockers.objects.link(surface)
    for member in blockers.collection_objects:
        member.light_linking.link_state = "EXCLUDE"  # the photographs hold the place's own shadows
    sun = next(iter(cache_object.parts(cache, "SUN")), None)
    for name, colour, is_blocked in (("Shadowed", (1, 0, 0), True), ("Unshadowed", (0, 1, 0), False)):
        light: Any = bpy.data.lights.new(f"{cache.name} EEVEE {name}", "SUN")
        light.color, light.energy, light.use_shadow = colour, SHADOW_LAMP_STRENGTH, is_blocked
        light.angle = sun.data.angle if sun else _INDOOR_ANGLE
        lamp = _add_helper(cache, light)
        lamp.visible_glossy = lamp.visible_transmission = lamp.visible_volume_scatter = False
        lamp.light_linking.receiver_collection, lamp.light_linking.blocker_collection = receivers, blockers
        receivers.objects.link(lamp)  # if the surface were deleted, an empty collection would mean every object
        if sun:
            lamp.constraints.new("COPY_ROTATION").target = sun


def add_probes(cache: bpy.types.Object, positions: Array) -> None:
    """Sphere probes at some of the photos' `positions` [N, 3], in the cache's own space."""
    positions = positions[:: -(-len(positions) // _MOST_PROBES)]
    gaps = np.sort(np.linalg.norm(positions[:, None] - positions, axis=-1))
    for position, gap in zip(positions, gaps[:, min(1, len(positions) - 1)], strict=True):
        probe: Any = bpy.data.lightprobes.new(f"{cache.name} EEVEE Reflection", "SPHERE")
        probe.influence_distance, probe.clip_start, probe.clip_end = max(_LEAST_REACH, gap), 0.1, 1000
        probe.show_influence = False
        _add_helper(cache, probe).location = position


def helpers(cache: bpy.types.Object) -> set[bpy.types.ID]:
    """The objects and collections that this module has added for `cache`."""
    items = cache_object.parts(cache, "EEVEE")
    links = [item.light_linking for item in items]
    return {*items, *(each for link in links for each in (link.receiver_collection, link.blocker_collection) if each)}


def _add_helper(cache: bpy.types.Object, data: bpy.types.ID) -> Any:
    helper = cache_object.add_child(cache, data.name, data, "EEVEE")
    helper.hide_select = True
    return helper
