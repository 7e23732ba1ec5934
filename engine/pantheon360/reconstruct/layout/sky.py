"""Whether a level panorama is under the open sky, and where that sky is."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.inpaint import inpaint
from pantheon360.reconstruct.layout.cues import to_lab
from pantheon360.reconstruct.upright import Lines

STEEPEST = 1.3  # Lab units per pixel, at a width of 1024, that a cloud's shading may reach
BLUE = -20  # Lab's b: no ceiling is this blue
WARMEST = 3  # Lab's b of an overcast sky
OUTSHINES = 20  # Lab's L by which an overcast sky is lighter than the ground
SAME_SKY = 20  # Lab units from the colour overhead
NIGHT = 30  # Lab's L
GLOW, VIVID = 20, 45  # Lab's chroma of a sunset that outshines the ground, and of one that need not


def find_sky(photo: Bytes, usable: Mask, outdoors: bool = False) -> Mask | None:
    """True [H, W] on the sky; None under a ceiling. If it is known to be `outdoors`, the sky may have any colour."""
    width = photo.shape[1]
    lab = to_lab(photo)
    degrees = np.degrees(sphere.latitudes(np.arange(width // 2.0), width))[:, None]
    if not (usable & (degrees > 5)).any():
        return None
    # A cropped panorama has no zenith; the highest part that it shows stands in.
    top = usable & (degrees > 0.7 * degrees[usable.any(1)].max())
    overhead = np.median(lab[top], 0)
    lightness, warmth = lab[..., 0], lab[..., 2]
    plausible = ((lightness > 0.75 * overhead[0]) | (warmth < min(BLUE, overhead[2]) / 2)) & usable
    smooth = plausible & (_slope(sphere.blur(lab, 1.0)) < STEEPEST)
    if not (seeds := top & smooth).any():
        return None
    # A tall, plain facade reaches the top too.
    seeds &= np.linalg.norm(lab - np.median(lab[seeds], 0), axis=-1) < SAME_SKY
    region = sphere.joined_to(~sphere.dilate(~smooth, 1), seeds)
    if not region.any() or not (outdoors or _looks_like_sky(lab, overhead, region, usable, degrees)):
        return None
    # Sky also shows between branches and past wires, in the colours of the open sky nearby.
    difference = np.linalg.norm(lab - inpaint(lab, region), axis=-1)
    sky = (region | (smooth & (difference < 6))) & (degrees > 0)
    # The watershed settles the pixels between sure sky and sure ground on the strongest edge.
    ground = ~sphere.dilate(sky, 4) | (difference > 25) | (degrees < 0)
    markers = np.where(sky, 1, 2 * ground).astype(np.int32)
    sky = cv2.watershed(sphere.pad(photo, 8), sphere.pad(markers, 8))[8:-8, 8:-8] == 1
    # What does not stand on the ground is a cloud.
    return ~sphere.joined_to(~sky & (usable | (degrees < 0)), np.broadcast_to(degrees < 0, sky.shape))


def is_blue_overhead(photo: Bytes, up: Floats) -> bool:
    """`up` [3] is in the photo's axes."""
    return bool(np.median(to_lab(sphere.resize(photo, 128))[sphere.ray_grid(128) @ up > 0.8, 2]) < BLUE)


def is_canopy(lines: Lines) -> bool:
    """Whether the many `lines` overhead run every which way, as branches do and ceilings do not."""
    angles = np.radians(np.arange(0, 180, 5))
    overhead = (lines.middles[:, 1] > 0.1) & (np.abs(lines.normals[:, 1]) < 0.995)
    directions = np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])
    votes = lines.support(directions, np.radians(2))[overhead].sum(0)
    return bool(np.median(votes) > 0.1 and votes.max() < 4 * np.median(votes))


def _looks_like_sky(lab: Floats, overhead: Floats, region: Mask, usable: Mask, degrees: Floats) -> bool:
    """Whether the smooth `region` is sky. Unless it is blue, it must end at the horizon, where walls would go on."""
    if overhead[2] < BLUE:
        return True
    ground = lab[..., 0][usable & (degrees < -10) & (degrees > -55)]
    if not ground.size:
        return False
    outshines = overhead[0] >= np.median(ground) + OUTSHINES
    low, under = region & (degrees > 0) & (degrees < 15), (region & (degrees < -8)).any(0).mean()
    # Overcast: like a white ceiling, but as bright down to the horizon.
    as_bright = (low & (lab[..., 0] > 0.9 * overhead[0])).any(0).mean()
    if outshines and overhead[2] <= WARMEST and as_bright > 0.03 and under < 0.1:
        return True
    # Dusk or night: like a dark or a painted ceiling, but no lamp, beam or cornice lies between zenith and horizon.
    low &= np.logical_and.accumulate(region | ~usable)
    if low.any(0).mean() < 0.04 or under > 0.02:
        return False
    return bool(overhead[0] < NIGHT or np.hypot(*np.median(lab[low], 0)[1:]) > (GLOW if outshines else VIVID))


def _slope(lab: Floats) -> Floats:
    down, across = np.gradient(lab, axis=(0, 1))
    return np.sqrt((down**2 + across**2) @ np.ones(3, np.float32))
