"""Finding what carries the camera: whatever, joined to the nadir, differs from the floor in other photos."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.geometry.visibility import sight
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.ground import height_above_floor

WIDTH = 512
# Degrees below the horizon: the search ends; a witness's own tripod begins; the find must reach.
HIGHEST, SUSPECT, ROOT = 20, 55, 76
LEAST_AREA = 0.02  # steradians
UNLIKE = 0.4  # relative difference in colour; gloss on a floor stays under it
WITNESSES = 3
MARGIN = 5  # pixels
WIDEST_GAP = WIDTH // 4 + 1  # pixels
BOTTOMLESS = 0.2  # of the inverse distance of the nearest quarter of the scene


def below(degrees: float, width: int) -> Mask:
    """The pixels [width/2, width] more than `degrees` under the camera's horizon."""
    return np.repeat(sphere.latitudes(np.arange(width // 2.0), width)[:, None] < -np.radians(degrees), width, 1)


def find_tripods(photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats) -> list[Mask | None]:
    """True [WIDTH/2, WIDTH] on each photo's tripod, if it has one. Maps are WIDTH wide, and exposures are matched."""
    views = range(len(photos))
    strangeness = np.array(in_parallel(lambda view: _strangeness(view, photos, inverses, usable, poses), views))
    judged = np.isfinite(strangeness)
    strange = judged & (strangeness > UNLIKE) & below(HIGHEST, WIDTH) & np.array(usable)
    votes, voters = strange.sum(0), judged.sum(0)
    # Where no witness sees the floor at all, anything steep enough may be tripod.
    usual = np.where(voters > 0, (2 * votes >= voters) & (votes >= np.minimum(voters, 2)), below(SUSPECT, WIDTH))

    def outline(view: int) -> Mask | None:
        others = [photos[(view + step) % len(photos)] for step in (-1, 1)]
        travels = np.any([_difference(photos[view], other) < UNLIKE / 2 for other in others], 0)
        likely = usual & (travels | ((votes >= 2) & below(SUSPECT, WIDTH)))
        grown = sphere.dilate(sphere.erode(strange[view] | likely, 1), 1 + MARGIN)
        found = sphere.joined_to(grown, below(ROOT, WIDTH))
        evidence = found & strange[view]
        # A bag on the floor may be strange too, but it neither covers the nadir nor comes along to the next photo.
        carried = found[below(ROOT, WIDTH)].mean() > 0.5 or _area(evidence & usual) > _area(evidence) / 2
        if not carried or _area(evidence) <= LEAST_AREA:
            return None
        # All that lies between a part of it and the nadir is taken too: legs and highlights leave gaps.
        return np.logical_or.accumulate(found | _gaps(np.logical_or.accumulate(found, 0), inverses[view]), 0)

    return in_parallel(outline, views)


def _gaps(found: Mask, inverse: Floats) -> Mask:
    """Where a hand passed for floor because the witness saw its own there. Moving along, it seems very far away."""
    bar = np.ones((1, WIDEST_GAP), np.uint8)
    closed = sphere.seamless(
        lambda image: cv2.morphologyEx(image, cv2.MORPH_CLOSE, bar), found.view(np.uint8), WIDEST_GAP
    )
    return (closed > 0) & (inverse < BOTTOMLESS * np.quantile(inverse, 0.75))


def _strangeness(view: int, photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats) -> Floats:
    """How unlike each pixel [h, w] is to what the most agreeable witness sees there; infinite if none does."""
    pose, least = poses[view], np.full(inverses[view].shape, np.inf, np.float32)
    height = height_above_floor(inverses[view], pose, (usable[view] & ~below(SUSPECT, WIDTH)).astype(np.float32))
    if height is None:
        return least
    # A tripod looks the same from everywhere, so stereo may have put it far beneath the floor.
    floor = (-sphere.ray_grid(WIDTH) @ pose[2, :3] / height).astype(np.float32)
    guesses = np.where(inverses[view] < 0.8 * floor, floor, inverses[view]), floor.clip(0)
    gaps = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1)
    # From about a camera's height away, the floor under this tripod is clear of the witness's own.
    witnesses = [other for other in np.argsort(np.abs(gaps - 1.2 * height)) if gaps[other] > 0.05 * height]
    for other in witnesses[:WITNESSES]:
        clear = usable[other] & ~below(SUSPECT, WIDTH)
        for guess in guesses:
            seen = sight(guess, pose, inverses[other], poses[other])
            difference = _difference(photos[view], sphere.fetch(photos[other], seen.columns, seen.rows))
            visible = sphere.fetch(clear.view(np.uint8), seen.columns, seen.rows, cv2.INTER_NEAREST) > 0
            least = np.where(visible & (seen.gap > -10), np.minimum(least, difference), least)
    return least


def _area(mask: Mask) -> float:
    return float((mask * sphere.solid_angles(WIDTH)).sum() * (2 * np.pi / WIDTH) ** 2)


def _difference(first: Bytes, second: Bytes) -> Floats:
    """How unlike two images [h, w, 3] are around each pixel, relative to their brightness."""
    a, b = (sphere.blur(image.astype(np.float32), 2) for image in (first, second))
    return np.abs(a - b).max(-1) / ((a + b).max(-1) / 2 + 25)
