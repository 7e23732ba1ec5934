"""Where files go, and how the .blend refers to them."""

import itertools
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import bpy

# Seconds between tries. On Windows, virus scanners and sync clients hold a new file for a moment.
_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def resolve(stored: str, library: bpy.types.Library | None = None) -> Path:
    """The absolute path behind a path property. `//` is the .blend's folder, or one in home before the first save."""
    start = Path(bpy.data.filepath).parent if bpy.data.filepath else _unsaved_folder()
    path = Path(bpy.path.abspath(stored, start=str(start), library=library))
    return Path(os.path.normpath(path.expanduser().absolute()))


def store(path: Path, blend: str | None = None) -> str:
    """`path` as the .blend at `blend` (by default the open one) should keep it.

    Relative when both belong to one project, which is to say that they share more than the home folder.
    """
    blend = bpy.data.filepath if blend is None else blend
    if blend:
        start = Path(blend).parent
        shared = next((folder for folder in (start, *start.parents) if path.is_relative_to(folder)), None)
        if shared == start or (shared and not Path.home().is_relative_to(shared)):
            return "//" + Path(os.path.relpath(path, start)).as_posix()
    return str(path)


def new_folder(parent: Path, stem: str) -> Path:
    """Creates `parent`/`stem`_001, or the number after the highest there, so that nothing is ever overwritten."""
    parent.mkdir(parents=True, exist_ok=True)
    endings = [path.name.removeprefix(f"{stem}_") for path in parent.iterdir() if path.name.startswith(f"{stem}_")]
    numbers = itertools.count(max((int(ending) for ending in endings if ending.isdecimal()), default=0) + 1)
    while True:
        folder = parent / f"{stem}_{next(numbers):03}"
        try:
            folder.mkdir()
        except FileExistsError:  # another Blender took that number just now
            continue
        return folder


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder that is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix=".pantheon360-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def rename(source: Path, target: Path) -> None:
    _retry(lambda: source.replace(target))


def remove(file: Path) -> None:
    _retry(lambda: file.unlink(missing_ok=True))


def _retry(action: Callable[[], object]) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            action()
            return
        time.sleep(pause)
    action()


def natural_order(name: str) -> list[list[str | int]]:
    """A sort key for file names that puts 2.jpg before 10.jpg, as the engine does in a folder."""
    return [
        [int(run) if index % 2 else run for index, run in enumerate(re.split(r"(\d+)", part.casefold()))]
        for part in (Path(name).stem, Path(name).suffix)
    ]


def _unsaved_folder() -> Path:
    return Path.home() / "Pantheon360 Projects"
