"""Everything that a cache knows, drawn at one pose. The scaffold and the reprojection both start from this."""

from collections.abc import Iterator, Sequence

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache, View
from pantheon360.cache.tone import tone_curve
from pantheon360.kernels.backend import Backend, DeviceArray, best_backend, padded
from pantheon360.memo import kept
from pantheon360.render.backdrop import lay_backdrops
from pantheon360.render.blend import blend_rows
from pantheon360.render.drawing import Drawing
from pantheon360.render.raster import draw_patches, empty_layers
from pantheon360.render.source import MAX_LAYERS
from pantheon360.render.splat import PointSplatter
from pantheon360.render.toning import curves_to_frame
from pantheon360.render.view_cache import ViewCache, ViewRequest

FORESIGHT = 50  # frames
NEARNESS_POWER = 1.5
SCREENING = 0.9  # the share of its weight that a view loses when a much nearer one lies the same way
FADE = 0.15  # a view fades out while it is within this share of the distance of the first view left out


class ViewWarper:
    """Draws views of one rank."""

    def __init__(
        self, views: Sequence[View], width: int, backend: Backend | None = None, backdrops: bool = False
    ) -> None:
        self.width = width
        self.backend = backend = backend or best_backend(width)
        self.requests = [ViewRequest(view.read, width, backdrops, backend.name, backend, view.width) for view in views]
        self.poses = np.array([view.pose for view in views])
        self.positions = self.poses[:, :3, 3]
        self.tones = np.array([tone_curve(view.exposure) for view in views])
        self.angles = self.backend.put(sphere.angle_table(width))
        self.layers = empty_layers(min(len(views), MAX_LAYERS), width, backend)
        self.view_cache = kept("invented views" if views[0].invented else "photos", ViewCache)

    def draw(self, pose: Floats) -> Drawing:
        return self.draw_held(pose).fetched(self.backend)

    def draw_held(self, pose: Floats) -> Drawing:
        """The drawing at `pose` [4, 4], left with the backend."""
        chosen, nearness, presence = choose_views(self.positions, pose[:3, 3])
        ready = self.view_cache.fetch([self.requests[each] for each in chosen])
        sources = [each.source for each in ready]
        for layer, to_frame in enumerate(sphere.relative(self.poses[chosen], pose)):
            draw_patches(sources[layer].patches, to_frame, self.angles, self.layers[layer], self.backend)
        moves = np.linalg.norm(self.positions[chosen] - pose[:3, 3], axis=1)
        parallax = moves * [source.mean_inverse for source in sources] * self.width / (2 * np.pi)  # pixels
        settings = np.column_stack([nearness, presence, np.exp(-0.25 * parallax**2)]).astype(np.float32)
        photos = (
            padded([source.texels for source in sources], MAX_LAYERS),
            padded([source.opacity for source in sources], MAX_LAYERS),
            np.array([source.levels for source in sources]),
        )
        to_sources, curves = sphere.relative(pose, self.poses[chosen]), curves_to_frame(self.tones[chosen], nearness)
        self._last = [each.backdrop for each in ready if each.backdrop], to_sources, nearness.astype(np.float32), curves
        drawing = Drawing.empty((self.width // 2, self.width), self.backend)
        self.backend.run(
            blend_rows, self.width // 2, self.layers, photos, to_sources, settings, curves, self.angles, drawing.maps
        )
        return drawing

    def expect(self, poses: Floats) -> None:
        """Start to read the views that `poses` [N, 4, 4] will draw."""
        gaps = np.linalg.norm(self.positions - poses[:, None, :3, 3], axis=-1)
        self.view_cache.expect([self.requests[each] for each in dict.fromkeys(gaps.argsort()[:, :MAX_LAYERS].flat)])

    def paint_hidden(self, cells: DeviceArray) -> None:
        """Paint the holes among the `cells` of `fill_image` from the views' backdrops, at the pose last drawn."""
        backdrops, *toward = self._last
        shells = padded([each.shells for each in backdrops], MAX_LAYERS)
        held = shells, np.array([each.inverses for each in backdrops]), *toward
        self.backend.run(lay_backdrops, len(cells), cells, held, sphere.angle_table(cells.shape[1]))


def choose_views(positions: Floats, position: Floats) -> tuple[list[int], Floats, Floats]:
    """Which of `positions` [N, 3] to draw, nearest first, their blending weights (summing to 1) and presence (0 to 1).

    Both fall to zero before a view is dropped, so nothing pops along a path.
    """
    gaps = np.linalg.norm(positions - position, axis=1)
    order = np.argsort(gaps, kind="stable")
    chosen = order[:MAX_LAYERS]
    gaps = gaps + 1e-7 * gaps[chosen[-1]] + 1e-9
    presence = np.ones(len(chosen))
    if len(order) > MAX_LAYERS:
        presence = np.clip((1 - gaps[chosen] / gaps[order[MAX_LAYERS]]) / FADE, 0, 1) + 1e-6
        presence /= presence[0]
    gaps = gaps[chosen]
    # Gloss changes along the way, so the views on either side know it best.
    ways = (positions[chosen] - position) / gaps[:, None]
    screened = (ways @ ways.T).clip(0) * (2 - 2 * gaps / gaps[:, None]).clip(0, 1)
    nearness = presence * (gaps[0] / gaps) ** NEARNESS_POWER * np.prod(1 - SCREENING * screened, 1)
    return chosen.tolist(), nearness / nearness.sum(), presence


class CacheWarper:
    """Photos come first, then loose points; invented views show only where those have nothing."""

    def __init__(self, cache: Cache, width: int, backend: Backend | None = None, backdrops: bool = False) -> None:
        self.backend = backend = backend or best_backend(width)
        invented = [view for view in cache.views if view.invented]
        self.photos = ViewWarper(cache.photos, width, backend, backdrops) if cache.photos else None
        self.points = PointSplatter(cache.loose_points, width, backend) if cache.loose_points else None
        self.invented = ViewWarper(invented, width, backend) if invented else None

    def along(self, poses: Floats) -> Iterator[Floats]:
        """Each of `poses` [N, 4, 4]. While one is drawn, the views for those after it are read."""
        for number, pose in enumerate(poses, 1):
            yield pose
            for views in filter(None, (self.photos, self.invented)):
                views.expect(poses[number : number + FORESIGHT])

    def draw(self, pose: Floats) -> tuple[Drawing, Floats]:
        """The drawing, and its coverage [H, W] without the invented views."""
        drawing, seen = self.draw_held(pose)
        return drawing.fetched(self.backend), self.backend.get(seen)

    def draw_held(self, pose: Floats) -> tuple[Drawing, DeviceArray]:
        """`draw`, left with the backend."""
        drawing = self.photos.draw_held(pose) if self.photos else None
        if self.points:
            points = self.points.draw(pose)
            drawing = drawing.over(points, self.backend) if drawing else points
        assert drawing, "a cache holds photos or points"
        whole = drawing.over(self.invented.draw_held(pose), self.backend) if self.invented else drawing
        return whole, drawing.coverage
