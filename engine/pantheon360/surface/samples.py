"""The points that become the mesh's vertices: few on planes, many on creases and outlines, each place from one view."""

from typing import NamedTuple

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats, Ints, Mask
from pantheon360.kernels.jit import ONE, TINY, ZERO, along, cross, dot, f32, kernel, minus, scaled, spread
from pantheon360.surface.depth_maps import DepthMap, PackedMaps, observe, row

# Lengths are shares of the distance from the camera.
FLATNESS = 0.0015  # the RMS distance from a plane, under which a block of pixels is one sample
CREASE = 0.002  # the Laplacian of inverse distance at a crease
OUTLINE = 0.06  # and on an outline
THICKNESS = 0.03  # that is assumed behind an outline
SAME_SURFACE = f32(0.05)  # how far apart two views may put one surface
BETTER = f32(1.3)  # the factor in weight by which another view takes a place over
NEWTON_STEPS = 8
BLOCKS_AROUND = 32  # of the largest blocks, round the horizon


class Samples(NamedTuple):
    positions: Floats  # [N, 3] float32 metres
    normals: Floats  # [N, 3] float32, towards the camera; 0 where the surface is not flat
    weights: Floats  # [N] float32 confidence from 0 to 1
    views: Ints  # [N] int64


def sample_view(depth: DepthMap, view: int, budget: int) -> Samples:
    """The leaves of a quadtree over the map, whose least flat blocks are split first, up to about `budget` samples."""
    width = depth.inverse.shape[1]
    solid = (depth.weight > 0) & (depth.inverse > 0)
    rays = sphere.ray_grid(width)
    points = rays * (sphere.inverted(depth.inverse) * solid)[..., None]
    sides = [4 if width > 512 else 2]
    while width % (4 * sides[-1]) == 0 and 2 * sides[-1] * BLOCKS_AROUND <= width:
        sides.append(2 * sides[-1])
    fits = _fit_planes(points, solid, sides)
    weights = [sphere.resize(depth.weight, width // side) / np.float32(255) for side in sides]

    # A block is split only after its parent, and each split adds three leaves, or more on an outline.
    priorities = [np.full(fits[-1].roughness.shape, np.inf)]
    for fit in fits[:0:-1]:
        priorities.insert(0, np.minimum(priorities[0], fit.roughness).repeat(2, 0).repeat(2, 1))
    ranked = np.sort(np.concatenate([each[::2, ::2].ravel() for each in priorities[:-1]] or [np.zeros(0)]))[::-1]
    splits = max(budget - fits[-1].roughness.size, 0) // 4
    threshold = max(FLATNESS, ranked[splits] if splits < len(ranked) else 0)

    parts = []
    laplacian = sphere.seamless(lambda image: cv2.Laplacian(image, -1), depth.inverse, 1)
    convexity = -laplacian / np.maximum(depth.inverse, np.float32(1e-9))
    for side, fit, weight, priority in zip(sides, fits, weights, priorities, strict=True):
        leaves = (priority > threshold) & (fit.filled > 0) & ((fit.roughness <= threshold) | (side == sides[0]))
        leaves &= _thinned_at_poles(width // side) | (fit.roughness > OUTLINE / 4)
        flat = leaves & (fit.roughness <= FLATNESS)
        parts.append((fit.centres[flat], fit.normals[flat], weight[flat]))
        bent, confidence = _on_creases(points, convexity, solid, leaves & ~flat, side), weight[leaves & ~flat]
        for positions, chosen in bent:
            parts.append((positions[chosen], np.zeros((chosen.sum(), 3)), confidence[chosen]))
    places, local_normals, trust = (np.concatenate(part).astype(np.float32) for part in zip(*parts, strict=True))
    normals = sphere.rotate(local_normals, depth.pose[:3, :3])
    return Samples(sphere.to_world(places, depth.pose), normals, trust, np.full(len(normals), view, np.int64))


class _Planes(NamedTuple):
    """Least-squares planes through the blocks [h, w] of a map, in the camera's axes."""

    centres: Floats
    normals: Floats
    roughness: Floats  # RMS distance from the plane over the distance from the camera
    filled: Floats  # the share of the block that is neither sky nor masked


def _fit_planes(points: Floats, solid: Mask, sides: list[int]) -> list[_Planes]:
    width, fits = solid.shape[1], []
    moments = _moments(points, solid, sides[0])
    for side in sides:
        if side > sides[0]:
            moments = moments[::2, ::2] + moments[::2, 1::2] + moments[1::2, ::2] + moments[1::2, 1::2]
        means = moments / np.maximum(moments[..., 3:, 3:], 1)
        centres, filled = means[..., 3, :3], moments[..., 3, 3] / side**2
        variances, normals = _least_axes(means[..., :3, :3] - centres[..., None] * centres[..., None, :])
        ranges = np.linalg.norm(centres, axis=-1) + 1e-9
        facing = (normals * centres).sum(-1) / ranges
        # A plane that holds the ray fits any depth edge, so a plane seen edge on has to fit better.
        roughness = np.sqrt(variances.clip(0)) / ranges / np.clip(5 * np.abs(facing), 0.02, 1)
        # The rim of the sky or of a mask is as urgent as an outline of this size.
        roughness = np.where((filled > 0) & (filled < 1), np.maximum(roughness, 2 * np.pi * side / width), roughness)
        fits.append(_Planes(centres, -np.sign(facing)[..., None] * normals, roughness, filled))
    return fits


@kernel
def _moments(points: Floats, solid: Mask, side: int) -> Floats:
    """[h, w, 4, 4]: in each block, the sum of the `solid` homogeneous `points` times themselves."""
    moments = np.zeros((len(solid) // side, solid.shape[1] // side, 4, 4))
    for y in range(len(solid)):
        for block in range(moments.shape[1]):
            sums = moments[y // side, block]
            for x in range(block * side, (block + 1) * side):
                point = (
                    np.float64(points[y, x, 0]),
                    np.float64(points[y, x, 1]),
                    np.float64(points[y, x, 2]),
                    1.0 * solid[y, x],
                )
                for i in range(4):
                    for j in range(4):
                        sums[i, j] += point[i] * point[j]
    return moments


@kernel
def _least_axes(covariances: Floats) -> tuple[Floats, Floats]:
    """The least eigenvalues [h, w] of `covariances` [h, w, 3, 3] and their vectors, far faster than LAPACK's."""
    values, axes = np.empty(covariances.shape[:2]), np.empty(covariances.shape[:3])
    for at in np.ndindex(values.shape):
        matrix = covariances[at]
        a, b, c = row(matrix, 0), row(matrix, 1), row(matrix, 2)
        trace, minors = a[0] + b[1] + c[2], cross(b, c)[0] + cross(c, a)[1] + cross(a, b)[2]
        # From 0, Newton's method climbs to the characteristic polynomial's least root.
        least, determinant = 0.0, dot(a, cross(b, c))
        for _ in range(NEWTON_STEPS):
            slope = (3 * least - 2 * trace) * least + minors
            least -= (((least - trace) * least + minors) * least - determinant) / max(slope, 1e-9 * trace**2 + 1e-60)
        a, b, c = (a[0] - least, a[1], a[2]), (b[0], b[1] - least, b[2]), (c[0], c[1], c[2] - least)
        axis = (0.0, 1e-90, 0.0)
        for each in (cross(a, b), cross(b, c), cross(c, a)):
            axis = each if dot(each, each) > dot(axis, axis) else axis
        values[at] = least
        axes[at][0], axes[at][1], axes[at][2] = scaled(axis, dot(axis, axis) ** -0.5)
    return values, axes


def _thinned_at_poles(width: int) -> Mask:
    """[width/2, width]: blocks about evenly far apart on the sphere."""
    return np.diff(np.floor(np.arange(width + 1) * np.minimum(1.5 * sphere.solid_angles(width), 1))) > 0


def _on_creases(points: Floats, convexity: Floats, solid: Mask, blocks: Mask, side: int) -> list[tuple[Floats, Mask]]:
    """Candidates [B, 3] in each of the B `blocks`, and which to take: its most convex and its most concave pixel."""

    def gathered(image: Array) -> Array:
        tiles = image.reshape(len(blocks), side, -1, side, *image.shape[2:]).swapaxes(1, 2)[blocks]
        return tiles.reshape(len(tiles), side * side, *image.shape[2:])

    values, inside, each = (
        np.where(gathered(solid), gathered(convexity), np.nan),
        gathered(points),
        np.arange(blocks.sum()),
    )
    first, second = np.nanargmax(values, 1), np.nanargmin(values, 1)
    convex, concave = values[each, first], -values[each, second]
    return [
        (inside[each, first], (convex >= concave) | (convex > OUTLINE / 4)),
        (inside[each, second], (concave > convex) | (concave > OUTLINE / 4)),
        # Without a back, a thin thing could enclose no tetrahedron.
        (inside[each, first] * (1 + THICKNESS), convex > OUTLINE),
    ]


def reconcile(samples: Samples, maps: PackedMaps) -> Samples:
    """`samples` moved to where their views agree, less those that a better view also sees or sees through."""
    positions, keep = samples.positions.copy(), np.empty(len(samples.views), bool)
    spread(_reconcile, len(keep), samples, maps, positions, keep)
    return Samples(positions[keep], samples.normals[keep], samples.weights[keep], samples.views[keep])


@kernel
def _reconcile(start: int, stop: int, samples: Samples, maps: PackedMaps, moved: Floats, keep: Mask) -> None:
    for i in range(start, stop):
        point, normal, own_view = row(samples.positions, i), row(samples.normals, i), samples.views[i]
        offset = minus(point, row(maps.centres, own_view))
        own_weight = samples.weights[i] / (dot(offset, offset) + TINY)
        is_flat = dot(normal, normal) > 0
        support, shift, against, best = own_weight, ZERO, ZERO, ZERO
        for view in maps.neighbours[own_view]:
            if view == own_view:
                continue
            inverse, least, seen, greatest, weight = observe(maps, view, point)
            weight *= inverse * inverse
            ray = minus(point, row(maps.centres, view))
            if greatest < inverse * (ONE - SAME_SURFACE):
                against += weight
            elif least > inverse * (ONE - SAME_SURFACE) and greatest < inverse * (ONE + SAME_SURFACE):
                if is_flat and dot(ray, normal) >= 0:
                    continue  # the other side of a thin wall
                support, best = support + weight, max(best, weight)
                shift += weight * dot(scaled(ray, inverse / seen - ONE), normal)
        keep[i] = against < f32(2) * support and best < BETTER * own_weight
        moved[i, 0], moved[i, 1], moved[i, 2] = along(point, normal, shift / (support + TINY))
