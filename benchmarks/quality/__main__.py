"""Score poses, depth and pictures on generated places, or on a folder of your own photos.

python -m benchmarks.quality home:1-3 office:1 street:1
python -m benchmarks.quality my-tour/
"""

import argparse
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .scenes import KINDS, write_scene
from .scores import Scores
from .trials import is_generated, score_generated, score_photos, score_placing

SEEDS = re.compile(rf"({'|'.join(KINDS)}):(\d+)(?:-(\d+))?")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", nargs="+", metavar="SCENE", help="KIND:SEED, KIND:FIRST-LAST, or a folder")
    parser.add_argument("--given", choices=("photos", "poses", "depth"), default="photos", help="what the engine gets")
    parser.add_argument("--no-pictures", action="store_true", help="score poses and depth only")
    parser.add_argument("--poses-only", action="store_true", help="stop once a generated place's photos are placed")
    parser.add_argument("--width", type=int, default=2048, help="of generated photos")
    parser.add_argument("--size", type=int, help="rooms, or a street's photos (at least 2)")
    parser.add_argument("--keep", type=Path, help="leave the scenes and their caches in this folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each scene")
    options = parser.parse_args()
    if options.size is not None and options.size < 2:
        parser.error("--size must be at least 2")
    for scene in options.scenes:
        if not SEEDS.fullmatch(scene) and not Path(scene).is_dir():
            parser.error(f"{scene} is neither a folder nor a kind ({', '.join(KINDS)}) with seeds, such as home:1-3")
    return options


def scene_folders(options: argparse.Namespace, work: Path) -> Iterator[Path]:
    for scene in options.scenes:
        if match := SEEDS.fullmatch(scene):
            kind, first, last = match.groups()
            for seed in range(int(first), int(last or first) + 1):
                views = 0 if options.no_pictures or options.poses_only else 4
                yield write_scene(work / f"{kind}-{seed}", kind, seed, options.width, options.size, views)
        else:
            yield Path(scene).resolve()


def summary(rows: list[Scores]) -> Scores:
    """Counts are summed, the worst errors are the worst of all, and the rest are means."""
    shared = [key for key in rows[0] if all(key in row for row in rows)]
    reducers = {"photos": np.sum, "placed": np.sum, "worst_m": np.max, "worst_deg": np.max}
    total = {key: reducers.get(key, np.mean)([row[key] for row in rows]) for key in shared}
    if "poses_right" in total:
        total["poses_right"] = np.average([row["poses_right"] for row in rows], weights=[row["photos"] for row in rows])
    return total


def show(name: str, row: Scores, as_json: bool) -> None:
    row = {key: round(float(value), 3) for key, value in row.items()}
    text = f"{name}: " + "  ".join(f"{key} {value:g}" for key, value in row.items())
    print(json.dumps({"scene": name, **row}) if as_json else text, flush=True)


def main() -> None:
    options, rows = parse_options(), []
    with tempfile.TemporaryDirectory() as scratch:
        work = options.keep or Path(scratch)
        for scene in scene_folders(options, work):
            if is_generated(scene) and options.poses_only:
                rows.append(score_placing(scene))
            elif is_generated(scene):
                rows.append(score_generated(scene, work / scene.name, options.given, not options.no_pictures))
            else:
                rows.append(score_photos(scene, work / scene.name, not options.no_pictures))
            show(scene.name, rows[-1], options.json)
    if len(rows) > 1:
        show("all", summary(rows), options.json)


if __name__ == "__main__":
    main()
