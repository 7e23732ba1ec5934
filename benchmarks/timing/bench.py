"""Running and measuring processes, and printing rows.

A child's peak memory starts from its parent's, so this process stays small: all else is done by workers.
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = sysconfig.get_path("scripts")
ENGINE = [str(Path(SCRIPTS) / "pantheon360")]
PREVIOUS = "a1ed032"  # release 0.3.0
COMPILE_NOTICE = "Compiling for this computer"
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Failed(Exception):
    pass


class Compiled(Exception):
    """A process spent time on compiling kernels, which no later run does."""


@dataclass(frozen=True)
class Stage:
    """From one stage's first progress event to the next one's."""

    name: str
    seconds: float
    processor_seconds: float


@dataclass(frozen=True)
class Cost:
    amount: float  # seconds, unless the row says otherwise
    peak: int = 0  # bytes: the most that the process, or any one of its children, had resident
    result: Any = None  # what a worker returned
    stages: tuple[Stage, ...] = ()  # of a command with --json
    first_preview: float = 0  # seconds until such a command's first preview event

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
    reuse: bool
    caches: dict[Path, Path] = field(default_factory=dict)
    profiles: list[str] = field(default_factory=list)  # rows of the second table

    def size(self, usual: Any, small: Any) -> Any:
        return small if self.small else usual

    def new(self, name: str) -> Path:
        """A free path, which lasts until the row ends."""
        (self.scratch / "row").mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.scratch / "row")) / name

    def tidy(self) -> None:
        shutil.rmtree(self.scratch / "row", ignore_errors=True)

    def run(self, program: Sequence[str], *arguments: object, may_compile: bool = False, **variables: str) -> Cost:
        command, folders = [*program, *map(str, arguments)], ("engine", "benchmarks", "tests/support", ".")
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in folders),
            "PATH": os.pathsep.join([SCRIPTS, os.environ["PATH"]]),
            "PYTHONDONTWRITEBYTECODE": "",  # where it is set, every start compiles the sources again
            "TIMING_CLOCK": "cpu" if self.cpu_time else "wall",
        }
        start, text, marks, preview = time.perf_counter(), "", [Stage("Starting", 0, 0)], 0.0
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment | variables)

        def mark(name: str, processor_seconds: float) -> Stage:
            return Stage(name, processor_seconds if self.cpu_time else time.perf_counter() - start, processor_seconds)

        for line in io.TextIOWrapper(process.stdout, errors="replace"):
            event = json.loads(line) if line.startswith('{"event"') else {}
            text += "" if "stage" in event else line
            if event.get("stage", marks[-1].name) != marks[-1].name:
                marks.append(mark(event["stage"], sum(process.cpu_times()[:2])))
            elif event.get("event") == "preview" and not preview:
                preview = mark("", sum(process.cpu_times()[:2])).seconds
        _, status, usage = os.wait4(process.pid, 0)
        marks.append(mark("", usage.ru_utime + usage.ru_stime))
        if code := os.waitstatus_to_exitcode(status):
            raise Failed(f"{' '.join(command)} ended with code {code}:\n{text[-3000:]}")
        if COMPILE_NOTICE in text and not may_compile:
            raise Compiled
        return Cost(marks[-1].seconds, usage.ru_maxrss * BYTES_PER_RSS_UNIT, None, _between(marks), preview)

    @property
    def previous(self) -> list[str]:
        """The command line of release 0.3.0, taken from this repository's history."""
        tree = self.inputs / PREVIOUS
        if not tree.exists():
            archive = subprocess.check_output(["git", "archive", PREVIOUS, "engine"], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(tree, filter="data")
        return ["env", f"PYTHONPATH={tree / 'engine'}", sys.executable, "-P", "-m", "pantheon360"]

    def engine(self, *arguments: object) -> Cost:
        return self.run(ENGINE, *arguments)

    def work(self, name: str, *arguments: object, may_compile: bool = False) -> Cost:
        """Run `name`, a module.function of `workers`. If that returns a number, the number is the cost."""
        answer = self.new("answer.json")
        program = [sys.executable, "-m", "timing.workers", name]
        cost = self.run(program, json.dumps(arguments, default=str), answer, may_compile=may_compile)
        result = json.loads(answer.read_text())
        return Cost(result if isinstance(result, float) else cost.amount, cost.peak, result)

    def input(self, name: str, *arguments: object) -> Path:
        """The file that `name`, a module.function of `workers`, makes in a folder; made only once."""
        digest = hashlib.sha256(json.dumps(arguments, default=str).encode()).hexdigest()
        folder = self.inputs / f"{name}-{digest[:12]}"
        if not (folder / ".made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / ".made").write_text(self.work(name, folder, *arguments, may_compile=True).result)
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

    def share(self, work: str, ours: Cost, whole: Cost, target: str) -> None:
        self._print(work, ours, whole, f"{ours.amount / whole.amount:.2f} of it", f"at most {target}", "s")

    def profile(self, work: str, cost: Cost) -> None:
        """Keep the stages that take over 2% of `cost`.

        The share on one core is that which explains the processor time, if all cores work for the rest of the stage.
        """
        cores, whole = (
            len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count() or 1,
            sum(stage.seconds for stage in cost.stages),
        )
        for stage in (each for each in cost.stages if each.seconds > 0.02 * whole):
            alone = (cores - stage.processor_seconds / stage.seconds) / max(cores - 1, 1)
            share = "not measured" if self.cpu_time or cores == 1 else f"{min(max(alone, 0), 1):.0%}"
            times = " | ".join(_amount(each, "s") for each in (stage.seconds, stage.processor_seconds))
            self.profiles.append(f"| {work} | {stage.name} | {times} | {share} |")

    def not_measured(self, work: str, why: str, target: str = "") -> None:
        print(f"| {work} | not measured: {why} | | | {target} | |", flush=True)

    def log(self, message: str) -> None:
        print(f"# {message}", file=sys.stderr, flush=True)

    def _print(self, work: str, ours: Cost, other: Cost | None, ratio: str, target: str, unit: str) -> None:
        amounts = [_amount(each.amount, unit) if each else "" for each in (ours, other)]
        peaks = " / ".join(f"{each.peak / 1e6:,.0f} MB" for each in (ours, other) if each and each.peak)
        print(f"| {' | '.join([work, *amounts, ratio, target, peaks])} |", flush=True)


def _between(marks: list[Stage]) -> tuple[Stage, ...]:
    """From the clocks at each stage's start and at the end. A stage that recurs is summed."""
    sums: dict[str, tuple[float, float]] = {}
    for start, end in pairwise(marks):
        seconds, processor = sums.get(start.name, (0, 0))
        sums[start.name] = (
            seconds + end.seconds - start.seconds,
            processor + end.processor_seconds - start.processor_seconds,
        )
    return tuple(Stage(name, *times) for name, times in sums.items())


def photos_of(scene: Path) -> list[Path]:
    return [scene.parent / frame["file_path"] for frame in json.loads(scene.read_text())["frames"]]


def _amount(amount: float, unit: str) -> str:
    if unit == "s" and amount < 0.1:
        amount, unit = 1000 * amount, "ms"
    return f"{amount:.3g} {unit}" if amount < 999.5 else f"{amount:,.0f} {unit}"
