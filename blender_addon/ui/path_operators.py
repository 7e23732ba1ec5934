"""The buttons of the Camera Path panel."""

import bpy

from .. import camera_paths, camera_rig
from ..jobs import Job
from .base import Action, JobAction


class PANTHEON360_OT_add_camera_path(JobAction):
    """Add an editable curve, with a 360° camera that follows it over the frame range"""

    bl_idname, bl_label, needs_cache = "pantheon360.add_camera_path", "Add Camera Path", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return camera_paths.add_preset(context.scene)


class PANTHEON360_OT_fit_path(Action):
    """Spread the move over the scene's present frame range"""

    bl_idname, bl_label = "pantheon360.fit_path", "Fit to Frame Range"

    def act(self, context: bpy.types.Context) -> None:
        camera_rig.follow_path(context.scene)


CLASSES = (PANTHEON360_OT_add_camera_path, PANTHEON360_OT_fit_path)
