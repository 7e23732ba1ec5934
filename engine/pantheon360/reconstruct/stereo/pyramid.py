"""All the panoramas at one width, with their planes so far and what they tell each other."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints, Mask
from pantheon360.cache.tone import in_tones_of, to_common
from pantheon360.events import SILENT, Reporter
from pantheon360.geometry.visibility import confidences, sight
from pantheon360.kernels.backend import best_backend
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.cube import cut_faces, make_cube
from pantheon360.reconstruct.stereo.orientation import cornerness, tangent_planes
from pantheon360.reconstruct.stereo.patchmatch import MAX_SOURCES, Rig, sweep
from pantheon360.reconstruct.stereo.settings import Settings
from pantheon360.reconstruct.stereo.sky import sky_likeness
from pantheon360.reconstruct.stereo.sources import choose_sources
from pantheon360.reconstruct.stereo.sweep.features import Appearance
from pantheon360.reconstruct.tripod import SUSPECT, below
from pantheon360.render.patches import make_patches
from pantheon360.render.raster import draw_patches, empty_layers

COARSE, MIDDLE, FINE = 256, 512, 1024
LOST = 0.65  # the doubt from which photos are too far apart to gain from fine detail
RADIUS = 4.0  # of the matching window, in pixels
MATCHED = 3  # sources, in PatchMatch
NEAREST = 5.0  # a surface may be this many times nearer than the floor
GOOD_MATCH = 0.4
SURE = 0.4
BEHIND = 0.75  # of a layout's inverse distance
WELL_MATCHED = 0.75  # the share of its texture
TEXTURED = 10.0  # the variance of grey levels from which a match pins a distance down
BOUND_WIDTH = 256
POLE = 11  # pixels


@dataclass
class State:
    """One panorama's maps, all [H, W]. Inverse distances are in 1/m."""

    photo: Bytes
    usable: Mask
    planes: Floats  # [H, W, 3] see `cost`
    prior: Floats  # the inverse distances of its layout, or of a proposal that the photos bear out
    model: Floats  # those of the planar model, which stand wherever matching is not sure
    cost: Floats  # of the best match
    variance: Floats  # of grey levels in each window
    sureness: Floats  # 0 to 1: textured, well matched and confirmed by another photo
    sky: Floats  # 0 to 1: how much it looks like sky
    bound: Floats  # the inverse distance beyond which this photo cannot be seeing, or 0
    published: Floats  # the inverse distances that other photos go by
    belief: Floats  # 0 to 1, in those
    guessed: Floats  # 0 to 1: the plane sweep found its own choice almost surely wrong

    @property
    def doubt(self) -> float:
        """From 0 to 1: how much the photo must lean on priors, since little of its texture is measured."""
        texture = (self.variance > TEXTURED) * sphere.solid_angles(self.sky.shape[1]) * (1 - self.sky)
        return float(np.clip((WELL_MATCHED - (texture * self.sureness).sum() / (texture.sum() + 1)) / 0.4, 0.1, 1))


