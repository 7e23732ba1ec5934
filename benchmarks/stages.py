"""python -m benchmarks.stages INPUT... -o FOLDER: reconstruct, and keep what each stage leaves.

It prints each stage's processor time, and writes its poses and inverse distances as NAME.npz and NAME.png.
"""

import argparse
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.reconstruct import build, pipeline
from pantheon360.reconstruct.inputs import gather_inputs
from pantheon360.reconstruct.pipeline import Scene
from pantheon360.reconstruct.stereo import depth
from pantheon360.reconstruct.stereo.pyramid import Level

WIDTH = 512
FARTHEST, NEAREST = 20, 0.4  # metres at the ends of the colour scale


def dump(state: Scene | Level, stem: Path) -> None:
    if isinstance(state, Level):
        found = [each.published for each in state.states]
    else:
        found = [each.inverse for each in state.panoramas if each.inverse is not None]
    inverses = np.array([sphere.resize(each, WIDTH, cv2.INTER_NEAREST_EXACT) for each in found])
    poses = np.array([np.full((4, 4), np.nan) if each.pose is None else each.pose for each in state.panoramas])
    np.savez(f"{stem}.npz", names=[each.name for each in state.panoramas], poses=poses, inverses=inverses)
    if found:
        shares = np.log(np.vstack(list(inverses)).clip(1 / FARTHEST, 1 / NEAREST) * FARTHEST) / np.log(
            FARTHEST / NEAREST
        )
        picture = cv2.applyColorMap((255 * shares).astype(np.uint8), cv2.COLORMAP_TURBO)
        cv2.imencode(".png", picture)[1].tofile(f"{stem}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments, numbers = parser.parse_args(), count()
    arguments.output.mkdir(parents=True, exist_ok=True)

    def dumping(stage: Callable[[Any], None]) -> Callable[[Any], None]:
        def run(state: Scene | Level) -> None:
            start = time.process_time()
            stage(state)
            name = f"{next(numbers):02}-{getattr(stage, 'func', stage).__name__}"
            print(f"{name:50}{time.process_time() - start:6.1f} s", flush=True)
            dump(state, arguments.output / name)

        return run

    depth.STAGES[:] = map(dumping, depth.STAGES)
    pipeline.STAGES[:] = map(dumping, pipeline.STAGES)
    build.build_cache(gather_inputs(arguments.inputs, SILENT))


if __name__ == "__main__":
    main()
