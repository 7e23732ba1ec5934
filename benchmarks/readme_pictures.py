"""Makes the README's pictures of the demo: a flat view beside a virtual tour's cross-fade, and the floor plan.

python -m benchmarks.readme_pictures docs/images
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import pantheon360 as engine
from pantheon360 import sphere
from pantheon360.cache.model import Cache
from pantheon360.paths.resolving import resolve_path
from pantheon360.render.reproject import Reprojector

from .cross_fade import CrossFade

WIDTH, HEIGHT, FOV = 480, 320, 90  # pixels, pixels, degrees
FRAMES, FRAME_MILLISECONDS = 48, 100
PLAN_SIZE = 1000  # pixels
PITCH = np.radians(-8)


def write_flat_view(cache: Cache, file: Path) -> None:
    """An animation of the walk from the first photo to the last."""
    renderer, fade = Reprojector(cache, engine.Camera("flat", WIDTH, HEIGHT, fov=FOV)), CrossFade(cache, 4 * WIDTH)
    margin = (WIDTH - HEIGHT) // 2
    fade.rays = sphere.perspective_rays(WIDTH, np.radians(FOV))[margin:-margin]
    tilt, pictures = sphere.make_pose(sphere.look(0, PITCH), np.zeros(3)), []
    for pose in resolve_path(engine.PathRequest(frames=FRAMES), cache).poses @ tilt:
        pictures.append(Image.fromarray(np.hstack([fade.render(pose), renderer.render(pose).colour])))
        for left, label in ((8, "Cross-fade"), (WIDTH + 8, "Pantheon360")):
            ImageDraw.Draw(pictures[-1]).text((left, 6), label, font_size=18, stroke_width=2, stroke_fill="black")
    pictures[0].save(file, save_all=True, append_images=pictures[1:], duration=FRAME_MILLISECONDS, quality=65, kmax=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="the demo's cache, if it is built already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache, plan = options.cache or Path(scratch, "cache"), Path(scratch, "plan.png")
        if not options.cache:
            engine.make_cache(engine.Capture([engine.DEMO_PHOTOS]), cache)
        engine.export_cache(cache, plan)
        with Image.open(plan) as picture:
            picture.thumbnail((PLAN_SIZE, PLAN_SIZE))
            picture.save(options.folder / "demo-plan.webp", quality=85)
        write_flat_view(engine.load_cache(cache), options.folder / "demo-flat.webp")


if __name__ == "__main__":
    main()
