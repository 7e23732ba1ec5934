"""The add-on's preferences."""

import bpy
from bpy.props import BoolProperty, StringProperty

from .. import __package__ as addon_name
from ..engine.client import find_engine
from .feedback import draw_cuda_offer, draw_install, draw_status, draw_text, engine_problem, has_status


class Preferences(bpy.types.AddonPreferences):
    bl_idname = addon_name
    held: list[object]  # see the package's __init__

    engine_path: StringProperty(
        name="Own Engine",
        description="The pantheon360 program of an engine that you installed yourself. Usually left empty",
        subtype="FILE_PATH",
    )
    torch_from_pypi: BoolProperty(
        name="PyTorch from PyPI",
        description="Where PyTorch's own server cannot be reached. This build suits recent NVIDIA GPUs on Linux only",
    )

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        draw_text(layout, engine_problem() or f"The engine in use is {find_engine().program}", "INFO")
        draw_install(layout)
        draw_cuda_offer(layout)
        if has_status():
            draw_status(layout.box())
        layout.prop(self, "engine_path")
        layout.prop(self, "torch_from_pypi")


CLASSES = (Preferences,)
