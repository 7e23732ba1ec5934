"""Measure flicker and popping along a cache's default path.

    python benchmarks/flicker.py CACHE [--frames N] [--width N]

Each frame is warped onto the one before by the rendered distances, and the difference is averaged by solid angle, in
8-bit levels. A pop shows as a worst step far above the median. Fills have no distance, and are warped as the
background around them. A cross-fade of the photos, warped by the same distances, is the peer.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from cross_fade import CrossFade

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.store import load_cache
from pantheon360.paths.camera_path import PathRequest
from pantheon360.paths.resolving import resolve_path
from pantheon360.reconstruct.crosscheck import Sighting, sight
from pantheon360.render.frame import Frame
from pantheon360.render.reproject import Reprojector


def inverse_with_fills(frame: Frame) -> Floats:
    inverse = np.where(frame.seen, sphere.inverted(frame.distance), np.float32(np.inf))
    for _ in range(32):
        inverse = np.where(np.isinf(inverse), sphere.erode(inverse, 2), inverse)
    return np.nan_to_num(inverse, posinf=0)


def change(before: Bytes, after: Bytes, seen: Sighting, where: Mask) -> tuple[float, float]:
    """The summed difference and the area summed over."""
    warped = sphere.fetch(after, seen.columns, seen.rows, cv2.INTER_CUBIC)
    areas = sphere.solid_angles(before.shape[1]) * (where & (np.abs(seen.gap) < 1))
    return float((cv2.absdiff(before, warped).mean(-1) * areas).sum()), float(areas.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--frames", type=int, default=120)
    parser.add_argument("--width", type=int, default=1024)
    options = parser.parse_args()
    cache = load_cache(options.cache)
    renderer, fade = Reprojector(cache, options.width), CrossFade(cache, options.width)
    poses = resolve_path(PathRequest(frames=options.frames), cache).poses
    frames = zip(poses, map(renderer.render, poses), strict=True)
    steps = []
    for before, after in pairwise((pose, f, inverse_with_fills(f), fade.render(pose)) for pose, f in frames):
        (pose, frame, inverse, faded), (next_pose, next_frame, next_inverse, next_faded) = before, after
        seen, anywhere = sight(inverse, pose, next_inverse, next_pose), np.ones_like(frame.seen)
        ours = [change(frame.colour, next_frame.colour, seen, where) for where in (anywhere, ~frame.seen)]
        steps.append([*ours, change(faded, next_faded, seen, anywhere)])
    whole, fills, peer = np.transpose(steps, (1, 2, 0))
    print(f"median step {np.median(whole[0] / whole[1]):.2f}, worst step {np.max(whole[0] / whole[1]):.2f}", end="")
    print(f", in fills {fills[0].sum() / fills[1].sum():.2f}; cross-fade's median {np.median(peer[0] / peer[1]):.2f}")


if __name__ == "__main__":
    main()
