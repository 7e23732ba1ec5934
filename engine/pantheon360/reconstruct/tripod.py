"""Finding who carries the camera: whatever, joined to the nadir, differs from the floor in other photos.

A hand or a body moves against the camera, so `rig` does not find it.
"""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.geometry.visibility import sight
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.ground import height_above_floor
from pantheon360.reconstruct.shapes import largest_channel

WIDTH = 512
HIGHEST = 20  # degrees below the horizon, above which nothing is masked
SUSPECT = 55  # the same, below which a photo may show its own rig and so is no source for others
ROOT = 76  # the same, down to which a photographer must reach
LEAST_AREA = 0.02  # steradians
LEAST_RESIDUAL = 0.25  # relative difference in colour
CLEAR_LEAD = 4  # times the ground's median difference
OUTLINED = 0.6  # the share of a thing's rim that is an edge in the photo; shadows and gloss fade out
SOURCES = 3
MARGIN = 4  # pixels
WIDEST_GAP = WIDTH // 4 + 1  # pixels
BOTTOMLESS = 0.2  # of the inverse distance of the nearest quarter of the scene


def below(degrees: float, width: int) -> Mask:
    """The pixels [width/2, width] more than `degrees` under the camera's horizon."""
    return np.repeat(sphere.latitudes(np.arange(width // 2.0), width)[:, None] < -np.radians(degrees), width, 1)


def find_tripods(photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats) -> list[Mask | None]:
    """True [WIDTH/2, WIDTH] on all that carries each camera. Maps are WIDTH wide, and exposures are matched.

    That includes what is masked at the nadir already.
    """
    views, nadir = range(len(photos)), below(ROOT, WIDTH)
    rigs = [sphere.joined_to(~each, nadir) for each in usable]

    def photographer(view: int) -> Mask:
        residuals = _residuals(view, photos, inverses, usable, poses)
        return _photographer(photos[view], residuals, usable[view], rigs[view] | nadir)

    people = in_parallel(photographer, views)
    is_usual = 2 * sum(each.any() for each in people) > len(people)

    def outline(view: int) -> Mask | None:
        # A bag on the floor may be unlike it too, but it neither covers the nadir nor comes along to the next photo.
        own = people[view]
        if not (own.any() and (is_usual or own[nadir].mean() > 0.75)):
            return rigs[view] if rigs[view].any() else None
        # An arm that has the ground's colour here shows in other photos where the photographer stands alike.
        alike = [each for each in people[max(0, view - 4) : view + 5] if _area(each & own) > _area(own) / 2]
        found = sphere.dilate(own | (np.sum([sphere.dilate(each, 2) for each in alike], 0) > 1), MARGIN)
        # All that lies between a part of it and the nadir is taken too: legs and highlights leave gaps.
        found = np.logical_or.accumulate(found | below(90 - 2 * MARGIN, WIDTH), 0)
        return rigs[view] | np.logical_or.accumulate(found | _gaps(found, inverses[view]), 0)

    return in_parallel(outline, views)


def _photographer(photo: Bytes, residuals: Floats, usable: Mask, root: Mask) -> Mask:
    """What is joined to `root`, unlike the floor that source views see there, and outlined in `photo`."""
    judged, found = np.isfinite(residuals) & usable & below(HIGHEST, WIDTH), np.zeros_like(usable)
    if not judged.any():
        return found
    # Gloss, far source views and wrong depth make all the ground unlike itself, and then prove nothing.
    limit = max(LEAST_RESIDUAL, CLEAR_LEAD * float(np.median(residuals[judged])))
    outliers = sphere.dilate(sphere.erode(judged & (residuals > limit), 1), 1)
    joined = sphere.joined_to(sphere.dilate(outliers, MARGIN) | root, root)
    soft = sphere.blur(photo.astype(np.float32), 1)
    contrast = _difference(sphere.dilate(soft, 3), sphere.erode(soft, 3))
    steps = sphere.dilate(np.where(judged, residuals, 0), 3) - sphere.erode(residuals, 3)
    is_edge = np.minimum(contrast, steps) > 0.7 * limit
    rim = outliers & sphere.dilate(judged & ~outliers, 1)
    parts = cv2.connectedComponents((sphere.dilate(outliers, 2) & joined).view(np.uint8))[1].astype(int)
    weights = np.broadcast_to(sphere.solid_angles(WIDTH), rim.shape)
    lengths, outlined = (np.bincount(parts[at], weights[at], parts.max() + 1) for at in (rim, rim & is_edge))
    found = outliers & joined & (outlined > OUTLINED * lengths)[parts]
    found &= sphere.joined_to(sphere.dilate(found, MARGIN) | root, root)
    return found & (_area(found) > LEAST_AREA)


def _gaps(found: Mask, inverse: Floats) -> Mask:
    """Gaps in `found` where stereo matched the hand in two photos. It has no parallax, so it seems very far away."""
    bar = np.ones((1, WIDEST_GAP), np.uint8)
    closed = sphere.seamless(
        lambda image: cv2.morphologyEx(image, cv2.MORPH_CLOSE, bar), found.view(np.uint8), WIDEST_GAP
    )
    return (closed > 0) & (inverse < BOTTOMLESS * np.quantile(inverse, 0.75))


def _residuals(view: int, photos: list[Bytes], inverses: list[Floats], usable: list[Mask], poses: Floats) -> Floats:
    """Each pixel's colour residual [h, w] against the source view that agrees best; infinite if none sees it."""
    pose, least = poses[view], np.full(inverses[view].shape, np.inf, np.float32)
    height = height_above_floor(inverses[view], pose, (usable[view] & ~below(SUSPECT, WIDTH)).astype(np.float32))
    if height is None:
        return least
    # A tripod looks the same from everywhere, so stereo may have put it far beneath the floor.
    floor = (-sphere.ray_grid(WIDTH) @ pose[2, :3] / height).astype(np.float32)
    guesses = np.where(inverses[view] < 0.8 * floor, floor, inverses[view]), floor.clip(0)
    gaps = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1)
    # From about a camera's height away, the floor under this tripod is clear of the source view's own.
    sources = [other for other in np.argsort(np.abs(gaps - 1.2 * height)) if gaps[other] > 0.05 * height]
    own = sphere.blur(photos[view].astype(np.float32), 2)
    for other in sources[:SOURCES]:
        clear = usable[other] & ~below(SUSPECT, WIDTH)
        for guess in guesses:
            seen = sight(guess, pose, inverses[other], poses[other])
            theirs = sphere.fetch(photos[other], seen.columns, seen.rows)
            difference = _difference(own, sphere.blur(theirs.astype(np.float32), 2))
            visible = sphere.fetch(clear.view(np.uint8), seen.columns, seen.rows, cv2.INTER_NEAREST) > 0
            least = np.where(visible & (seen.gap > -10), np.minimum(least, difference), least)
    return least


def _area(mask: Mask) -> float:
    return float((mask * sphere.solid_angles(WIDTH)).sum() * (2 * np.pi / WIDTH) ** 2)


def _difference(first: Floats, second: Floats) -> Floats:
    """How unlike two images [h, w, 3] are at each pixel, relative to their brightness."""
    return largest_channel(np.abs(first - second)) / (largest_channel(first + second) / 2 + 25)
