"""Everything that a cache knows, drawn at one pose. The scaffold and the reprojection both start from this."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache, View
from pantheon360.cache.tone import tone_curve
from pantheon360.kernels.backend import CPU, Backend, DeviceArray, RecyclingBackend, best_backend, padded
from pantheon360.media.camera import Camera
from pantheon360.memo import kept
from pantheon360.render.backdrop import lay_backdrops
from pantheon360.render.canvas import NO_OFFSETS, Canvas, Placed
from pantheon360.render.cutting import cut_drawing
from pantheon360.render.drawing import Drawing
from pantheon360.render.fill import cell_size
from pantheon360.render.levelling import seam_offsets
from pantheon360.render.outlines import soften_rows, softening
from pantheon360.render.plane_fill import lay_planes, plane_weights
from pantheon360.render.repairs import repair_strength, with_repairs
from pantheon360.render.selection import ViewSelector
from pantheon360.render.source import MAX_LAYERS
from pantheon360.render.splat import PointSplatter
from pantheon360.render.toning import curves_to_frame
from pantheon360.render.view_cache import PreparedView, ViewCache, ViewRequest

ZOOM_STEPS = 4  # in an octave of focal lengths; a zoom prepares its photos anew at each
MOST_POINT_WIDTH = 4096  # pixels around the sphere that a flat view of loose points is cut from


@dataclass(frozen=True)
class Chosen(Placed):
    views: list[PreparedView]


class ViewWarper:
    """Draws views of one rank. A `camera` that a method takes differs from the warper's in its lens alone."""

    def __init__(
        self, views: Sequence[View], camera: Camera | int, backend: Backend | None = None, backdrops: bool = False
    ) -> None:
        self.views, self.camera, self.backdrops = views, Camera.of(camera), backdrops
        self.backend = backend = backend or backend_for(self.camera)
        self._view_backend = type(backend)()  # prepared views may outlive the run, and must not keep its spare frames
        self.selector = ViewSelector(views, by_sight=not views[0].invented)
        self.poses = np.array([view.pose for view in views])
        self.tones = np.array([tone_curve(view.exposure) for view in views])
        self.canvas = Canvas(self.camera, min(len(views), MAX_LAYERS), backend)
        self.view_cache = kept(f"views, invented {views[0].invented}, repairs {views[0].repairs}", ViewCache)

    def draw(self, pose: Floats) -> Drawing:
        return self.draw_held(self.place(pose, self.camera), self.camera).fetched(self.backend)

    def place(self, pose: Floats, camera: Camera) -> Chosen:
        chosen, nearness, presence = self.selector.select(pose[:3, 3])
        views = self.view_cache.fetch(self._requests(chosen, camera))
        curves = curves_to_frame(self.tones[chosen], nearness)
        enclosure = self.selector.enclosure(chosen, pose[:3, 3])
        return Chosen(pose, self.poses[chosen], nearness.astype(np.float32), presence, curves, enclosure, views)

    def draw_held(self, placed: Chosen, camera: Camera) -> Drawing:
        """The drawing, left with the backend."""
        thumbnails = [each.thumbnail for each in placed.views if each.thumbnail]
        offsets = seam_offsets(thumbnails, placed, camera) if len(thumbnails) > 1 else NO_OFFSETS
        return self.canvas.draw([each.source for each in placed.views], placed, camera, offsets)

    def paint_hidden(self, placed: Chosen, camera: Camera, cells: DeviceArray) -> None:
        """Paint the holes among the `cells` of `fill_image` from the views' backdrops."""
        backdrops = [each.backdrop for each in placed.views if each.backdrop]
        shells, inverses = (
            padded([each.shells for each in backdrops], MAX_LAYERS),
            [each.inverses for each in backdrops],
        )
        held = shells, np.array(inverses), placed.to_views, placed.nearness, placed.curves
        step = 2 ** round(math.log2(max(camera.shape) / max(cells.shape[:2])))
        self.backend.run(lay_backdrops, len(cells), cells, held, camera.ray_table(step))

    def paint_planes(self, placed: Chosen, camera: Camera, drawing: Drawing, smooth: DeviceArray) -> None:
        """Paint the holes that lie on floors, walls and ceilings, after `fill_image` has filled them with `smooth`."""
        planes = [each.planes for each in placed.views if each.planes]
        sources = [each.source for each in placed.views]
        to_grids = np.array([each.to_grids for each in planes])
        held = (
            padded([each.cells for each in planes], MAX_LAYERS),
            padded([source.texels for source in sources], MAX_LAYERS),
            np.array([source.levels for source in sources]),
            np.stack([to_grids @ placed.to_views[:, None], np.linalg.inv(to_grids)], 2).astype(np.float32),
            plane_weights(placed.nearness),
            placed.curves,
        )
        view = self.canvas.angles(camera), (cell_size(camera), not camera.flat)
        self.backend.run(lay_planes, camera.height, drawing.colour, drawing.coverage, smooth, held, view)

    def softened(self, placed: Chosen, camera: Camera, drawing: Drawing) -> Drawing:
        """`drawing` without the steps of the distance maps on its outlines."""
        map_pixels = [2 * np.pi * camera.focal / each.source.opacity.shape[1] for each in placed.views]
        map_pixel, move = np.array([map_pixels, placed.moves]) @ placed.nearness
        if map_pixel < 1 + 1e-5:  # the filter would only copy the frame
            return drawing
        soft = self.backend.empty(drawing.colour.shape, np.uint8)
        settings = softening(map_pixel, move * camera.focal, not camera.flat)
        self.backend.run(soften_rows, camera.height, soft, drawing.colour, drawing.inverse, settings)
        return replace(drawing, colour=soft)

    def requests_for(self, shots: Iterable[tuple[Floats, Camera]]) -> list[ViewRequest]:
        """The views that each pose [4, 4] draws through its camera, in that order."""
        return [each for pose, camera in shots for each in self._requests(self.selector.select(pose[:3, 3])[0], camera)]

    def _requests(self, chosen: list[int], camera: Camera) -> list[ViewRequest]:
        backend, views = self._view_backend, [self.views[each] for each in chosen]
        return [
            ViewRequest(
                view.read,
                _detail(camera, view),
                self.backdrops,
                backend.name,
                backend,
                view.width,
                tuple(view.pose[2, :3]),
            )
            for view in views
        ]


