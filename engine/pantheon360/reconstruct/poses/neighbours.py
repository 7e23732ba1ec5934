"""Local affine verification of matches, as in AdaLAM (Cavalli et al. 2020). It needs no pose.

Around a true match lie others, at the same offsets in both photos. Around a chance one there are none.
"""

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import f32, kernel
from pantheon360.reconstruct.poses.features import Features

NEAREST, FARTHEST = 0.8, 20.0  # offsets, in the feature's own size; a nearer one is the same feature again
SLACK, SKEW = 0.3, 0.25  # by which two offsets may differ: in that size, and as a share of their length
GROWTH = 0.35  # between the logarithms of two neighbours' change in size


def agreeing_neighbours(first: Features, second: Features, pairs: Ints) -> Ints:
    """How many [M] of the matches `pairs` [M, 2] bear each one out."""
    rays, frames = [], []
    for features, chosen in zip((first, second), pairs.T, strict=True):
        own, headings, flat = features.rays[chosen], features.headings[chosen], features.flat[chosen, None]
        up = np.broadcast_to(features.axes[:, 2], own.shape)
        # Two axes in the plane that the feature's view faced, and that plane's normal.
        frame = np.stack([np.cross(up, headings), np.where(flat, headings, up), np.where(flat, up, headings)], 1)
        frame[:, :2] /= features.sizes[chosen, None, None]
        frame[:, 2] /= (frame[:, 2] * own).sum(1, keepdims=True)
        rays.append(own.T)
        frames.append(frame)
    growth, counts = np.log(second.sizes[pairs[:, 1]] / first.sizes[pairs[:, 0]]), np.zeros(len(pairs), np.int32)
    _count(np.array(rays, np.float32, order="C"), np.array(frames, np.float32), growth.astype(np.float32), counts)
    return counts


@kernel
def _count(rays: Floats, frames: Floats, growth: Floats, counts: Ints) -> None:
    """`rays` are [2, 3, M] and `frames` [2, M, 3, 3]."""
    offsets = np.empty((2, 2, len(counts)), np.float32)
    for i in range(len(counts)):
        for photo in range(2):
            (xs, ys, zs), out = rays[photo], offsets[photo]
            (ax, ay, az), (bx, by, bz), (nx, ny, nz) = frames[photo, i]
            across, along = ax * xs[i] + ay * ys[i] + az * zs[i], bx * xs[i] + by * ys[i] + bz * zs[i]
            for j in range(len(counts)):
                reach = f32(1) / max(nx * xs[j] + ny * ys[j] + nz * zs[j], f32(1e-3))
                out[0, j] = (ax * xs[j] + ay * ys[j] + az * zs[j]) * reach - across
                out[1, j] = (bx * xs[j] + by * ys[j] + bz * zs[j]) * reach - along
        total = np.int32(0)
        for j in range(len(counts)):
            x, y, u, v = offsets[0, 0, j], offsets[0, 1, j], offsets[1, 0, j], offsets[1, 1, j]
            length = min(x * x + y * y, u * u + v * v)
            near = (length > f32(NEAREST**2)) & (length < f32(FARTHEST**2))
            alike = (x - u) * (x - u) + (y - v) * (y - v) < f32(SLACK**2) + f32(SKEW**2) * length
            total += np.int32(near & alike & (abs(growth[j] - growth[i]) < f32(GROWTH)))
        counts[i] = total
