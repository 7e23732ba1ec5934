"""A ray caster for boxes and ellipsoids in a bounding volume hierarchy (BVH)."""

import math
from typing import NamedTuple

import numba
import numpy as np

from pantheon360.arrays import Floats, Ints

from .lighting import irradiance_volume
from .place import BOX, Place
from .textures import SIZE, mipmaps

FAR = 1e4  # metres
Vector = tuple[float, float, float]
# Reference counting would cost more than the arithmetic, and these functions allocate nothing.
kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", _nrt=False)


class Scene(NamedTuple):
    boxes: Floats  # [M, 6] the BVH's nodes, depth first: lowest and highest corner
    nodes: Ints  # [M, 2] the node after this one's subtree; its solid, or -1
    solids: Floats  # [N, 9] centre, half size, cosine and sine of the yaw, shape
    materials: Floats  # [N, 7] linear colour, texture, period, gloss, glow
    textures: Floats  # [T, SIZE, 2 * SIZE, 3] mipmaps
    volume: Floats  # [X, Y, Z, 4] see `irradiance_volume`
    volume_origin: Floats  # [3] metres
    cell: float  # metres
    sun: Floats  # [3]


class Hits(NamedTuple):
    solid: Ints  # [...] -1 is the sky
    distance: Floats  # [...] metres; 0 is the sky
    normal: Floats  # [..., 3]
    radiance: Floats  # [..., 3] linear, without reflections
    reflectance: Floats  # [...]


def compile_scene(place: Place, like: Scene | None = None) -> Scene:
    """The textures and the soft light take longest, and may be those of the scene that it is `like`."""
    bounds = np.array([solid.bounds for solid in place.solids])
    boxes, nodes = [], []

    def split(members: Ints) -> None:
        node = [0, members[0] if len(members) == 1 else -1]
        nodes.append(node)
        boxes.append([*bounds[members, 0].min(0), *bounds[members, 1].max(0)])
        if len(members) > 1:
            for half in _cheapest_split(bounds[members]):
                split(members[half])
        node[0] = len(nodes)

    split(np.arange(len(bounds)))
    solids = [[*each.centre, *each.half, np.cos(each.yaw), np.sin(each.yaw), each.shape] for each in place.solids]
    materials = [
        [*np.power(each.colour, 2.2), each.texture, each.period, each.gloss, each.glow]
        for each in (solid.material for solid in place.solids)
    ]
    tables = np.array(boxes), np.array(nodes), np.array(solids), np.array(materials)
    if like:
        return Scene(*tables, like.textures, like.volume, like.volume_origin, like.cell, place.sun)
    return Scene(*tables, np.array([mipmaps(each) for each in place.textures]), *irradiance_volume(place), place.sun)


def _cheapest_split(bounds: Floats) -> list[Ints]:
    """Two sets of rows of `bounds` [N, 2, 3], by the surface area heuristic."""

    def costs(ordered: Floats) -> Floats:
        size = np.maximum.accumulate(ordered[:, :, 1], 1) - np.minimum.accumulate(ordered[:, :, 0], 1)
        return ((size * np.roll(size, 1, -1)).sum(-1) * np.arange(1, len(bounds) + 1))[:, :-1]

    orders = np.argsort([*bounds.sum(1).T, np.ptp(bounds, axis=1).max(1)], kind="stable")
    total = costs(bounds[orders]) + costs(bounds[orders[:, ::-1]])[:, ::-1]
    order, cut = np.unravel_index(total.argmin(), total.shape)
    return np.split(orders[order], [cut + 1])


def trace(scene: Scene, origins: Floats, directions: Floats, spread: float) -> Hits:
    """What unit rays [..., 3] meet. `spread` is the angle between neighbouring rays in radians."""
    shape, count = directions.shape[:-1], directions.size // 3
    hits = Hits(np.empty(count, np.int32), *(np.zeros((count, *more), np.float32) for more in ((), (3,), (3,), ())))
    rays = (np.array(np.broadcast_to(each, directions.shape), np.float32, order="C") for each in (origins, directions))
    _trace(scene, *(each.reshape(-1, 3) for each in rays), spread, hits)
    return Hits(*(each.reshape(shape + each.shape[1:]) for each in hits))


