"""Footage and generated scenes to a dataset of training pairs."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psutil
from natsort import natsorted

from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import printable
from pantheon360.kernels.jit import CORES
from pantheon360.media import transforms
from pantheon360.media.video.read import is_video
from pantheon360.neural.catalogue import MODELS
from pantheon360.training.curation import Curation
from pantheon360.training.ledger import RETRIED, Ledger, writing_dataset
from pantheon360.training.pairs import DATASET_FILE, Listing, Verdict
from pantheon360.training.scenes import blender_command
from pantheon360.training.workers import Worker, WorkerDied

WORKER_MEMORY = 2e9  # bytes
MOST_SCENES = 1_000_000
DEFAULT_CURATION = Curation()
Ask = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Piece:
    """A source, or one of its clips."""

    name: str
    title: str
    file: Path | None  # None is a generated scene
    number: int = 0


def make_dataset(
    inputs: Sequence[Path],
    folder: Path,
    curation: Curation = DEFAULT_CURATION,
    *,
    scenes: int = 0,
    seed: int = 0,
    blender: Path | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> Listing:
    """Add to the dataset `folder` the clips of `inputs`, and the first `scenes` generated scenes of the series `seed`.

    `inputs` are videos, transforms.json files, and folders that hold them at any depth.
    """
    if not 0 <= scenes <= MOST_SCENES or seed < 0 or (workers is not None and workers < 1):
        raise UserError(
            f"--scenes must lie between 0 and {MOST_SCENES:,}, --seed be 0 or more and --workers 1 or more."
        )
    sources = list({source.name: source for path in inputs for source in _sources(path)}.values())
    if not sources and not scenes:
        raise UserError("Name 360° videos, transforms.json files or folders of them, or ask for --scenes N.")
    if sources and curation.reconstructor in MODELS:
        MODELS[curation.reconstructor].require()
    command = blender_command(blender) if scenes else []
    if workers is None:
        most = 1 if curation.reconstructor in MODELS else int(psutil.virtual_memory().available / WORKER_MEMORY)
        workers = max(1, min(CORES, most))
    with writing_dataset(folder, curation, overwrite) as ledger, _pool(ledger, command, workers) as (pool, ask):

        def settle(piece: Piece, answer: dict[str, Any]) -> None:
            if "error" in answer or ("filter" in answer and not piece.file):
                raise UserError(answer.get("error") or f"{piece.title}: {answer['reason']}")
            if piece.file and "filter" in answer:
                reason = _without_folders(answer["reason"], piece.file)
                ledger.record(piece.name, Verdict(clip=piece.title, filter=answer["filter"], reason=reason))

        def survey(source: Piece) -> list[Piece]:
            ledger.forget(source.name)
            settle(source, answer := ask({"file": str(source.file)}))
            titles = enumerate(answer.get("titles", []))
            return [Piece(f"{source.name}-{i:05}", f"{source.title} {title}", source.file, i) for i, title in titles]

        def curate(clip: Piece) -> None:
            if not ledger.is_settled(clip.name):
                ledger.record(clip.name, Verdict(clip=clip.title))
                task = {"file": str(clip.file or ""), "seed": seed, "number": clip.number}
                settle(clip, ask({**task, "pair": str(ledger.pair(clip.name))}))

        surveyed = report.track("Opening footage", pool.map(survey, sources), len(sources)) if sources else []
        clips = [clip for each in surveyed for clip in each]
        clips += [Piece(f"scene-{seed}-{i:06}", f"scene {i} of seed {seed}", None, i) for i in range(scenes)]
        for _ in report.track("Making pairs", pool.map(curate, clips), len(clips)):
            pass
        listing = ledger.finish()
    for verdict in listing.rejected:
        report.note(f"Rejected {verdict.clip} ({verdict.filter}). {verdict.reason}")
    if not listing.pairs:
        raise UserError(f"{folder}: every clip was rejected. Its {DATASET_FILE} says why.")
    report.note(f"The dataset holds {len(listing.pairs)} pairs; {len(listing.rejected)} clips were rejected.")
    return listing


@contextmanager
def _pool(ledger: Ledger, blender: list[str], count: int) -> Iterator[tuple[ThreadPoolExecutor, Ask]]:
    """Threads, and a way for each to hand a task to an idle worker process."""
    setup = {
        "curation": ledger.listing.curation.model_dump(),
        "blender": blender,
        "scratch": str(ledger.scratch.absolute()),
    }
    threads = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(-(-CORES // count)))
    # -P keeps the current folder, which may be someone else's footage, from supplying modules.
    command = [sys.executable, "-P", "-m", "pantheon360.training.curator", json.dumps(setup)]
    everyone, idle = [Worker(command, {**threads, **os.environ}) for _ in range(count)], SimpleQueue[Worker]()
    for worker in everyone:
        idle.put(worker)

    def ask(task: dict[str, Any]) -> dict[str, Any]:
        worker = idle.get()
        try:
            return dict(worker.ask(json.dumps(task)))
        except WorkerDied as death:
            return {"filter": RETRIED, "reason": f"The worker stopped with {death}"}
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(count)
    try:
        yield pool, ask
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in everyone:
            worker.stop()
        pool.shutdown()


def _sources(path: Path) -> Iterator[Piece]:
    if not path.exists():
        raise UserError(f"{path}: there is no such file or folder.")
    files = natsorted(filter(_is_footage, path.rglob("[!.]*"))) if path.is_dir() else [path]
    files = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    if not files or not _is_footage(files[0], named=True):
        raise UserError(f"{path}: is no video, no transforms.json of photos and no folder that holds them.")
    for file in files:
        title = file.relative_to(path).as_posix() if path.is_dir() else file.name
        digest = hashlib.sha256(str(file.stat().st_size).encode())
        if not is_video(file):  # several scenes may share one camera path
            digest.update(os.fsencode(file.resolve().parent.name))
        with file.open("rb") as opened:
            digest.update(opened.read(1 << 20))
        yield Piece(digest.hexdigest()[:16], printable(title), file.absolute())


def _is_footage(file: Path, named: bool = False) -> bool:
    if not file.is_file() or is_video(file):
        return file.is_file()
    ours = (transforms.CACHE_KEY, transforms.PATH_KEY)
    listed = file.suffix.lower() == ".json" if named else file.name == transforms.FILE_NAME
    return listed and not any(transforms.has_key(file, key) for key in ours)


def _without_folders(message: str, source: Path) -> str:
    """A dataset may be handed on, so it does not say where its sources lay."""
    message = message.replace(f"{source}: ", "").replace(f"{source.parent}{os.sep}", "")
    return printable(message.replace(f"{Path.home()}{os.sep}", f"~{os.sep}"))
