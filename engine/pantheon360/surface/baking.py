"""Colouring an atlas from the photos.

A texel's colour depends only on its place in the world, so charts meet without a seam. Each photo that sees the place
counts by a steep power of how many of its pixels fall there, which keeps the best photo sharp and the handover smooth.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.cache.model import Mesh, View
from pantheon360.depth_edges import DepthSteps
from pantheon360.events import SILENT, Reporter
from pantheon360.kernels.jit import (
    HALF,
    ONE,
    ZERO,
    Vector,
    along,
    clamp,
    dot,
    f32,
    inline,
    kernel,
    move,
    project,
    read_motion,
    spread,
)
from pantheon360.pixels import Pixels
from pantheon360.surface import meshes
from pantheon360.surface.atlas import Atlas
from pantheon360.surface.depth_maps import DepthMap, PackedMaps, observe, pack, resize_inverse, row, shifted
from pantheon360.surface.local_tones import LocalTones
from pantheon360.surface.rays import RayCaster

VISIBILITY_WIDTH = 1024
SLACK = f32(0.015)  # share of its distance by which a visible texel may lie behind the mesh's depth map
EDGE = 0.05  # share by which inverse distance jumps at an outline
BESIDE_EDGE = 0.25  # the trust in pixels just behind an outline, which may hold the near thing's colour
DISAGREEMENT = 0.06  # share by which a photo's own distance differs from the mesh's, at which trust has half fallen
DISAGREEING = 0.25  # the least trust that this leaves
INVENTED = 0.1  # the trust in an invented view
BLOCK = 16  # texels


class Canvas(NamedTuple):
    owners: Ints  # see `Atlas`
    boxes: Ints
    anchors: Floats  # [T, 2] float32: each triangle's first corner, in texel indices
    places: Floats  # [3, T, 3] see `_gradients`; metres
    tones: Floats  # [3, T, 3] the same for the coefficients of `LocalTones`
    colours: Bytes  # [H, W, 3] the weighted mean so far
    weights: Floats  # [H, W] float32


class Source(NamedTuple):
    photo: Bytes  # [H + 2, W + 2, 3] padded
    table: Floats  # see `LocalTones.table`
    facing: Mask  # [T]
    maps: PackedMaps  # one map: the mesh's inverse distances, and the trust in each pixel


def bake(mesh: Mesh, atlas: Atlas, views: Sequence[View], report: Reporter = SILENT) -> Bytes:
    """The sRGB texture [H, W, 3]. One photo is in memory at a time."""
    origin, shape = np.median(mesh.vertices, 0), atlas.owners.shape
    anchors = (atlas.corners[:, 0] - 0.5).astype(np.float32)
    caster, normals, centres = RayCaster(mesh), meshes.area_normals(mesh), meshes.centroids(mesh)
    tones = LocalTones(mesh, caster, [view for view in views if not view.invented])
    gradients = [_gradients(atlas, values[mesh.triangles]) for values in (mesh.vertices - origin, tones.at_vertices)]
    colours, weights = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.float32)
    canvas = Canvas(atlas.owners, atlas.boxes, anchors, gradients[0], gradients[1], colours, weights)
    cameras, groups = np.array([view.pose[:3, 3] for view in views]), np.array([view.group for view in views])
    homes = groups[meshes.nearest_camera(mesh, cameras)]
    for view in report.track("Painting the texture", views):
        pixels = view.read()
        width = min(VISIBILITY_WIDTH, 2 * (view.width // 2))
        hits = caster.cast(view.pose[:3, 3], sphere.rotate(sphere.ray_grid(width), view.pose[:3, :3]))
        inverse = sphere.inverted(hits.distance)
        trust = _trust(pixels, inverse) * (INVENTED if view.invented else 1)
        maps = pack([DepthMap(inverse, np.ceil(255 * trust).astype(np.uint8), shifted(view.pose, origin))])
        facing = (((view.pose[:3, 3] - centres) * normals).sum(1) > 0) & (homes == view.group)
        # Rays miss triangles smaller than a pixel, so those are tested by their centres.
        in_view = sphere.look_up(sphere.erode(inverse, 1), offsets := sphere.to_camera(centres, view.pose))
        in_view = in_view * np.linalg.norm(offsets, axis=1) < 1 + SLACK
        in_view[hits.triangle[hits.triangle >= 0]] = True
        charts = np.unique(atlas.charts[facing & in_view])
        photo_width = min(view.width, 2 * round(0.75 * atlas.photo_width))
        photo = sphere.pad(sphere.resize(sphere.halved_towards(pixels.photo, photo_width), photo_width), 1)
        spread(_add_photo, len(charts), charts, canvas, Source(photo, tones.table(view), facing, maps), pieces=64)
    _fill_unseen(mesh, atlas, canvas)
    return canvas.colours


def _gradients(atlas: Atlas, values: Floats) -> Floats:
    """Of `values` [T, 3, 3] at the corners: the first corner's, and the change for a texel right and down [3, T, 3]."""
    edges = atlas.corners[:, 1:] - atlas.corners[:, :1]
    edges[np.abs(np.linalg.det(edges)) < 1e-9] = np.eye(2)
    steps = np.linalg.solve(edges, values[:, 1:] - values[:, :1])
    return np.array([values[:, 0], steps[:, 0], steps[:, 1]], np.float32)


