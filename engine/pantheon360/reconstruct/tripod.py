"""Finding what carries the camera: whatever, joined to the nadir, differs from the floor that other photos see there."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.compiled import in_parallel
from pantheon360.reconstruct.crosscheck import sight
from pantheon360.reconstruct.ground import height_above_floor

WIDTH = 512
# Degrees below the horizon: the search ends; a witness's own tripod begins; the find must reach.
HIGHEST, SUSPECT, ROOT = 20, 55, 76
LEAST_AREA = 0.02  # steradians
UNLIKE = 0.4  # relative difference in colour; gloss on a floor stays under it
WITNESSES = 3
MARGIN = 5  # pixels


def below(degrees: float, width: int) -> Mask:
    """The pixels [width/2, width] more than `degrees` under the camera's horizon."""
    return np.repeat(sphere.latitudes(np.arange(width // 2.0), width)[:, None] < -np.radians(degrees), width, 1)


def find_tripods(photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats) -> list[Mask | None]:
    """True [WIDTH/2, WIDTH] on each photo's tripod, if it has one. Maps are WIDTH wide, and exposures are matched."""
    return in_parallel(lambda view: _find_tripod(view, photos, inverses, usable, poses), range(len(photos)))


def _find_tripod(
    view: int, photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats
) -> Mask | None:
    pose = poses[view]
    height = height_above_floor(inverses[view], pose, (usable[view] & ~below(SUSPECT, WIDTH)).astype(np.float32))
    if height is None:
        return None
    # A tripod looks the same from everywhere, so stereo may have put it far beneath the floor.
    floor = (-sphere.ray_grid(WIDTH) @ pose[2, :3] / height).astype(np.float32)
    guesses = np.where(inverses[view] < 0.8 * floor, floor, inverses[view]), floor.clip(0)
    gaps = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1)
    # From about a camera's height away, the floor under this tripod is clear of the witness's own.
    witnesses = [other for other in np.argsort(np.abs(gaps - 1.2 * height)) if gaps[other] > 0.05 * height]
    own = photos[view]
    least = np.full(floor.shape, np.inf, np.float32)
    for other in witnesses[:WITNESSES]:
        clear = usable[other] & ~below(SUSPECT, WIDTH)
        for guess in guesses:
            seen = sight(guess, pose, inverses[other], poses[other])
            difference = _difference(own, sphere.fetch(photos[other], seen.columns, seen.rows))
            visible = sphere.fetch(clear.view(np.uint8), seen.columns, seen.rows, cv2.INTER_NEAREST) > 0
            least = np.where(visible & (seen.gap > -10), np.minimum(least, difference), least)
    unseen = np.isinf(least)
    differs = ~unseen & (least > UNLIKE) & below(HIGHEST, WIDTH) & usable[view]
    differs = sphere.dilate(sphere.erode(differs, 1), 1)
    # Where no witness sees the floor, the tripod is what looks the same in another photo.
    travels = np.any([_difference(own, photos[other]) < UNLIKE / 2 for other in witnesses[:WITNESSES]], 0)
    joined = sphere.dilate(differs | (unseen & travels & below(SUSPECT, WIDTH)), MARGIN)
    parts = cv2.connectedComponents(np.tile(joined, 2).view(np.uint8))[1]
    rooted = np.isin(parts, parts[np.tile(below(ROOT, WIDTH), 2)]) & (parts > 0)
    tripod = rooted[:, :WIDTH] | rooted[:, WIDTH:]
    if ((tripod & differs) * sphere.solid_angles(WIDTH)).sum() * (2 * np.pi / WIDTH) ** 2 < LEAST_AREA:
        return None
    # All that lies between a part of it and the nadir is taken too: legs and highlights leave gaps.
    return np.logical_or.accumulate(tripod, 0)


def _difference(first: Bytes, second: Bytes) -> Floats:
    """How unlike two images [h, w, 3] are around each pixel, relative to their brightness."""
    a, b = (sphere.blur(image.astype(np.float32), 2) for image in (first, second))
    return np.abs(a - b).max(-1) / ((a + b).max(-1) / 2 + 25)
