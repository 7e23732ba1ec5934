"""Pantheon360: 360° photos to a 360° video along a camera path."""

import sys

from . import batch, handlers, settings, ui
from .engine import thumbnail

_MODULES = (settings, thumbnail, ui, batch, handlers)

# The bpy 4.2 wheel never releases a registered class, and segfaults at exit if one still leads to `bpy`. At exit
# Python empties the modules that something holds, so let such a class hold all of ours.
ui.preferences.Preferences.held = [module for name, module in sys.modules.items() if name.startswith(__name__)]


def register() -> None:
    for module in _MODULES:
        module.register()


def unregister() -> None:
    for module in reversed(_MODULES):
        module.unregister()
