"""Tiny jobs that between them call every kernel, so that running them compiles it.

As a program, this runs those that standard input names, and answers each with a line.
"""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from queue import SimpleQueue

import numpy as np

from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.cache.points import view_points
from pantheon360.events import SILENT
from pantheon360.export.textured import textured
from pantheon360.footage.warping import warp
from pantheon360.jobs.reconstruct import DEMO_PHOTOS
from pantheon360.kernels.backend import CPU
from pantheon360.media import images
from pantheon360.media.camera import Camera
from pantheon360.parent import watch_parent
from pantheon360.pixels import Pixels
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.scene import DEFAULT_CAMERA_HEIGHT, Panorama
from pantheon360.reconstruct.stereo.model import label_planes
from pantheon360.reconstruct.stereo.pyramid import Level
from pantheon360.render.eyes import stereo_pair
from pantheon360.render.frame import Frame
from pantheon360.render.planes import make_planes
from pantheon360.render.reproject import Reprojector
from pantheon360.render.scaffold import Scaffold
from pantheon360.surface.fusion import fuse_surface

WIDTH = 256
POSES = sphere.make_pose(sphere.LEVEL, np.array([[0, 0, DEFAULT_CAMERA_HEIGHT], [0.5, 0, DEFAULT_CAMERA_HEIGHT]]))


def _surveyed(width: int) -> pipeline.Scene:
    files = sorted(DEMO_PHOTOS.glob("*.jpg"))[:2]
    photos = [
        Panorama(file.name, sphere.resize(images.read_colour(file)[0], width), None, width=width) for file in files
    ]
    scene = pipeline.Scene(photos, DEFAULT_CAMERA_HEIGHT, SILENT)
    pipeline.survey(scene)
    return scene


def _pixels() -> Pixels:
    """A floor under a dome, with a tripod masked."""
    rise, random = sphere.ray_grid(WIDTH)[..., 1], np.random.default_rng(0)
    distance = 1 / np.maximum(-rise / DEFAULT_CAMERA_HEIGHT, 0.2)
    return Pixels(random.integers(0, 256, (*rise.shape, 3), np.uint8), rise > -0.95, distance, np.ones_like(distance))


def _cache() -> Cache:
    return Cache([View(str(number), pose, WIDTH, _pixels) for number, pose in enumerate(POSES)])


def poses() -> None:
    pipeline.place(_surveyed(4 * WIDTH))


def _posed() -> pipeline.Scene:
    scene = _surveyed(WIDTH)
    for panorama, pose in zip(scene.panoramas, POSES, strict=True):
        panorama.pose, panorama.height = pose, DEFAULT_CAMERA_HEIGHT
    return scene


def depth() -> None:
    pipeline.measure(_posed())


def outdoor_depth() -> None:
    level = Level(_posed().panoramas)
    level.start(WIDTH)
    label_planes(level)


def frames() -> None:
    Reprojector(_cache(), 2 * WIDTH).render(POSES.mean(0))  # finer than the maps, so that outlines are softened


def fills() -> None:
    """What `frames` needs before and after its longest kernels, so that another core can take it."""
    pixels = _pixels()
    assert pixels.mask is not None and pixels.distance is not None
    make_planes(pixels, sphere.LEVEL[2], CPU)
    stereo_pair(Frame(pixels.photo, pixels.mask, pixels.distance), Camera("stereo", WIDTH, WIDTH))
    warp(pixels.photo, sphere.inverted(pixels.distance), sphere.relative(*POSES))


def surface() -> None:
    cache = _cache()
    textured(cache, fuse_surface(cache.views), {}, 10_000, 1024)


def points() -> None:
    cloud = view_points(_cache().views[0], _pixels(), 1000)
    Scaffold(Cache([], cloud), WIDTH).render(POSES[0])


def other_views() -> None:
    cache = _cache()
    both = Cache(cache.views, view_points(cache.views[0], _pixels(), 1000))
    Reprojector(both, Camera("flat", WIDTH // 4, WIDTH // 4)).render(POSES.mean(0))


REHEARSALS: dict[str, Callable[[], None]] = {
    each.__name__: each for each in (poses, depth, frames, fills, surface, outdoor_depth, points, other_views)
}

if __name__ == "__main__":
    names: SimpleQueue[bytes] = SimpleQueue()
    watch_parent(names.put)
    while True:
        with redirect_stdout(sys.stderr):
            REHEARSALS[names.get().decode().strip()]()
        print(flush=True)
