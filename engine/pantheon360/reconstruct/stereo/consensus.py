"""Where photos see one surface at slightly different distances, they settle on a mean."""

from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import (
    ONE,
    TINY,
    ZERO,
    clamp,
    dot,
    f32,
    in_parallel,
    kernel,
    move,
    pixel_ray,
    project,
    read_motion,
)
from pantheon360.reconstruct.stereo.pyramid import SURE, Level

PARALLAX = 1.5  # pixels by which two photos may differ about one surface
SURE_SHARE, UNSURE_SHARE = f32(0.02), f32(0.12)  # of its distance, by which they may differ besides
LEAST_SAY = f32(0.05)  # against a sureness of 1
EDGE_ON = f32(0.05)  # the ratio of two cameras' offsets from a plane, under which one of them does not see its face


def agree_on_surfaces(level: Level) -> None:
    inverses = level.inverses()
    # An error in distance grows with its square, and a mean weighs by the inverse variance.
    says = [
        (state.sureness + LEAST_SAY) * state.usable * np.square(inverse * inverse)
        for state, inverse in zip(level.states, inverses, strict=True)
    ]

    def agreed(view: int) -> Floats:
        state, own = level.states[view], inverses[view]
        leeway = own * np.where(state.sureness > SURE, SURE_SHARE, UNSURE_SHARE)
        sums = np.stack([own * says[view], says[view]])
        for other in level.sources[view]:
            motion = sphere.relative(level.poses[view], level.poses[other])
            pixel = 2 * np.pi / (level.width * np.linalg.norm(motion[:3, 3]))
            theirs = level.states[other].planes, says[other]
            _add_opinions(sums, own, leeway + f32(PARALLAX * pixel), theirs, motion, sphere.angle_table(level.width))
        unchanged = sums[1] * own  # 0 in the sky, which stays
        return state.planes * np.divide(sums[0], unchanged, out=np.ones_like(own), where=unchanged > 0)[..., None]

    for view, planes in zip(level.active, in_parallel(agreed, level.active), strict=True):
        level.states[view].planes = planes


@kernel
def _add_opinions(sums: Floats, own: Floats, leeway: Floats, theirs: Any, to_other: Floats, angles: Floats) -> None:
    """Add to `sums` [2, H, W] where the other photo's planes cut each ray, times their say, and that say."""
    (planes, says), (height, width), motion = theirs, own.shape, read_motion(to_other)
    for y in range(height):
        for x in range(width):
            ray = pixel_ray(angles, x, y)
            u, v = project(move(motion, ray, own[y, x]))
            j, i = clamp(int(v * f32(height)), 0, height - 1), clamp(int(u * f32(width)), 0, width - 1)
            plane = planes[j, i, 0], planes[j, i, 1], planes[j, i, 2]
            facing = ONE - dot(plane, motion[3])
            inverse = dot(plane, move(motion, ray, ZERO)) / max(facing, TINY)
            if facing > EDGE_ON and abs(inverse - own[y, x]) < leeway[y, x]:
                sums[0, y, x] += says[j, i] * inverse
                sums[1, y, x] += says[j, i]
