"""The sidebar, which reads from top to bottom."""

from typing import Any

import bpy

from .. import building, cache_object, camera_rig, folders, playback, shot, takes
from ..blocks import settings_of
from ..engine import find_engine
from ..errors import UserError
from .feedback import draw_status, draw_text


class Sidebar(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "Pantheon360"
    needs_cache = False

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if settings_of(context.scene).shot:
            return False
        return not cls.needs_cache or cache_object.scene_cache(context.scene) is not None


class Details(Sidebar):
    bl_options = {"DEFAULT_CLOSED"}


def _big_button(layout: bpy.types.UILayout, name: str, icon: Any) -> None:
    row = layout.row()
    row.scale_y = 1.4
    row.operator(f"pantheon360.{name}", icon=icon)


def _draw_take_buttons(layout: bpy.types.UILayout, scene: bpy.types.Scene) -> None:
    video = folders.resolve(settings_of(scene).last_video)
    row = layout.row(align=True)
    row.operator("wm.path_open", text="Play MP4", icon="PLAY").filepath = str(video)
    row.operator("wm.path_open", text="Folder", icon="FILE_FOLDER").filepath = str(video.parent)


class PANTHEON360_PT_status(Sidebar):
    bl_label, bl_options = "Status", {"HIDE_HEADER"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return True

    def draw(self, context: bpy.types.Context) -> None:
        try:
            find_engine()
        except UserError as error:
            draw_text(self.layout, str(error), "INFO")
        draw_status(self.layout)
        if settings_of(context.scene).shot:
            draw_text(self.layout, "Orbit the view to look around. Space plays.")
            _big_button(self.layout, "back_to_shot", "LOOP_BACK")
            _draw_take_buttons(self.layout, context.scene)


class PANTHEON360_PT_cache(Sidebar):
    bl_label = "1. 3D Cache"

    def draw(self, context: bpy.types.Context) -> None:
        layout, inputs = self.layout, building.picked_inputs(context.scene)
        row = layout.row(align=True)
        row.operator("pantheon360.pick_inputs", icon="FILE_IMAGE")
        row.operator("pantheon360.import_cache", text="", icon="IMPORT")
        if inputs:
            more = f" and {len(inputs) - 1} more" if len(inputs) > 1 else ""
            layout.label(text=inputs[0].name + more, translate=False)
        layout.prop(settings_of(context.scene), "camera_height")
        _big_button(layout, "build_cache", "OUTLINER_OB_POINTCLOUD")


class PANTHEON360_PT_cache_options(Details):
    bl_label, bl_parent_id = "Options", "PANTHEON360_PT_cache"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, settings_of(context.scene)
        layout.prop(settings, "reconstructor")
        layout.prop(settings, "caches")
        if cache := cache_object.scene_cache(context.scene):
            layout.prop(settings, "cache")
            layout.prop(settings_of(cache), "folder")


class PANTHEON360_PT_display(Details):
    bl_label, bl_parent_id, needs_cache = "Display", "PANTHEON360_PT_cache", True

    def draw(self, context: bpy.types.Context) -> None:
        settings = settings_of(cache_object.require_cache(context.scene))
        column = self.layout.column(align=True)
        for name in ("budget", "point_size", "confidence"):
            column.prop(settings, name)
        row = self.layout.row()
        row.prop(settings, "use_cutaway")
        row.prop(settings, "cutaway_height", text="")


class PANTHEON360_PT_path(Sidebar):
    bl_label = "2. Camera Path"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(settings_of(context.scene), "preset", text="")
        _big_button(self.layout, "add_camera_path", "CURVE_BEZCURVE")


class PANTHEON360_PT_move(Details):
    bl_label, bl_parent_id, needs_cache = "Move", "PANTHEON360_PT_path", True

    def draw(self, context: bpy.types.Context) -> None:
        layout, scene, settings = self.layout, context.scene, settings_of(context.scene)
        layout.prop(scene, "camera")
        layout.prop(settings, "path")
        if camera_rig.follows_path(scene.camera):
            layout.prop(settings, "facing")
            if settings.facing != "PATH":
                layout.prop(settings, "heading" if settings.facing == "FIXED" else "target")
            layout.prop(settings, "closed")
            row = layout.row()
            row.active = not settings.closed
            row.prop(settings, "ease")
        if scene.camera:
            layout.prop(settings_of(scene.camera), "level_horizon")
        if settings.path:
            layout.operator("pantheon360.fit_path", icon="TIME")


class PANTHEON360_PT_video(Sidebar):
    bl_label = "3. 360° Video"

    def draw(self, context: bpy.types.Context) -> None:
        layout, scene = self.layout, context.scene
        layout.row().prop(settings_of(scene), "quality", expand=True)
        layout.prop(settings_of(scene), "width", text="Width" if settings_of(scene).width else "Width (as the photos)")
        if cache_object.scene_cache(scene):
            width = takes.read_recipe(scene).width
            draw_text(layout, f"{width} × {width // 2}, {len(shot.frame_range(scene))} frames")  # noqa: RUF001
        _big_button(layout, "generate", "RENDER_ANIMATION")
        if takes_scene := playback.playback_scene(scene):
            layout.operator("pantheon360.look_around", icon="WORLD")
            _draw_take_buttons(layout, takes_scene)


class PANTHEON360_PT_video_options(Details):
    bl_label, bl_parent_id = "Options", "PANTHEON360_PT_video"

    def draw(self, context: bpy.types.Context) -> None:
        for name in ("output", "generator", "seed"):
            self.layout.prop(settings_of(context.scene), name)


CLASSES = (
    PANTHEON360_PT_status,
    PANTHEON360_PT_cache,
    PANTHEON360_PT_cache_options,
    PANTHEON360_PT_display,
    PANTHEON360_PT_path,
    PANTHEON360_PT_move,
    PANTHEON360_PT_video,
    PANTHEON360_PT_video_options,
)