@kernel
def _to_local(solids: Floats, solid: int, vector: Vector) -> Vector:
    cos, sin = solids[solid, 6], solids[solid, 7]
    return cos * vector[0] + sin * vector[1], cos * vector[1] - sin * vector[0], vector[2]


@kernel
def _in_unit_solid(solids: Floats, solid: int, point: Vector) -> Vector:
    centred = point[0] - solids[solid, 0], point[1] - solids[solid, 1], point[2] - solids[solid, 2]
    x, y, z = _to_local(solids, solid, centred)
    return x / solids[solid, 3], y / solids[solid, 4], z / solids[solid, 5]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _along(origin: Vector, direction: Vector, distance: float) -> Vector:
    return origin[0] + distance * direction[0], origin[1] + distance * direction[1], origin[2] + distance * direction[2]


@kernel
def _reciprocal(vector: Vector) -> Vector:
    return 1 / (vector[0] or 1e-20), 1 / (vector[1] or 1e-20), 1 / (vector[2] or 1e-20)


@kernel
def _slabs(low: Vector, high: Vector, origin: Vector, inverse: Vector) -> tuple[float, float]:
    """Where a ray enters and leaves a box."""
    near, far = -FAR, FAR
    for axis in range(3):
        a, b = (low[axis] - origin[axis]) * inverse[axis], (high[axis] - origin[axis]) * inverse[axis]
        near, far = max(near, min(a, b)), min(far, max(a, b))
    return near, far


@kernel
def _distance_to(solids: Floats, solid: int, origin: Vector, direction: Vector) -> float:
    start = _in_unit_solid(solids, solid, origin)
    x, y, z = _to_local(solids, solid, direction)
    step = x / solids[solid, 3], y / solids[solid, 4], z / solids[solid, 5]
    if solids[solid, 8] == BOX:
        near, far = _slabs((-1.0, -1.0, -1.0), (1.0, 1.0, 1.0), start, _reciprocal(step))
        return near if 0 < near <= far else FAR
    a, b = _dot(step, step), _dot(start, step)
    discriminant = b * b - a * (_dot(start, start) - 1)
    near = (-b - math.sqrt(max(discriminant, 0.0))) / a
    return near if discriminant > 0 and near > 0 else FAR


@kernel
def _nearest(scene: Scene, origin: Vector, direction: Vector, guess: int) -> tuple[int, float]:
    """The first solid along a ray, or -1, and its distance. A right `guess` prunes most of the tree."""
    boxes, nodes, inverse = scene.boxes, scene.nodes, _reciprocal(direction)
    distance = _distance_to(scene.solids, guess, origin, direction) if guess >= 0 else FAR
    found, node = guess if distance < FAR else -1, 0
    while node < len(nodes):
        low, high = (boxes[node, 0], boxes[node, 1], boxes[node, 2]), (boxes[node, 3], boxes[node, 4], boxes[node, 5])
        near, far = _slabs(low, high, origin, inverse)
        if max(near, 0.0) > min(far, distance - 1e-6):
            node = nodes[node, 0]
            continue
        if nodes[node, 1] >= 0:
            own = _distance_to(scene.solids, nodes[node, 1], origin, direction)
            if own < distance:
                found, distance = nodes[node, 1], own
        node += 1
    return found, distance


@kernel
def _texel(textures: Floats, texture: int, u: float, v: float, footprint: float) -> Vector:
    """A bilinear sample of the mipmap that suits `footprint`, which like `u` and `v` is in periods."""
    size, left = SIZE, 0
    while size > 2 and footprint * size > 1.5:
        size, left = size // 2, left + size
    x, y = u * size - 0.5, v * size - 0.5
    column, row = math.floor(x), math.floor(y)
    total = 0.0, 0.0, 0.0
    for j in range(2):
        for i in range(2):
            r, c = (row + j) & (size - 1), left + ((column + i) & (size - 1))
            colour = textures[texture, r, c, 0], textures[texture, r, c, 1], textures[texture, r, c, 2]
            total = _along(total, colour, (1 - abs(column + i - x)) * (1 - abs(row + j - y)))
    return total


