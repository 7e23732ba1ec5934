"""Brackets, retakes and smaller copies of one spot, which become one photo."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.events import Reporter
from pantheon360.graphs import components
from pantheon360.reconstruct.poses.pairs import Pairs
from pantheon360.reconstruct.scene import Panorama

BRACKET = 0.15  # the logarithm of the ratio of mean levels, from which two shots are differently exposed
SEAM = 1 / 8  # of the width, wrapped round so that the fusion's coarse levels agree across the seam


def merge_twins(panoramas: list[Panorama], pairs: Pairs, report: Reporter) -> list[int]:
    """Which panorama to keep for each spot: the largest, and of those the best exposed. Photos with a pose all stay."""
    rotations = {
        (i, j): turn
        for (i, j), turn in pairs.on_one_spot.items()
        if panoramas[i].pose is None or panoramas[j].pose is None
    }
    rotations |= {(j, i): turn.T for (i, j), turn in rotations.items()}
    spots, kept = components(len(panoramas), list(rotations)), []
    levels = [float(each.photo[::8, ::8].mean()) + 1 for each in panoramas]
    for spot in dict.fromkeys(spots):
        members = np.flatnonzero(spots == spot).tolist()
        posed = [i for i in members if panoramas[i].pose is not None]
        middle = np.median([levels[i] for i in members])
        best = max(posed or members, key=lambda i: (panoramas[i].width, -abs(levels[i] - middle)))
        kept += posed or [best]
        if not (twins := [i for i in members if i not in kept]):
            continue
        keeper = panoramas[best]
        keeper.brackets = [
            (panoramas[i], rotations[best, i])
            for i in twins
            if (best, i) in rotations
            and panoramas[i].width == keeper.width
            and panoramas[i].mask is None
            and abs(np.log(levels[i] / levels[best])) > BRACKET
        ]
        keeper.photo = fuse_brackets(keeper.photo, [(each.photo, turn) for each, turn in keeper.brackets])
        outcome = "their exposures are fused into it" if keeper.brackets else "only that one is used"
        report.note(f"{', '.join(panoramas[i].name for i in twins)}: from the same spot as {keeper.name}; {outcome}.")
    return sorted(kept)


def fuse_brackets(photo: Bytes, others: list[tuple[Bytes, Floats]]) -> Bytes:
    """Exposure fusion (Mertens et al. 2007). Each of `others` comes with the rotation [3, 3] into its axes."""
    if not others:
        return photo
    width, margin = photo.shape[1], round(SEAM * photo.shape[1])
    rays = sphere.ray_grid(width)
    stack = [photo, *(sphere.sample(each, sphere.rotate(rays, turn), cv2.INTER_CUBIC) for each, turn in others)]
    fused = cv2.createMergeMertens(1, 1, 1).process(
        [np.pad(each, [(0, 0), (margin,) * 2, (0, 0)], "wrap") for each in stack]
    )
    return (fused[:, margin:-margin] * 255).round().clip(0, 255).astype(np.uint8)
