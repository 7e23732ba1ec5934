"""Flat views cut from a sphere, for what cannot be drawn through a pinhole: loose points and a network's pictures."""

import cv2

from pantheon360 import sphere
from pantheon360.arrays import Bytes
from pantheon360.kernels.backend import Backend
from pantheon360.media.camera import Camera
from pantheon360.render.drawing import Drawing


def cut_picture(panorama: Bytes, camera: Camera) -> Bytes:
    """What a mono `camera` sees of `panorama` [h, w, 3], without aliasing."""
    panorama = sphere.resize(panorama, min(camera.sphere_width, panorama.shape[1]))
    if not camera.flat and panorama.shape[1] == camera.width:
        return panorama
    return sphere.sample(panorama, camera.rays(), cv2.INTER_CUBIC)  # which, unlike resizing, crosses the seam


def cut_drawing(panorama: Drawing, camera: Camera, backend: Backend) -> Drawing:
    """A flat view of a sphere's drawing. Both are with the backend."""
    place = sphere.rays_to_pixels(camera.rays(), panorama.coverage.shape[1])
    maps = panorama.fetched(backend).maps
    colour, inverse, coverage = (sphere.fetch(each, *place, cv2.INTER_NEAREST) for each in maps)
    return Drawing(*backend.put((colour, inverse * camera.ray_lengths(), coverage)))