@dataclass
class Level:
    """The state of stereo for one group of posed panoramas. Those that come with depth only serve the others."""

    panoramas: list[Panorama]
    settings: Settings = field(default_factory=Settings)
    report: Reporter = SILENT

    def start(self, width: int) -> None:
        self.poses = poses_of(self.panoramas)
        self.poses[:, :3, 3] -= self.poses[0, :3, 3].round(-3)  # map coordinates are too large for float32
        self.views = [view for view, each in enumerate(self.panoramas) if each.inverse is None]
        self.heights = np.array([each.height for each in self.panoramas], float)
        self.nearest = NEAREST / float(self.heights.min())  # 1/m
        numbers = {each: view for view, each in enumerate(self.panoramas)}
        self.linked = [sorted(numbers[other] for other in each.linked if other in numbers) for each in self.panoramas]
        self.active = self.views  # those that a stage works on
        self.masking_rigs = True  # until the tripod is found, all that may be tripod is left out
        self.states: list[State] = []
        self.doubts = [1.0] * len(self.panoramas)  # of the states, as the plane sweep found them
        self.appearances: dict[int, Appearance] = {}
        self.anchors: dict[int, Floats] = {}  # measured points [P, 3], where the sweep has more than matched features
        self.well_matched: set[int] = set()  # the views that gain from PatchMatch at the FINE width
        self.swept: set[int] = set()  # the views whose belief is the plane sweep's
        for view, panorama in enumerate(self.panoramas):
            prior = sphere.resize(self.layout_of(view) if panorama.inverse is None else panorama.inverse, width)
            zero, sure = np.zeros_like(prior), np.full_like(prior, view not in self.views)
            planes = tangent_planes(prior, sphere.ray_grid(width))
            belief = sure + (1 - sure) * self.settings.belief
            self.states.append(
                State(panorama.photo, zero > 0, planes, prior, prior, zero, zero, sure, zero, zero, prior, belief, zero)
            )
        self.resize(width)
        self.choose_sources()

    def part(self, views: list[int]) -> "Level":
        """A level that measures `views` alone, and holds their sources to serve them. All are numbered anew."""
        kept = sorted({*views}.union(*(self.sources[view] for view in views)))

        def renumbered(some: Iterable[int]) -> list[int]:
            return [kept.index(view) for view in some if view in kept]

        part = copy(self)
        part.panoramas, part.states = [self.panoramas[view] for view in kept], [self.states[view] for view in kept]
        part.poses, part.heights = self.poses[kept], self.heights[kept]
        part.doubts = [self.doubts[view] for view in kept]
        part.sources = [renumbered(self.sources[view]) for view in kept]
        part.linked = [renumbered(self.linked[view]) for view in kept]
        part.views = part.active = renumbered(views)
        part.swept, part.appearances, part.anchors, part._faces = set(renumbered(self.swept)), {}, {}, {}
        return part

    def resize(self, width: int) -> None:
        self.width, self.rays = width, sphere.ray_grid(width)
        self._faces: dict[tuple[int, int], tuple[Bytes, Bytes]] = {}
        for view, (state, panorama) in enumerate(zip(self.states, self.panoramas, strict=True)):
            maps = {name: each for name, each in vars(state).items() if name not in ("photo", "usable")}
            self.states[view] = state = State(
                sphere.resize(panorama.photo, width),
                panorama.usable(width) & ~(below(SUSPECT, width) & self.masking_rigs),
                **{name: sphere.resize(each, width, cv2.INTER_NEAREST) for name, each in maps.items()},
            )
            if view not in self.views and panorama.inverse is not None:
                state.published = state.model = sphere.resize(panorama.inverse, width, cv2.INTER_NEAREST_EXACT)
                state.planes = tangent_planes(state.model, self.rays)

    def layout_of(self, view: int) -> Floats:
        """Inverse distances [h, w]."""
        layout = self.panoramas[view].layout
        assert layout
        return layout.inverse / np.float32(self.heights[view])

    def choose_sources(self) -> None:
        self.sources = choose_sources([each.published for each in self.states], self.poses, self.linked, MAX_SOURCES)

    def inverses(self) -> list[Floats]:
        """Each panorama's inverse distances [H, W]."""
        return [self.inverse_of(state.planes) for state in self.states]

    def inverse_of(self, planes: Floats) -> Floats:
        rays = self.rays if planes.shape == self.rays.shape else sphere.ray_grid(planes.shape[1])
        return np.einsum("hwi,hwi->hw", planes, rays).clip(0, self.nearest)

    def least_gap(self, view: int) -> float:
        """Metres to its nearest source."""
        return float(np.linalg.norm(self.poses[self.sources[view], :3, 3] - self.poses[view, :3, 3], axis=1).min())

    def in_common_tones(self) -> list[Bytes]:
        return [to_common(state.photo, each.exposure) for state, each in zip(self.states, self.panoramas, strict=True)]

    def confidences(self, inverses: list[Floats], views: Iterable[int]) -> dict[int, Floats]:
        """Those [H, W] of `views`, if the photos had these `inverses` [H, W]."""
        usable, nearby = [each.usable for each in self.states], {view: self.sources[view] for view in views}
        return confidences(self.in_common_tones(), inverses, usable, self.poses, nearby)

    def rig(self, view: int, count: int = MAX_SOURCES, measured_only: bool = False, width: int = 0) -> Rig:
        """Sources come in the photo's own tones: along a whole tour, common tones drift and clip.

        Matching goes by `measured_only` surfaces, or the model would hide from it whatever the model lacks. The cubes
        may have another `width` than the level.
        """
        others, pose, state = self.sources[view][:count], self.poses[view], self.states[view]
        backend, sources = best_backend(width := width or self.width), []
        sized = partial(sphere.resize, width=width, interpolation=cv2.INTER_NEAREST)
        for other in others:
            theirs = self.states[other]
            colour, usable = self._faces_of(other, width)
            colour = in_tones_of(colour, self.panoramas[other].exposure, self.panoramas[view].exposure)
            belief = theirs.belief * (theirs.sureness > SURE) if measured_only else theirs.belief
            sources.append(backend.put(make_cube(colour, usable, *map(sized, (theirs.published, belief)))))
        cube = backend.put(make_cube(*self._faces_of(view, width), sized(state.bound)))
        return Rig(cube, sources, sphere.relative(pose, self.poses[others]), pose[2, :3], self.nearest, backend)

    def _faces_of(self, view: int, width: int) -> tuple[Bytes, Bytes]:
        if (view, width) not in self._faces:
            usable = sphere.resize_mask(self.states[view].usable, width)
            self._faces[view, width] = cut_faces(self.panoramas[view].photo_at(width), usable)
        return self._faces[view, width]

    def match(self, moves: Ints, turns: range) -> None:
        def match(view: int) -> None:
            rig, state = self.rig(view, MATCHED, measured_only=True), self.states[view]
            for turn in turns:
                state.cost, state.variance = sweep(state.planes, rig, RADIUS, moves, turn)

        in_parallel(match, self.active)
        self.confer()

    def confer(self) -> None:
        """Check the panoramas against each other, and let each rely on what the others are sure of."""
        inverses = self.inverses()
        in_parallel(lambda view: self._judge(view, inverses), self.active)
        self.publish()
        known = [
            sphere.resize(np.where(state.sureness > 0.05, inverse, -1), BOUND_WIDTH, cv2.INTER_NEAREST_EXACT)
            for state, inverse in zip(self.states, inverses, strict=True)
        ]
        patches = in_parallel(lambda inverse: make_patches(sphere.inverted(inverse), inverse > 0), known)
        in_parallel(lambda view: self._bound(view, known[view], patches), self.active)

    def publish(self) -> None:
        for view in self.views:
            state, swept = self.states[view], view in self.swept
            sure = state.sureness > SURE
            state.published = np.where(sure, self.inverse_of(state.planes), state.model)
            state.belief = np.maximum(
                state.belief if swept else np.float32(self.settings.belief * state.doubt), sure * state.sureness
            )

    def _judge(self, view: int, inverses: list[Floats]) -> None:
        state, confirmed = self.states[view], np.zeros(inverses[view].shape, bool)
        # A lone edge matches any like it, so behind either photo's layout only texture with corners is believed.
        in_layout = inverses[view] > BEHIND * state.prior
        distinct = cornerness(state.photo) & (state.cost < 0.75 * GOOD_MATCH)
        for other in self.sources[view]:
            seen = sight(inverses[view], self.poses[view], inverses[other], self.poses[other])
            their_cost = sphere.fetch(self.states[other].cost, seen.columns, seen.rows, cv2.INTER_NEAREST)
            theirs = (inverses[other] > BEHIND * self.states[other].prior).view(np.uint8)
            plausible = distinct | in_layout & (sphere.fetch(theirs, seen.columns, seen.rows, cv2.INTER_NEAREST) > 0)
            confirmed |= plausible & (np.abs(seen.gap) < 1) & (seen.leverage > 0.1) & (their_cost < 1.1 * GOOD_MATCH)
        confirmed &= (state.cost < GOOD_MATCH) & state.usable
        # Specks agree by chance; a thin pole does so along its length.
        share = confirmed.astype(np.float32)
        upright = sphere.seamless(lambda image: cv2.blur(image, (1, POLE)), share, POLE)
        confirmed &= (sphere.blur(share, 2.0) > 0.5) | (upright > 0.75)
        sureness = confirmed * np.minimum(state.variance / TEXTURED, 1)
        layout = self.panoramas[view].layout
        if layout and layout.sky is not None and layout.sky.any():
            open_air = sphere.resize(layout.inverse, self.width, cv2.INTER_NEAREST) == 0
            state.sky = sky_likeness(state.photo, state.variance, open_air, self.poses[view])
        state.sureness = sureness * (1 - state.sky)

    def _bound(self, view: int, known: Floats, patches: list[Floats]) -> None:
        state, others = self.states[view], self.sources[view]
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
