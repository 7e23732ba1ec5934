"""The buttons of the Photos panel."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, IntProperty

from ..cache import building, cache_object, calibration, eraser, surface
from ..common import folders, viewport
from ..common.datablocks import settings_of
from ..engine.jobs import Job
from .base import TAB, Action, JobAction, hidden_text


class ChosenFiles:
    """Several files, or the folder that the file browser shows when none is selected."""

    filepath: hidden_text(subtype="FILE_PATH")
    directory: hidden_text(subtype="DIR_PATH")
    files: CollectionProperty(type=bpy.types.OperatorFileListElement, options={"HIDDEN", "SKIP_SAVE"})
    # A list of all our suffixes would be longer than the 63 characters that a file browser's filter may have.
    filter_glob: hidden_text("*.ply;*.json;*.heic;*.heif;*.avif")
    filter_folder: BoolProperty(default=True, options={"HIDDEN"})
    filter_image: BoolProperty(default=True, options={"HIDDEN"})
    filter_movie: BoolProperty(default=True, options={"HIDDEN"})

    def chosen(self) -> list[Path]:
        names = sorted((file.name for file in self.files if file.name), key=folders.natural_order)
        if names:
            return [folders.resolve(self.directory) / name for name in names]
        return [folders.resolve(self.filepath or self.directory)] if self.filepath or self.directory else []


class PANTHEON360_OT_pick_inputs(ChosenFiles, Action):
    """Choose 360° photos of one place, their folder, a 360° video or a PLY point cloud"""

    bl_idname, bl_label = "pantheon360.pick_inputs", "Pick Photos"

    def act(self, context: bpy.types.Context) -> None:
        building.pick_inputs(context.scene, self.chosen())


class PANTHEON360_OT_build_cache(JobAction):
    """Work out where the photos were taken and how far away everything is"""

    bl_idname, bl_label = "pantheon360.build_cache", "Build the Place"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return building.build_cache(context.scene, building.picked_inputs(context.scene))


class PANTHEON360_OT_import_cache(ChosenFiles, JobAction):
    """Load a cache's transforms.json, or build a cache from a PLY, photos or a video"""

    bl_idname, bl_label = "pantheon360.import_cache", "Import 3D Cache"

    def job(self, context: bpy.types.Context) -> Job[None]:
        building.pick_inputs(context.scene, self.chosen())
        return building.build_cache(context.scene, self.chosen())


class PANTHEON360_FH_drop(bpy.types.FileHandler):
    bl_idname, bl_label, bl_import_operator = "PANTHEON360_FH_drop", "3D Cache", "pantheon360.import_cache"
    bl_file_extensions = (
        ".jpg;.jpeg;.png;.webp;.tif;.tiff;.avif;.heic;.heif;.bmp;.exr;.hdr;.mp4;.m4v;.mov;.mkv;.webm;.ply;.json"
    )

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        """Only while our tab is open, so that dropping a picture elsewhere does what it always did."""
        if not (context.area and context.area.type == "VIEW_3D"):
            return False
        sidebar = next(region for region in context.area.regions if region.type == "UI")
        return sidebar.width > 1 and str(sidebar.active_panel_category) == TAB


class PANTHEON360_OT_pick_demo(Action):
    """Try it on photos of two rooms that come with the add-on"""

    bl_idname, bl_label = "pantheon360.pick_demo", "Use the Demo Photos"

    def act(self, context: bpy.types.Context) -> None:
        building.pick_demo(context.scene)


class PANTHEON360_OT_show_photos(JobAction):
    """Put the photographs on the place's surface, with your latest edits"""

    bl_idname, bl_label, needs_cache = "pantheon360.show_photos", "Update Photographs", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return surface.build_surface(context.scene)


class PANTHEON360_OT_export_mesh(JobAction):
    """Save the place as a textured mesh (.glb), or as a floor plan (.png), with your edits"""

    bl_idname, bl_label, needs_cache = "pantheon360.export_mesh", "Export Mesh", True
    suggested_name = "place.glb"

    filepath: hidden_text(subtype="FILE_PATH")
    filter_glob: hidden_text("*.glb;*.png")
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    triangles: IntProperty(name="Triangles", description="At most", default=300_000, min=1000)

    def job(self, context: bpy.types.Context) -> Job[Any]:
        file = folders.resolve(self.filepath)
        options = ["--triangles", self.triangles] if file.suffix.lower() == ".glb" else []
        return surface.export_mesh(context.scene, file, "--overwrite", *options)


class PANTHEON360_OT_add_eraser(Action):
    """Add a box at the 3D cursor, to put around what should go"""

    bl_idname, bl_label, needs_cache = "pantheon360.add_eraser", "Add Box", True

    def act(self, context: bpy.types.Context) -> None:
        viewport.make_active(eraser.add_box(context.scene))


class PANTHEON360_OT_erase(Action):
    """Delete the points inside the active box. What they show is then gone from the video"""

    bl_idname, bl_label, needs_cache = "pantheon360.erase", "Delete Points in Box", True

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if not eraser.is_box(context.active_object):
            cls.poll_message_set("Add a box, or select one")
            return False
        return super().poll(context)

    def act(self, context: bpy.types.Context) -> None:
        count = eraser.delete_in_box(cache_object.require_cache(context.scene), context.active_object)
        self.report({"INFO"}, f"Deleted {count:,} points")


class PANTHEON360_OT_set_floor(Action):
    """Level the cache, so that the points selected in Edit Mode lie flat at height 0"""

    bl_idname, bl_label, needs_cache = "pantheon360.set_floor", "Set Floor", True

    def act(self, context: bpy.types.Context) -> None:
        calibration.set_floor(cache_object.require_cache(context.scene))


class PANTHEON360_OT_set_distance(Action):
    """Scale the cache, so that the two points selected in Edit Mode are this far apart"""

    bl_idname, bl_label, needs_cache = "pantheon360.set_distance", "Set Scale", True

    def act(self, context: bpy.types.Context) -> None:
        calibration.set_distance(cache_object.require_cache(context.scene), settings_of(context.scene).known_distance)


CLASSES = (
    PANTHEON360_OT_pick_inputs,
    PANTHEON360_OT_pick_demo,
    PANTHEON360_OT_build_cache,
    PANTHEON360_OT_import_cache,
    PANTHEON360_FH_drop,
    PANTHEON360_OT_show_photos,
    PANTHEON360_OT_export_mesh,
    PANTHEON360_OT_add_eraser,
    PANTHEON360_OT_erase,
    PANTHEON360_OT_set_floor,
    PANTHEON360_OT_set_distance,
)
