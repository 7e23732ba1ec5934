"""All the panoramas at one width, with their planes so far and what they tell each other."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.geometry.visibility import neighbours, sight
from pantheon360.kernels.backend import best_backend
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.stereo.cube import make_cube, with_inverse
from pantheon360.reconstruct.stereo.patchmatch import MAX_SOURCES, Rig, sweep
from pantheon360.reconstruct.stereo.sky import sky_likeness
from pantheon360.render.patches import make_patches
from pantheon360.render.raster import draw_patches, empty_layers

UNKNOWN = np.float32(-1)
RADIUS = 4.0  # of the matching window, in pixels
GOOD_MATCH = 0.4
TEXTURED = 10.0  # the variance of grey levels from which a match pins a distance down
BOUND_WIDTH = 256
POLE = 11  # pixels


@dataclass
class State:
    """One panorama's maps, all [H, W]."""

    photo: Bytes
    usable: Mask
    planes: Floats  # see `window`
    cost: Floats  # of the last match
    variance: Floats  # of grey levels in each window
    sureness: Floats  # 0 to 1: textured, well matched and confirmed by another photo
    sky: Floats  # 0 to 1: how much it looks like sky
    published: Floats  # the inverse distances that other photos may rely on, or UNKNOWN
    bound: Floats  # the inverse distance beyond which this photo cannot be seeing, or 0


class Level:
    def __init__(
        self, photos: list[Bytes], usable: list[Mask], poses: Floats, planes: list[Floats], width: int, nearest: float
    ) -> None:
        """Maps may have any size. `nearest` is the largest inverse distance allowed, in 1/m."""
        self.width, self.poses, self.nearest = width, poses, nearest
        self.rays = sphere.ray_grid(width)
        self.neighbours = neighbours(poses, MAX_SOURCES)
        self.views = range(len(photos))
        zero = np.zeros(self.rays.shape[:2], np.float32)
        self.states = [
            State(
                sphere.resize(photo, width),
                sphere.resize_mask(mask, width),
                sphere.resize(start, width, cv2.INTER_NEAREST),
                zero,
                zero,
                zero,
                zero,
                zero + UNKNOWN,
                zero,
            )
            for photo, mask, start in zip(photos, usable, planes, strict=True)
        ]
        states = self.states
        self._cube = lru_cache(maxsize=8)(lambda view: make_cube(states[view].photo, states[view].usable))

    def inverses(self) -> list[Floats]:
        """Each panorama's inverse distances [H, W] in 1/m."""
        return [np.einsum("hwi,hwi->hw", state.planes, self.rays).clip(0, self.nearest) for state in self.states]

    def rig(self, view: int) -> Rig:
        others, pose = self.neighbours[view], self.poses[view]
        backend = best_backend(self.width)
        sources = [backend.put(with_inverse(self._cube(other), self.states[other].published)) for other in others]
        to_sources = np.array([sphere.relative(pose, self.poses[other]) for other in others])
        cube = backend.put(with_inverse(self._cube(view), self.states[view].bound))
        return Rig(cube, sources, to_sources, pose[2, :3], self.nearest, backend)

    def match(self, view: int, moves: Ints, turns: range) -> None:
        rig, state = self.rig(view), self.states[view]
        for turn in turns:
            state.cost, state.variance = sweep(state.planes, rig, RADIUS, moves, turn)

    def confer(self) -> None:
        """Check the panoramas against each other, and let each rely on what the others are sure of."""
        inverses = self.inverses()
        in_parallel(lambda view: self._judge(view, inverses), self.views)
        known = [sphere.resize(state.published, BOUND_WIDTH, cv2.INTER_NEAREST_EXACT) for state in self.states]
        patches = in_parallel(lambda inverse: make_patches(sphere.inverted(inverse), inverse > 0), known)
        in_parallel(lambda view: self._bound(view, known[view], patches), self.views)

    def _judge(self, view: int, inverses: list[Floats]) -> None:
        state, confirmed = self.states[view], np.zeros(inverses[view].shape, bool)
        for other in self.neighbours[view]:
            seen = sight(inverses[view], self.poses[view], inverses[other], self.poses[other])
            their_cost = sphere.fetch(self.states[other].cost, seen.columns, seen.rows, cv2.INTER_NEAREST)
            confirmed |= (np.abs(seen.gap) < 1) & (seen.leverage > 0.1) & (their_cost < 1.1 * GOOD_MATCH)
        confirmed &= (state.cost < GOOD_MATCH) & state.usable
        # Specks agree by chance; a thin pole does so along its length.
        share = confirmed.astype(np.float32)
        upright = sphere.seamless(lambda image: cv2.blur(image, (1, POLE)), share, POLE)
        confirmed &= (sphere.blur(share, 2.0) > 0.5) | (upright > 0.75)
        sureness = confirmed * np.minimum(state.variance / TEXTURED, 1)
        state.sky = sky_likeness(state.photo, state.variance, inverses[view], sureness, self.poses[view])
        state.sureness = sureness * (1 - state.sky)
        state.published = np.where(state.sureness > 0.05, inverses[view], UNKNOWN)

    def _bound(self, view: int, known: Floats, patches: list[Floats]) -> None:
        state, others = self.states[view], self.neighbours[view]
        layers = empty_layers(len(others), BOUND_WIDTH)
        for other, layer in zip(others, layers, strict=True):
            to_view = sphere.relative(self.poses[other], self.poses[view])
            draw_patches(patches[other], to_view, sphere.angle_table(BOUND_WIDTH), layer)
        theirs = sphere.erode(layers.max(0)[:, :BOUND_WIDTH], 1)
        # Texture that matches nowhere is seldom a hole in its surroundings; more often it is a bush in front.
        own = np.where(sphere.resize(state.sky, BOUND_WIDTH) > 0.5, 0, np.where(known < 0, np.inf, known))
        around = np.nan_to_num(sphere.erode(own, 8), posinf=0)
        around *= sphere.resize(state.variance, BOUND_WIDTH) > 3 * TEXTURED
        state.bound = sphere.resize(np.maximum(theirs, 0.9 * around), self.width, cv2.INTER_NEAREST)
