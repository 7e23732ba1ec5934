"""What has to happen when a file is saved or another is opened."""

from pathlib import Path
from typing import Any

import bpy
from bpy.app.handlers import persistent

from .cache import cache_object, photos
from .common import folders
from .common.datablocks import settings_of
from .engine import jobs, thumbnail, worker
from .engine.status import status
from .output import playback

# (owner, property, absolute path) between the two halves of a save.
_saving: list[tuple[Any, str, Path]] = []


@persistent
def _before_load(*_: Any) -> None:
    jobs.cancel()
    worker.dismiss()
    status.begin("")
    thumbnail.show(None)


@persistent
def _before_save(blend: str, *_: Any) -> None:
    """Blender keeps its own relative paths true through Save As, but not those in an add-on's properties."""
    photos.pack_paintings()
    caches = [settings_of(cache) for cache in bpy.data.objects if cache_object.is_cache(cache)]
    places = [(cache, "folder") for cache in caches]
    places += [(entry, "path") for cache in caches for entry in cache.photos if entry.path]
    places += [(entry, "path") for scene in bpy.data.scenes for entry in settings_of(scene).inputs]
    groups = [settings_of(scene) for scene in bpy.data.scenes]
    places += [(group, name) for group in groups for name in ("last_video", "audio", "logo") if getattr(group, name)]
    if not bpy.data.filepath:
        # Until now every chosen path had to be absolute.
        chosen = [(group, name) for group in groups for name in ("output", "caches", "checkpoint")]
        places += [place for place in chosen if Path(getattr(*place).removeprefix("//")).is_absolute()]
        places += playback.stored_paths()
    _saving[:] = [
        (owner, name, folders.resolve(getattr(owner, name))) for owner, name in places if not owner.id_data.library
    ]
    for owner, name, path in _saving:
        setattr(owner, name, folders.store(path, blend))


@persistent
def _after_save(*_: Any) -> None:
    """After Save Copy or a failure, the open file is not the one that the paths were just made relative to."""
    for owner, name, path in _saving:
        setattr(owner, name, folders.store(path))
    _saving.clear()


_HANDLERS = {
    "load_pre": _before_load,
    "save_pre": _before_save,
    "save_post": _after_save,
    "save_post_fail": _after_save,
}


def register() -> None:
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).append(handler)


def unregister() -> None:
    jobs.cancel()
    worker.dismiss()
    for event, handler in _HANDLERS.items():
        getattr(bpy.app.handlers, event).remove(handler)
