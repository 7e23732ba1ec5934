"""Seam levelling: each photo takes on the local tones of those that it is blended with.

Sheen, flare and a camera's local tone mapping make one surface brighter in one photo than in the next, which no tone
curve mends. Wherever one photo takes over from another, as under a tripod, that would show as a patch. The photos are
compared on a small sphere in the world's axes, so the result is the same for every camera and width.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import cv2
import numpy as np
from scipy import fft

from pantheon360 import sphere
from pantheon360.arrays import Floats, Ints, Mask
from pantheon360.kernels.backend import CPU
from pantheon360.media.camera import Camera
from pantheon360.pixels import Pixels
from pantheon360.render.canvas import Canvas, Placed
from pantheon360.render.drawing import Drawing
from pantheon360.render.fetch import NO_OFFSET, SPAN
from pantheon360.render.source import Source, prepare_source

WIDTH = 256  # at which photos are compared
SAME_SURFACE = 0.2  # the share by which two inverse distances may differ
UNLIKE = 30.0  # levels, from which two photos probably show different things
NEAR, FAR = 3.0, 14.0  # degrees over which their differences are averaged
FAR_SAY, NO_SAY = 0.1, 0.003  # beside that of the near samples; far from all of them, nothing is changed
GLIDE = 17.0  # degrees over which one photo's tones give way to another's
NODES = (65, 257)  # rows and columns of a frame at which offsets are read


def prepare_thumbnail(pixels: Pixels) -> Source:
    assert pixels.distance is not None
    distance = sphere.resize(pixels.distance, min(WIDTH, pixels.distance.shape[1]), cv2.INTER_NEAREST_EXACT)
    return prepare_source(replace(pixels, distance=distance), WIDTH, CPU)


def seam_offsets(thumbnails: Sequence[Source], placed: Placed, camera: Camera) -> Ints:
    """What to add to each photo in the frame; see `fetch.add_offsets`."""
    canvas, to_level = Canvas(Camera.of(WIDTH), 1, CPU), sphere.LEVEL.T @ placed.pose[:3, :3]
    level = replace(placed, pose=sphere.make_pose(sphere.LEVEL, placed.pose[:3, 3]))
    alone = [canvas.draw([each], level.only(number)) for number, each in enumerate(thumbnails)]
    columns, rows = sphere.rays_to_pixels(sphere.rotate(camera.rays(NODES), to_level), WIDTH // 2)
    table = np.zeros((len(alone), NODES[0], camera.width + SPAN, 4), np.uint8)
    for offsets, into in zip(_offsets(alone, placed.nearness), table, strict=True):
        nodes = cv2.convertScaleAbs(
            sphere.fetch(cv2.merge(list(offsets)), columns, rows).clip(-NO_OFFSET), beta=NO_OFFSET
        )
        into[:, : camera.width] = cv2.resize(nodes, (camera.width, NODES[0]), interpolation=cv2.INTER_LINEAR)
    return table.view(np.int32)[..., 0]


def _offsets(alone: list[Drawing], nearness: Floats) -> Floats:
    """[K, 4, WIDTH/4, WIDTH/2]: the levels that bring each drawing to the local mean of all. The fourth is unused."""
    inverses = np.array([each.inverse * (each.coverage > 0.9) for each in alone])
    shown = (inverses > inverses.max(0) * (1 - SAME_SURFACE)).astype(np.float32)
    says = (_blurred(np.array([sphere.resize(each, WIDTH // 2) for each in shown]), GLIDE) + 1e-3) * nearness[
        :, None, None
    ]
    shares = says / says.sum(0)
    colours = [cv2.cvtColor(each.colour, cv2.COLOR_RGB2RGBA).astype(np.float32) for each in alone]
    offsets = np.zeros((len(alone), 4, *shares.shape[1:]), np.float32)
    for a, b in combinations(range(len(alone)), 2):
        shared = np.abs(inverses[a] - inverses[b]) < SAME_SURFACE * np.minimum(inverses[a], inverses[b])
        difference = _spread(colours[b] - colours[a], shared)
        offsets[a] += shares[b] * difference
        offsets[b] -= shares[a] * difference
    return offsets


def _spread(differences: Floats, shared: Mask) -> Floats:
    """The usual `differences` [H, W, 4] near each place [4, H/2, W/2], from those on `shared` [H, W] surfaces."""
    weights = shared / (1 + np.einsum("hwc,hwc->hw", differences, differences) * np.float32(1 / (3 * UNLIKE**2)))
    differences[..., 3] = 1
    samples = sphere.resize(differences * weights[..., None], WIDTH // 2).transpose(2, 0, 1)
    sums = _blurred(samples, NEAR) + FAR_SAY * _blurred(samples, FAR)
    return sums / (sums[3] + NO_SAY)


def _blurred(values: Floats, degrees: float) -> Floats:
    """`values` [..., WIDTH/4, WIDTH/2] under a Gaussian that keeps its size up to the poles, or they would pinch."""
    along_rows, along_columns = _gaussian(degrees, values.shape[-1])
    return np.asarray(along_columns @ fft.irfft(fft.rfft(values) * along_rows))


@cache
def _gaussian(degrees: float, width: int) -> tuple[Floats, Floats]:
    """Each row's frequency response [h, w/2 + 1], and the matrix [h, h] that blurs the columns."""
    sigma, areas = np.radians(degrees), sphere.solid_angles(width)
    latitudes = sphere.latitudes(np.arange(len(areas), dtype=float), width)
    turns = np.minimum(steps := np.arange(width), width - steps) * (2 * np.pi / width)
    across, down = (np.exp(-0.5 * (each / sigma) ** 2) for each in (turns * areas, latitudes[:, None] - latitudes))
    across, down = (each / each.sum(1, keepdims=True) for each in (across, down * areas.T))
    return fft.rfft(across).real.astype(np.float32), (down * (down > 1e-9)).astype(np.float32)
