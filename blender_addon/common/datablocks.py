"""Reaching Blender's data-blocks."""

from collections.abc import Callable
from typing import Any, TypeVar

import bpy

from ..errors import UserError

Block = TypeVar("Block", bound=bpy.types.ID)


def settings_of(block: Any) -> Any:
    """The add-on's properties of a scene or an object, which Blender's type stubs cannot know."""
    return block.pantheon360


def view_layer_of(scene: bpy.types.Scene) -> bpy.types.ViewLayer:
    return bpy.context.view_layer if scene == bpy.context.scene else scene.view_layers[0]


def remember(block: Block, collection: str) -> Callable[[], Block]:
    """A function that finds `block` again in `bpy.data.<collection>`."""
    uid, name = block.session_uid, block.name

    def find() -> Block:
        for candidate in getattr(bpy.data, collection):
            if candidate.session_uid == uid:
                return candidate
        raise UserError(f"{name} was deleted while the job ran. Undo that, and try again.")

    return find
