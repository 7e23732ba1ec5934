"""Steady a generated walk that sways in position only, and measure the shake and the damage.

    python -m benchmarks.sway FOLDER [--scene home:1] [--sway 0.15] [--hertz 1.5 4]

The sway has five equal waves, and its largest excursion is the given share of the median distance. Walls and ceilings
are papered, since optical flow cannot measure the shake of a bare one. Pictures are compared with true views along the
path that the stabiliser meant, so tears and smears show as `broken`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from pantheon360 import sphere, stabilize
from pantheon360.arrays import Floats
from pantheon360.choices import DEFAULT_SMOOTHING
from pantheon360.events import SILENT
from pantheon360.footage.odometry import follow_camera
from pantheon360.media.video.read import open_video
from pantheon360.media.video.write import writing_video

from .quality import textures
from .quality.camera import Camera
from .quality.place import STRUCTURE, Place
from .quality.scenes import make_place
from .quality.scores import Alignment, compare
from .quality.tracing import compile_scene
from .shake import grey_frames, shake

FPS, FRAMES, WIDTH = 30, 60, 1024
SPEED = 0.6  # metres a second


def papered(place: Place) -> Place:
    paper = place.textured(textures.mottled(np.random.default_rng(0), (0.7, 0.68, 0.62), 0.18, 1.1), 5)
    solids = [replace(solid, material=paper) if solid.label in STRUCTURE else solid for solid in place.solids]
    return replace(place, solids=solids)


def swaying_walk(camera: Camera, start: Floats, towards: Floats, sway: float, band: Floats, seed: int) -> Floats:
    """Poses [FRAMES, 4, 4] of a walk that is centred on `start` [3]."""
    rng, seconds = np.random.default_rng(seed), np.arange(FRAMES) / FPS
    line = start + SPEED * (seconds - seconds.mean())[:, None] * sphere.normalized(towards - start)
    distance = camera.measure(sphere.make_pose(sphere.LEVEL, start), 128).distance
    depth = np.quantile(
        np.where(distance > 0, distance, np.inf),
        0.5,
        weights=sphere.solid_angles(128) + 0 * distance,
        method="inverted_cdf",
    )
    hertz = np.geomspace(*band, 5)[:, None, None]
    offsets = np.sin(2 * np.pi * (hertz * seconds[:, None] + rng.random((5, 1, 3)))).sum(0)
    return sphere.make_pose(sphere.LEVEL, line + offsets * sway * depth / np.linalg.norm(offsets, axis=1).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps shaky.mp4 and steady.mp4")
    parser.add_argument("--scene", default="home:1", help="KIND:SEED")
    parser.add_argument("--sway", type=float, default=0.15)
    parser.add_argument("--hertz", type=float, nargs=2, default=(1.5, 4), help="the slowest and fastest wave")
    options = parser.parse_args()
    kind, seed = options.scene.split(":")
    place = papered(make_place(kind, int(seed)))
    camera = Camera(compile_scene(place), WIDTH, 1.0, np.random.default_rng(0))
    poses = swaying_walk(camera, place.spots[0], place.spots[1], options.sway, options.hertz, int(seed))
    shaky, steady = options.folder / "shaky.mp4", options.folder / "steady.mp4"
    options.folder.mkdir(parents=True, exist_ok=True)
    with writing_video(shaky, WIDTH, FPS, overwrite=True, quality="high") as video:
        for pose in poses:
            video.write(camera.photograph(pose, 0, flawless=True))
    stabilize(shaky, steady, overwrite=True)

    followed, result = follow_camera(open_video(shaky), SILENT), open_video(steady)
    meant = Alignment.fit(followed.poses, poses)(followed.smoothed(DEFAULT_SMOOTHING))
    pairs = zip(map(result.colour, result.frames()), meant, strict=True)
    psnr, _, _, broken = np.transpose([compare(made, camera.photograph(pose, 0, True)) for made, pose in pairs])
    before, after = (shake(grey_frames(path)) for path in (shaky, steady))
    print(f"shake {before:.2f} to {after:.3f} px, {before / after:.1f} times steadier", end="; ")
    print(f"PSNR {psnr.mean():.1f} dB; broken {broken.mean():.2f}%, at worst {broken.max():.2f}%")


if __name__ == "__main__":
    main()
