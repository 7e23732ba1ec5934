"""A view made ready to be drawn at one output width."""

from dataclasses import dataclass

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.depth_edges import DepthSteps
from pantheon360.kernels.backend import Backend, DeviceArray
from pantheon360.pixels import Pixels
from pantheon360.render.fill import fill_image
from pantheon360.render.patches import make_patches

MAX_LAYERS = 4  # only the nearest views are drawn, so a frame costs the same however many there are
# The photo is kept at widths a factor of √2 apart around the output's, so that a surface is read at about the
# size at which it is shown: with all the photo's detail from near, and without aliasing from afar.
LEVELS = 7
OUTPUT_LEVEL = 3
MARGIN = 2  # pixels around each level, for the bicubic filter
FILL_MARGIN = 32  # rows
MAX_GEOMETRY_WIDTH = 4096
LEAST_CONFIDENCE = 0.04  # trust under this marks pixels that are better filled than shown
EDGE, DEEP_EDGE = 0.02, 0.3  # shares by which inverse distance jumps
# Trust in the pixels on either side of a depth edge, which mix the colours of both.
ON_EDGE, BEHIND_EDGE = 0.15, 0.1
# From this slant on, as a tangent, a surface is mostly a ramp across a depth edge, and from the side a sail.
EDGE_ON, EDGE_ON_TRUST = 8, 0.01
RIM_OPACITY = 0.6  # which smooths outlines


@dataclass(frozen=True)
class Source:
    patches: DeviceArray  # [4, 3, N] see `make_patches`
    texels: DeviceArray  # [T] int32: every level's padded rows of red, green, blue and trust bytes
    levels: Ints  # [2, LEVELS] int32: each level's first texel and its width, smallest first
    opacity: DeviceArray  # [h, w] uint8: how fully each point hides what other photos show behind it, 0 to 255
    mean_inverse: float  # 1/m: how near the scene is


def prepare_source(pixels: Pixels, width: int, backend: Backend) -> Source:
    assert pixels.distance is not None
    geometry_width = min(pixels.distance.shape[1], 2 * width, MAX_GEOMETRY_WIDTH)
    distance = sphere.resize(pixels.distance, geometry_width, cv2.INTER_NEAREST_EXACT)
    inverse, usable = sphere.inverted(distance), sphere.resize_mask(pixels.mask, geometry_width)
    trust, opacity = _trust(pixels.confidence, inverse, usable)

    widths = [2 * max(2, round(width * 2 ** ((level - OUTPUT_LEVEL) / 2) / 2)) for level in range(LEVELS)]
    widths = [min(each, pixels.photo.shape[1]) for each in widths]
    photo = sphere.halved_towards(_without_masked(pixels), widths[-1])
    images: dict[int, Bytes] = {}
    for each in sorted(set(widths), reverse=True):
        # Halving is quick and, unlike a chain of uneven steps, loses nothing.
        images[each] = sphere.resize(images.get(2 * each, photo), each)
    sizes = [(each // 2 + 2 * MARGIN) * (each + 2 * MARGIN) for each in images]
    firsts = dict(zip(images, np.cumsum([0, *sizes[:-1]]), strict=True))
    texels = np.empty(sum(sizes), np.int32)
    for (each, image), size in zip(images.items(), sizes, strict=True):
        rgba = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        rgba[..., 3] = sphere.resize(trust, each, cv2.INTER_LINEAR)
        level = texels[firsts[each] : firsts[each] + size].reshape(-1, each + 2 * MARGIN)
        sphere.pad(rgba.view(np.int32)[..., 0], MARGIN, level)
    levels = np.array([[firsts[each] for each in widths], widths], np.int32)
    patches = make_patches(distance, usable)  # last, since Numba may still be starting
    return Source(backend.put(patches), backend.put(texels), levels, backend.put(opacity), float(inverse.mean()))


def _trust(confidence: Floats | None, inverse: Floats, usable: Mask) -> tuple[Bytes, Bytes]:
    """How far each pixel [h, w] is to be believed against other photos, and its opacity, both 0 to 255."""
    width = inverse.shape[1]
    opacity = np.ones_like(inverse) if confidence is None else sphere.resize(confidence, width)
    steps = DepthSteps(inverse)
    slant = steps.slant()
    trust = opacity / (1 + 0.2 * slant**2)
    trust[steps.behind(EDGE)] *= BEHIND_EDGE
    rim = steps.in_front(EDGE)
    trust[rim] *= ON_EDGE
    opacity = np.sqrt(opacity)  # a doubtful wall is better than the room behind it
    opacity[rim] *= RIM_OPACITY
    trust = np.maximum(trust, 1.2 * LEAST_CONFIDENCE)
    # Beside a deep edge the mixed pixels would be left behind as an outline, so they are not shown if clean
    # background lies next to them.
    deep = steps.behind(DEEP_EDGE)
    fringe = sphere.dilate(deep, 1) & (steps.farther <= EDGE * inverse)
    trust[fringe & sphere.dilate(sphere.erode(~deep, 2), 3)] = 0
    trust[slant > EDGE_ON], opacity[slant > EDGE_ON] = EDGE_ON_TRUST, 0
    if not usable.all():
        # Fading out towards a mask hides its outline.
        inside = sphere.blur(usable.astype(np.float32), width / 200)
        trust *= np.clip(2 * inside - 1, 0, 1) ** 2
    return (trust * 255).round().astype(np.uint8), (opacity * 255).round().astype(np.uint8)


def _without_masked(pixels: Pixels) -> Bytes:
    """The photo with what is masked painted over, so that no filter drags it into a frame."""
    if pixels.mask is None:
        return pixels.photo
    photo = pixels.photo.copy()
    known = sphere.resize_mask(pixels.mask, photo.shape[1])
    if len(rows := np.flatnonzero(~known.all(1))):
        band = slice(max(rows[0] - FILL_MARGIN, 0), rows[-1] + 1 + FILL_MARGIN)  # for a tripod, a small part
        fill_image(photo[band], known[band].astype(np.float32), np.zeros(known[band].shape, np.float32))
    return photo
