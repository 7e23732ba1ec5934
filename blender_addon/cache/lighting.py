"""The photographs as a material, a world and a sun, so that they both show as they are and light other objects."""

from typing import Any, NamedTuple

import bpy
import numpy as np
from mathutils import Vector

from ..common.animation import drive
from ..common.geometry import Array
from ..common.images import read_pixels
from ..common.nodes import add_node, empty_shader_tree

WORLD_MARK = "pantheon360_sky"
# A photo clips or compresses its lamps and windows. In the median of ten HDR panoramas at usual exposures, 7% of the
# sphere clipped, and all light was 2.4 times what the picture kept.
_SOURCE_SHARE, _TRUE_LIGHT, _MOST_GAIN = 0.07, 2.0, 12.0
_RAMP = 0.93  # a source fades in from this share of its brightness
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
_CONTACT_METRES = 1.0  # how far an object darkens the photographs around it in Blender's own renders
# W/m². Cameras expose so that white in full sun is nearly white, and this strength renders it so.
SUN_STRENGTH = 3.0
SHADOW_LAMP_STRENGTH = 1e4  # W/m²; see `eevee`. Beside it, all other light is negligible
# In EEVEE: the light that no object takes away, relative to those lamps' on a surface that faces them, and a cap.
_AMBIENT, _DEEPEST_SHADOW = 0.15, 0.8
_SEARCH_WIDTH = 256  # pixels
_GLARE_RADIUS, _CLEAR_GLARE = np.radians([35, 10])  # the most that a sun clips, and what it does in clear air
_SUN_DIAMETER = np.radians(0.53)


class Sources(NamedTuple):
    """The parts of the photographs that give more light than they show."""

    luminance: float = 1.0  # linear; the least that counts in full
    gain: float = 3.0


def indoor_sources(colours: Array) -> Sources:
    """The brightest of a place's `colours` [N, 3], in sRGB bytes, with the gain that restores the lost light."""
    levels = colours / 255
    luminance = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4) @ _LUMINANCE + 1e-6
    least = np.quantile(luminance, 1 - _SOURCE_SHARE)
    share = (luminance * ((luminance / least - _RAMP) / (1 - _RAMP)).clip(0, 1)).sum() / luminance.sum()
    return Sources(float(least), float(min(1 + (_TRUE_LIGHT - 1) / share, _MOST_GAIN)))


def new_material(name: str, atlas: bpy.types.Image, sources: Sources) -> bpy.types.Material:
    material: Any = bpy.data.materials.new(name)
    material.use_backface_culling = True  # from outside, a doll's house
    material.cycles.emission_sampling = "NONE"  # or Cycles builds a light out of every triangle
    tree = empty_shader_tree(material)

    def node(kind: str, *inputs: Any, output: int | str = 0, **properties: Any) -> Any:
        return add_node(tree, f"ShaderNode{kind}", *inputs, **properties).outputs[output]

    def math(operation: str, *inputs: Any) -> Any:
        return node("Math", *inputs, operation=operation, use_clamp=True)

    photo = node("TexImage", image=atlas, extension="EXTEND")
    received = node("ShaderToRGB", node("BsdfDiffuse", (1, 1, 1, 1)))
    blocked, unshadowed = (
        node("VectorMath", received, weights * np.pi / SHADOW_LAMP_STRENGTH, operation="DOT_PRODUCT", output="Value")
        for weights in np.array([[-_DEEPEST_SHADOW, _DEEPEST_SHADOW, 0], [0, 1, 0]])
    )
    shadow = math("DIVIDE", blocked, node("Math", unshadowed, _AMBIENT, operation="ADD"))
    add_node(tree, "ShaderNodeOutputMaterial", node("Emission", photo, math("SUBTRACT", 1, shadow)), target="EEVEE")

    # What all objects hide of the surroundings, less what the place hides itself, is the others' contact shadow.
    open_to_all, open_to_own = (
        node("AmbientOcclusion", None, _CONTACT_METRES, output="AO", samples=2, only_local=own) for own in (False, True)
    )
    seen = node("Emission", photo, math("SUBTRACT", 1, math("SUBTRACT", open_to_own, open_to_all)))
    # A white floor is no lamp, and would make objects glow from below.
    is_no_floor = math("LESS_THAN", node("SeparateXYZ", node("NewGeometry", output="Normal"), output="Z"), 0.7)
    luminance = math("MULTIPLY", node("RGBToBW", photo), is_no_floor)
    gain = node(
        "MapRange", luminance, _RAMP * sources.luminance, sources.luminance, 1, sources.gain, name="Source Gain"
    )
    rays = add_node(tree, "ShaderNodeLightPath").outputs
    shader = node("MixShader", rays["Is Diffuse Ray"], seen, node("Emission", photo, gain))
    # A shadow catcher has to receive light. `cycles_worker` turns this on.
    catches = node("Value", name="Catches Shadows", label="Catches Shadows")
    catches.default_value = 0
    shader = node("MixShader", math("MULTIPLY", catches, rays["Is Camera Ray"]), shader, node("BsdfDiffuse"))
    culled = math("MULTIPLY", node("NewGeometry", output="Backfacing"), rays["Is Camera Ray"])
    shader = node("MixShader", culled, shader, node("BsdfTransparent"))
    add_node(tree, "ShaderNodeOutputMaterial", shader, target="CYCLES")
    tree.nodes.active = photo.node  # which Solid shading shows as the texture
    return material