@kernel
def _irradiance(scene: Scene, point: Vector, normal: Vector) -> float:
    volume, point = scene.volume, _along(point, normal, scene.cell)
    x = min(max((point[0] - scene.volume_origin[0]) / scene.cell, 0.0), volume.shape[0] - 1.001)
    y = min(max((point[1] - scene.volume_origin[1]) / scene.cell, 0.0), volume.shape[1] - 1.001)
    z = min(max((point[2] - scene.volume_origin[2]) / scene.cell, 0.0), volume.shape[2] - 1.001)
    ambient, light = 0.0, (0.0, 0.0, 0.0)
    for corner in range(8):
        i, j, k = int(x) + (corner >> 2), int(y) + (corner >> 1 & 1), int(z) + (corner & 1)
        weight = (1 - abs(i - x)) * (1 - abs(j - y)) * (1 - abs(k - z))
        ambient += weight * volume[i, j, k, 0]
        light = _along(light, (volume[i, j, k, 1], volume[i, j, k, 2], volume[i, j, k, 3]), weight)
    return ambient + max(_dot(light, normal), 0.0)


@kernel
def _surface(solids: Floats, solid: int, point: Vector, period: float) -> tuple[Vector, float, float, float]:
    """The normal at `point`, its two texture coordinates in periods, and the period in metres."""
    x, y, z = _in_unit_solid(solids, solid, point)
    if abs(z) >= max(abs(x), abs(y)):
        normal, u, v, across, down = (0.0, 0.0, z), x, y, solids[solid, 3], solids[solid, 4]
    elif abs(y) >= abs(x):
        normal, u, v, across, down = (0.0, y, 0.0), -x * np.sign(y), -z, solids[solid, 3], solids[solid, 5]
    else:
        normal, u, v, across, down = (x, 0.0, 0.0), y * np.sign(x), -z, solids[solid, 4], solids[solid, 5]
    if solids[solid, 8] != BOX:
        normal = x / solids[solid, 3], y / solids[solid, 4], z / solids[solid, 5]
    cos, sin = solids[solid, 6], solids[solid, 7]
    normal = cos * normal[0] - sin * normal[1], sin * normal[0] + cos * normal[1], normal[2]
    normal = _along((0.0, 0.0, 0.0), normal, 1 / math.sqrt(_dot(normal, normal)))
    if period == 0:
        return normal, (u + 1) / 2, (v + 1) / 2, 2 * min(across, down)
    # The offsets keep two solids of one material from being exact copies.
    return normal, u * across / period + 0.618 * solid, v * down / period + 0.414 * solid, period


@kernel
def _trace(scene: Scene, origins: Floats, directions: Floats, spread: float, hits: Hits) -> None:
    materials, sun = scene.materials, (scene.sun[0], scene.sun[1], scene.sun[2])
    solid = blocker = -1
    for ray in range(len(origins)):
        origin = np.float64(origins[ray, 0]), np.float64(origins[ray, 1]), np.float64(origins[ray, 2])
        direction = np.float64(directions[ray, 0]), np.float64(directions[ray, 1]), np.float64(directions[ray, 2])
        solid, distance = _nearest(scene, origin, direction, solid)
        hits.solid[ray] = solid
        if solid < 0:
            continue
        point = _along(origin, direction, distance)
        normal, u, v, period = _surface(scene.solids, solid, point, materials[solid, 4])
        facing, albedo = abs(_dot(normal, direction)), (1.0, 1.0, 1.0)
        if materials[solid, 3] >= 0:
            footprint = distance * spread / (period * math.sqrt(facing + 0.01))
            albedo = _texel(scene.textures, int(materials[solid, 3]), u, v, footprint)
        light = _irradiance(scene, point, normal) + materials[solid, 6]
        if materials[solid, 4] > 0:
            # Stains, at a period of their own: no real surface repeats exactly.
            light *= (
                0.5 + 2.3 * _texel(scene.textures, 0, u * period / 13.7, v * period / 13.7, distance * spread / 4)[0]
            )
        if _dot(normal, sun) > 0:
            blocker = _nearest(scene, _along(point, normal, 0.01), sun, blocker)[0]
            light += _dot(normal, sun) * (blocker < 0)
        gloss = materials[solid, 5]
        hits.distance[ray] = distance
        hits.reflectance[ray] = gloss + min(5 * gloss, 1 - gloss) * (1 - facing) ** 4  # after Schlick's Fresnel term
        for axis in range(3):
            hits.normal[ray, axis] = normal[axis]
            hits.radiance[ray, axis] = albedo[axis] * materials[solid, axis] * light
