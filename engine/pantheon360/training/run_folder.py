"""A training run's folder, which becomes the checkpoint when the run is done."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pantheon360.diffusion.checkpoint import LATEST, RUN_FILE, SETTINGS_FILE, Checkpoint
from pantheon360.errors import UserError
from pantheon360.files import fingerprint, foreign, inside, locked_folder, write_whole
from pantheon360.media import transforms
from pantheon360.training.pairs import Pair
from pantheon360.training.recipe import Recipe

RUN_KEY = "pantheon360_training"
STATE, LOGS, SAMPLES = "state.safetensors", "logs", "samples"
TEMPORARY = ".tmp??????"  # safetensors' files while it writes them
NETWORKS = ("unet", "vae", "image_encoder")
# What a run writes. The UNet is first, so that a folder that is half cleared does not open.
_NETWORK_FILES = ("*.safetensors", "*.safetensors.index*.json", "config.json", ".*.partial", TEMPORARY)
_CHECKPOINT_FILES = (*(f"{part}/{file}" for part in NETWORKS for file in _NETWORK_FILES), SETTINGS_FILE)
_LATEST_FILES = tuple(f"{LATEST}/{file}" for file in (*_CHECKPOINT_FILES, STATE, ".*.partial", TEMPORARY))
_FILES = (*_CHECKPOINT_FILES, *_LATEST_FILES, f"{LOGS}/events.out.tfevents.*", f"{SAMPLES}/step-*.webp")


class Run(BaseModel):
    """training.json"""

    pantheon360_training: int = 1
    recipe: dict[str, Any]
    dataset: str  # digests, so that both may be moved and no path is given away
    base: str
    finished: bool = False

    @staticmethod
    def of(recipe: Recipe, pairs: Sequence[Pair], base: Checkpoint) -> "Run":
        dataset = hashlib.sha256(repr((pairs[0].curation, [pair.folder.name for pair in pairs])).encode())
        weights = fingerprint(*sorted(base.unet.glob("*.safetensors")))
        return Run(recipe=recipe.essentials(), dataset=dataset.hexdigest(), base=weights)


def earlier_run(folder: Path) -> Run | None:
    file = folder / RUN_FILE
    return transforms.parse(file, transforms.read_json(file), Run) if transforms.has_key(file, RUN_KEY) else None


@contextmanager
def writing_run(folder: Path, run: Run, overwrite: bool) -> Iterator[None]:
    """Claim `folder` for `run`. If the same run was interrupted there, its state is kept, even with `overwrite`."""
    if folder.is_file():
        raise UserError(f"{folder}: is a file, but a checkpoint is a folder. Choose another output.")
    with locked_folder(folder):
        earlier = earlier_run(folder)
        if earlier is None:
            for name in (RUN_FILE, SETTINGS_FILE, *NETWORKS, LATEST, LOGS, SAMPLES):
                if os.path.lexists(folder / name):
                    raise foreign(folder / name)
        elif earlier != run:
            if not overwrite and (earlier.finished or (folder / LATEST / STATE).exists()):
                raise UserError(f"{folder}: {_holds(earlier, run)}. Pass --overwrite, or choose another output.")
            _remove(folder, _FILES)
        _record(folder, run)
        yield
        _record(folder, run.model_copy(update={"finished": True}))
        _remove(folder, _LATEST_FILES)


def _holds(earlier: Run, run: Run) -> str:
    if earlier.finished:
        return "is an earlier result"
    names = [name for name in earlier.recipe | run.recipe if earlier.recipe.get(name) != run.recipe.get(name)]
    changed = [f"--{name.replace('_', '-')}" for name in names]
    changed += [name for name in ("dataset", "base") if getattr(earlier, name) != getattr(run, name)]
    return f"holds an unfinished run with another {' and '.join(changed) or 'format'}"


def _record(folder: Path, run: Run) -> None:
    write_whole(folder / RUN_FILE, run.model_dump_json(indent=2).encode())


def _remove(folder: Path, patterns: Sequence[str]) -> None:
    for pattern in patterns:
        for file in inside(folder, str(Path(pattern).parent)).glob(Path(pattern).name):
            file.unlink()
    for name in (*NETWORKS, *(f"{LATEST}/{part}" for part in NETWORKS), LATEST):
        with suppress(OSError):  # it is not there, or is not empty
            inside(folder, name).rmdir()
