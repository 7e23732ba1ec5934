"""All scores of a clip, taken frame by frame so that its length costs no memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.evaluation import metrics
from pantheon360.evaluation.warping import Warp, interpolation_sums

SAME_POSE = 1e-4
SAME_PICTURE = 1.0  # 8-bit levels
Perceptual = Callable[[Bytes, Bytes], float]  # LPIPS of two stacks of crops [K, S, S, 3]


@dataclass(frozen=True)
class Truth:
    """What is known of one frame. Maps are of the scored frames' size."""

    picture: Bytes  # [H, W, 3] sRGB
    pose: Floats | None = None  # [4, 4]
    inverse: Floats | None = None  # [H, W] 1/m
    holes: Mask | None = None  # [H, W] True where no photo saw

    def warp_to(self, following: "Truth") -> Warp:
        if self.pose is None or self.inverse is None or following.pose is None or following.inverse is None:
            return Warp.by_flow(self.picture, following.picture)
        return Warp.by_distance(self.inverse, self.pose, following.inverse, following.pose)

    def is_same_view(self, other: "Truth") -> bool:
        if self.pose is None or other.pose is None:
            return metrics.sphere_mean(metrics.difference(self.picture, other.picture)) < SAME_PICTURE
        return np.allclose(self.pose, other.pose, rtol=0, atol=SAME_POSE)


class Scores(BaseModel):
    """PSNR is in dB and errors in 8-bit levels. None is a score that does not apply."""

    psnr: float  # on the sphere
    ssim: float
    crop_psnr: float  # on the paper's 8 crops
    crop_ssim: float
    lpips: float | None
    hole_psnr: float | None
    last_psnr: float  # of the last frame
    warp_error: float | None
    interpolation_error: float | None = None  # RMS
    seam_error: float
    loop_error: float | None

    @staticmethod
    def mean(clips: Sequence["Scores"]) -> "Scores":
        columns = {name: [getattr(clip, name) for clip in clips] for name in Scores.model_fields}
        given = {name: [value for value in column if value is not None] for name, column in columns.items()}
        return Scores.model_validate({name: np.mean(values) if values else None for name, values in given.items()})


def score_clip(frames: Iterable[tuple[Bytes, Truth]], lpips: Perceptual | None, anchored: bool = False) -> Scores:
    """If `anchored`, the first frame was given, so it counts only in the errors between frames."""
    rows, holes, warped, interpolated = [], np.zeros(2), np.zeros(2), np.zeros(2)
    first: tuple[Bytes, Truth] | None = None
    previous = earlier = first
    for picture, truth in frames:
        if previous:
            ahead = previous[1].warp_to(truth)
            warped += ahead.change(previous[0], picture)
            if earlier:
                back = previous[1].warp_to(earlier[1])
                interpolated += interpolation_sums(previous[0], back, earlier[0], ahead, picture)
        if previous or not anchored:
            rows.append(_frame_scores(picture, truth.picture, lpips))
            if truth.holes is not None:
                holes += metrics.area_sums(metrics.squared_errors(picture, truth.picture), truth.holes)
        earlier, previous = previous, (picture, truth)
        first = first or previous
    assert first and previous
    closed = first is not previous and first[1].is_same_view(previous[1])
    means = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    return Scores.model_validate(
        {
            "lpips": None,
            **means,
            "hole_psnr": metrics.psnr(holes[0] / holes[1]) if holes[1] else None,
            "last_psnr": rows[-1]["psnr"],
            "warp_error": warped[0] / warped[1] if warped[1] else None,
            "interpolation_error": np.sqrt(interpolated[0] / interpolated[1]) if interpolated[1] else None,
            "loop_error": metrics.sphere_mean(metrics.difference(first[0], previous[0])) if closed else None,
        }
    )


def _frame_scores(picture: Bytes, truth: Bytes, lpips: Perceptual | None) -> dict[str, float]:
    crops, true_crops = metrics.paper_crops(picture), metrics.paper_crops(truth)
    return {
        "psnr": metrics.sphere_psnr(picture, truth),
        "ssim": metrics.sphere_ssim(picture, truth),
        "crop_psnr": metrics.psnr(float(metrics.squared_errors(crops, true_crops).mean())),
        "crop_ssim": float(np.mean(list(map(metrics.ssim_map, crops, true_crops)))),
        "seam_error": metrics.seam_error(picture),
        **({"lpips": lpips(crops, true_crops)} if lpips else {}),
    }
