"""Shows a mesh's vertices as coloured spheres, in the viewport and in renders."""

from typing import Any

import bpy
import numpy as np

from ..common.geometry import Array
from ..common.nodes import add_node, empty_shader_tree

COLOUR, RADIUS, CONFIDENCE = "Col", "point_radius", "confidence"
_MODIFIER = "Pantheon360 Points"


def new_point_mesh(name: str, positions: Array, colours: Array, radii: Array) -> bpy.types.Mesh:
    """From `positions` [N, 3], sRGB bytes `colours` [N, 3] and `radii` [N]."""
    mesh: Any = bpy.data.meshes.new(name)
    mesh.vertices.add(len(positions))
    mesh.vertices.foreach_set("select", np.zeros(len(positions), bool))
    # foreach_set copies contiguous float32 in one go, and anything else number by number.
    mesh.attributes["position"].data.foreach_set("vector", np.ascontiguousarray(positions, np.float32).ravel())
    rgba = np.ones((len(colours), 4), np.float32)
    np.divide(colours, np.float32(255), out=rgba[:, :3])
    mesh.attributes.new(COLOUR, "BYTE_COLOR", "POINT").data.foreach_set("color_srgb", rgba.ravel())
    add_attribute(mesh, RADIUS, radii)
    return mesh


def add_attribute(mesh: Any, name: str, values: Array) -> None:
    kind, dtype = ("FLOAT", np.float32) if values.dtype.kind == "f" else ("INT", np.int32)
    mesh.attributes.new(name, kind, "POINT").data.foreach_set("value", np.ascontiguousarray(values, dtype))


def show_as_points(owner: Any) -> None:
    """The values that `set_display` changes thin out the viewport only; renders get every point."""
    tree = _new_modifier(owner)

    def node(kind: str, *inputs: Any, **properties: Any) -> Any:
        return add_node(tree, kind, *inputs, **properties).outputs[0]

    def math(operation: str, *inputs: Any) -> Any:
        return node("ShaderNodeMath", *inputs, operation=operation)

    def value(name: str, default: float) -> Any:
        output = node("ShaderNodeValue", name=name, label=name)
        output.default_value = default
        return output

    def attribute(name: str) -> Any:
        return node("GeometryNodeInputNamedAttribute", name, data_type="FLOAT")

    def in_viewport(kind: str, viewport: Any, render: Any) -> Any:
        return node("GeometryNodeSwitch", node("GeometryNodeIsViewport"), render, viewport, input_type=kind)

    share = value("Share", 1)
    chance = node("ShaderNodeTexWhiteNoise", node("GeometryNodeInputPosition"))
    height = add_node(tree, "ShaderNodeSeparateXYZ", node("GeometryNodeInputPosition")).outputs["Z"]
    unwanted = math("GREATER_THAN", chance, share)
    unwanted = math("MAXIMUM", unwanted, math("LESS_THAN", attribute(CONFIDENCE), value("Confidence", 0)))
    unwanted = math("MAXIMUM", unwanted, math("GREATER_THAN", height, value("Height", np.inf)))
    shown = in_viewport("BOOLEAN", math("SUBTRACT", 1, unwanted), True)
    # Fewer points must be larger to cover the same surface.
    size = in_viewport("FLOAT", math("DIVIDE", value("Size", 1), math("SQRT", share)), 1)
    radius = math("MULTIPLY", attribute(RADIUS), size)
    points = node("GeometryNodeMeshToPoints", node("NodeGroupInput"), shown, None, radius)
    add_node(tree, "NodeGroupOutput", node("GeometryNodeSetMaterial", points, None, _material(_MODIFIER)))


def show_as_discs(owner: Any) -> None:
    """Level discs a little above the vertices, which show only from above. A camera among them sees past them."""
    tree = _new_modifier(owner)
    radius = add_node(tree, "GeometryNodeInputNamedAttribute", RADIUS, data_type="FLOAT").outputs[0]
    disc = add_node(tree, "GeometryNodeMeshCircle", 12, fill_type="NGON").outputs[0]
    disc = add_node(tree, "GeometryNodeTransform", disc)
    disc.inputs["Translation"].default_value = (0, 0, 2)
    vertices = add_node(tree, "NodeGroupInput").outputs[0]
    discs = add_node(tree, "GeometryNodeInstanceOnPoints", vertices, None, disc.outputs[0], None, None, None, radius)
    mesh = add_node(tree, "GeometryNodeRealizeInstances", discs.outputs[0]).outputs[0]
    material = _material("Pantheon360 Discs")
    material.use_backface_culling = True
    add_node(tree, "NodeGroupOutput", add_node(tree, "GeometryNodeSetMaterial", mesh, None, material).outputs[0])


def _new_modifier(owner: Any) -> Any:
    """Returns its empty node tree."""
    tree: Any = bpy.data.node_groups.new(f"{owner.name} Points", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    owner.modifiers.new(_MODIFIER, "NODES").node_group = tree
    return tree


def set_display(owner: Any, *, budget: int, confidence: float, size: float, height: float) -> None:
    """Show about `budget` points, `size` times their radius, and none less sure or higher than given."""
    if _MODIFIER not in owner.modifiers:
        show_as_points(owner)
    share = min(1, budget / max(1, len(owner.data.vertices)))
    nodes = owner.modifiers[_MODIFIER].node_group.nodes
    for name, number in {"Share": share, "Confidence": confidence, "Size": size, "Height": height}.items():
        nodes[name].outputs[0].default_value = number


def _material(name: str) -> bpy.types.Material:
    if name in bpy.data.materials:
        return bpy.data.materials[name]
    material: Any = bpy.data.materials.new(name)
    # Otherwise Cycles builds a light out of every point.
    material.cycles.emission_sampling = "NONE"
    tree = empty_shader_tree(material)
    colour = add_node(tree, "ShaderNodeAttribute", attribute_name=COLOUR).outputs["Color"]
    add_node(tree, "ShaderNodeOutputMaterial", add_node(tree, "ShaderNodeEmission", colour).outputs[0])
    return material
