"""What the operators have in common."""

from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ..cache import cache_object
from ..engine import jobs
from ..errors import UserError

TAB = "Pantheon360"


def hidden_text(default: str = "", **more: Any) -> Any:
    return StringProperty(default=default, options={"HIDDEN", "SKIP_SAVE"}, **more)


class Action(bpy.types.Operator):
    """An operator that calls one function and reports its error."""

    bl_options = {"UNDO"}
    needs_cache = False

    def act(self, context: bpy.types.Context) -> None:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if cls.needs_cache and not cache_object.scene_cache(context.scene):
            cls.poll_message_set("Build a 3D Cache first")
            return False
        return True

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> Any:
        """An operator with a `filepath` asks for it, unless a drop has supplied it."""
        given: Any = self.properties
        if hasattr(given, "filepath") and not (given.filepath or getattr(given, "directory", "")):
            given.filepath = getattr(self, "suggested_name", "")
            context.window_manager.fileselect_add(self)
            return {"RUNNING_MODAL"}
        return self.execute(context)

    def execute(self, context: bpy.types.Context) -> Any:
        try:
            self.act(context)
        except (UserError, OSError) as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class InBackground:
    """Blender collects properties only from parents that are not operators themselves."""

    in_background: BoolProperty(options={"HIDDEN", "SKIP_SAVE"})


class JobAction(InBackground, Action):
    """From a button the job runs in the background, and adds its own undo step. From a script it blocks."""

    bl_options = set()

    def job(self, context: bpy.types.Context) -> jobs.Job[Any]:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if jobs.is_running():
            cls.poll_message_set("Wait for the running job, or cancel it")
            return False
        return super().poll(context)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> Any:
        self.in_background = True
        return super().invoke(context, event)

    def act(self, context: bpy.types.Context) -> None:
        (jobs.start if self.in_background else jobs.run)(self.bl_label, self.job(context))


class Irreversible(JobAction):
    """Asks first, because undo cannot bring files back."""

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> Any:
        self.in_background = True
        return context.window_manager.invoke_confirm(self, event)


class PANTHEON360_OT_cancel(Action):
    """Stop the running job"""

    bl_idname, bl_label, bl_options = "pantheon360.cancel", "Cancel", set()

    def act(self, context: bpy.types.Context) -> None:
        jobs.cancel()


CLASSES = (PANTHEON360_OT_cancel,)
