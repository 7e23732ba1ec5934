"""The Repair panel: the photos, true surfaces, erasing, level and scale."""

from typing import Any

import bpy

from ..cache import cache_object, photos
from ..common.datablocks import settings_of
from ..engine import thumbnail
from .feedback import draw_text
from .panels import Details, Sidebar


class PANTHEON360_UL_photos(bpy.types.UIList):
    def draw_item(self, context: Any, layout: Any, data: Any, entry: Any, icon: int, owner: Any, name: str) -> None:  # type: ignore[override]
        row = layout.row(align=True)
        row.prop(entry, "use", text="")
        row.active = entry.use
        row.label(
            text=entry.name, translate=False, icon_value=thumbnail.photo_icon(photos.picture_of(data.id_data, entry))
        )
        state = row.row()
        state.alignment, state.alert = "RIGHT", entry.use and 0 <= entry.strength < photos.WEAK_LINK
        state.label(text=photos.describe(entry), translate=False)


class PANTHEON360_PT_repair(Details):
    bl_label, needs_cache = "Repair", True

    def draw(self, context: bpy.types.Context) -> None:
        layout, cache = self.layout, cache_object.require_cache(context.scene)
        settings = settings_of(cache)
        if not settings.photos:
            if settings.photo_width:
                layout.operator("pantheon360.list_photos", icon="FILE_IMAGE")
            return
        layout.template_list("PANTHEON360_UL_photos", "", settings, "photos", settings, "active_photo", rows=3)
        if 0 <= settings.active_photo < len(settings.photos):
            picture = photos.picture_of(cache, settings.photos[settings.active_photo])
            layout.template_icon(thumbnail.photo_icon(picture), scale=6)
        row = layout.row(align=True)
        row.operator("pantheon360.add_photos", icon="ADD")
        row.operator("pantheon360.paint_mask", icon="BRUSH_DATA")
        if any(map(photos.is_changed, settings.photos)):
            row = layout.row(align=True)
            row.operator("pantheon360.apply_changes", icon="CHECKMARK")
            row.operator("pantheon360.list_photos", text="", icon="LOOP_BACK")
        else:
            draw_text(layout, "If a photo is in the wrong place, move and turn its marker roughly there.")


class PANTHEON360_PT_true_surface(Sidebar):
    bl_label, bl_parent_id, needs_cache = "Mend a Shape", "PANTHEON360_PT_repair", True

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator("pantheon360.add_true_surface", icon="MESH_CUBE")
        item = context.active_object
        if item and item.type == "MESH" and not cache_object.is_cache(item) and settings_of(item).role == "NONE":
            self.layout.prop(settings_of(item), "is_true_surface", text=f"{item.name} Is True Surface")


class PANTHEON360_PT_corrections(Details):
    bl_label, bl_parent_id, needs_cache = "Erase, Level and Scale", "PANTHEON360_PT_repair", True

    def draw(self, context: bpy.types.Context) -> None:
        column = self.layout.column(align=True)
        column.operator("pantheon360.add_eraser", icon="CUBE")
        column.operator("pantheon360.erase", icon="TRASH")
        draw_text(self.layout, "From points selected in Edit Mode:")
        self.layout.operator("pantheon360.set_floor", icon="AXIS_TOP")
        row = self.layout.row(align=True)
        row.prop(settings_of(context.scene), "known_distance", text="")
        row.operator("pantheon360.set_distance")


CLASSES = (PANTHEON360_UL_photos, PANTHEON360_PT_repair, PANTHEON360_PT_true_surface, PANTHEON360_PT_corrections)
