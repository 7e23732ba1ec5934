"""Fetching a model's files from the hub, and removing them.

`hf_hub_download` drops a file that was cut short, so its lower-level `http_get` is given a partial file that we keep.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import locked_folder, rename
from pantheon360.neural.catalogue import Model, gigabytes, require_libraries

MEGABYTE = 1_000_000


def download(model: Model, report: Reporter = SILENT) -> None:
    """Fetch what is missing of `model`. A file gets its name only once it is whole and its checksum is right."""
    require_libraries()
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    with locked_folder(model.folder), _hub_errors(model):
        urls = {model.folder / name: hf_hub_url(model.repository, name) for name in model.files}
        wanted = {file: get_hf_file_metadata(url) for file, url in urls.items() if not file.is_file()}
        partials = {file: _partial(file, facts.etag) for file, facts in wanted.items()}
        total = sum(facts.size or 0 for facts in wanted.values())

        def fetched() -> int:
            return sum(each.stat().st_size for pair in partials.items() for each in pair if each.exists())

        def show_progress() -> None:
            report.progress(f"Downloading {model.name}", -(-fetched() // MEGABYTE), -(-total // MEGABYTE))

        if (needed := total - fetched()) > (free := shutil.disk_usage(model.folder).free):
            raise UserError(f"{model.folder}: needs {gigabytes(needed)}, but its disk has {gigabytes(free)} free.")
        for file, facts in wanted.items():
            show_progress()
            _fetch(urls[file], partials[file], facts.size, show_progress)
            _check_sum(partials[file], facts.etag or "", file)
            rename(partials[file], file)
            _drop_partials(file)
        show_progress()


def remove(model: Model) -> None:
    """Delete the files that `download` makes, and no others."""
    if not model.folder.is_dir():
        return
    files = [model.folder / name for name in model.files]
    with locked_folder(model.folder):
        for file in files:
            file.unlink(missing_ok=True)
            _drop_partials(file)
    for folder in (*{file.parent for file in files}, model.folder):
        with suppress(OSError):  # it holds something else
            folder.rmdir()


def _partial(file: Path, etag: str | None) -> Path:
    """Named after the version, so that the start of one is never joined to the end of another."""
    return file.with_name(f".{file.name}.{hashlib.sha256(str(etag).encode()).hexdigest()[:12]}.partial")


def _drop_partials(file: Path) -> None:
    for partial in file.parent.glob(f".{file.name}.*.partial"):
        partial.unlink()


def _fetch(url: str, partial: Path, size: int | None, on_chunk: Callable[[], None]) -> None:
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, **_: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            on_chunk()

    partial.parent.mkdir(exist_ok=True)
    with partial.open("ab") as file:
        http_get(url, file, resume_size=file.tell(), headers=build_hf_headers(), expected_size=size, tqdm_class=Bar)


def _check_sum(partial: Path, etag: str, file: Path) -> None:
    """The hub tags a large file with its SHA-256."""
    if not re.fullmatch("[0-9a-f]{64}", etag):
        return
    with partial.open("rb") as content:
        intact = hashlib.file_digest(content, "sha256").hexdigest() == etag
    if not intact:
        partial.unlink()
        raise UserError(f"{file}: arrived damaged. Run the download again.")


@contextmanager
def _hub_errors(model: Model) -> Iterator[None]:
    from httpx2 import HTTPError
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    try:
        yield
    except HfHubHTTPError as error:
        raise UserError(
            f"{model.repository}: the hub answered {error.response.status_code}. If the model is gated, accept its "
            f"licence there and set HF_TOKEN; or put {', '.join(model.files)} into {model.folder} yourself."
        ) from error
    except (HTTPError, OfflineModeIsEnabled) as error:
        raise UserError(f"{model.repository}: the download stopped ({error}). Run it again to continue.") from error
