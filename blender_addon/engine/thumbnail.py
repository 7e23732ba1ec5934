"""Small pictures for the panel: the latest frame, and the photos."""

import shutil
import time
from pathlib import Path
from typing import Any

import bpy
import bpy.utils.previews

_previews: Any = None
_photos: Any = None
shown: Path | None = None
_next_look = 0.0


def icon() -> int:
    """0 while there is nothing to show."""
    return _previews["latest"].icon_id if shown else 0


def photo_icon(file: Path) -> int:
    """Blender reads the file in the background, once."""
    return (_photos.get(str(file)) or _photos.load(str(file), str(file), "IMAGE")).icon_id


def show(frame: Path | None) -> None:
    """Decoding a large frame holds Blender up, so frames are skipped to keep that under a twentieth of the time."""
    global shown, _next_look
    started = time.monotonic()
    if frame is None:
        shown, _next_look = None, 0
    elif frame != shown and started >= _next_look and frame.is_file():
        # Loading an Image instead would redraw every 3D view. Blender files a thumbnail for each path, so use one.
        copy = shutil.copyfile(frame, Path(bpy.app.tempdir) / "pantheon360_latest.png")
        _previews.clear()
        preview = _previews.load("latest", str(copy), "IMAGE", force_reload=True)
        len(preview.image_pixels)  # loads it now, where the panel would show a spinner meanwhile
        shown, _next_look = frame, started + max(2, 20 * (time.monotonic() - started))


def register() -> None:
    global _previews, _photos
    _previews, _photos = bpy.utils.previews.new(), bpy.utils.previews.new()


def unregister() -> None:
    show(None)
    bpy.utils.previews.remove(_previews)
    bpy.utils.previews.remove(_photos)
