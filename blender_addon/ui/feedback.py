"""Draws messages and the running job."""

import textwrap
from typing import Any

import bpy

from .. import jobs
from ..status import status

_CHARACTER_PIXELS, _MARGIN_PIXELS = 6.2, 75


def draw_text(layout: bpy.types.UILayout, text: str, icon: Any = "NONE", alert: bool = False) -> None:
    """Labels do not wrap by themselves."""
    pixels = bpy.context.region.width / (bpy.context.preferences.system.ui_scale or 1) - _MARGIN_PIXELS
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.85
    for number, line in enumerate(textwrap.wrap(text, max(16, int(pixels / _CHARACTER_PIXELS)))):
        column.label(text=line, icon=icon if number == 0 or icon == "NONE" else "BLANK1", translate=False)


def draw_status(layout: bpy.types.UILayout) -> None:
    if jobs.is_running():
        layout.progress(factor=status.done / (status.total or 1), text=status.describe(), translate=False)
        layout.operator("pantheon360.cancel", icon="CANCEL")
    elif status.error:
        draw_text(layout.box(), status.error, "ERROR", alert=True)
    elif status.result:
        draw_text(layout, status.result, "INFO")
    for warning in status.warnings:
        draw_text(layout, warning, "ERROR")
