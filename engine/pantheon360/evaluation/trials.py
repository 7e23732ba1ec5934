"""The paper's experiments on one pair of a dataset: baselines, anchors and fusion, and dropping cache points."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.stage import Stage
from pantheon360.evaluation.clips import Clip
from pantheon360.evaluation.pictures import side_by_side
from pantheon360.evaluation.scores import Truth
from pantheon360.evaluation.warping import inverse_with_fills

if TYPE_CHECKING:
    from pantheon360.diffusion.painter import Painter

DROPPED = (0.25, 0.5, 0.75, 1.0)


class Trial:
    def __init__(self, clip: Clip, between: bool, number: int) -> None:
        """The cache is the clip's first frame or, if `between`, both its ends. Its `number` seeds what is random."""
        self.clip, self.between, self.number = clip, between, number
        stage = Stage(clip.cache_of("both" if between else "first"), clip.pictures.shape[2])
        drawings = [stage.draw(pose)[0] for pose in clip.poses]
        self.distances = [each.distance for each in drawings]
        self.guides = list(map(stage.guide, clip.poses, drawings))
        self.truths = [
            Truth(picture, pose, inverse_with_fills(distance, guide.known), ~guide.known)
            for picture, pose, distance, guide in zip(
                clip.pictures, clip.poses, self.distances, self.guides, strict=True
            )
        ]

    @cached_property
    def lots(self) -> list[Floats]:
        """For each frame, [H, W] in 0..1: a random number that stays with a point from frame to frame."""
        width, origin = self.clip.pictures.shape[2], self.clip.poses[0]
        lots = np.random.default_rng(self.number).random((width // 2, width))
        points = (sphere.ray_grid(width) * distance[..., None] for distance in self.distances)
        return [
            sphere.look_up(lots, sphere.to_world(each, sphere.relative(pose, origin)))
            for each, pose in zip(points, self.clip.poses, strict=True)
        ]

    def thinned(self, share: float) -> list[Guide]:
        """The guides without that share of the cache's points. Anchors stay whole."""
        anchors = (0, len(self.guides) - 1) if self.between else (0,)
        return [guide if i in anchors else guide.without(self.lots[i] < share) for i, guide in enumerate(self.guides)]

    def results(
        self, painter: "Painter | None", ablation: bool, scales: Sequence[float] = ()
    ) -> Iterator[tuple[str, Bytes]]:
        """Each method's name and frames [T, H, W, 3]. Without a `painter`, the ablation is of the weight-free fill.

        The model also paints at each of the guidance `scales`, from the same noise.
        """
        yield "scaffold", np.stack([guide.points for guide in self.guides])
        yield "filled", _filled(self.guides)
        if painter:
            yield "model", painter.paint(self.guides, self.between, self.number)
            for scale in scales:
                guided = painter.with_settings(guidance=(scale, scale))
                yield guidance_method(scale), guided.paint(self.guides, self.between, self.number)
        if painter and self.between:
            if painter.model_for(True).settings.anchors == 2:
                unfused = painter.with_settings(fusion=False)
                yield "without fusion", unfused.paint(self.guides, True, self.number)
            yield "without end anchor", painter.paint(self.guides, False, self.number)
        for share in DROPPED if ablation else ():
            guides = self.thinned(share)
            pictures = painter.paint(guides, self.between, self.number) if painter else _filled(guides)
            yield f"{share:.0%} dropped", pictures

    def picture(self, results: Mapping[str, Bytes]) -> Bytes:
        """The frame that is farthest from the photos, by each method."""
        shown = len(self.truths) // 2 if self.between else -1
        return side_by_side({name: each[shown] for name, each in {"truth": self.clip.pictures, **results}.items()})


def guidance_method(scale: float) -> str:
    return f"guidance {scale:g}"


def _filled(guides: Sequence[Guide]) -> Bytes:
    return np.stack([guide.colour for guide in guides])
