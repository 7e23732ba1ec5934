"""The worker process of `dataset`. It counts a source's clips, or turns one clip into a pair or a rejection."""

import json
import os
import sys
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from pantheon360.errors import UserError
from pantheon360.evaluation.clips import Clip
from pantheon360.parent import watch_parent
from pantheon360.training.curation import Curation
from pantheon360.training.filters import Rejected
from pantheon360.training.layouts import make_layout
from pantheon360.training.pairs import write_pair
from pantheon360.training.scenes import render_clip
from pantheon360.training.workers import ANSWER, Worker


class Curator:
    def __init__(self, curation: dict[str, Any], blender: list[str], scratch: str) -> None:
        self.curation, self.scratch = Curation(**curation), Path(scratch)
        # Blender is killed in the end, which leaves its temporary folder behind.
        self.blender = Worker(blender, {**os.environ, **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), scratch)})

    def answer(self, task: dict[str, Any]) -> dict[str, Any]:
        """A fault of the source rejects a clip. One of the computer, such as a full disk, is an `error`."""
        try:
            if "pair" not in task:
                source = _source(task["file"], self.curation)
                return {"titles": [source.title(number) for number in range(source.count)]}
            write_pair(Path(task["pair"]), self.clip(task))
        except Rejected as rejection:
            return {"filter": rejection.filter_name, "reason": str(rejection)}
        except UserError as error:
            return {"error": str(error)}
        except OSError as error:
            return {"error": f"{error.filename}: {error.strerror}."}
        return {}

    def clip(self, task: dict[str, Any]) -> Clip:
        if task["file"]:
            return _source(task["file"], self.curation).clip(task["number"])
        layout = make_layout(task["seed"], task["number"], self.curation.frames)
        return render_clip(self.blender, layout, self.curation.width, self.scratch)


@lru_cache(maxsize=1)
def _source(file: str, curation: Curation) -> Any:
    from pantheon360.training.footage import open_source  # generated scenes need none of its solvers

    return open_source(Path(file), curation)


def main() -> None:
    curator, tasks = Curator(**json.loads(sys.argv[1])), SimpleQueue[bytes]()

    def end() -> None:
        curator.blender.stop()
        os._exit(0)  # at once, so that nothing of a killed job is written beside the next

    watch_parent(tasks.put, end)
    while True:
        print(f"\n{ANSWER}{json.dumps(curator.answer(json.loads(tasks.get())))}", flush=True)


if __name__ == "__main__":
    main()
