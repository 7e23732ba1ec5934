"""A cache as the parts and textures of a GLB."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.cache.model import Cache, Mesh
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.export.glb import Part
from pantheon360.export.sky import Sky, dome
from pantheon360.surface import meshes
from pantheon360.surface.atlas import TooSmall, lay_out
from pantheon360.surface.baking import bake
from pantheon360.surface.simplify import simplified

ATLAS = "Place"
OVERSAMPLING = 1.25  # texels for a photo's pixel, since each of the two resamplings blurs a little
DOME_RADIUS = 50.0  # metres, at least
SKY_BUDGET = 0.25  # the largest share of the triangles that domes may take


@dataclass(frozen=True)
class Textured:
    parts: list[Part]
    textures: dict[str, bytes]  # JPEG files


def textured(
    cache: Cache, mesh: Mesh, skies: dict[int, Sky], triangles: int, texture_size: int, report: Reporter = SILENT
) -> Textured:
    """One part for each group of `mesh`, and one for each group's sky in `skies`, with at most `triangles` in all."""
    cameras = np.array([view.pose[:3, 3] for view in cache.photos])
    groups = np.array([view.group for view in cache.photos])
    homes = groups[meshes.nearest_camera(mesh, cameras)]
    domes: list[Part] = []
    textures = {}
    for group, sky in skies.items():
        centre = cameras[groups == group].mean(0)
        reach = np.linalg.norm(mesh.vertices[mesh.triangles[homes == group]] - centre, axis=2).max(initial=0)
        # Large, so that the sky hardly shifts; but a dome must not hold another group.
        room = np.linalg.norm(cameras[groups != group] - centre, axis=1).min(initial=np.inf) / 2
        shape, places = dome(sky, centre, max(1.1 * reach, min(DOME_RADIUS, room)))
        if 0 < len(shape.triangles) <= SKY_BUDGET * triangles - _count(domes):
            domes.append(Part(f"Sky {group}", shape, places, f"Sky {group}"))
            textures[f"Sky {group}"] = encode_jpeg(sky.picture)
        elif len(shape.triangles):
            report.note(f"The sky of group {group} is left out, to keep within {triangles:,} triangles.")

    mesh = simplified(mesh, cameras, triangles - _count(domes))
    photo_width = OVERSAMPLING * float(np.median([view.width for view in cache.photos]))
    try:
        atlas = lay_out(mesh, cameras, photo_width, texture_size)
    except TooSmall:
        raise UserError(
            f"A texture of {texture_size} pixels is too small for {len(mesh.triangles):,} triangles. "
            "Raise --texture-size or lower --triangles."
        ) from None
    textures[ATLAS] = encode_jpeg(bake(mesh, atlas, cache.views, report))
    split, places = _split_at_seams(mesh, atlas.charts, atlas.corners / atlas.owners.shape[::-1])
    homes = groups[meshes.nearest_camera(mesh, cameras)]
    parts = [
        Part(f"Group {group}", Mesh(split.vertices, split.triangles[homes == group]), places, ATLAS)
        for group in np.unique(homes)
    ]
    return Textured(parts + domes, textures)


def encode_jpeg(picture: Bytes, comment: str = "") -> bytes:
    """Colour is kept at full resolution, or it would bleed between charts."""
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=92, subsampling=0, comment=comment)
    return file.getvalue()


def _count(parts: list[Part]) -> int:
    return sum(len(part.mesh.triangles) for part in parts)


def _split_at_seams(mesh: Mesh, charts: Ints, corners: Floats) -> tuple[Mesh, Floats]:
    """`mesh` with a vertex of its own for each chart that meets there, and their places [V, 2] of `corners`."""
    keys = charts[:, None].astype(np.int64) * len(mesh.vertices) + mesh.triangles
    _, first, triangles = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return Mesh(mesh.vertices[mesh.triangles.ravel()[first]], triangles.reshape(-1, 3)), corners.reshape(-1, 2)[first]
