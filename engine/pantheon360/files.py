"""Reading and writing files so that a failure names its file and leaves nothing that looks finished."""

import hashlib
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from pantheon360.arrays import Array
from pantheon360.errors import UserError, is_out_of_memory

PACKAGE = Path(__file__).parent
MISTAKES = (AssertionError, AttributeError, ImportError, IndexError, NameError, TypeError)
RETRY_DELAYS = (0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5)  # seconds
# NumPy reads an array's header with `ast`, which is not thread-safe in Python 3.11.7 (CPython issue 106905).
_parsing = threading.Lock()


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into one message. `kind` is such as "an image"."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such file.")
    if path.stat().st_size == 0:
        raise UserError(f"{path}: the file is empty. Copy or export it again.")
    try:
        yield
    except PermissionError as error:
        raise UserError(f"{path}: you have no permission to read it.") from error
    except Exception as error:
        if isinstance(error, UserError) or is_out_of_memory(error) or _is_our_mistake(error):
            raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(f"{path}: cannot be read as {kind} ({cause}). Copy or export it again.") from error


def _is_our_mistake(error: Exception) -> bool:
    """Decoders raise these types too when a file is damaged, so it counts only if a line of ours failed."""
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    # Cython's frames have relative names. One that rejects its arguments was called wrongly.
    last = next(filter(Path.is_absolute, reversed(files)))
    return isinstance(error, MISTAKES) and last.is_relative_to(PACKAGE)


def map_array(path: Path) -> Array:
    """The array of an .npy file, read as it is used. Any thread may call this."""
    with _parsing:
        return np.load(path, mmap_mode="r")  # noqa: TID251


def read_arrays(path: Path, *names: str) -> dict[str, Array]:
    """The arrays of an .npz file that have these `names`, or all. Any thread may call this."""
    with _parsing, np.load(path) as stored:  # noqa: TID251
        return {name: stored[name] for name in names or stored}


def printable(name: str) -> str:
    """A file's name as text that can be stored, even if its bytes are not UTF-8."""
    return name.encode(errors="replace").decode()


def inside(folder: Path, name: str) -> Path:
    """The file `name` of `folder`, which may come from someone else: neither `..` nor links may lead out of it."""
    try:
        is_inside = (folder / name).resolve().is_relative_to(folder.resolve())
    except (ValueError, OSError, RuntimeError):  # no file can have that name, or links go in a circle
        is_inside = False
    if not is_inside:
        raise UserError(f"{folder}: {name!r} leads outside the folder, so it is not used.")
    return folder / name


def fingerprint(*parts: object) -> str:
    """Hex digits that change with any part. A file counts by its content, an array by all its values, the rest by repr.

    Arrays and files must be parts of their own, since the repr of a container shortens or only names them.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        elif isinstance(part, np.ndarray):
            digest.update(repr((part.dtype, part.shape)).encode())
            digest.update(part.tobytes())
        else:
            digest.update(hashlib.sha256(repr(part).encode()).digest())
    return digest.hexdigest()


def rename(source: Path, target: Path) -> None:
    """Move `source` over `target`, waiting for a few seconds if another program holds either."""
    _retrying(lambda: source.replace(target))


def remove(path: Path) -> None:
    """Delete the file if it exists, waiting as `rename` does."""
    _retrying(lambda: path.unlink(missing_ok=True))


def _retrying(change: Callable[[], object]) -> None:
    # On Windows, virus scanners, the search indexer and sync clients briefly hold every new file.
    for delay in RETRY_DELAYS:
        with suppress(PermissionError):
            change()
            return
        time.sleep(delay)
    change()


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, which takes the name `path` only once it is whole."""
    partial = partial_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(partial)
        yield partial
        rename(partial, path)
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror or error}).") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def locked(file: Path) -> AbstractContextManager[None]:
    """Keep other jobs from writing `file`. The system frees the lock of a killed job."""
    return _holding(file.parent / f".{file.name}.lock", file)


def locked_folder(folder: Path) -> AbstractContextManager[None]:
    return _holding(inside(folder, ".pantheon360.lock"), folder)


@contextmanager
def _holding(lock_file: Path, output: Path) -> Iterator[None]:
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"{output}: another job is writing it. Wait for that job, or choose another output.") from None
    except OSError as error:
        raise UserError(f"{output}: cannot be written ({error.strerror}).") from error
    try:
        yield
    finally:
        # Windows refuses to delete an open file; there filelock deletes it on release.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def foreign(path: Path) -> UserError:
    return UserError(f"{path}: already exists and was not made by Pantheon360. Move it, or choose another output.")


def check_replaceable(output: Path, overwrite: bool, is_ours: Callable[[Path], bool]) -> None:
    """Refuse to replace the file `output`, unless it is an earlier result and `overwrite` allows it."""
    place = next(folder for folder in output.absolute().parents if os.path.exists(folder))  # noqa: PTH110 never raises
    if not (place.is_dir() and os.access(place, os.W_OK | os.X_OK)):
        cause = "is read-only" if place.is_dir() else "is a file, not a folder"
        raise UserError(f"{output}: cannot be written, because {place} {cause}. Choose another output.")
    if not output.exists() or (output.is_file() and output.stat().st_size == 0):
        return
    if not (output.is_file() and is_ours(output)):
        raise foreign(output)
    if not overwrite:
        raise UserError(f"{output}: is an earlier result. Pass --overwrite to replace it, or choose another output.")
