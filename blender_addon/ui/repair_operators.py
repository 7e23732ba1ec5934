"""The buttons under the list of photos."""

from typing import Any

import bpy

from ..cache import cache_object, photos, repair
from ..common import viewport
from ..common.datablocks import settings_of
from ..engine.jobs import Job
from ..errors import UserError
from .base import Action, JobAction
from .cache_operators import ChosenFiles

_PAINT = (1, 0, 1)  # a colour that few places have


class PANTHEON360_OT_list_photos(Action):
    """List the photos as the cache's files have them. Changes that were not applied are dropped"""

    bl_idname, bl_label, needs_cache = "pantheon360.list_photos", "List the Photos", True

    def act(self, context: bpy.types.Context) -> None:
        photos.list_photos(cache_object.require_cache(context.scene))


class PANTHEON360_OT_add_photos(ChosenFiles, Action):
    """Choose more 360° photos of this place. Apply Changes then finds where they were taken"""

    bl_idname, bl_label, needs_cache = "pantheon360.add_photos", "Add Photos", True

    def act(self, context: bpy.types.Context) -> None:
        cache = cache_object.require_cache(context.scene)
        if not (files := [file for file in self.chosen() if file.is_file()]):
            raise UserError("Select the photos to add.")
        if not settings_of(cache).photos:
            photos.list_photos(cache)
        if not settings_of(cache).photos:
            raise UserError(f"{cache.name} is a point cloud, so photos cannot be added to it.")
        photos.add_photos(cache, files)


class PANTHEON360_OT_paint_mask(Action):
    """Open this photo, to paint over a person or a tripod in any colour. Then press Apply Changes"""

    bl_idname, bl_label, needs_cache = "pantheon360.paint_mask", "Paint Out", True

    def act(self, context: bpy.types.Context) -> None:
        cache = cache_object.require_cache(context.scene)
        settings = settings_of(cache)
        if not 0 <= settings.active_photo < len(settings.photos) or settings.photos[settings.active_photo].path:
            raise UserError("Choose a photo in the list. One that you added needs Apply Changes first.")
        viewport.show_image(photos.start_painting(cache, settings.photos[settings.active_photo]), paint=True)
        # From 5.0 the colour that all brushes share belongs to the paint mode.
        tools: Any = context.tool_settings
        shared = getattr(tools.image_paint, "unified_paint_settings", None) or tools.unified_paint_settings
        for owner in filter(None, (shared, tools.image_paint.brush)):
            owner.color = _PAINT


class PANTHEON360_OT_apply_changes(JobAction):
    """Refine the markers that you moved, place added photos, and take out what you left out or painted over"""

    bl_idname, bl_label, needs_cache = "pantheon360.apply_changes", "Apply Changes", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return repair.apply_changes(context.scene)


class PANTHEON360_OT_add_true_surface(Action):
    """Add a box at the 3D cursor, to fit over something that came out melted"""

    bl_idname, bl_label, needs_cache = "pantheon360.add_true_surface", "Add True Box", True

    def act(self, context: bpy.types.Context) -> None:
        if context.mode != "OBJECT":
            raise UserError("Leave Edit Mode first.")
        bpy.ops.mesh.primitive_cube_add(size=1)
        box = context.active_object
        box.name, box.show_in_front, settings_of(box).is_true_surface = "True Box", True, True


CLASSES = (
    PANTHEON360_OT_list_photos,
    PANTHEON360_OT_add_photos,
    PANTHEON360_OT_paint_mask,
    PANTHEON360_OT_apply_changes,
    PANTHEON360_OT_add_true_surface,
)
