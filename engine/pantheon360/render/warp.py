"""Everything that a cache knows, drawn at one pose. The scaffold and the reprojection both start from this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache, View
from pantheon360.cache.tone import conversion, tone_curve
from pantheon360.compiled import in_parallel, spread
from pantheon360.render.blend import blend_rows
from pantheon360.render.patches import SKY
from pantheon360.render.raster import draw_patches
from pantheon360.render.source import Source, prepare_source
from pantheon360.render.splat import PointSplatter

MAX_LAYERS = 4  # only the nearest views are drawn, so a frame costs the same however many there are
NEARNESS_POWER = 2
FADE = 0.15  # a view fades out while it is within this share of the distance of the first view left out


@dataclass(frozen=True)
class Drawing:
    colour: Bytes  # [H, W, 3] sRGB; black in holes
    inverse: Floats  # [H, W] 1/m; 0 in holes, and tiny in the sky
    coverage: Floats  # [H, W] 0 in holes, 1 where known

    @property
    def distance(self) -> Floats:
        """[H, W] metres; 0 in holes and in the sky."""
        return np.divide(1, self.inverse, out=np.zeros_like(self.inverse), where=self.inverse > 10 * SKY)

    def over(self, below: "Drawing") -> "Drawing":
        """This drawing, with `below` showing where it is not fully covered."""
        below_share = (1 - self.coverage) * below.coverage
        coverage = self.coverage + below_share
        shows = below_share > 0
        mix = (below_share[shows] / coverage[shows])[:, None]
        colour = self.colour.copy()
        colour[shows] = (colour[shows] * (1 - mix) + below.colour[shows] * mix).round()
        return Drawing(colour, np.where(self.coverage > 0, self.inverse, below.inverse), coverage)


class ViewWarper:
    """Draws views of one rank, holding in memory only those in use."""

    def __init__(self, views: Sequence[View], width: int) -> None:
        self.views, self.width = views, width
        self.angles = sphere.angle_table(width)
        self.layers = np.empty((min(len(views), MAX_LAYERS), width // 2, width), np.float32)
        self.sources: dict[int, Source] = {}

    def draw(self, pose: Floats) -> Drawing:
        chosen, nearness, presence = choose_views(np.array([view.pose[:3, 3] for view in self.views]), pose[:3, 3])
        views, sources = [self.views[each] for each in chosen], self._load(chosen)
        for view, source, layer in zip(views, sources, self.layers, strict=True):
            draw_patches(source.patches, sphere.relative(view.pose, pose), self.angles, layer)
        # Exposure glides from photo to photo, so that each is returned unchanged at its own pose.
        curves = [tone_curve(view.exposure) for view in views]
        tones = np.array([conversion(curve, np.average(curves, 0, nearness)).T for curve in curves], np.float32)
        moves = np.array([np.linalg.norm(view.pose[:3, 3] - pose[:3, 3]) for view in views])
        parallax = moves * [source.mean_inverse for source in sources] * self.width / (2 * np.pi)  # pixels
        settings = np.column_stack([nearness, presence, np.exp(-0.25 * parallax**2)]).astype(np.float32)
        shape = self.layers.shape[1:]
        drawing = Drawing(np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32), np.empty(shape, np.float32))
        padded = sources + sources[:1] * (MAX_LAYERS - len(sources))  # one length, so one compilation
        spread(
            blend_rows,
            shape[0],
            self.layers,
            tuple(source.texels for source in padded),
            tuple(source.opacity for source in padded),
            np.array([source.levels for source in sources]),
            np.array([sphere.relative(pose, view.pose) for view in views]),
            settings,
            np.ascontiguousarray(tones - np.arange(256, dtype=np.float32)),
            self.angles,
            drawing.colour,
            drawing.inverse,
            drawing.coverage,
        )
        return drawing

    def _load(self, chosen: list[int]) -> list[Source]:
        missing = [each for each in chosen if each not in self.sources]
        idle = [each for each in self.sources if each not in chosen]
        for each in idle[:-1]:
            del self.sources[each]
        loaded = in_parallel(lambda each: prepare_source(self.views[each].read(), self.width), missing)
        self.sources.update(zip(missing, loaded, strict=True))
        return [self.sources[each] for each in chosen]


def choose_views(positions: Floats, position: Floats) -> tuple[list[int], Floats, Floats]:
    """Which of `positions` [N, 3] to draw, their blending weights (summing to 1) and their presence (0 to 1).

    Both fall to zero before a view is dropped, so nothing pops along a path.
    """
    gaps = np.linalg.norm(positions - position, axis=1)
    order = np.argsort(gaps, kind="stable")
    chosen = order[:MAX_LAYERS]
    gaps = gaps + 1e-5 * gaps[chosen[-1]] + 1e-9
    presence = np.ones(len(chosen))
    if len(order) > MAX_LAYERS:
        presence = np.clip((1 - gaps[chosen] / gaps[order[MAX_LAYERS]]) / FADE, 0, 1) + 1e-6
        presence /= presence[0]
    nearness = presence * (gaps[chosen[0]] / gaps[chosen]) ** NEARNESS_POWER
    return chosen.tolist(), nearness / nearness.sum(), presence


class CacheWarper:
    """Photos come first, then loose points; invented views show only where those have nothing."""

    def __init__(self, cache: Cache, width: int) -> None:
        invented = [view for view in cache.views if view.invented]
        self.photos = ViewWarper(cache.photos, width) if cache.photos else None
        self.points = PointSplatter(cache.loose_points, width) if cache.loose_points else None
        self.invented = ViewWarper(invented, width) if invented else None

    def draw(self, pose: Floats) -> tuple[Drawing, Floats]:
        """The drawing, and its coverage [H, W] without the invented views."""
        drawing = self.photos.draw(pose) if self.photos else None
        if self.points:
            colour, inverse = self.points.draw(pose)
            points = Drawing(colour, inverse, (inverse > 0).astype(np.float32))
            drawing = drawing.over(points) if drawing else points
        assert drawing, "a cache holds photos or points"
        return drawing.over(self.invented.draw(pose)) if self.invented else drawing, drawing.coverage
