"""SIFT features of a panorama, found on pinhole views that face its walls, floor and ceiling.

Seen square on, a wall or a floor changes only in size from one photo to the next, however far apart they are. A view's
pyramid is foveated: each octave has half the resolution of the last and twice its field. So it holds both what is small
and far ahead, and what is near and seen at a slant.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.kernels.jit import HALF, ONE, along, f32, kernel, project
from pantheon360.reconstruct.poses import sift
from pantheon360.reconstruct.shapes import log_levels
from pantheon360.reconstruct.upright import CUBE_VIEWS, Lines, shows_up

WIDTH = 2048  # of the panorama in which features are found
MOST_ZOOM = 2.6  # a view's resolution over the photo's
CLEAR = 6.0  # grey levels of contrast
COLOUR_WIDTH, COLOUR_LEVELS = 768, 5  # of the pyramid in which the colour around a feature is read
SMALLEST = 16  # pixels from an octave's centre to its edge


@dataclass(frozen=True)
class Lens:
    """A set of pinhole views."""

    views: list[Floats]  # rotations [3, 3]
    focal: float  # pixels, in the finest octave
    reach: tuple[int, int]  # the most pixels from an octave's centre to its side, and to its top
    widest: float  # the tangent of half the widest field of view
    most: int  # features kept in each octave
    upright: bool  # whether up is known in these views


LENSES = [
    Lens(CUBE_VIEWS[:4], 720, (448, 288), 2.75, 600, True),
    Lens([sphere.look((quarter + 0.5) * np.pi / 2) for quarter in range(4)], 570, (352, 256), 0.8, 350, True),
    # Floors get a wide lens because the other photos stand far out on them.
    Lens(CUBE_VIEWS[4:], 180, (448, 448), 2.5, 600, False),
]


@dataclass(frozen=True)
class Features:
    rays: Floats  # [N, 3] unit, in the camera's axes; the largest features come first
    descriptors: Floats  # [N, 128] unit length
    sizes: Floats  # [N] radians; times a feature's distance, that is its size in the world
    headings: Floats  # [N, 3] level unit vectors that turn with the scene: the view's axis, or on floors the gradient
    flat: Mask  # [N] described as lying on a floor or a ceiling
    lines: Lines
    axes: Floats  # [3, 3] see `find_axes`
    upright: bool  # whether the lines bear `axes` out
    colours: Floats  # [N, 3] around each; see `log_levels`

    @property
    def up(self) -> Floats:
        """[3] in the camera's axes; zero if the lines do not tell."""
        return self.axes[:, 2] * self.upright


def find_features(photo: Bytes, mask: Mask | None, lines: Lines, axes: Floats) -> Features:
    """`lines` and `axes` are the photo's own; see `upright`."""
    grey: Array = cv2.cvtColor(sphere.resize(photo, min(WIDTH, photo.shape[1])).astype(np.float32), cv2.COLOR_RGB2GRAY)
    usable = sphere.erode(sphere.resize_mask(mask, 512), 2)
    found = [
        _in_octave(stack, focal, view, lens, usable)
        for lens in LENSES
        for view in axes @ sphere.LEVEL @ np.array(lens.views)
        for stack, focal in _octaves(grey, view, lens)
    ]
    rays, descriptors, sizes, headings, flat = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-sizes, kind="stable")
    rays, descriptors, sizes, headings, flat = (each[order] for each in (rays, descriptors, sizes, headings, flat))
    colours = _colours_around(photo, rays, sizes)
    return Features(rays, descriptors, sizes, headings, flat, lines, axes, shows_up(lines, axes), colours)


