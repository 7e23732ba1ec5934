"""Distance maps for posed panoramas: PatchMatch from coarse to fine, then planes across what stays unsure."""

from functools import lru_cache

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.cache.tone import to_common
from pantheon360.compiled import in_parallel
from pantheon360.events import Reporter
from pantheon360.reconstruct.crosscheck import neighbours, sight
from pantheon360.reconstruct.exposure import match_exposures
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.cube import make_cube, with_inverse
from pantheon360.reconstruct.stereo.main_planes import find_main_planes, in_camera
from pantheon360.reconstruct.stereo.patchmatch import POLISH, SEARCH, Rig, sweep
from pantheon360.reconstruct.stereo.segments import find_segments
from pantheon360.reconstruct.stereo.surfaces import choose_planes
from pantheon360.reconstruct.tripod import SUSPECT, below, find_tripod
from pantheon360.render.patches import make_patches
from pantheon360.render.raster import draw_patches

SOURCES = 3


class Level:
    """All the panoramas at one width, with their planes so far."""

    def __init__(
        self, photos: list[Bytes], usable: list[Mask], poses: Floats, planes: list[Floats], width: int, nearest: float
    ) -> None:
        self.width, self.poses, self.nearest = width, poses, float(nearest)
        self.photos = [sphere.resize(photo, width) for photo in photos]
        self.usable = [sphere.resize_mask(mask, width) for mask in usable]
        self.planes = [sphere.resize(each, width, cv2.INTER_NEAREST) for each in planes]
        self.rays = sphere.ray_grid(width)
        self.neighbours = neighbours(poses, SOURCES)
        self.costs = [np.ones(self.rays.shape[:2], np.float32) for _ in photos]
        # What the other views are told of each view's distances; negative is unknown.
        self.published = [np.full(self.rays.shape[:2], -1, np.float32) for _ in photos]
        self.bounds = list(self.published)
        self.textures = list(self.costs)
        self.cube = lru_cache(maxsize=8)(lambda view: make_cube(self.photos[view], self.usable[view]))
        self.views = range(len(photos))

    def inverse(self, view: int) -> Floats:
        return np.einsum("hwi,hwi->hw", self.planes[view], self.rays).clip(0, self.nearest)

    def rig(self, view: int) -> Rig:
        others = self.neighbours[view]
        sources = [with_inverse(self.cube(other), self.published[other]) for other in others]
        to_sources = np.array([sphere.relative(self.poses[view], self.poses[other]) for other in others])
        return Rig(
            with_inverse(self.cube(view), self.bounds[view]), sources, to_sources, self.poses[view, 2, :3], self.nearest
        )

    def match(self, moves: Ints, turns: range, radius: float) -> None:
        for view in self.views:
            rig = self.rig(view)
            for turn in turns:
                self.costs[view], self.textures[view] = sweep(self.planes[view], rig, radius, moves, turn)

    def publish(self, sureness=None) -> None:
        for view in self.views:
            known = self.usable[view] if sureness is None else sureness[view] > 0.05
            self.published[view] = np.where(known, self.inverse(view), np.float32(-1))
        patches = in_parallel(
            lambda known: make_patches(
                sphere.inverted(sphere.resize(known, min(512, self.width), cv2.INTER_NEAREST_EXACT)),
                sphere.resize_mask(known > 0, min(512, self.width)),
            ),
            self.published,
        )
        angles = sphere.angle_table(min(512, self.width))
        for view in self.views:
            layers = np.empty((len(self.neighbours[view]), angles.shape[1] // 4, angles.shape[1] // 2), np.float32)
            for other, layer in zip(self.neighbours[view], layers, strict=True):
                draw_patches(patches[other], sphere.relative(self.poses[other], self.poses[view]), angles, layer)
            self.bounds[view] = sphere.resize(-sphere.dilate(-layers.max(0), 1), self.width, cv2.INTER_NEAREST)

    def sureness(self) -> list[Floats]:
        inverses = [self.inverse(view) for view in self.views]

        def of(view: int) -> Floats:
            confirmed = np.zeros(inverses[view].shape, bool)
            for other in self.neighbours[view]:
                seen = sight(inverses[view], self.poses[view], inverses[other], self.poses[other])
                matched = sphere.fetch(self.costs[other], seen.columns, seen.rows, cv2.INTER_NEAREST) < 0.45
                confirmed |= (np.abs(seen.gap) < 1.0) & (seen.leverage > 0.1) & matched
            confirmed &= (self.costs[view] < 0.4) & self.usable[view]
            confirmed &= sphere.blur(confirmed.astype(np.float32), 2.0) > 0.5
            variance = self.textures[view]
            return confirmed * np.clip(variance / 10.0, 0.0, 1)

        return in_parallel(of, self.views)

    def complete(self, sureness: list[Floats], axes: Floats) -> None:
        points, normals, distances = [], [], []
        for view in self.views:
            inverse = self.inverse(view)
            chosen = (sureness[view] > 0.5) & (inverse > 1e-3 * self.nearest)
            chosen &= (
                np.random.default_rng(0).random(chosen.shape)
                < sphere.solid_angles(self.width) * (256 / self.width) ** 2
            )
            points.append(sphere.to_world(self.rays[chosen] / inverse[chosen, None], self.poses[view]))
            normals.append(sphere.rotate(sphere.normalized(self.planes[view][chosen]), self.poses[view, :3, :3]))
            distances.append(1 / inverse[chosen])

        def of(view: int) -> None:
            group = [view, *self.neighbours[view]]
            shared = np.zeros((0, 4))
            if len(distances[view]) > 20:
                shared = find_main_planes(
                    np.concatenate([points[k] for k in group]),
                    np.concatenate([normals[k] for k in group]),
                    axes,
                    float(np.median(np.concatenate([distances[k] for k in group]))),
                )
            pose = self.poses[view]
            chosen = choose_planes(
                self.rig(view),
                find_segments(self.photos[view]),
                self.planes[view],
                sureness[view],
                in_camera(shared, pose),
                pose[:3, :3].T @ axes,
            )
            self.planes[view] = np.where(sureness[view][..., None] > 0.5, self.planes[view], chosen)

        in_parallel(of, self.views)


def estimate_depth(panoramas: list[Panorama], walls: Floats, report: Reporter, debug=None) -> None:
    """Fill in each posed panorama's inverse distances, confidence and tripod. `walls` [3, 3] are the scene's axes."""
    poses, photos = poses_of(panoramas), [each.photo for each in panoramas]
    gaps = [np.linalg.norm(poses[i, :3, 3] - poses[near[0], :3, 3]) for i, near in enumerate(neighbours(poses, 1))]
    usable = [each.usable(512) & ~below(SUSPECT, 512) for each in panoramas]
    report.progress("Measuring distances", 0, 4)
    L = Level(photos, usable, poses, [np.zeros((1, 2, 3), np.float32)] * len(poses), 256, 8 / np.median(gaps))
    L.match(SEARCH, range(8), 4.0)
    s = L.sureness()
    L.publish(s)
    near = np.concatenate([L.inverse(v)[s[v] > 0.5] for v in L.views])
    if len(near) > 100:
        L.nearest = float(min(L.nearest, max(3 * np.quantile(near, 0.99), 0.1 / np.median(gaps))))
    L.match(SEARCH, range(8, 12), 4.0)
    gains = match_exposures(photos, [L.inverse(v) for v in L.views], usable, poses)
    photos = [to_common(photo, gain) for photo, gain in zip(photos, gains, strict=True)]
    report.progress("Measuring distances", 1, 4)
    L = Level(photos, usable, poses, L.planes, 512, L.nearest)
    L.match(SEARCH, range(2), 4.0)
    L.publish(L.sureness())
    L.match(SEARCH, range(2, 4), 4.0)
    s = L.sureness()
    L.publish(s)
    L.complete(s, walls)
    inverses, masks = [L.inverse(v) for v in L.views], [each.usable(512) for each in panoramas]
    for view, panorama in enumerate(panoramas):
        panorama.tripod = find_tripod(view, L.photos, inverses, masks, poses)
    report.progress("Measuring distances", 2, 4)
    if photos[0].shape[1] > 512:
        L = Level(photos, [each.usable(1024) for each in panoramas], poses, L.planes, 1024, L.nearest)
        L.match(SEARCH, range(2), 4.0)
        L.publish(L.sureness())
        L.match(POLISH, range(2, 4), 4.0)
        report.progress("Measuring distances", 3, 4)
        s = L.sureness()
        if debug is not None:
            debug += [[L.inverse(v) for v in L.views], s, L]
        L.publish(s)
        L.complete(s, walls)
    for view, panorama in enumerate(panoramas):
        panorama.inverse = L.inverse(view)
    report.progress("Measuring distances", 4, 4)
