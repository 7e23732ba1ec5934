"""Running and measuring processes, and printing rows.

A child's peak memory starts from its parent's, so this process stays small: all else is done by workers.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = sysconfig.get_path("scripts")
ENGINE = [str(Path(SCRIPTS) / "pantheon360")]
COMPILE_NOTICE = "Compiling for this computer"
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Failed(Exception):
    pass


class Compiled(Exception):
    """A process spent time on compiling kernels, which no later run does."""


@dataclass(frozen=True)
class Cost:
    amount: float  # seconds, unless the row says otherwise
    peak: int = 0  # bytes: the most that the process, or any one of its children, had resident
    result: Any = None  # what a worker returned

    def of(self, amount: float) -> "Cost":
        return replace(self, amount=amount)

    def then(self, other: "Cost") -> "Cost":
        return Cost(self.amount + other.amount, max(self.peak, other.peak))

    def beyond(self, start: "Cost", count: float) -> "Cost":
        """For each of the `count` items that this run did and the run `start` did not."""
        return self.of((self.amount - start.amount) / count)


@dataclass
class Bench:
    scratch: Path
    inputs: Path
    given_scene: Path | None
    peer: list[str] | None
    small: bool
    cpu_time: bool
    caches: dict[Path, Path] = field(default_factory=dict)

    def size(self, usual: Any, small: Any) -> Any:
        return small if self.small else usual

    def new(self, name: str) -> Path:
        """A free path, which lasts until the row ends."""
        (self.scratch / "row").mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.scratch / "row")) / name

    def tidy(self) -> None:
        shutil.rmtree(self.scratch / "row", ignore_errors=True)

    def run(self, program: Sequence[str], *arguments: object) -> Cost:
        command, log = [*program, *map(str, arguments)], self.new("log")
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in ("benchmarks", "tests/support", ".")),
            "PATH": os.pathsep.join([SCRIPTS, os.environ["PATH"]]),
            "PYTHONDONTWRITEBYTECODE": "",  # where it is set, every start compiles the sources again
            "TIMING_CLOCK": "cpu" if self.cpu_time else "wall",
        }
        with log.open("wb") as output:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = usage.ru_utime + usage.ru_stime if self.cpu_time else time.perf_counter() - start
        process.returncode, text = os.waitstatus_to_exitcode(status), log.read_text(errors="replace")
        if process.returncode:
            raise Failed(f"{' '.join(command)} ended with code {process.returncode}:\n{text[-3000:]}")
        if COMPILE_NOTICE in text:
            raise Compiled
        return Cost(seconds, usage.ru_maxrss * BYTES_PER_RSS_UNIT)

    def engine(self, *arguments: object) -> Cost:
        return self.run(ENGINE, *arguments)

    def work(self, name: str, *arguments: object) -> Cost:
        """Run `name`, a module.function of `workers`. If that returns a number, the number is the cost."""
        answer = self.new("answer.json")
        cost = self.run([sys.executable, "-m", "timing.workers"], name, json.dumps(arguments, default=str), answer)
        result = json.loads(answer.read_text())
        return Cost(result if isinstance(result, float) else cost.amount, cost.peak, result)

    def input(self, name: str, *arguments: object) -> Path:
        """The file that `name`, a module.function of `workers`, makes in a folder; made only once."""
        digest = hashlib.sha256(json.dumps(arguments, default=str).encode()).hexdigest()
        folder = self.inputs / f"{name}-{digest[:12]}"
        if not (folder / ".made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / ".made").write_text(self.work(name, folder, *arguments).result)
        return folder / (folder / ".made").read_text()

    @property
    def scene(self) -> Path:
        """A transforms.json of three photos with poses and depth."""
        if self.given_scene:
            return self.given_scene.absolute()
        return self.input("inputs.room", 3, self.size(2048, 512))

    def cache(self, source: Path) -> Path:
        """Of a transforms.json or a PLY, built once in each run."""
        if source not in self.caches:
            folder = Path(tempfile.mkdtemp(dir=self.scratch)) / "cache"
            self.engine("reconstruct", source, "-o", folder)
            self.caches[source] = folder
        return self.caches[source]

    def path(self, scene: Path, count: int) -> Path:
        """A path file of `count` frames that passes the photos of `scene`."""
        return self.input("inputs.path", scene, count)

    def frames(self, cache: Path, path: Path, width: int, program: Sequence[str] = ENGINE) -> Cost:
        """Finished frames as PNGs, by the weight-free route."""
        route = ["--generator", "reproject"] if program is ENGINE else []
        return self.run(program, "generate", cache, "--path", path, "--width", width, "-o", self.new("frames"), *route)

    def row(self, work: str, ours: Cost, peer: Cost | None = None, target: str = "", unit: str = "s") -> None:
        """The ratio is how many times faster we are than `peer`."""
        ratio = f"{peer.amount / ours.amount:.2f}x" if peer else ""
        self._print(work, ours, peer, ratio, target, unit)

    def growth(self, work: str, large: Cost, usual: Cost, target: str = "") -> None:
        self._print(work, large, usual, f"{large.amount / usual.amount:.2f} times the time", target, "s")

    def not_measured(self, work: str, why: str, target: str = "") -> None:
        print(f"| {work} | not measured: {why} | | | {target} | |", flush=True)

    def log(self, message: str) -> None:
        print(f"# {message}", file=sys.stderr, flush=True)

    def _print(self, work: str, ours: Cost, other: Cost | None, ratio: str, target: str, unit: str) -> None:
        amounts = [_amount(each.amount, unit) if each else "" for each in (ours, other)]
        peaks = " / ".join(f"{each.peak / 1e6:,.0f} MB" for each in (ours, other) if each and each.peak)
        print(f"| {' | '.join([work, *amounts, ratio, target, peaks])} |", flush=True)


def photos_of(scene: Path) -> list[Path]:
    return [scene.parent / frame["file_path"] for frame in json.loads(scene.read_text())["frames"]]


def _amount(amount: float, unit: str) -> str:
    if unit == "s" and amount < 0.1:
        amount, unit = 1000 * amount, "ms"
    return f"{amount:.3g} {unit}" if amount < 999.5 else f"{amount:,.0f} {unit}"
