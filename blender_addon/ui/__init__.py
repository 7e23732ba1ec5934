"""Operators and panels. They hold no logic of their own."""

import bpy

from . import (
    base,
    cache_operators,
    neural_panel,
    panels,
    path_operators,
    preferences,
    repair_operators,
    repair_panels,
    setup_operators,
    video_operators,
)

_OPERATORS = (base, setup_operators, cache_operators, repair_operators, path_operators, video_operators)
_MODULES = (preferences, *_OPERATORS, panels, repair_panels, neural_panel)
register, unregister = bpy.utils.register_classes_factory([item for module in _MODULES for item in module.CLASSES])