def _trust(pixels: Pixels, inverse: Floats) -> Floats:
    """From 0 to 1 [h, w], for a photo in which the mesh has these `inverse` distances."""
    assert pixels.distance is not None
    width = inverse.shape[1]
    own = resize_inverse(sphere.inverted(pixels.distance), width)
    mismatch = np.abs(own - inverse) / (DISAGREEMENT * np.maximum(own, inverse) + 1e-9)
    agreement = DISAGREEING + (1 - DISAGREEING) / (1 + mismatch**2)
    steps = DepthSteps(inverse)
    slant, behind = steps.slant(), sphere.dilate(steps.behind(EDGE), 2)
    trust = agreement * np.where(behind, np.float32(BESIDE_EDGE), 1) / sphere.blur(1 + slant.clip(0, 8) ** 2, 2) ** 0.2
    trust = sphere.blur(trust.astype(np.float32), 1.5)
    if pixels.mask is not None:
        usable = sphere.erode(sphere.resize_mask(pixels.mask, width), 1)
        trust *= usable * np.clip(2 * sphere.blur(usable.astype(np.float32), width / 200) - 1, 0.05, 1)
    return trust.clip(0, 1)


@inline
def _value_at(gradients: Floats, canvas: Canvas, triangle: Any, x: int, y: int) -> Vector:
    right, down = f32(x) - canvas.anchors[triangle, 0], f32(y) - canvas.anchors[triangle, 1]
    across = along(row(gradients[0], triangle), row(gradients[1], triangle), right)
    return along(across, row(gradients[2], triangle), down)


@kernel
def _add_photo(start: int, stop: int, charts: Ints, canvas: Canvas, source: Source) -> None:
    photo, table, facing, maps = source
    motion, height, width = read_motion(maps.to_camera[0]), f32(photo.shape[0] - 2), f32(photo.shape[1] - 2)
    for chart in charts[start:stop]:
        left, top, right, bottom = canvas.boxes[chart]
        for y in range(top, bottom):
            for x in range(left, right):
                triangle = canvas.owners[y, x]
                if triangle < 0 or not facing[triangle]:
                    continue
                point = _value_at(canvas.places, canvas, triangle, x, y)
                inverse, least, _, _, trust = observe(maps, 0, point)
                if inverse * (ONE + SLACK) < least or trust == 0:
                    continue
                weight = (trust * min(inverse, f32(4))) ** 6
                canvas.weights[y, x] += weight
                share = weight / (canvas.weights[y, x] + f32(1e-36))
                if share < f32(0.004):
                    continue
                u, v = project(move(motion, point, ONE))
                u, v = clamp(u, ZERO, ONE) * width + HALF, clamp(v, ZERO, ONE) * height + HALF
                i, j = np.int64(u), np.int64(v)
                u, v = u - f32(i), v - f32(j)
                tone = _value_at(canvas.tones, canvas, triangle, x, y)
                for channel in range(3):
                    upper = f32(photo[j, i, channel]) * (ONE - u) + f32(photo[j, i + 1, channel]) * u
                    lower = f32(photo[j + 1, i, channel]) * (ONE - u) + f32(photo[j + 1, i + 1, channel]) * u
                    terms = table[np.int64(upper + v * (lower - upper) + HALF), channel]
                    level = clamp(terms[0] + dot(tone, (terms[1], terms[2], terms[3])), ZERO, f32(255))
                    mean = f32(canvas.colours[y, x, channel])
                    canvas.colours[y, x, channel] = mean + share * (level - mean) + HALF


def _fill_unseen(mesh: Mesh, atlas: Atlas, canvas: Canvas) -> None:
    """Carry colour smoothly over the mesh into what no photo saw, and over the texture between the charts."""
    sums = np.zeros((len(mesh.triangles), 4))
    spread(_sum_triangles, len(canvas.boxes), canvas, sums, pieces=64)
    mean = sums[:, :3].sum(0) / sums[:, 3].sum() if sums.any() else np.full(3, 128.0)
    colours = np.where(sums[:, 3:] > 0, sums[:, :3] / sums[:, 3:].clip(1), mean)
    gradients = _gradients(atlas, meshes.diffused(mesh, colours, sums[:, 3] + 1e-9)[mesh.triangles])
    spread(_paint_unseen, len(canvas.boxes), canvas, gradients, pieces=64)

    # Coarser mipmaps reach past the gutters, and should find a like colour there.
    height, width = canvas.owners.shape
    used, size = canvas.owners >= 0, (-(-width // BLOCK), -(-height // BLOCK))
    near = [
        cv2.blur(cv2.resize(layer, size, interpolation=cv2.INTER_AREA).astype(np.float32), (2, 2))
        for layer in (canvas.colours, used * np.uint8(255))
    ]
    blocks = np.where(near[1][..., None] > 32, 255 * near[0] / near[1][..., None].clip(1), mean).clip(0, 255)
    cv2.copyTo(cv2.resize(blocks.astype(np.uint8), (width, height)), (~used).view(np.uint8), canvas.colours)


@kernel
def _sum_triangles(start: int, stop: int, canvas: Canvas, sums: Floats) -> None:
    """Add up the red, green, blue and number [T, 4] of the texels that a photo saw, in every other row and column."""
    for chart in range(start, stop):
        left, top, right, bottom = canvas.boxes[chart]
        for y in range(top, bottom, 2):
            for x in range(left, right, 2):
                if canvas.weights[y, x] > 0:
                    for channel in range(4):
                        sums[canvas.owners[y, x], channel] += canvas.colours[y, x, channel] if channel < 3 else 1


@kernel
def _paint_unseen(start: int, stop: int, canvas: Canvas, gradients: Floats) -> None:
    for chart in range(start, stop):
        left, top, right, bottom = canvas.boxes[chart]
        for y in range(top, bottom):
            for x in range(left, right):
                if canvas.owners[y, x] >= 0 and canvas.weights[y, x] == 0:
                    colour = _value_at(gradients, canvas, canvas.owners[y, x], x, y)
                    for channel in range(3):
                        canvas.colours[y, x, channel] = clamp(colour[channel] + HALF, ZERO, f32(255))
