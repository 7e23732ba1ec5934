"""Choosing the frames of a video that serve as its photos."""

import numpy as np

from pantheon360.footage.odometry import Trajectory

# Shares of the distance to the surroundings.
SPACING, WIDEST_SPACING = 0.4, 0.8
LEAST_TRAVEL = 0.04  # under this the camera stood still
USUAL_MOST = 40  # key frames; a longer walk gets wider spacing before it gets more
LEEWAY = 0.25  # of the spacing, within which the sharpest frame is taken


def choose_key_frames(trajectory: Trajectory) -> list[int]:
    """Frame numbers, ascending and evenly spread along the way. One, if the camera stayed on its spot."""
    # Shake is no travel.
    positions = trajectory.smoothed(1.0)[:, :3, 3]
    sharpness = trajectory.sharpness
    if np.linalg.norm(np.ptp(positions, axis=0)) * np.median(trajectory.typical) < LEAST_TRAVEL:
        return [int(sharpness.argmax())]
    travelled = np.cumsum([0, *np.linalg.norm(np.diff(positions, axis=0), axis=1) * trajectory.typical[1:]])
    length = travelled[-1]
    legs = max(2, round(length / np.clip(length / (USUAL_MOST - 1), SPACING, WIDEST_SPACING)))
    chosen = set()
    for stop in np.linspace(0, length, legs + 1):
        gaps = np.abs(travelled - stop) / (length / legs)
        # Between frames that are about as sharp, the better placed one wins.
        merit = np.where(gaps <= max(LEEWAY, gaps.min()), sharpness * (1 - 0.2 * gaps.clip(0, 1)), -1)
        chosen.add(int(merit.argmax()))
    return sorted(chosen)