def _detail(camera: Camera, view: View) -> int:
    """The sphere width at which to prepare `view`. Past four times its own, all its levels are the photo itself."""
    if not camera.flat:
        return camera.width
    octaves = round(ZOOM_STEPS * math.log2(camera.sphere_width / view.width)) / ZOOM_STEPS
    return max(4, 2 * round(view.width * 2 ** min(octaves, 2) / 2))


def backend_for(camera: Camera) -> Backend:
    """One for a single run of frames."""
    backend = best_backend(max(min(camera.sphere_width, 2 * MOST_POINT_WIDTH), *camera.shape))
    return RecyclingBackend() if backend is CPU else backend


class CacheWarper:
    """Photos come first, then loose points; invented views show only where those have nothing, unless they repair."""

    def __init__(
        self, cache: Cache, camera: Camera | int, backend: Backend | None = None, backdrops: bool = False
    ) -> None:
        self.camera = camera = Camera.of(camera)
        if camera.stereo:
            raise ValueError("Render `camera.mono`, and give its frames to `eyes.stereo_pair`.")
        self.backend = backend = backend or backend_for(camera)
        self.photos = ViewWarper(cache.photos, camera, backend, backdrops) if cache.photos else None
        point_width = min(camera.sphere_width, MOST_POINT_WIDTH) if camera.flat else camera.width
        self.points = PointSplatter(cache.loose_points, point_width, backend) if cache.loose_points else None
        # An invented view belongs to the group that it was drawn from.
        invented = [replace(view, group=self._group_at(view.pose)) for view in cache.views if view.invented]
        fills, repairs = ([view for view in invented if view.repairs == kind] for kind in (False, True))
        self.invented = ViewWarper(fills, camera, backend) if fills else None
        self.repairs = ViewWarper(repairs, camera, backend) if repairs else None

    def load(self, shots: Sequence[tuple[Floats, Camera]]) -> None:
        """Make the views for all of `shots` ready at once, so that those of one do not evict those of another."""
        for warper in filter(None, (self.photos, self.invented, self.repairs)):
            warper.view_cache.fetch(warper.requests_for(shots))

    def expect(self, shots: Sequence[tuple[Floats, Camera]]) -> None:
        """Start to read the views that `shots` will draw."""
        for warper in filter(None, (self.photos, self.invented, self.repairs)):
            warper.view_cache.expect(warper.requests_for(shots))

    def draw(self, pose: Floats) -> tuple[Drawing, Floats]:
        """The drawing, and its coverage [H, W] without the invented views."""
        drawing, seen, _ = self.draw_held(pose, self.camera)
        return drawing.fetched(self.backend), self.backend.get(seen)

    def draw_held(self, pose: Floats, camera: Camera) -> tuple[Drawing, DeviceArray, Chosen | None]:
        """`draw`, left with the backend, and the photos that it drew."""
        drawing: Any = None
        placed = self.photos.place(pose, camera) if self.photos else None
        if self.photos and placed:
            drawing = self.photos.draw_held(placed, camera)
        if self.points:
            points = self.points.draw(pose)
            points = cut_drawing(points, camera, self.backend) if camera.flat else points
            drawing = drawing.over(points, self.backend) if drawing else points
        whole = drawing
        if self.invented and self.invented.selector.group_at(pose[:3, 3]) == self._group_at(pose):
            whole = drawing.over(self.invented.draw_held(self.invented.place(pose, camera), camera), self.backend)
        if self.repairs and self.photos:
            strength = repair_strength(pose[:3, 3], self.repairs.selector.positions, self.photos.selector.positions)
            if strength:
                repairs = self.repairs.draw_held(self.repairs.place(pose, camera), camera)
                whole = with_repairs(whole, repairs, strength, self.backend)
        return whole, drawing.coverage, placed

    def _group_at(self, pose: Floats) -> int:
        return self.photos.selector.group_at(pose[:3, 3]) if self.photos else 0
