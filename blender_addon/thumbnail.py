"""The latest frame, small, for the panel."""

import time
from pathlib import Path
from typing import Any

import bpy
import bpy.utils.previews
import numpy as np

_WIDTH = 384
_previews: Any = None
shown: Path | None = None
_next_look = 0.0


def icon() -> int:
    """0 while there is nothing to show."""
    return _previews["latest"].icon_id if shown else 0


def show(frame: Path | None) -> None:
    """Decoding a large frame holds Blender up, so frames are skipped to keep that under a twentieth of the time."""
    global shown, _next_look
    started = time.monotonic()
    if frame is None:
        shown = None
    elif frame != shown and started >= _next_look and frame.is_file():
        image: Any = bpy.data.images.load(str(frame))
        try:
            image.scale(_WIDTH, _WIDTH // 2)
            pixels = np.empty(_WIDTH * _WIDTH // 2 * 4, np.float32)
            image.pixels.foreach_get(pixels)
        finally:
            bpy.data.images.remove(image)
        preview = _previews["latest"]
        preview.image_size = (_WIDTH, _WIDTH // 2)
        preview.image_pixels_float.foreach_set(pixels)
        shown, _next_look = frame, started + max(1, 20 * (time.monotonic() - started))


def register() -> None:
    global _previews
    _previews = bpy.utils.previews.new()
    _previews.new("latest")


def unregister() -> None:
    show(None)
    bpy.utils.previews.remove(_previews)
