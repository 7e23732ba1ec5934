"""A generated tour as stereo meets one: flawed photos, poses a little off, rough layouts and few points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.geometry.visibility import sight
from pantheon360.reconstruct.layout import Layout, estimate_layout
from pantheon360.reconstruct.layout.single_view import KINDS, MEANS, OUTPUTS, STRUCTURE, SingleView
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.orientation import cornerness

from ..quality.camera import Camera
from ..quality.lighting import DAYLIGHT
from ..quality.place import Place
from ..quality.tracing import Scene, compile_scene
from .places import varied_interior

WIDTH, TRUTH_WIDTH = 1024, 512
FIRST_SEED = 10_003  # clear of the quality benchmark's


@dataclass
class Tour:
    panoramas: list[Panorama]
    truths: list[Floats]  # [h, w] inverse distances in 1/m


def make_tour(number: int, most: int | None = None, build: Callable[[Generator], Place] = varied_interior) -> Tour:
    """It has at `most` that many photos."""
    rng = np.random.default_rng(FIRST_SEED + number)
    place, sloppiness = build(rng), rng.uniform(0.2, 1)
    scene, outdoors = in_harder_light(compile_scene(place), rng), not place.rooms
    camera = Camera(scene, WIDTH, rng.uniform(0.7, 1.5) if outdoors else DAYLIGHT * rng.uniform(1, 6), rng)
    turns = Rotation.from_euler("zxy", rng.normal(0, (9, 0.015, 0.015), (len(place.spots), 3))).as_matrix()
    poses = [sphere.make_pose(turn @ sphere.LEVEL, spot) for turn, spot in zip(turns, place.spots, strict=True)][:most]
    truths = [sphere.inverted(camera.measure(pose, TRUTH_WIDTH).distance) for pose in poses]
    panoramas, look = [], rng.uniform((0.75, 0.8, -0.2), (1.25, 1.5, 0.4))
    for view, pose in enumerate(poses):
        camera.scene = _with_sheen(scene, sloppiness, rng)
        photo = _as_shot(camera.photograph(pose, view), *look, sloppiness, rng)
        axes = pose[:3, :3].T @ Rotation.from_rotvec(rng.normal(0, 0.003, 3)).as_matrix()
        solved = sphere.make_pose(
            pose[:3, :3] @ Rotation.from_rotvec(rng.normal(0, 0.002 * sloppiness, 3)).as_matrix(),
            pose[:3, 3] + rng.normal(0, 0.015 * sloppiness, 3) * (1, 1, 0.3),
        )
        height = place.camera_height * rng.normal(1, 0.008)
        panoramas.append(Panorama(str(view), photo, None, solved, height=height, axes=axes))
    _match_features(panoramas, poses, truths, rng)
    add_changes(panoramas, number)
    for panorama in panoramas:
        panorama.layout = _misled(estimate_layout(panorama.photo, None, None, panorama.axes, outdoors), rng)
    return Tour(panoramas, truths)


def add_changes(panoramas: list[Panorama], seed: int) -> None:
    """Paint on what one photo alone shows, such as a passer-by or a screen's picture. It is to lie on what it hides."""
    rng = np.random.default_rng(seed)
    for panorama in panoramas:
        for _ in range(rng.poisson(1.2)):
            shape, size = np.zeros(panorama.photo.shape[:2], np.uint8), rng.uniform((10, 25), (50, 80)).astype(int)
            centre = (rng.uniform((0, 0.45), (1, 0.58)) * shape.shape[::-1]).astype(int)
            if rng.random() < 0.5:
                cv2.ellipse(shape, centre.tolist(), size.tolist(), 0, 0, 360, 1, -1)
            else:
                cv2.rectangle(shape, (centre - size[::-1] // 2).tolist(), (centre + size[::-1] // 2).tolist(), 1, -1)
            colour = rng.uniform(0, 1, 3) ** rng.uniform(0.2, 2) * rng.uniform(40, 255)
            paint = cv2.convertScaleAbs(colour * np.exp(rng.exponential(0.15) * _smooth_noise(rng, 24, 1)))
            panorama.photo[shape > 0] = paint[shape > 0]


def _misled(layout: Layout, rng: Generator) -> Layout:
    """The single-view network learned from places like these, and errs more in real ones."""
    if not layout.single_view:
        return layout
    noise, deviations = _smooth_noise(rng, 8, OUTPUTS), np.zeros(OUTPUTS, np.float32)
    deviations[KINDS], deviations[MEANS], deviations[STRUCTURE] = 0.7, 0.08, 0.7
    errors = noise[::8, ::8] * deviations * np.float32(rng.uniform(0, 2))
    return replace(layout, single_view=SingleView(layout.single_view.outputs + errors))


def in_harder_light(scene: Scene, rng: Generator) -> Scene:
    """`scene` with deeper shadows, and with light from one side as from a window."""
    volume = scene.volume.copy()
    volume[..., 0] *= (volume[..., 0] / 0.5).clip(0.2, 1) ** rng.uniform(0, 1.5)
    volume[..., 1:] += volume[..., :1] * rng.normal((0, 0, 0.3), 0.6).astype(np.float32)
    return scene._replace(volume=volume)


def _with_sheen(scene: Scene, sloppiness: float, rng: Generator) -> Scene:
    """`scene` as from one more side: no real surface is equally bright in all directions."""
    materials, small = scene.materials.copy(), scene.solids[:, 3:6].max(1) < 0.8
    materials[small, :3] *= np.exp(rng.normal(0, 0.25 * sloppiness, (small.sum(), 1)))
    return scene._replace(materials=materials)


def _smooth_noise(rng: Generator, cells: int, channels: int) -> Floats:
    noise = sphere.blur(rng.normal(0, 1, (2 * cells, 4 * cells, channels)).astype(np.float32), 1.5)
    return sphere.resize(noise / noise.std(), WIDTH, cv2.INTER_LINEAR).reshape(WIDTH // 2, WIDTH, channels)


def _as_shot(photo: Bytes, gain: float, gamma: float, evening: float, sloppiness: float, rng: Generator) -> Bytes:
    """`photo` with stitching that bends it, flare, local tone mapping by `evening`, clipped highlights and softness."""
    rows, columns = np.mgrid[: WIDTH // 2, :WIDTH].astype(np.float32)
    bend = _smooth_noise(rng, 8, 2) * np.float32(0.6 * sloppiness)
    colour = sphere.fetch(photo, columns + bend[..., 0], rows + bend[..., 1], cv2.INTER_CUBIC) / np.float32(255)
    light = 0.05 * _smooth_noise(rng, 5, 1) + 0.015 * _smooth_noise(rng, 5, 3) + 0.015 * _smooth_noise(rng, 24, 1)
    around = sphere.resize(sphere.blur(sphere.resize(colour, 128), 5), WIDTH, cv2.INTER_LINEAR).mean(-1, keepdims=True)
    light -= max(evening, 0) * np.log(around / around.mean()) / (0.4 + sloppiness)
    colour = gain * colour ** (gamma * rng.normal(1, 0.06)) * np.exp(light * (0.4 + sloppiness))
    return cv2.convertScaleAbs(sphere.blur(255 * colour.astype(np.float32), rng.uniform(0.2, 0.8)))


def _match_features(panoramas: list[Panorama], poses: list[Floats], truths: list[Floats], rng: Generator) -> None:
    """Stands in for feature matching: some corners that two photos see from like angles, a few of them wrong."""
    rays, rate = sphere.ray_grid(TRUTH_WIDTH), rng.uniform(0.005, 0.04)
    corners = [cornerness(sphere.resize(each.photo, TRUTH_WIDTH)) & (rays[..., 1] > -0.85) for each in panoramas]
    for view, own in enumerate(panoramas):
        for other, theirs in enumerate(panoramas[:view]):
            seen = sight(truths[view], poses[view], truths[other], poses[other])
            shared = corners[view] & (np.abs(seen.gap) < 1) & (truths[view] > 0)
            points = sphere.to_world(rays[shared] / truths[view][shared, None], poses[view])
            ways = [sphere.normalized(points - poses[each][:3, 3]) for each in (view, other)]
            points = points[rng.random(len(points)) < rate * (ways[0] * ways[1]).sum(1).clip(0) ** 4]
            if len(points) >= 10:
                errors = rng.normal(0, np.where(rng.random(len(points)) < 0.05, 0.4, 0.015))
                points = poses[view][:3, 3] + (points - poses[view][:3, 3]) * np.exp(errors)[:, None]
                for each, pose, partner in ((own, poses[view], theirs), (theirs, poses[other], own)):
                    each.points = np.vstack([each.points, sphere.to_camera(points, pose)])
                    each.linked.add(partner)
