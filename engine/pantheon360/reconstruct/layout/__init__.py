"""A layout: a floor, upright walls, and a flat ceiling or the sky, from one panorama alone."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.reconstruct.layout.plan import COLUMNS, Plan, WallScores, find_open_plan, find_plan
from pantheon360.reconstruct.layout.single_view import SingleView, Surfaces
from pantheon360.reconstruct.layout.skews import find_skews
from pantheon360.reconstruct.layout.sky import find_sky, is_canopy
from pantheon360.reconstruct.upright import Lines

WIDTH = 1024
DOOR = 0.33  # the top of a door, in camera heights above the camera


@dataclass(frozen=True)
class Layout:
    """Lengths are in camera heights."""

    inverse: Floats  # [WIDTH/2, WIDTH] float32 inverse distance, as the photo sees it; 0 is sky
    plan: Plan
    squared: Floats  # [3, 3] the axes of a level camera that faces a wall, in the photo's
    sky: Mask | None  # [WIDTH/2, WIDTH] as that level camera sees it
    scores: WallScores
    single_view: SingleView | None  # under a ceiling

    @property
    def up(self) -> Floats:
        """[3] in the photo's axes."""
        return self.squared[:, 1]

    def surfaces(self, rays: Floats) -> Surfaces | None:
        """What the network guesses along unit `rays` [..., 3] in the photo's axes. It knows only rooms."""
        return self.single_view.along(sphere.rotate(rays, self.squared.T)) if self.single_view else None

    @property
    def skews(self) -> Floats:
        """[COLUMNS/2, COLUMNS] float32 radians by which the walls are off square, in each direction of the photo."""
        rays = sphere.rotate(sphere.ray_grid(COLUMNS), self.squared.T)
        return sphere.look_up(self.scores.skews[None], rays).astype(np.float32)

    def redone(self, photo: Bytes, usable: Mask | None, outdoors: bool) -> "Layout":
        """The layout of the same `photo`, once it is known whether that was taken `outdoors`."""
        return _fit(photo, usable, self.squared, self.scores.skews, outdoors)

    def with_plan(self, plan: Plan) -> "Layout":
        return replace(self, inverse=_inverse_distances(plan, self.sky, self.squared), plan=plan)


def level_pose(up: Floats, camera_height: float) -> Floats:
    """The pose [4, 4] over the origin that looks along +Y, of a camera whose `up` [3] is known in its own axes."""
    right = sphere.normalized(np.cross([0, 0, -1], up))
    return sphere.make_pose(np.array([right, np.cross(up, right), up]), sphere.UP * camera_height)


def estimate_layout(
    photo: Bytes, usable: Mask | None, lines: Lines | None, axes: Floats, outdoors: bool | None = None
) -> Layout:
    """`axes` [3, 3] are those of `find_axes`. Unless `outdoors` is known, the photo and its `lines` tell."""
    up = axes[:, 2]
    back = sphere.normalized(np.cross(axes[:, 0], up))
    squared = np.column_stack([np.cross(up, back), up, back])
    if lines is None:
        return _fit(photo, usable, squared, np.zeros(COLUMNS), outdoors)
    lines = lines.rotated(squared.T)
    return _fit(photo, usable, squared, find_skews(lines, COLUMNS), outdoors, is_canopy(lines))


def _fit(
    photo: Bytes, usable: Mask | None, squared: Floats, skews: Floats, outdoors: bool | None, canopy: bool = False
) -> Layout:
    rays = sphere.rotate(sphere.ray_grid(WIDTH), squared)
    photo = sphere.sample(sphere.resize(photo, min(WIDTH, photo.shape[1])), rays, cv2.INTER_CUBIC)
    shown = sphere.look_up(sphere.resize_mask(usable, WIDTH), rays)
    sky = None if outdoors is False else find_sky(photo, shown, bool(outdoors))
    if sky is None and (outdoors or canopy):
        sky = np.zeros_like(shown)
    if sky is None:
        plan, scores = find_plan(photo, shown, skews, view := SingleView.of(photo))
    else:
        (plan, scores), view = find_open_plan(photo, shown, skews, sky), None
    return Layout(_inverse_distances(plan, sky, squared), plan, squared, sky, scores, view)


def _inverse_distances(plan: Plan, sky: Mask | None, squared: Floats) -> Floats:
    rays = sphere.rotate(sphere.ray_grid(WIDTH), squared.T)
    columns = sphere.rays_to_pixels(rays, len(plan.walls))[0]
    walls = np.interp(columns, np.arange(len(plan.walls)), plan.walls, period=len(plan.walls))
    rise = rays[..., 1]
    inverse = np.maximum.reduce([walls * np.hypot(rays[..., 0], rays[..., 2]), -rise, rise * plan.ceiling])
    if plan.lintels is not None:
        lintels = plan.lintels[np.rint(columns).astype(int) % len(plan.lintels)] * np.hypot(rays[..., 0], rays[..., 2])
        inverse = np.maximum(inverse, lintels * (rise > DOOR * lintels))
    if sky is not None:
        inverse[sphere.look_up(sky, rays)] = 0
    return inverse.astype(np.float32)
