"""The buttons of the Camera Path panel."""

import bpy
from bpy.props import BoolProperty, EnumProperty

from ..camera import path_check, paths, rig
from ..common import folders
from ..engine.jobs import Job
from ..output.recipe import read_recipe
from .base import Action, JobAction, hidden_text


class PANTHEON360_OT_add_camera_path(JobAction):
    """Add an editable curve, with a 360° camera that follows it over the frame range"""

    bl_idname, bl_label, needs_cache = "pantheon360.add_camera_path", "Add Camera Path", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return paths.add_checked_preset(context.scene)


class PANTHEON360_OT_fit_path(Action):
    """Spread the move over the scene's present frame range. Keys that you set keep their rhythm"""

    bl_idname, bl_label = "pantheon360.fit_path", "Fit to Frame Range"

    def act(self, context: bpy.types.Context) -> None:
        rig.fit_to_range(context.scene)


class PANTHEON360_OT_check_path(JobAction):
    """Colour the camera's way: green where it should look right, red where much may not, magenta through a surface"""

    bl_idname, bl_label, needs_cache = "pantheon360.check_path", "Check Path", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return path_check.check_path(context.scene)


class PathFile:
    filepath: hidden_text(subtype="FILE_PATH")
    filter_glob: hidden_text("*.json")


class PANTHEON360_OT_import_path(PathFile, JobAction):
    """Make a keyed camera from a transforms.json or nerfstudio's camera_path.json"""

    bl_idname, bl_label, needs_cache = "pantheon360.import_path", "Import Path", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return paths.import_path(context.scene, folders.resolve(self.filepath))


class PANTHEON360_OT_export_path(PathFile, Action):
    """Save the camera's pose on each frame, relative to the cache"""

    bl_idname, bl_label, needs_cache = "pantheon360.export_path", "Export Path", True
    suggested_name = "path.json"

    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    kind: EnumProperty(
        name="Format",
        items=[
            ("TRANSFORMS", "transforms.json", "For the engine's --path, and for nerfstudio datasets"),
            ("CAMERA_PATH", "camera_path.json", "For nerfstudio's renderer, after training on the cache"),
            ("CAMERA_PATH_METRES", "camera_path.json (Metres)", "The same, if trained without centring and scaling"),
        ],
    )

    def act(self, context: bpy.types.Context) -> None:
        recipe = read_recipe(context.scene)
        size = recipe.width, recipe.height if recipe.view == "flat" else recipe.width // 2
        paths.export_path(context.scene, folders.resolve(self.filepath), self.kind, size)


CLASSES = (
    PANTHEON360_OT_add_camera_path,
    PANTHEON360_OT_fit_path,
    PANTHEON360_OT_check_path,
    PANTHEON360_OT_import_path,
    PANTHEON360_OT_export_path,
)
