"""A scene of its own that plays a shot's takes, as strips and as an animated world.

In the shot's scene a strip would replace the 3D render, and AgX would dull the photos' colours.
"""

from math import pi
from pathlib import Path
from typing import Any

import bpy
from mathutils import Euler

from ..common import folders, viewport
from ..common.datablocks import settings_of
from ..common.nodes import add_node, empty_shader_tree

_SEQUENCE_NODE = "Take"
# (owner's path in a 3D view, property): its value for looking around.
_LOOK_AROUND: dict[tuple[str, str], Any] = {
    ("shading", "type"): "MATERIAL",
    ("shading", "use_scene_world"): True,
    ("overlay", "show_overlays"): False,
    ("region_3d", "view_perspective"): "PERSP",
    ("region_3d", "view_rotation"): Euler((pi / 2, 0, 0)).to_quaternion(),
    ("", "lens"): 30,
}
_views_before: list[list[Any]] = []


def frame_name(number: int) -> str:
    return f"{number:05}.png"


def playback_scene(shot: bpy.types.Scene) -> bpy.types.Scene | None:
    return next((scene for scene in bpy.data.scenes if settings_of(scene).shot == shot), None)


def strips(scene: bpy.types.Scene) -> Any:
    editor: Any = scene.sequence_editor_create()
    return editor.strips if hasattr(editor, "strips") else editor.sequences


def load_take(shot: bpy.types.Scene, video: Path, frames: range, size: tuple[int, int], is_sphere: bool) -> None:
    """Puts the frames beside `video` on top of the earlier takes."""
    scene = playback_scene(shot) or _new_playback_scene(shot)
    scene.frame_start, scene.frame_end, scene.frame_current = frames[0], frames[-1], frames[0]
    render = scene.render
    render.fps, render.fps_base = shot.render.fps, shot.render.fps_base
    render.resolution_x, render.resolution_y, render.resolution_percentage = *size, 100
    settings_of(scene).last_video = folders.store(video)

    first_file = folders.store(video.with_name(frame_name(frames[0])))
    for earlier in strips(scene):
        if earlier.type == "IMAGE" and earlier.name.startswith("take_"):
            earlier.mute = True
    channel = max((strip.channel for strip in strips(scene)), default=0) + 1
    strip = strips(scene).new_image(video.stem, first_file, min(channel, 128), frames[0])
    for number in frames[1:]:
        strip.elements.append(frame_name(number))

    texture: Any = scene.world.node_tree.nodes[_SEQUENCE_NODE]
    if texture.image:
        bpy.data.images.remove(texture.image)
    if not is_sphere:
        return
    texture.image = bpy.data.images.load(first_file)
    texture.image.name, texture.image.source = video.stem, "SEQUENCE"
    timing = texture.image_user
    timing.frame_start, timing.frame_offset, timing.frame_duration = frames[0], frames[0] - 1, len(frames)
    timing.use_auto_refresh = True


def _new_playback_scene(shot: bpy.types.Scene) -> bpy.types.Scene:
    scene: Any = bpy.data.scenes.new("360 Takes")
    settings_of(scene).shot = shot
    scene.sync_mode = "FRAME_DROP"
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    scene.world = bpy.data.worlds.new(scene.name)
    tree = empty_shader_tree(scene.world)
    # An environment texture has its centre on +X; ours belongs on +Y, straight ahead in Blender's front view.
    direction = add_node(tree, "ShaderNodeTexCoord").outputs["Generated"]
    turned = add_node(tree, "ShaderNodeMapping", direction, None, (0, 0, -pi / 2)).outputs[0]
    colour = add_node(tree, "ShaderNodeTexEnvironment", turned, name=_SEQUENCE_NODE).outputs[0]
    add_node(tree, "ShaderNodeOutputWorld", add_node(tree, "ShaderNodeBackground", colour).outputs[0])
    return scene


def stored_paths() -> list[tuple[Any, str]]:
    """(owner, property) of Blender's own paths to takes."""
    scenes = [scene for scene in bpy.data.scenes if settings_of(scene).shot]
    textures: list[Any] = [scene.world.node_tree.nodes.get(_SEQUENCE_NODE) for scene in scenes if scene.world]
    return [
        *((strip, "directory") for scene in scenes for strip in strips(scene) if strip.type == "IMAGE"),
        *((texture.image, "filepath") for texture in textures if texture and texture.image),
    ]


def can_look_around(shot: bpy.types.Scene) -> bool:
    """Whether the newest take is a plain sphere."""
    scene: Any = playback_scene(shot)
    texture = scene and scene.world and scene.world.node_tree.nodes.get(_SEQUENCE_NODE)
    return bool(texture and texture.image)


def look_around(window: bpy.types.Window, scene: bpy.types.Scene) -> None:
    """Shows the playback `scene`, with the 3D views inside the video."""
    window.scene = scene
    if hasattr(window.workspace, "sequencer_scene") and not window.workspace.sequencer_scene:
        window.workspace.sequencer_scene = scene
    _views_before[:] = [_swap_view(view, list(_LOOK_AROUND.values())) for view in viewport.views()]


def back_to_shot(window: bpy.types.Window) -> None:
    window.scene = settings_of(window.scene).shot
    for view, before in zip(viewport.views(), _views_before, strict=False):
        _swap_view(view, before)
    _views_before.clear()


def _swap_view(view: Any, values: list[Any]) -> list[Any]:
    before = []
    for (part, name), value in zip(_LOOK_AROUND, values, strict=True):
        owner = getattr(view, part) if part else view
        current = getattr(owner, name)
        before.append(current.copy() if hasattr(current, "copy") else current)
        setattr(owner, name, value)
    return before
