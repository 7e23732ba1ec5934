"""Binary glTF 2.0 files of unlit, textured meshes."""

import json
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Floats
from pantheon360.cache.model import Mesh

UNLIT = "KHR_materials_unlit"
FLOAT, UNSIGNED_INT, VERTICES, INDICES = 5126, 5125, 34962, 34963
LINEAR, TRILINEAR, CLAMP = 9729, 9987, 33071
TILE = 1024  # metres. A part far from the origin is stored from a multiple of it, since positions are float32.


@dataclass(frozen=True)
class Part:
    name: str
    mesh: Mesh  # in world axes, with at least one triangle
    places: Floats  # [V, 2] each vertex on its texture, from (0, 0) at the top left to (1, 1)
    texture: str


def encode_glb(parts: list[Part], textures: dict[str, bytes], generator: str) -> bytes:
    """`textures` are JPEG files by name. Faces show only from the front, so walls open towards whoever looks in."""
    chunks: list[bytes] = []
    buffer_views: list[dict[str, Any]] = []
    accessors: list[dict[str, Any]] = []

    def stored(content: bytes, **keys: int) -> int:
        buffer_views.append({"buffer": 0, "byteOffset": sum(map(len, chunks)), "byteLength": len(content), **keys})
        chunks.append(_padded(content, b"\0"))
        return len(buffer_views) - 1

    def accessor(values: Array) -> int:
        if values.ndim == 1:
            keys = {"type": "SCALAR", "componentType": UNSIGNED_INT}
            view = stored(values.astype("<u4").tobytes(), target=INDICES)
        else:
            values = values.astype("<f4")
            keys = {"type": f"VEC{values.shape[1]}", "componentType": FLOAT}
            keys |= {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
            view = stored(values.tobytes(), target=VERTICES)
        accessors.append({"bufferView": view, "count": len(values), **keys})
        return len(accessors) - 1

    nodes, meshes = [], []
    for number, part in enumerate(parts):
        used, indices = np.unique(part.mesh.triangles.ravel(), return_inverse=True)
        positions = sphere.rotate(part.mesh.vertices[used], sphere.LEVEL.T)  # glTF's Y is up
        origin = TILE * np.trunc(np.median(positions, 0) / TILE)
        attributes = {"POSITION": accessor(positions - origin), "TEXCOORD_0": accessor(part.places[used])}
        primitive = {
            "attributes": attributes,
            "indices": accessor(indices),
            "material": [*textures].index(part.texture),
        }
        meshes.append({"name": part.name, "primitives": [primitive]})
        nodes.append({"name": part.name, "mesh": number} | ({"translation": origin.tolist()} if origin.any() else {}))
    images = [{"name": name, "mimeType": "image/jpeg", "bufferView": stored(jpeg)} for name, jpeg in textures.items()]
    binary = b"".join(chunks)
    document = {
        "asset": {"generator": generator, "version": "2.0"},
        "extensionsUsed": [UNLIT],
        "scene": 0,
        "scenes": [{"nodes": list(range(len(nodes)))}],
        "nodes": nodes,
        "meshes": meshes,
        "materials": [_material(name, number) for number, name in enumerate(textures)],
        "textures": [{"source": number, "sampler": 0} for number in range(len(textures))],
        "samplers": [{"magFilter": LINEAR, "minFilter": TRILINEAR, "wrapS": CLAMP, "wrapT": CLAMP}],
        "images": images,
        "accessors": accessors,
        "bufferViews": buffer_views,
        "buffers": [{"byteLength": len(binary)}],
    }
    text = _padded(json.dumps(document, separators=(",", ":"), allow_nan=False).encode(), b" ")
    header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(binary), len(text), b"JSON")
    return b"".join([header, text, struct.pack("<I4s", len(binary), b"BIN\0"), binary])


def _material(name: str, texture: int) -> dict[str, Any]:
    """Matte, for viewers that lack the unlit extension."""
    matte = {"baseColorTexture": {"index": texture}, "metallicFactor": 0, "roughnessFactor": 0.9}
    return {"name": name, "pbrMetallicRoughness": matte, "extensions": {UNLIT: {}}}


def _padded(content: bytes, filler: bytes) -> bytes:
    return content + filler * (-len(content) % 4)
