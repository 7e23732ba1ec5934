"""Reading an exported GLB back and ray-casting it, from the glTF specification alone."""

import io
import json
import struct

import cv2
import numpy as np
from PIL import Image

from pantheon360 import sphere
from pantheon360.cache.model import Mesh
from pantheon360.surface.rays import RayCaster


class Glb:
    def __init__(self, path):
        content = path.read_bytes()
        magic, version, length, text_length = struct.unpack_from("<4sIII", content)
        assert (magic, version, length) == (b"glTF", 2, len(content))
        self.document, self._binary = json.loads(content[20 : 20 + text_length]), content[28 + text_length :]
        self.images = [np.asarray(Image.open(io.BytesIO(self._view(image)))) for image in self.document["images"]]
        corners, places, materials = [], [], []
        for node in self.document["nodes"]:
            (primitive,) = self.document["meshes"][node["mesh"]]["primitives"]
            indices = self._values(primitive["indices"], "<u4", 3)
            x, y, z = (
                self._values(primitive["attributes"]["POSITION"], "<f4", 3) + node.get("translation", [0.0] * 3)
            ).T
            corners.append(np.column_stack([x, -z, y])[indices])
            places.append(self._values(primitive["attributes"]["TEXCOORD_0"], "<f4", 2)[indices])
            materials.append(np.full(len(indices), primitive["material"]))
        self.corners, self.places, self.materials = map(np.concatenate, (corners, places, materials))
        self.names = [node["name"] for node in self.document["nodes"]]
        self.normals = np.cross(self.corners[:, 1] - self.corners[:, 0], self.corners[:, 2] - self.corners[:, 0])

    def _view(self, user):
        view = self.document["bufferViews"][user["bufferView"]]
        return self._binary[view["byteOffset"] :][: view["byteLength"]]

    def _values(self, accessor, kind, columns):
        return np.frombuffer(self._view(self.document["accessors"][accessor]), kind).reshape(-1, columns)

    def cast(self, origins, rays, front):
        """Colours [h, w, 3] and distances [h, w] on the triangles `front`; black and 0 where there is none."""
        corners = self.corners[front]
        hits = RayCaster(Mesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))).cast(origins, rays)
        hit = np.flatnonzero(front)[hits.triangle]
        offsets = self.corners[hit] - (origins + rays * hits.distance[..., None])[..., None, :]
        areas = (np.cross(np.roll(offsets, -1, -2), np.roll(offsets, -2, -2)) * self.normals[hit][..., None, :]).sum(-1)
        places = (self.places[hit] * (areas / areas.sum(-1, keepdims=True))[..., None]).sum(-2)
        colours = np.zeros(rays.shape, np.uint8)
        for material, image in enumerate(self.images):
            where = (self.materials[hit] == material) & (hits.triangle >= 0)
            texels = (places * image.shape[1::-1] - 0.5).astype(np.float32)
            colours[where] = cv2.remap(image, texels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[where]
        return colours, hits.distance

    def render(self, pose, width):
        """The panorama at `pose`, with back faces culled."""
        front = ((pose[:3, 3] - self.corners[:, 0]) * self.normals).sum(1) > 0
        return self.cast(pose[:3, 3], sphere.rotate(sphere.ray_grid(width), pose[:3, :3]), front)
