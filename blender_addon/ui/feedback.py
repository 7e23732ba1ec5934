"""Draws messages and the running job."""

import textwrap
from typing import Any

import bpy

from ..engine import hardware, install, jobs, thumbnail
from ..engine.client import find_engine
from ..engine.status import status
from ..errors import UserError

_CHARACTER_PIXELS, _MARGIN_PIXELS = 6.0, 75


def draw_text(layout: bpy.types.UILayout, text: str, icon: Any = "NONE", alert: bool = False) -> None:
    """Labels do not wrap by themselves."""
    pixels = bpy.context.region.width / (bpy.context.preferences.system.ui_scale or 1) - _MARGIN_PIXELS
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.85
    for number, line in enumerate(textwrap.wrap(text, max(16, int(pixels / _CHARACTER_PIXELS)))):
        column.label(text=line, icon=icon if number == 0 or icon == "NONE" else "BLANK1", translate=False)


def engine_problem() -> str:
    try:
        find_engine()
    except UserError as error:
        return str(error)
    return ""


def draw_install(layout: bpy.types.UILayout) -> None:
    if bpy.app.online_access:
        layout.operator("pantheon360.install_engine", icon="IMPORT")
    elif bpy.app.online_access_override:
        draw_text(layout, "Installing needs a download, and Blender was started in offline mode.")
    else:
        draw_text(layout, "To download the engine, first:")
        layout.prop(bpy.context.preferences.system, "use_online_access", toggle=True, icon="INTERNET")


def draw_cuda_offer(layout: bpy.types.UILayout) -> None:
    if hardware.has_nvidia_driver() and not engine_problem() and find_engine().is_private and not install.has_cuda():
        layout.operator("pantheon360.install_cuda", icon="MEMORY")


def has_status() -> bool:
    return bool(jobs.is_running() or status.error or status.result)


def draw_progress(layout: bpy.types.UILayout) -> None:
    layout.progress(factor=status.done / (status.total or 1), text=status.describe(), translate=False)
    layout.operator("pantheon360.cancel", icon="CANCEL")


def draw_status(layout: bpy.types.UILayout) -> None:
    if jobs.is_running():
        draw_progress(layout)
    elif status.error:
        draw_text(layout, status.error, "ERROR", alert=True)
    elif status.result:
        draw_text(layout, status.result, "INFO")
    for warning in status.warnings:
        draw_text(layout, warning, "ERROR")
    if thumbnail.icon() and jobs.is_running():
        # An icon is square, whatever its picture; this is as wide as a sidebar of the usual size.
        layout.template_icon(thumbnail.icon(), scale=10)
