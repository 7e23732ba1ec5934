"""Photographs the demo's two rooms.

python -m benchmarks.demo_scene engine/pantheon360/demo_scene
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from pantheon360 import sphere

from .quality import textures
from .quality.camera import Camera
from .quality.floor_plans import Doorway, Room
from .quality.interiors import Interior
from .quality.lighting import DAYLIGHT
from .quality.place import Place
from .quality.tracing import compile_scene

SEED, WIDTH, CAMERA_HEIGHT = 3, 2048, 1.6
SPOTS = [(1.9, 1.9), (3.7, 2.3), (5.7, 2.4), (7.2, 2.0)]  # metres
HEADINGS = np.radians([90, 200, 340, 130])  # to the right of +Y; the first photo faces the doorway


def make_place() -> Place:
    """A living room and a kitchen, with a straight view through the doorway between them."""
    rng, place = np.random.default_rng(SEED), Place(CAMERA_HEIGHT)
    place.textured(textures.mottled(rng, (0.5,) * 3, 0.06, 1.3))  # the ray caster takes texture 0 for its stains
    living, kitchen = Room(np.array([[0, 0], [4.8, 4.4]]), "living"), Room(np.array([[4.8, 0], [9, 4.4]]), "kitchen")
    for number, spot in enumerate(SPOTS):
        place.add_spot(np.array([*spot, CAMERA_HEIGHT]), number - 1 if number else None)
    doorway = Doorway((living, kitchen), np.array([4.8, 2.35]), 1, 1.4)
    Interior(place, [living, kitchen], [doorway], rng, office=False).build()
    return place


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, place = parser.parse_args().folder, make_place()
    camera = Camera(compile_scene(place), WIDTH, DAYLIGHT, np.random.default_rng(SEED))
    for number, (spot, heading) in enumerate(zip(place.spots, HEADINGS, strict=True)):
        photo = camera.photograph(sphere.make_pose(sphere.LEVEL @ sphere.look(heading, 0), spot), 0, flawless=True)
        Image.fromarray(photo).save(folder / f"{number:02}.jpg", quality=85, optimize=True)


if __name__ == "__main__":
    main()
