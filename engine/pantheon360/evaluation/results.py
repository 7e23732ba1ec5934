"""What `evaluate` returns, and its output folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from pantheon360.arrays import Bytes
from pantheon360.cache.model import Cache
from pantheon360.cache.store import check_cache_output, save_cache
from pantheon360.errors import UserError
from pantheon360.evaluation.rebuilding import Rebuilt
from pantheon360.evaluation.scores import Scores
from pantheon360.files import check_replaceable, foreign, locked_folder, write_whole
from pantheon360.media import images, transforms

SCORES_FILE, SCORES_KEY = "scores.json", "pantheon360_scores"
PICTURE_FILE, REBUILT_FOLDER = "side-by-side.png", "rebuilt"
UNFINISHED = ".pantheon360-scoring"  # marks the other files as ours until the scores are there


class Evaluation(BaseModel):
    """scores.json"""

    pantheon360_scores: int = 1
    scores: dict[str, Scores]  # for each method, the mean over its clips
    clips: dict[str, list[Scores]]
    rebuilt: list[Rebuilt] = []  # one for each clip

    def table(self) -> str:
        """A line for each score that applies, and a column for each method."""
        width = max(7, *map(len, self.scores)) + 2
        lines = [" " * 20 + "".join(f"{method:>{width}}" for method in self.scores)]
        for name in Scores.model_fields:
            values = [getattr(each, name) for each in self.scores.values()]
            if None not in values:
                lines.append(f"{name:20}" + "".join(f"{value:{width}.3f}" for value in values))
        for name in Rebuilt.model_fields:
            if values := [value for each in self.rebuilt if (value := getattr(each, name)) is not None]:
                lines.append(f"rebuilt: {name:20}{np.mean(values):9.3f}")
        return "\n".join(lines)


@contextmanager
def claiming(folder: Path | None, overwrite: bool, rebuilding: bool = False) -> Iterator[None]:
    if folder is None:
        yield
        return
    if folder.is_file():
        raise UserError(f"{folder}: is a file, but the scores and their picture go in a folder. Choose another output.")
    with locked_folder(folder):
        check_replaceable(folder / SCORES_FILE, overwrite, lambda file: transforms.has_key(file, SCORES_KEY))
        ours = (folder / SCORES_FILE).exists() or (folder / UNFINISHED).exists()
        if not ours and (folder / PICTURE_FILE).exists():
            raise foreign(folder / PICTURE_FILE)
        if rebuilding:
            check_cache_output(folder / REBUILT_FOLDER, ours)
        yield


def write_results(folder: Path, evaluation: Evaluation, rows: Sequence[Bytes], rebuilt: Cache | None = None) -> None:
    """`rows` make the picture. The scores come last, so they never stand beside another job's picture."""
    write_whole(folder / UNFINISHED, b"")
    (folder / SCORES_FILE).unlink(missing_ok=True)
    if rebuilt:
        save_cache(rebuilt, folder / REBUILT_FOLDER, overwrite=True)
    images.write_png(folder / PICTURE_FILE, np.vstack(rows))
    write_whole(folder / SCORES_FILE, evaluation.model_dump_json(indent=1).encode())
    (folder / UNFINISHED).unlink()