def _colours_around(photo: Bytes, rays: Floats, sizes: Floats) -> Floats:
    """[N, 3], each blurred by about its feature's size."""
    picture, colours = log_levels(sphere.resize(photo, COLOUR_WIDTH)), np.zeros((len(rays), 3), np.float32)
    levels = np.rint(np.log2(sizes * COLOUR_WIDTH / (2 * np.pi))).clip(0, COLOUR_LEVELS - 1)
    for level in range(COLOUR_LEVELS):
        colours[levels == level] = sphere.look_up(sphere.blur(picture, 1.0), rays[levels == level])
        picture = sphere.resize(picture, picture.shape[1] // 2)
    return colours


def _octaves(grey: Floats, view: Floats, lens: Lens) -> Iterator[tuple[Floats, float]]:
    """Each octave's scale space and focal length. Its middle pixel looks along the view's axis."""
    focal = min(lens.focal, MOST_ZOOM * max(grey.shape[1], 128) / (2 * np.pi))
    inner = np.zeros((1, 1), np.float32)
    while (reach := np.minimum(lens.reach, int(lens.widest * focal)) // 2 * 2).min() >= SMALLEST:
        margins = (2 * reach[::-1] + 1 - inner.shape) // 2
        if margins.max() > 0:
            maps = np.empty((2, *(2 * reach[::-1] + 1)), np.float32)
            _pinhole_maps(view.astype(np.float32), f32(focal), f32(grey.shape[1]), maps)
            foot = sift.blurred(sphere.fetch(grey, *maps), np.sqrt(sift.SIGMA**2 - 0.5))
            # The middle would alias, so it comes from the finer octave.
            if inner.size > 1:
                _middle(foot, inner.shape)[:] = _middle(inner, foot.shape)
        else:
            foot = _middle(inner, tuple(2 * reach[::-1] + 1))
        stack = sift.scale_space(foot)
        yield stack, focal
        inner, focal = stack[sift.LEVELS, ::2, ::2], focal / 2


def _middle(image: Floats, shape: tuple[int, ...]) -> Floats:
    top, left = (np.subtract(image.shape, shape) // 2).clip(0)
    return image[top : top + shape[0], left : left + shape[1]]


def _in_octave(
    stack: Floats, focal: float, view: Floats, lens: Lens, usable: Mask
) -> tuple[Floats, Floats, Floats, Floats, Mask]:
    """The columns of `Features`."""
    points = sift.detect(stack)
    x, y = ((points[:, :2] - (np.array(stack.shape[:0:-1]) - 1) / 2) / focal).T
    rays = sphere.normalized(np.column_stack([x, -y, -np.ones_like(x)])) @ view.T
    # Faint features on bare surfaces must not lose to clutter, so contrast counts only so far, and size counts too.
    order = np.argsort(-(2 * np.log2(np.minimum(points[:, 3], CLEAR)) + points[:, 2]), kind="stable")
    kept = order[sphere.look_up(usable, rays[order])][: lens.most]
    points, rays = points[kept], rays[kept]
    descriptors, angles = sift.describe(stack, points, lens.upright)
    sizes = 2 * sift.SIGMA * 2 ** (points[:, 2] / sift.LEVELS) / focal * (rays @ -view[:, 2])
    gradients = np.column_stack([np.cos(angles), -np.sin(angles)]) @ view[:, :2].T
    headings = np.broadcast_to(-view[:, 2], rays.shape) if lens.upright else gradients
    return rays, descriptors, sizes, headings, np.full(len(rays), not lens.upright)


@kernel
def _pinhole_maps(view: Floats, focal: float, width: float, maps: Floats) -> None:
    """Fill `maps` [2, h, w] with the panorama's column and row under each pixel of a view."""
    right, up = (view[0, 0], view[1, 0], view[2, 0]), (view[0, 1], view[1, 1], view[2, 1])
    ahead, (height, length) = (-view[0, 2], -view[1, 2], -view[2, 2]), maps.shape[1:]
    for y in range(height):
        start = along(along(ahead, up, f32(height // 2 - y) / focal), right, f32(-(length // 2)) / focal)
        for x in range(length):
            u, v = project(along(start, right, f32(x) * (ONE / focal)))
            maps[0, y, x], maps[1, y, x] = u * width - HALF, v * width * HALF - HALF
