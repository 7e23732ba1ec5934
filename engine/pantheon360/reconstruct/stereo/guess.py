"""A photo's own layout, for stereo to lean on where the photos have too little in common."""

from dataclasses import dataclass, replace

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.events import SILENT
from pantheon360.reconstruct.ground import height_above_floor
from pantheon360.reconstruct.layout import reconstruct_layout
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo.level import TEXTURED, Level

ENOUGH = 0.25  # with this share of its texture matched, a photo needs no guess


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
    guesses: list[Guess | None] = []
    for panorama, state, pose in zip(panoramas, level.states, level.poses, strict=True):
        texture = (state.variance > TEXTURED) * sphere.solid_angles(level.width) * (1 - state.sky)
        matched = float((texture * state.sureness).sum() / (texture.sum() + 1))
        height = float(pose[2, 3] - np.median(floors)) if floors else 0
        alone = replace(panorama, inverse=None)
        if matched < ENOUGH and height > 0:
            reconstruct_layout([alone], height, SILENT)
        guesses.append(None if alone.inverse is None else Guess(alone.inverse, 1 - matched / ENOUGH))
    return guesses
