"""The network's inputs. None changes its sign when the photo is mirrored."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.reconstruct.layout.single_view import FLOOR, TOP, appearance
from pantheon360.reconstruct.shapes import bump, soft_sign
from pantheon360.reconstruct.stereo.orientation import edge_directions, tangent_planes
from pantheon360.reconstruct.stereo.refinement.candidates import find_candidates
from pantheon360.reconstruct.stereo.refinement.estimate import WIDTH, Estimate, Hunches, from_nearness
from pantheon360.reconstruct.stereo.refinement.evidence import AGREED, MISMATCH, PIERCED, SEEN, gather_evidence

PROBES = np.array([-0.07, -0.02, 0.02, 0.07], np.float32)  # changes of nearness, which show where matching pulls
# Channels that training varies: the two tints, and those that go with the room's X axis and are followed by Y's.
TINTS, ALONG_X = slice(1, 3), (5, 8, 10)


class Offer(NamedTuple):
    """What the network chooses from, as arrays or tensors."""

    candidates: Any  # [..., COUNT, h, w] as nearness
    ways: Any  # [..., 3, h, w] each pixel's ray, in the room's axes


def prepare(own: Estimate, hunches: Hunches, others: list[Estimate], surfaces: list[Floats]) -> tuple[Floats, Offer]:
    """The inputs [C, H, W], mostly within 3 of 0, and what goes with them. `surfaces` are those of the `others`."""
    candidates, says = find_candidates(own, hunches, others, surfaces)
    nearness, photo = candidates[0], sphere.resize(own.photo, WIDTH)
    tried = np.concatenate([candidates[:1], candidates[2:], nearness + PROBES[:, None, None]])
    evidence = gather_evidence(own, hunches.height, from_nearness(tried, hunches.height), others)
    mismatch, backing = evidence[MISMATCH], soft_sign(evidence[AGREED], 0.7)
    backing -= soft_sign(evidence[PIERCED], 0.7)
    rays = sphere.ray_grid(WIDTH)
    ways = sphere.rotate(rays, hunches.axes.T)
    normals = sphere.rotate(sphere.normalized(tangent_planes(own.inverse, rays)), hunches.axes.T)
    rise = ways[..., 2] / (own.inverse * np.float32(hunches.height) + np.float32(0.02))
    chances, structure = hunches.surfaces.chances, hunches.surfaces.structure
    guesses = np.dstack([chances[..., FLOOR], chances[..., TOP], structure])
    maps = [
        appearance(photo),
        2 * edge_directions(photo, hunches.axes, hunches.skews),
        2 * np.abs(ways[..., :2]) - 1,
        2 * np.abs(normals) - 1,
        2 * sphere.resize(guesses, WIDTH, cv2.INTER_LINEAR) - 1,
    ]
    singles = [
        2 * ways[..., 2],
        2 * nearness,
        2 * soft_sign(rise + 1, 0.3) - 1,
        bump(rise + 1, 0.02),
        *(2 * soft_sign(nearness - sphere.blur(nearness, sigma), scale) for sigma, scale in ((1, 0.02), (4, 0.1))),
        2 * own.sureness - 1,
        hunches.guessed,
        ~own.usable,
        2 * soft_sign(evidence[SEEN, 0], 0.7) - 1,
        2 * soft_sign(evidence[PIERCED, 0], 0.7),
        6 * mismatch[0] - 2,
        2 * backing[0],
    ]
    stacks = [
        *(np.moveaxis(each, -1, 0) for each in maps),
        np.array(singles, np.float32),
        2 * soft_sign(candidates[1:] - nearness, 0.15),
        4 * soft_sign(says, 1),
        8 * (mismatch[1:] - mismatch[0]),
        2 * (backing[1 : -len(PROBES)] - backing[0]),
    ]
    return np.concatenate(stacks, dtype=np.float32), Offer(candidates, np.moveaxis(ways, -1, 0))
