"""Operators and panels. They hold no logic of their own."""

import bpy

from . import base, cache_operators, neural_panel, panels, path_operators, preferences, setup_operators, video_operators

_MODULES = (base, preferences, setup_operators, cache_operators, path_operators, video_operators, panels, neural_panel)
register, unregister = bpy.utils.register_classes_factory([item for module in _MODULES for item in module.CLASSES])
