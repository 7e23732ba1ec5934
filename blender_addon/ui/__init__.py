"""Operators and panels. They hold no logic of their own."""

import bpy

from . import base, cache_operators, panels, path_operators, preferences, video_operators

_MODULES = (base, preferences, cache_operators, path_operators, video_operators, panels)
register, unregister = bpy.utils.register_classes_factory([item for module in _MODULES for item in module.CLASSES])
