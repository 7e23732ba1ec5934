"""SIFT features of a panorama, found on pinhole views that face its walls, floor and ceiling.

Seen square on, a wall or a floor changes only in size from one photo to the next, however far apart they are.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.reconstruct.upright import CUBE_VIEWS, Lines, shows_up

WIDTH = 2048  # of the panorama in which features are found
SHRINK = 0.6  # of each view, because OpenCV's SIFT starts by doubling its picture
FAINTEST = 0.0045  # contrast; a ninth of the usual, for bare walls and floors


@dataclass(frozen=True)
class Lens:
    """A set of pinhole views."""

    views: list[Floats]  # rotations [3, 3]
    degrees: float  # field of view
    size: int  # pixels, for a panorama WIDTH wide
    most: int  # features kept in each view, the largest first
    upright: bool  # whether up is known in these views


WALLS, FLOORS = CUBE_VIEWS[:4], CUBE_VIEWS[4:]
CORNERS = [sphere.look((quarter + 0.5) * np.pi / 2) for quarter in range(4)]
# Floors get a wide lens because the other photos stand far out on them.
QUICK = [Lens(WALLS, 106, 900, 1100, True), Lens(FLOORS, 136, 900, 1100, False)]
# Photos far apart share only what is small in one of them, or seen at a slant.
THOROUGH = [Lens(WALLS, 56, 900, 1200, True), Lens(WALLS, 140, 1300, 1200, True), Lens(CORNERS, 70, 800, 800, True)]


@dataclass(frozen=True)
class Features:
    rays: Floats  # [N, 3] unit, in the camera's axes; the largest features come first
    descriptors: Floats  # [N, 128] unit length
    sizes: Floats  # [N] radians; times a feature's distance, that is its size in the world
    headings: Floats  # [N, 3] level unit vectors that turn with the scene: the view's axis, or on floors the gradient
    lines: Lines
    axes: Floats  # [3, 3] see `find_axes`
    upright: bool  # whether the lines bear `axes` out

    @property
    def up(self) -> Floats:
        """[3] in the camera's axes; zero if the lines do not tell."""
        return self.axes[:, 2] * self.upright


def find_features(photo: Bytes, mask: Mask | None, lines: Lines, axes: Floats) -> Features:
    """`lines` and `axes` are the photo's own; see `upright`."""
    none = np.zeros((0, 3)), np.zeros((0, 128), np.float32), np.zeros(0), np.zeros((0, 3))
    return add_features(Features(*none, lines, axes, shows_up(lines, axes)), photo, mask, QUICK)


def add_features(known: Features, photo: Bytes, mask: Mask | None, lenses: list[Lens]) -> Features:
    """`known`, followed by what `lenses` find."""
    grey: Array = cv2.cvtColor(sphere.resize(photo, min(WIDTH, photo.shape[1])), cv2.COLOR_RGB2GRAY)
    usable = sphere.erode(sphere.resize_mask(mask, 512), 2)
    found = [_on_view(grey, known.axes @ sphere.LEVEL @ view, lens) for lens in lenses for view in lens.views]
    rays, descriptors, sizes, headings = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-sizes, kind="stable")
    order = order[sphere.look_up(usable, rays[order])]
    descriptors = sphere.normalized(descriptors[order].astype(np.float32))
    return replace(
        known,
        rays=np.vstack([known.rays, rays[order]]),
        descriptors=np.vstack([known.descriptors, descriptors]),
        sizes=np.append(known.sizes, sizes[order]),
        headings=np.vstack([known.headings, headings[order]]),
    )


def _on_view(grey: Bytes, view: Floats, lens: Lens) -> tuple[Floats, Floats, Floats, Floats]:
    """The rays, descriptors, sizes and headings of `Features`."""
    # A small photo is enlarged less, since it has no finer detail.
    size, field_of_view = round(lens.size * min(1, 2 * grey.shape[1] / WIDTH)), np.radians(lens.degrees)
    image = sphere.sample(grey, sphere.rotate(sphere.perspective_rays(size, field_of_view), view), cv2.INTER_CUBIC)
    size = round(size * SHRINK)
    image = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(contrastThreshold=FAINTEST, enable_precise_upscale=True)
    found = sift.detect(image)
    if lens.upright:
        found = list(
            {each.pt: cv2.KeyPoint(each.pt[0], each.pt[1], each.size, 0, octave=each.octave) for each in found}.values()
        )
    found, descriptors = sift.compute(image, sorted(found, key=lambda each: -each.size)[: lens.most])
    table = np.array([(*each.pt, each.size, np.radians(each.angle)) for each in found]).reshape(-1, 4)
    rays = sphere.rotate(sphere.perspective_to_rays(table[:, :2] + 0.5, size, field_of_view), view)
    sizes = table[:, 2] * (2 * np.tan(field_of_view / 2) / size) * (rays @ -view[:, 2])
    gradients = np.column_stack([np.cos(table[:, 3]), -np.sin(table[:, 3])]) @ view[:, :2].T
    headings = np.broadcast_to(-view[:, 2], rays.shape) if lens.upright else gradients
    # Square roots, as in RootSIFT, keep one strong edge from deciding a match.
    return rays, np.sqrt(descriptors) if found else np.zeros((0, 128)), sizes, headings
