"""Building node trees."""

from typing import Any

import bpy


def add_node(tree: Any, kind: str, *inputs: Any, **properties: Any) -> Any:
    """`inputs` fill the node's sockets in order: an output is linked, a value is set, and None is skipped."""
    node = tree.nodes.new(kind)
    for name, setting in properties.items():
        setattr(node, name, setting)
    node.location.x = 180 * len(tree.nodes)
    for socket, source in zip(node.inputs, inputs, strict=False):
        if isinstance(source, bpy.types.NodeSocket):
            tree.links.new(source, socket)
        elif source is not None:
            socket.default_value = source
    return node


def empty_shader_tree(owner: bpy.types.Material | bpy.types.World) -> Any:
    if not owner.node_tree:
        owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree
