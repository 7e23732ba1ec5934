"""Measure flicker and popping along a cache's default path.

    python benchmarks/flicker.py CACHE [--frames N] [--width N]

Each frame is warped onto the one before by the rendered distances, and the difference is averaged by solid angle, in
8-bit levels. A pop shows as a worst step far above the median. Fills have no distance, and are warped as the
background around them. A cross-fade of the photos, warped by the same distances, is the peer.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from cross_fade import CrossFade

from pantheon360.cache.store import load_cache
from pantheon360.evaluation.warping import Warp, inverse_with_fills
from pantheon360.paths.camera_path import PathRequest
from pantheon360.paths.resolving import cuts_in, resolve_path
from pantheon360.render.reproject import Reprojector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--frames", type=int, default=120)
    parser.add_argument("--width", type=int, default=1024)
    options = parser.parse_args()
    cache = load_cache(options.cache)
    renderer, fade = Reprojector(cache, options.width), CrossFade(cache, options.width)
    path = resolve_path(PathRequest(frames=options.frames), cache)
    poses, cuts = path.poses, cuts_in(path, cache)
    frames = zip(poses, map(renderer.render, poses), strict=True)
    steps = []
    known = ((pose, f, inverse_with_fills(f.distance, f.seen), fade.render(pose)) for pose, f in frames)
    for before, after in pairwise(known):
        (pose, frame, inverse, faded), (next_pose, next_frame, next_inverse, next_faded) = before, after
        warp = Warp.by_distance(inverse, pose, next_inverse, next_pose)
        ours = [warp.change(frame.colour, next_frame.colour, where) for where in (None, ~frame.seen)]
        steps.append([*ours, warp.change(faded, next_faded)])
    whole, fills, peer = np.transpose(np.array(steps)[~cuts[1:]], (1, 2, 0))
    print(f"median step {np.median(whole[0] / whole[1]):.2f}, worst step {np.max(whole[0] / whole[1]):.2f}", end="")
    in_fills = f", in fills {fills[0].sum() / fills[1].sum():.2f}" if fills[1].any() else ""
    print(f"{in_fills}; cross-fade's median {np.median(peer[0] / peer[1]):.2f}")


if __name__ == "__main__":
    main()