def new_world(name: str, sky: bpy.types.Image, surface: bpy.types.Object) -> bpy.types.World:
    """The sky turns with `surface`."""
    world = bpy.data.worlds.new(name)
    world[WORLD_MARK] = True
    tree = empty_shader_tree(world)
    direction = add_node(tree, "ShaderNodeTexCoord").outputs["Generated"]
    turn = add_node(tree, "ShaderNodeMapping", direction, vector_type="TEXTURE")
    for index, axis in enumerate("XYZ"):
        variable = drive(turn.inputs["Rotation"], "default_value", index)
        variable.type = "TRANSFORMS"
        target = variable.targets[0]
        target.id, target.transform_type, target.rotation_mode = surface, f"ROT_{axis}", "XYZ"
    colour = add_node(tree, "ShaderNodeTexEnvironment", turn.outputs[0], image=sky).outputs[0]
    add_node(tree, "ShaderNodeOutputWorld", add_node(tree, "ShaderNodeBackground", colour).outputs[0])
    return world


def is_artists_own(world: Any) -> bool:
    """Whether a world is more than a plain colour, and not one of ours."""
    return bool(world and WORLD_MARK not in world and world.node_tree and len(world.node_tree.links) > 1)


def find_sun(sky: bpy.types.Image) -> tuple[Vector, float] | None:
    """Towards the sun, and the angle that it fills in radians, if the sky's clipped pixels form one spot.

    An overcast sky is clipped all over, or nowhere. A wide spot is haze or an uncertain direction, so shadows are soft.
    """
    colours = read_pixels(sky, _SEARCH_WIDTH)[..., :3]
    rays = _environment_rays(_SEARCH_WIDTH)
    clipped = rays[(colours.min(-1) > 0.97) & (rays[..., 2] > 0)]
    if not 0 < len(clipped) < rays[..., 0].size / 10:
        return None
    areas = np.hypot(clipped[:, 0], clipped[:, 1])
    near = clipped @ clipped.T > np.cos(_GLARE_RADIUS)
    spot = near[(near @ areas).argmax()]
    if areas[spot].sum() < 0.7 * areas.sum():
        return None
    radius = np.sqrt(areas[spot].sum() / np.pi) * 2 * np.pi / _SEARCH_WIDTH
    return Vector((areas[spot] @ clipped[spot]).tolist()).normalized(), max(_SUN_DIAMETER, 2 * (radius - _CLEAR_GLARE))


def _environment_rays(width: int) -> Array:
    """Directions [H, W, 3] of an Environment Texture's pixels, bottom row first."""
    steps = (np.arange(width) + 0.5) / width * 2 * np.pi
    longitude, latitude = np.meshgrid(np.pi - steps, steps[: width // 2] - np.pi / 2)
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1)
