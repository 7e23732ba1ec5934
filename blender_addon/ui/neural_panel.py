"""The neural route's set-up, which reads from top to bottom: verdict, libraries, models."""

from typing import Any

import bpy

from ..common.datablocks import settings_of
from ..engine.neural import survey
from .feedback import draw_text
from .panels import Details


def _draw_model(layout: bpy.types.UILayout, model: dict[str, Any]) -> None:
    draw_text(layout, f"{model['title']}, {model['size'] / 1e9:.1f} GB")
    draw_text(layout, model["licence"], alert=not model["commercial"])
    if survey.has_libraries:
        draw_text(layout, model["verdict"], "CHECKMARK" if model["runs"] else "CANCEL")
    row = layout.row()
    row.enabled = model["installed"] or model["runs"]
    row.operator("pantheon360.remove_model" if model["installed"] else "pantheon360.download_model").model = model[
        "name"
    ]


class PANTHEON360_PT_neural(Details):
    bl_label, bl_order = "Neural Models", 2

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        draw_text(layout, "Optional: depth from a single photo, and diffusion for what no photo saw.")
        layout.prop(settings_of(context.scene), "sampling")
        layout.operator("pantheon360.check_computer", icon="SYSTEM")
        if not survey.verdict:
            return
        draw_text(layout, survey.verdict.text, "INFO")
        text = "Reinstall Neural Libraries" if survey.has_libraries else "Install Neural Libraries"
        layout.operator("pantheon360.install_neural", text=text, icon="IMPORT")
        for model in survey.models:
            _draw_model(layout.box(), model)


CLASSES = (PANTHEON360_PT_neural,)
