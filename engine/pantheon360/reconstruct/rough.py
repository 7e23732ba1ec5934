"""Small views, from what a reconstruction holds in memory: for its surface, and for a first look."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.cache.model import Cache, View
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.ground import stand
from pantheon360.reconstruct.pipeline import Scene, arrange
from pantheon360.reconstruct.scene import Panorama
from pantheon360.surface.fusion import fuse_surface

PHOTO_WIDTH = 1024
FIRST_LOOK_WIDTH = 256  # of its distance maps
FIRST_SURFACE_WIDTH = 128  # of those that its surface is fused from; a layout has few corners


def small_view(panorama: Panorama) -> View:
    """A measured `panorama` with a small photo. Unlike the cache's view, reading it decodes no file."""
    assert panorama.pose is not None and panorama.inverse is not None
    photo = sphere.resize(panorama.photo, min(PHOTO_WIDTH, panorama.photo.shape[1]))
    inverse, confidence, usable = panorama.inverse, panorama.confidence, panorama.usable(photo.shape[1])

    def read() -> Pixels:
        return Pixels(photo, None if usable.all() else usable, sphere.inverted(inverse), confidence)

    return View(panorama.name, panorama.pose, photo.shape[1], read, panorama.exposure, group=panorama.group)


def first_look(scene: Scene) -> Cache:
    """The placed photos with their layouts for depth. `scene` stays as it is."""
    scene = replace(scene, panoramas=list(map(_on_its_layout, scene.panoramas)))
    for number, group in scene.groups.items():
        if number not in scene.given_groups:
            stand(group, scene.camera_height)
    arrange(scene)
    views = list(map(small_view, scene.panoramas))
    surface = partial(fuse_surface, [small_view(_on_its_layout(each, FIRST_SURFACE_WIDTH)) for each in scene.panoramas])
    return Cache(views, reconstructor="layout", links=tuple(scene.links), read_surface=surface)


def _on_its_layout(panorama: Panorama, width: int = FIRST_LOOK_WIDTH) -> Panorama:
    inverse = panorama.inverse
    if inverse is None:
        assert panorama.layout and panorama.height
        inverse = panorama.layout.inverse / np.float32(panorama.height)
    return replace(panorama, inverse=sphere.resize(inverse, width, cv2.INTER_NEAREST_EXACT), confidence=None)
