"""Checking given poses against the photos: their convention, their unit, and any that are plainly wrong."""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.events import Reporter
from pantheon360.reconstruct.conventions import AS_GIVEN, READINGS, convert_poses
from pantheon360.reconstruct.poses.hypotheses import Hypotheses, Hypothesis
from pantheon360.reconstruct.scene import Panorama

TELLING = 5.0  # the score from which a pair may judge given poses
TURN, DIRECTION = np.radians(4), np.radians(15)  # by which exact poses may differ from a pair's
ROUGH = np.radians(30)  # added to both for approximate ones
MILLIMETRES = 500  # a camera this high above its floor has its position in millimetres


def check_given_poses(
    panoramas: list[Panorama], hypotheses: Hypotheses, report: Reporter, convert: bool = True
) -> float | None:
    """Correct a convention that is wrong for all poses, and return the camera's height in their unit, if pairs tell."""
    poses = {i: each.pose for i, each in enumerate(panoramas) if each.pose is not None}
    pairs = {
        (i, j): found
        for (i, j), found in hypotheses.items()
        if i in poses and j in poses and panoramas[i].group == panoramas[j].group and found and found[0].score > 0
    }

    def heights(reading: str) -> dict[tuple[int, int], float]:
        """By each pair that agrees with the poses so read."""
        agreeing = {}
        for (i, j), found in pairs.items():
            motion = np.linalg.inv(READINGS[reading](poses[j])) @ READINGS[reading](poses[i])
            slack = ROUGH * (panoramas[i].approximate or panoramas[j].approximate)
            if same := next((each for each in found if _agrees(motion, each, slack)), None):
                agreeing[i, j] = float(np.linalg.norm(motion[:3, 3])) / same.baseline
        return agreeing

    if not pairs:
        return None
    telling = {pair for pair, found in pairs.items() if found[0].score > TELLING}
    fits = {reading: heights(reading) for reading in READINGS}
    best = max(READINGS, key=lambda reading: len(telling & fits[reading].keys()))
    if len(telling & fits[best].keys()) <= max(len(telling) / 2, 2 * len(telling & fits[AS_GIVEN].keys())):
        best = AS_GIVEN
    height = float(np.median(list(fits[best].values()))) if fits[best] else None
    if height and convert:
        convert_poses(panoramas, best, height > MILLIMETRES, report)
        height /= 1000 if height > MILLIMETRES else 1
    for i in poses:
        own = {pair for pair in telling if i in pair}
        if own and not panoramas[i].approximate and not any(i in pair for pair in fits[best]):
            report.warning(
                f"{panoramas[i].name}: the photos contradict its given pose, which is kept. "
                'Correct it, remove it, or mark it "approximate": true.'
            )
    return height


def _agrees(motion: Floats, hypothesis: Hypothesis, slack: float) -> bool:
    turned = (motion[:3, :3] * hypothesis.motion[:3, :3]).sum() > 1 + 2 * np.cos(TURN + slack)
    ways = sphere.normalized(np.array([motion[:3, 3], hypothesis.motion[:3, 3]]))
    return bool(turned and ways[0] @ ways[1] > np.cos(DIRECTION + slack))
