"""Time each stage beside its peer, and print the ratio and the peak memory as the rows of a table.

    pip install -e '.[benchmarks]'
    python benchmarks/speed.py [GROUP or ROW ...] [--inputs FOLDER] [--small] [--scene transforms.json] [--peer COMMAND]

Every figure comes from a process of its own. Commands are timed whole, start-up included. It needs Linux or macOS.
"""

import argparse
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import diffusion, interfaces, scale, stages, targets
from timing.bench import Bench, Compiled, Failed

Row = Callable[[Bench], None]
GROUPS: dict[str, list[Row]] = {
    "prepare": [targets.prepare],
    "targets": targets.ROWS,
    "long": targets.LONG_ROWS,
    "stages": stages.ROWS,
    "diffusion": diffusion.ROWS,
    "scale": scale.ROWS,
    "interfaces": interfaces.ROWS,
}


def run(groups: dict[str, list[Row]], default: str, description: str | None) -> int:
    """Time the rows that the command line names, and return the exit code."""
    named = groups | {row.__name__: [row] for rows in groups.values() for row in rows}
    listing = "\n".join(f"{name}: {' '.join(row.__name__ for row in rows)}" for name, rows in groups.items())
    parser = argparse.ArgumentParser(
        description=description, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"groups or rows; by default, {default}")
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try it; the figures mean little")
    parser.add_argument("--scene", type=Path, help="photos with poses and 16-bit depth; by default a ray-cast room")
    parser.add_argument("--peer", type=shlex.split, help="a program with pantheon360's `reconstruct` and `generate`")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the generated inputs for the next run")
    parser.add_argument("--cpu-time", action="store_true", help="all cores' time, for a machine that is busy")
    parser.add_argument("--reuse", action="store_true", help="take the home's cache and its time from the last run")
    options = parser.parse_args()
    if unknown := set(options.names) - set(named):
        parser.error(f"there is no group or row {unknown.pop()!r}")
    failures = 0
    print(
        "| Work | Ours | Peer, or the usual size | Ratio | Target | Peak memory |\n|---|---|---|---|---|---|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        inputs = options.inputs or Path(scratch) / "inputs"
        inputs.mkdir(exist_ok=True)
        bench = Bench(
            Path(scratch),
            inputs.absolute(),
            options.scene,
            options.peer,
            options.small,
            options.cpu_time,
            options.reuse,
        )
        for row in dict.fromkeys(row for name in options.names or [default] for row in named[name]):
            failures += not _attempt(row, bench)
    if bench.profiles:
        print(
            "\n| Work | Stage | Time | Processor time | On one core |\n|---|---|---|---|---|", *bench.profiles, sep="\n"
        )
    return int(failures > 0)


def _attempt(row: Row, bench: Bench, tries: int = 5) -> bool:
    started = time.monotonic()
    try:
        row(bench)
    except Compiled:
        bench.log(f"{row.__name__}: kernels were compiled, so it starts again")
        return tries > 1 and _attempt(row, bench, tries - 1)
    except Failed as failure:
        bench.not_measured(row.__name__, "it failed")
        bench.log(str(failure))
        return False
    finally:
        bench.tidy()
    bench.log(f"{row.__name__} took {time.monotonic() - started:.0f} s")
    return True


if __name__ == "__main__":
    raise SystemExit(run(GROUPS, "targets", __doc__))
