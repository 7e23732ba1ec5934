"""A photo's own layout, for stereo to lean on where the photos have too little in common."""

from dataclasses import dataclass, replace

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.ground import height_above_floor
from pantheon360.reconstruct.layout import lay_out
from pantheon360.reconstruct.layout.measured import NOTHING
from pantheon360.reconstruct.poses.features import THOROUGH, Features, add_features, find_features
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.pyramid import TEXTURED, Level, State
from pantheon360.reconstruct.stereo.sparse import measure

ENOUGH = 0.25  # with this share of its texture matched, a photo needs no guess
LOST = 0.5  # a guess of more weight is worth fitting to matched features, which bear more bending than stereo does


@dataclass(frozen=True)
class Guess:
    inverse: Floats  # [h, w] in 1/m
    weight: float  # 1 if nothing matched, 0 if enough did

    def planes_along(self, rays: Floats) -> Floats:
        """The planes [N, 3] that touch the guessed surface along `rays` [N, 3]."""
        around = sphere.normalized(rays[:, None] + 0.02 * np.vstack([np.eye(3), -np.eye(3)]))
        columns, rows = sphere.rays_to_pixels(around.astype(np.float32), self.inverse.shape[1])
        return (np.linalg.pinv(around) @ sphere.fetch(self.inverse, columns, rows)[..., None])[..., 0]


def guess_layouts(panoramas: list[Panorama], level: Level) -> list[Guess | None]:
    """None for a photo that stereo can measure well enough."""
    heights = map(height_above_floor, level.inverses(), level.poses, [state.sureness for state in level.states])
    floors = [pose[2, 3] - height for pose, height in zip(level.poses, heights, strict=True) if height]
    weights = [1 - _matched(state, level.width) / ENOUGH for state in level.states]
    lost = [view for view in level.views if weights[view] > LOST]
    looked_at = sorted({each for view in lost for each in (view, *level.neighbours[view])})
    features = dict(zip(looked_at, in_parallel(lambda view: _all_features(panoramas[view]), looked_at), strict=True))

    def guess(view: int) -> Guess | None:
        pose, alone, measured = level.poses[view], replace(panoramas[view], inverse=None), NOTHING
        height = float(pose[2, 3] - np.median(floors)) if floors else 0
        for other in level.neighbours[view] if view in lost else []:
            measured = measured.joined(
                measure(features[view], features[other], sphere.relative(pose, level.poses[other]))
            )
        if weights[view] > 0 and height > 0:
            lay_out(alone, height, measured)
        return None if alone.inverse is None else Guess(alone.inverse, weights[view])

    return in_parallel(guess, level.views)


def _matched(state: State, width: int) -> float:
    """The share of a photo's texture that stereo is sure of."""
    texture = (state.variance > TEXTURED) * sphere.solid_angles(width) * (1 - state.sky)
    return float((texture * state.sureness).sum() / (texture.sum() + 1))


def _all_features(panorama: Panorama) -> Features:
    photo, mask = panorama.photo, panorama.mask
    return add_features(find_features(photo, mask, panorama.recorded_up), photo, mask, THOROUGH)
