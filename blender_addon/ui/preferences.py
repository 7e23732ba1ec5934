"""The add-on's preferences."""

import bpy
from bpy.props import StringProperty

from .. import __package__ as addon_name


class Preferences(bpy.types.AddonPreferences):
    bl_idname = addon_name
    held: list[object]  # see the package's __init__

    engine_path: StringProperty(
        name="Own Engine",
        description="The pantheon360 program of an engine that you installed yourself. Usually left empty",
        subtype="FILE_PATH",
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "engine_path")


CLASSES = (Preferences,)
