"""The sidebar, which reads from top to bottom."""

from typing import Any

import bpy

from ..cache import building, cache_object, surface
from ..camera import rig, sampling
from ..common import folders
from ..common.datablocks import settings_of
from ..engine import jobs
from ..engine.neural import PI3_NOTICE
from ..engine.status import duration
from ..output import playback, takes
from ..output.recipe import read_recipe
from .base import TAB
from .feedback import draw_cuda_offer, draw_install, draw_progress, draw_status, draw_text, engine_problem, has_status


class Sidebar(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", TAB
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
    bl_label = "Status"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return True

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        if not jobs.is_running() and (problem := engine_problem()):
            draw_text(layout, problem, "INFO")
            draw_install(layout)
        elif not has_status():
            layout.label(text="Ready", icon="CHECKMARK")
        draw_status(layout)
        if not jobs.is_running():
            draw_cuda_offer(layout)
        if settings_of(context.scene).shot:
            draw_text(layout, "Orbit the view to look around. Space plays.")
            _big_button(layout, "back_to_shot", "LOOP_BACK")
            _draw_take_buttons(layout, context.scene)


class PANTHEON360_PT_cache(Sidebar):
    bl_label = "1. Photos"

    def draw(self, context: bpy.types.Context) -> None:
        layout, inputs = self.layout, building.picked_inputs(context.scene)
        layout.operator("pantheon360.pick_inputs", icon="FILE_IMAGE")
        if inputs:
            more = f" and {len(inputs) - 1} more" if len(inputs) > 1 else ""
            layout.label(text=inputs[0].name + more, translate=False)
        else:
            layout.operator("pantheon360.pick_demo")
        layout.prop(settings_of(context.scene), "camera_height")
        _big_button(layout, "build_cache", "HOME")
        if (cache := cache_object.scene_cache(context.scene)) and settings_of(cache).photo_width:
            settings = settings_of(context.scene)
            layout.row().prop(settings, "display", expand=True)
            has_surface = cache_object.parts(cache, "SURFACE")
            if settings.display == "SURFACE" and (not has_surface or surface.is_stale(context.scene, cache)):
                text = "Update Photographs" if has_surface else "Show Photographs"
                layout.operator("pantheon360.show_photos", text=text, icon="FILE_REFRESH")


class PANTHEON360_PT_cache_options(Details):
    bl_label, bl_parent_id = "Options", "PANTHEON360_PT_cache"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, settings_of(context.scene)
        layout.operator("pantheon360.import_cache", icon="IMPORT")
        for name in ("reconstructor", "projection", "ply_up", "caches"):
            layout.prop(settings, name)
            if name == "reconstructor" and settings.reconstructor == "pi3":
                draw_text(layout, PI3_NOTICE, "ERROR")
        if cache := cache_object.scene_cache(context.scene):
            layout.prop(settings, "cache")
            layout.prop(settings_of(cache), "folder")


class PANTHEON360_PT_display(Details):
    bl_label, bl_parent_id, needs_cache = "Points", "PANTHEON360_PT_cache", True

    def draw(self, context: bpy.types.Context) -> None:
        settings = settings_of(cache_object.require_cache(context.scene))
        column = self.layout.column(align=True)
        for name in ("budget", "point_size", "confidence"):
            column.prop(settings, name)
        row = self.layout.row()
        row.prop(settings, "use_cutaway")
        row.prop(settings, "cutaway_height", text="")


class PANTHEON360_PT_path(Sidebar):
    bl_label = "2. Camera"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(settings_of(context.scene), "preset", text="")
        _big_button(self.layout, "add_camera_path", "CURVE_BEZCURVE")


class PANTHEON360_PT_move(Details):
    bl_label, bl_parent_id, needs_cache = "Move", "PANTHEON360_PT_path", True

    def draw(self, context: bpy.types.Context) -> None:
        layout, scene, settings = self.layout, context.scene, settings_of(context.scene)
        layout.prop(scene, "camera")
        layout.prop(settings, "path")
        if rig.follows_path(scene.camera):
            layout.prop(settings, "facing")
            if settings.facing != "PATH":
                layout.prop(settings, "heading" if settings.facing == "FIXED" else "target")
            layout.prop(settings, "closed")
            row = layout.row()
            row.active = not (settings.closed or rig.has_own_keys(scene.camera))
            row.prop(settings, "ease")
        if scene.camera and settings.view != "flat":
            layout.prop(settings_of(scene.camera), "level_horizon")
        if scene.camera and settings_of(scene.camera).dissolve_to:
            layout.prop(settings_of(scene.camera), "dissolve")
        if settings.path:
            layout.operator("pantheon360.fit_path", icon="TIME")
        layout.operator("pantheon360.check_path", icon="HIDE_OFF")
        row = layout.row(align=True)
        row.operator("pantheon360.import_path", icon="IMPORT")
        row.operator("pantheon360.export_path", icon="EXPORT")


class PANTHEON360_PT_video(Sidebar):
    bl_label = "3. Video"

    def draw(self, context: bpy.types.Context) -> None:
        layout, scene, settings = self.layout, context.scene, settings_of(context.scene)
        layout.prop(settings, "view", text="")
        layout.row().prop(settings, "quality", expand=True)
        if cache_object.scene_cache(scene):
            layout.prop(settings, "with_objects")
            recipe, count = read_recipe(scene), len(sampling.frame_range(scene))
            seconds = recipe.estimate_seconds(count)
            estimate = f", about {duration(seconds)}" if seconds else ""
            layout.label(text=f"{recipe.width}x{recipe.height}, {count} frames{estimate}", translate=False)
            layout.operator("pantheon360.preview_frame", icon="RENDER_STILL")
        if jobs.is_running():  # the Status panel may have scrolled out of sight
            draw_progress(layout)
        else:
            _big_button(layout, "generate", "RENDER_ANIMATION")
            if take := takes.unfinished_take(scene):
                layout.operator("pantheon360.resume_take", text=f"Resume {take.name}", icon="RECOVER_LAST")
        if playback.can_look_around(scene):
            layout.operator("pantheon360.look_around", icon="WORLD")
        if takes_scene := playback.playback_scene(scene):
            _draw_take_buttons(layout, takes_scene)


class PANTHEON360_PT_size(Details):
    bl_label, bl_parent_id, needs_cache = "Size and Lens", "PANTHEON360_PT_video", True

    def draw(self, context: bpy.types.Context) -> None:
        layout, scene, settings = self.layout, context.scene, settings_of(context.scene)
        if settings.view != "flat":
            layout.prop(settings, "width", text="Width" if settings.width else "Width (as the photos)")
            return
        column = layout.column(align=True)
        for name in ("resolution_x", "resolution_y", "resolution_percentage"):
            column.prop(scene.render, name)
        column = layout.column(align=True)
        for name in ("lens", "shift_x", "shift_y") if scene.camera and scene.camera.type == "CAMERA" else ():
            column.prop(scene.camera.data, name)


class PANTHEON360_PT_music(Details):
    bl_label, bl_parent_id, needs_cache = "Music and Logo", "PANTHEON360_PT_video", True

    def draw(self, context: bpy.types.Context) -> None:
        for name in ("audio", "logo"):
            self.layout.prop(settings_of(context.scene), name)


class PANTHEON360_PT_video_options(Details):
    bl_label, bl_parent_id = "Options", "PANTHEON360_PT_video"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, settings_of(context.scene)
        for name in ("output", "video_quality", "generator"):
            layout.prop(settings, name)
        if settings.generator in ("auto", "diffusion"):
            layout.prop(settings, "seed")
        if settings.generator == "diffusion":
            for name in ("checkpoint", "checkpoint_kind", "guidance", "every_frame"):
                layout.prop(settings, name)
            layout.operator("pantheon360.discard_invented", icon="TRASH")


class PANTHEON360_PT_tools(Details):
    bl_label, bl_order = "Tools", 1

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator("pantheon360.export_mesh", icon="MESH_DATA")
        self.layout.operator("pantheon360.stabilize", icon="CON_CAMERASOLVER")
        self.layout.operator("pantheon360.tag_video", icon="FILE_MOVIE")


CLASSES = (
    PANTHEON360_PT_status,
    PANTHEON360_PT_cache,
    PANTHEON360_PT_cache_options,
    PANTHEON360_PT_display,
    PANTHEON360_PT_path,
    PANTHEON360_PT_move,
    PANTHEON360_PT_video,
    PANTHEON360_PT_size,
    PANTHEON360_PT_music,
    PANTHEON360_PT_video_options,
    PANTHEON360_PT_tools,
)
