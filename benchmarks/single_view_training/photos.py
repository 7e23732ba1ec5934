"""Many small photos of one generated place, each decorated anew, with the truth of every pixel."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.reconstruct.layout.single_view import ACROSS_X, FLOOR, TOP, UNDERSIDE

from ..quality.camera import Camera
from ..quality.lighting import DAYLIGHT
from ..quality.place import Label
from ..quality.tracing import Scene, compile_scene
from ..sweep_training.furnishings import any_colour
from ..sweep_training.places import varied_interior
from ..sweep_training.tours import in_harder_light
from .decor import add_fittings, find_patterns

WIDTH, TRUTH_WIDTH = 384, 256
FIRST_SEED = 21_000  # clear of the quality benchmark's and the sweep's
CLEARANCE = 0.35  # metres around the tripod
BARE = 0.15  # the share of places that have no furniture
FARTHEST = 12.0  # camera heights


class Shot(NamedTuple):
    """From a level camera that looks along Y."""

    photo: Bytes  # [WIDTH/2, WIDTH, 3]
    kinds: Bytes  # [TRUTH_WIDTH/2, TRUTH_WIDTH] see `single_view`
    log_offsets: Floats  # the same shape, float16: of each surface's plane from the camera, in camera heights
    structure: Bytes  # the same shape: 1 on walls, floors and ceilings


def shoot_place(number: int, count: int) -> list[Shot]:
    """Up to `count` photos."""
    rng = np.random.default_rng(FIRST_SEED + number)
    place = varied_interior(rng)
    patterns = find_patterns(place, rng)
    if rng.random() < BARE:
        place.solids = [each for each in place.solids if each.label != Label.OBJECT]
    add_fittings(place, patterns, rng)
    scene, labels = compile_scene(place), np.array([*(each.label for each in place.solids), Label.SKY])
    lit = [in_harder_light(scene, rng) for _ in range(3)] * 2
    # As in a quick render, with no shade in the corners.
    lit.append(scene._replace(volume=np.full((2, 2, 2, 4), rng.normal((0.7, 0, 0, 0), 0.15), np.float32)))
    bounds = np.array([each.bounds for each in place.solids])
    rooms = [each.bounds for each in place.rooms]
    building = np.array([np.min(rooms, (0, 1)), np.max(rooms, (0, 1))])
    rooms = [each for spot in place.spots for each in rooms if (spot == spot.clip(*each)).all()]
    shots: list[Shot] = []
    for low, high in rng.choice(rooms, 10 * count):
        height = rng.triangular(0.9, 1.6, 2.0)
        position = np.append(rng.uniform(low[:2] + 0.3, high[:2] - 0.3), low[2] + 0.3 + height)
        standing = bounds[(bounds[:, 1, 2] > position[2] - height + 0.1) & (bounds[:, 0, 2] < position[2] + 0.3)]
        gaps = np.linalg.norm((position - position.clip(*standing.swapaxes(0, 1)))[:, :2], axis=1)
        if gaps.min() > CLEARANCE and len(shots) < count:
            redecorated = _redecorated(lit[rng.integers(len(lit))], labels[:-1], patterns, rng)
            shots.append(_shoot(redecorated, labels, building, position, height, rng))
    return shots


def _shoot(scene: Scene, labels: Bytes, building: Floats, position: Floats, height: float, rng: Generator) -> Shot:
    """What lies outside the bounds [2, 3] of the `building` counts as a window pane."""
    pose = sphere.make_pose(sphere.LEVEL, position)
    camera = Camera(scene, WIDTH, DAYLIGHT * np.exp(rng.normal(0.8, 1)), rng)
    hits, rays = camera.measure(pose, TRUTH_WIDTH), sphere.rotate(sphere.ray_grid(TRUTH_WIDTH), sphere.LEVEL)
    exits = ((building[:, :2] - position[:2]) / rays[..., None, :2]).max(-2)
    outside = (hits.solid < 0) | (hits.distance > exits.min(-1))
    axes = np.where(outside, exits.argmin(-1), np.abs(hits.normal).argmax(-1))
    distance = np.minimum(np.where(outside, exits.min(-1), hits.distance) / height, FARTHEST)
    offsets = distance * np.take_along_axis(rays, axes[..., None], -1)[..., 0]
    kinds = np.select([axes < 2, offsets > 0, np.abs(offsets + 1) < 0.03], [ACROSS_X + axes, UNDERSIDE, FLOOR], TOP)
    structure = (labels[hits.solid] != Label.OBJECT) | (kinds == FLOOR) | outside
    log_offsets = np.log(np.abs(offsets).clip(0.05)).astype(np.float16)
    return Shot(camera.photograph(pose, 0), kinds.astype(np.uint8), log_offsets, structure.view(np.uint8))


def _redecorated(scene: Scene, labels: Bytes, patterns: list[int], rng: Generator) -> Scene:
    """`scene` with other colours, textures and gloss. What shared a material still does."""
    kinds, members = np.unique(np.column_stack([scene.materials, labels]), axis=0, return_inverse=True)
    boldness, white = rng.uniform(0.1, 0.9), rng.random() < 0.25
    for kind in kinds:
        floor = kind[7] == Label.FLOOR
        if kind[6] or rng.random() > max(boldness, 0.6 * floor):
            continue
        kind[:3] = (np.full(3, rng.uniform(0.7, 0.95)) if white and rng.random() < 0.7 else any_colour(rng)) ** 2.2
        if (choice := rng.random()) < (0.55 if floor else 0.2):
            kind[3:5] = rng.choice(patterns), rng.uniform(1, 6)
            kind[:3] = np.minimum(2 * kind[:3], 1.3)
        elif choice > 0.75:
            kind[3] = -1
        kind[5] = rng.choice([0, 0, 0, 0.02, 0.06, 0.12])
    return scene._replace(materials=np.ascontiguousarray(kinds[members, :7]))
