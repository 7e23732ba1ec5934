"""Time stages beside their peers, in one run.

    python benchmarks/speed.py SCENE --peer "python ../shared/baseline.py warp"

SCENE is a transforms.json of photos with poses and depth. The peer takes the same command line as `pantheon360`.
Commands are timed whole, start-up included. The scaffold's peer needs torch.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pantheon360.cache.model import Cache
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import load_cache
from pantheon360.render.scaffold import Scaffold

OURS = [sys.executable, "-m", "pantheon360"]
FRAMES = 60
POINTS = 1_600_000


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command(program: list[str], *arguments: object) -> float:
    return seconds(lambda: subprocess.run([*program, *map(str, arguments)], check=True, capture_output=True))


def row(work: str, ours: float, peer: float) -> None:
    print(f"| {work} | {ours:.3g} s | {peer:.3g} s | {peer / ours:.1f} |", flush=True)


def time_scaffolds(folder: Path) -> None:
    import torch

    cache, cloud = load_cache(folder), read_ply(folder / "points.ply", "z")
    pose, width = cache.views[0].pose.copy(), 1024
    pose[:3, 3] = np.mean([view.pose[:3, 3] for view in cache.views[:2]], 0)
    cloud = type(cloud)(*(column[:POINTS] for column in vars(cloud).values()))
    points, colours, matrix = torch.tensor(cloud.positions), torch.tensor(cloud.colours), torch.tensor(pose).float()

    def scatter() -> torch.Tensor:
        x, y, z = ((points - matrix[:3, 3]) @ matrix[:3, :3]).T
        distance = (x * x + y * y + z * z).sqrt()
        column = ((torch.atan2(x, -z) / torch.pi + 1) * (width / 2)).long() % width
        pixel = (torch.acos(y / distance) / torch.pi * (width / 2)).long().clamp(max=width // 2 - 1) * width + column
        nearest = torch.full((width * width // 2,), torch.inf).scatter_reduce(0, pixel, distance, "amin")
        image, won = torch.zeros(width * width // 2, 3, dtype=torch.uint8), distance == nearest[pixel]
        return image.index_put_((pixel[won],), colours[won])

    peer = seconds(scatter, 9)
    for name, source in (("the photos", cache), (f"{len(points) / 1e6:.1f} M loose points", Cache([], cloud))):
        scaffold = Scaffold(source, width)
        row(f"A scaffold frame from {name}, 1024 wide", seconds(lambda each=scaffold: each.render(pose), 9), peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--peer", type=shlex.split, required=True)
    options = parser.parse_args()
    photos = [options.scene.parent / frame["file_path"] for frame in json.loads(options.scene.read_text())["frames"]]
    print("| Work | Ours | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        one, many, frames, first = work / "one.json", work / "many.json", [], []
        command(OURS, "reconstruct", options.scene, "-o", work / "given")
        command(OURS, "path", work / "given", "--frames", FRAMES, "-o", many)
        one.write_text(json.dumps({"frames": json.loads(many.read_text())["frames"][:1]}))
        for program, folder in ((OURS, work / "ours"), (options.peer, work / "peer")):
            given, solved = folder / "given", folder / "solved"
            command(program, "reconstruct", options.scene, "-o", given)
            frames.append(command(program, "generate", given, "--path", many, "--width", 2048, "-o", folder / "many"))
            # A peer may leave depth until the first frame.
            solving = command(program, "reconstruct", *photos, "-o", solved)
            first.append(
                solving + command(program, "generate", solved, "--path", one, "--width", 2048, "-o", folder / "one")
            )
        row(f"{len(photos)} unposed photos to a first frame", *first)
        row(f"{FRAMES} frames from given depth, 2048 wide, as PNGs", *frames)
        time_scaffolds(work / "given")


if __name__ == "__main__":
    main()
