"""Panoramas stored as the six faces of a cube.

Tools name and turn the faces in many ways, so the arrangement is found from the pictures: it is the one whose twelve
seams match.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path

import cv2
import numpy as np

from pantheon360 import limits, sphere
from pantheon360.arrays import Array, Floats
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.conceal import concealed
from pantheon360.media.photos import mask_beside, read_masked
from pantheon360.pixels import Pixels

FRONT, RIGHT, BACK, LEFT, UP, DOWN = range(6)
# From each face's camera axes to the panorama's, [6, 3, 3].
LOOKS = np.array([sphere.look(*np.radians(look)) for look in [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90)]])
TOP_EDGE, RIGHT_EDGE, BOTTOM_EDGE, LEFT_EDGE = range(4)
SIDES = (FRONT, RIGHT, BACK, LEFT)
# Each seam's two faces and edges, [12, 4].
SEAMS = np.array(
    [(side, RIGHT_EDGE, (side + 1) % 4, LEFT_EDGE) for side in SIDES]
    + [(side, TOP_EDGE, UP, (BOTTOM_EDGE - side) % 4) for side in SIDES]
    + [(side, BOTTOM_EDGE, DOWN, (TOP_EDGE + side) % 4) for side in SIDES]
)
STRIP_ROWS = 128
THUMBNAIL = 64  # pixels
SEAM_TOLERANCE = 2.0  # how much more a seam may differ than neighbouring rows within a face
FRONT_NAME = re.compile(r"(?<![a-z])(f|front|pz|posz)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class CubeFaces:
    faces: tuple[Path, ...]  # front, right, back, left, up, down
    turns: tuple[int, ...]  # quarter turns anticlockwise that each needs
    size: int  # pixels along a face

    @property
    def width(self) -> int:
        """Pixels around the whole sphere."""
        return 8 * round(self.size / 2)

    def read(self) -> Pixels:
        faces = [read_masked(face, mask_beside(face)) for face in self.faces]
        photo = self._to_sphere([concealed(colour, shown) for colour, shown in faces], cv2.INTER_CUBIC)
        if all(shown is None for _, shown in faces):
            return Pixels(photo)
        masks = [np.ones(colour.shape[:2], bool) if shown is None else shown for colour, shown in faces]
        return Pixels(photo, self._to_sphere([mask.view(np.uint8) for mask in masks], cv2.INTER_NEAREST) > 0)

    def _to_sphere(self, faces: list[Array], interpolation: int) -> Array:
        # py360convert aligns its grids at the corners, which misplaces pixels by up to 1.4 of their width.
        turned = [np.ascontiguousarray(np.rot90(face, turns)) for face, turns in zip(faces, self.turns, strict=True)]
        panorama = np.empty((self.width // 2, self.width, *faces[0].shape[2:]), faces[0].dtype)
        columns, rows = (np.arange(count, dtype=np.float32) for count in (self.width, self.width // 2))
        for top in range(0, len(rows), STRIP_ROWS):
            strip = slice(top, top + STRIP_ROWS)
            rays = sphere.pixels_to_rays(columns, rows[strip, None], self.width)
            nearest = (rays @ -LOOKS[:, :, 2].T).argmax(-1)
            for number in np.unique(nearest):
                x, y, z = np.moveaxis(sphere.rotate(rays, LOOKS[number].T), -1, 0)
                scale, centre = self.size / 2 / np.maximum(-z, 0.5), (self.size - 1) / 2
                places = centre + x * scale, centre - y * scale
                seen = cv2.remap(turned[number], *places, interpolation, borderMode=cv2.BORDER_REPLICATE)
                cv2.copyTo(seen, (nearest == number).view(np.uint8), panorama[strip])
        return panorama


def find_cubes(files: list[Path]) -> list[CubeFaces]:
    """The cubes among `files`: runs of six squares of one size in one folder whose edges meet."""
    squares = defaultdict(list)
    for file in files:
        if (header := images.read_header(file)).width == header.height >= THUMBNAIL // 4:
            squares[file.parent, header.width].append(file)
    cubes = []
    for (_, size), group in squares.items():
        for start in range(0, len(group) if len(group) % 6 == 0 else 0, 6):
            cube = _arranged(group[start : start + 6], size)
            if cube is None and start == 0:
                break  # top-bottom stereo is square too
            if cube is None:
                raise UserError(f"{group[start]}: it and the next five files do not fit together as a cube's faces.")
            limits.check(cube.faces[0], cube.width, limits.PHOTO_WIDTH, "pixels around the sphere")
            cubes.append(cube)
    return cubes


def _arranged(files: list[Path], size: int) -> CubeFaces | None:
    """The four sides are taken to be upright; the top and the bottom may be turned any way."""
    small = (THUMBNAIL, THUMBNAIL)
    faces = [cv2.resize(images.read_colour(file)[0], small, interpolation=cv2.INTER_AREA) for file in files]
    rims, inner = (np.array([_edges(face, inset) for face in faces], np.float32) for inset in (0, 1))
    # Edges run clockwise, so the two of a seam run against each other. [face, edge, face, edge]
    mismatch = np.abs(rims[:, :, None, None] - rims[:, :, ::-1]).mean((-2, -1))
    layouts = list(product(permutations(range(6)), product([0], [0], [0], [0], range(4), range(4))))
    orders, turns = np.array(layouts).swapaxes(0, 1)
    first, first_edge, second, second_edge = SEAMS.T
    costs = mismatch[
        orders[:, first], (first_edge + turns[:, first]) % 4, orders[:, second], (second_edge + turns[:, second]) % 4
    ].mean(1)
    if costs.min() > min(SEAM_TOLERANCE * np.abs(rims - inner).mean() + 1, 0.5 * np.median(costs)):
        return None
    # The same cube fits with any of its sides in front.
    best = np.flatnonzero(costs <= costs.min() + 1e-3)
    chosen = max(best, key=lambda layout: bool(FRONT_NAME.search(files[orders[layout, FRONT]].stem)))
    return CubeFaces(tuple(files[number] for number in orders[chosen]), tuple(turns[chosen].tolist()), size)


def _edges(face: Array, inset: int) -> Floats:
    """The top, right, bottom and left rows [4, THUMBNAIL, 3], clockwise, `inset` pixels from the border."""
    return np.array([np.rot90(face, turns)[inset] for turns in range(4)])
