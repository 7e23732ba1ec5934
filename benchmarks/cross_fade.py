"""What a virtual tour shows between two photos, and an animation of it beside our frames.

python benchmarks/cross_fade.py CACHE docs/images/before-after.webp
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.cache.store import load_cache
from pantheon360.paths.camera_path import PathRequest
from pantheon360.paths.resolving import resolve_path
from pantheon360.render.reproject import Reprojector

WIDTH = 1536
VIEW = 400  # pixels


class CrossFade:
    """The two nearest photos, turned to the camera's heading and mixed by nearness."""

    def __init__(self, cache: Cache, width: int) -> None:
        self.poses = np.array([view.pose for view in cache.photos])
        self.photos = [sphere.resize(view.read().photo, width) for view in cache.photos]
        self.rays = sphere.ray_grid(width)

    def render(self, pose: Floats) -> Bytes:
        gaps = np.linalg.norm(self.poses[:, :3, 3] - pose[:3, 3], axis=1) + 1e-9
        nearest = np.argsort(gaps)[:2]
        turned = [
            sphere.sample(self.photos[each], sphere.rotate(self.rays, sphere.relative(pose, self.poses[each])[:3, :3]))
            for each in nearest
        ]
        return np.average(turned, 0, 1 / gaps[nearest]).round().astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--yaw", type=float, default=10, help="degrees to the right of the first photo's centre")
    options = parser.parse_args()
    cache = load_cache(options.cache)
    renderer, fade = Reprojector(cache, WIDTH), CrossFade(cache, WIDTH)
    rays = sphere.rotate(
        sphere.perspective_rays(VIEW, np.radians(95))[50:-50], sphere.look(np.radians(options.yaw), -0.1)
    )
    pictures = []
    for pose in resolve_path(PathRequest(frames=30), cache).poses:
        views = [sphere.sample(panorama, rays) for panorama in (fade.render(pose), renderer.render(pose).colour)]
        pictures.append(Image.fromarray(np.hstack(views)))
        for left, label in ((8, "Cross-fade"), (VIEW + 8, "Pantheon360")):
            ImageDraw.Draw(pictures[-1]).text((left, 6), label, font_size=18, stroke_width=2, stroke_fill="black")
    pictures[0].save(
        options.output,
        save_all=True,
        append_images=pictures[1:] + pictures[-2:0:-1],
        duration=80,
        quality=65,
        kmin=0,
        kmax=1,
    )


if __name__ == "__main__":
    main()
