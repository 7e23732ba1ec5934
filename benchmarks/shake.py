"""Measure how much a 360° video shakes.

    python benchmarks/shake.py BEFORE [AFTER]

Each is a video or a folder of frames. Shake is the second difference of where things are: the change of the optical
flow (Farnebäck's, which the stabiliser does not use) from one frame to the next, at 1024x512. Its median is taken over
each frame's pixels, and then over the frames.
"""

import argparse
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes
from pantheon360.media import images
from pantheon360.media.video.read import open_video

WIDTH = 1024


def grey_frames(path: Path) -> Iterator[Bytes]:
    if path.is_dir():
        files = natsorted(file for file in path.iterdir() if file.suffix.lower() in images.SUFFIXES)
        colours = (images.read_colour(file)[0] for file in files)
    else:
        video = open_video(path)
        colours = (video.colour(frame) for frame in video.frames())
    return (sphere.resize(cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), WIDTH) for colour in colours)


def shake(frames: Iterator[Bytes]) -> float:
    """Pixels per frame squared."""

    def flow(before: Bytes, after: Bytes) -> Array:
        return cv2.calcOpticalFlowFarneback(before, after, None, 0.5, 4, 21, 3, 5, 1.1, 0)

    changes = (after - before for before, after in pairwise(flow(*pair) for pair in pairwise(frames)))
    return float(np.median([np.median(np.linalg.norm(change, axis=-1)) for change in changes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, nargs="+", metavar="VIDEO")
    parser.add_argument("--frames", type=int, help="measure only the first so many")
    arguments = parser.parse_args()
    figures = [shake(islice(grey_frames(path), arguments.frames)) for path in arguments.videos]
    for path, figure in zip(arguments.videos, figures, strict=True):
        print(f"{path.name}: {figure:.3f} px, {figures[0] / figure:.1f} times steadier than the first")


if __name__ == "__main__":
    main()
