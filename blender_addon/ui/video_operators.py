"""The buttons of the Video panel."""

import bpy

from ..common import folders
from ..common.datablocks import settings_of
from ..engine.jobs import Job
from ..output import playback, takes, video_tools
from .base import Action, JobAction, hidden_text


class PANTHEON360_OT_generate(JobAction):
    """Make a new take from the scene's camera and frame range: numbered PNGs and an MP4"""

    bl_idname, bl_label, needs_cache = "pantheon360.generate", "Generate Video", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return takes.generate(context.scene)


class PANTHEON360_OT_resume_take(JobAction):
    """Finish the newest take that was cut short, with the camera and settings that it was started with"""

    bl_idname, bl_label = "pantheon360.resume_take", "Resume Take"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return takes.resume(context.scene)


class PANTHEON360_OT_preview_frame(JobAction):
    """Make only the current frame, with the present settings"""

    bl_idname, bl_label, needs_cache = "pantheon360.preview_frame", "Preview Frame", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return takes.preview_frame(context.scene)


class Clip:
    filepath: hidden_text(subtype="FILE_PATH")
    filter_glob: hidden_text("*.mp4;*.m4v;*.mov;*.mkv;*.webm")


class PANTHEON360_OT_tag_video(Clip, JobAction):
    """Copy an MP4, such as one rendered from the sequencer, with the metadata that makes players show it in 360°"""

    bl_idname, bl_label = "pantheon360.tag_video", "Tag an MP4 as 360°"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return video_tools.convert("tag", folders.resolve(self.filepath), "360")


class PANTHEON360_OT_stabilize(Clip, JobAction):
    """Make a steady copy of a hand-held 360° video"""

    bl_idname, bl_label = "pantheon360.stabilize", "Stabilise a Clip"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return video_tools.convert("stabilize", folders.resolve(self.filepath), "steady")


class PANTHEON360_OT_look_around(Action):
    """Stand inside the newest take. Orbit the view to look around, and press Space to play"""

    bl_idname, bl_label, bl_options = "pantheon360.look_around", "Look Around", set()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.window and playback.can_look_around(context.scene))

    def act(self, context: bpy.types.Context) -> None:
        playback.look_around(context.window, playback.playback_scene(context.scene))


class PANTHEON360_OT_back_to_shot(Action):
    """Return to the scene with the cache and the camera"""

    bl_idname, bl_label, bl_options = "pantheon360.back_to_shot", "Back to the Shot", set()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.window and settings_of(context.scene).shot)

    def act(self, context: bpy.types.Context) -> None:
        playback.back_to_shot(context.window)


CLASSES = (
    PANTHEON360_OT_generate,
    PANTHEON360_OT_resume_take,
    PANTHEON360_OT_preview_frame,
    PANTHEON360_OT_tag_video,
    PANTHEON360_OT_stabilize,
    PANTHEON360_OT_look_around,
    PANTHEON360_OT_back_to_shot,
)
