"""The paper's check of 3D consistency: reconstruct a generated video again, as if it were footage."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import BaseModel
from scipy.spatial.transform import Rotation

from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.errors import UserError
from pantheon360.evaluation.metrics import confident_share, sphere_mean
from pantheon360.events import SILENT, Reporter
from pantheon360.media.photos import Photo
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.build import build_cache
from pantheon360.reconstruct.inputs import Inputs
from pantheon360.render.warp import CacheWarper

MOST_FRAMES = 5
WIDTH = 256  # at which what is unseen is counted


class Rebuilt(BaseModel):
    """Shares are of the sphere, and None is a score that does not apply."""

    frames: int  # handed over, without their poses
    placed: int
    confirmed: float | None = None  # share whose depth and colour another frame agrees with
    unseen_from_first: float | None = None  # share, along the path, that the first frame's points leave open
    unseen_from_all: float | None = None  # the same for all frames but the one that stands there
    rotation_error: float | None = None  # degrees from the path that was asked for
    position_error: float | None = None  # share of that path's extent


def chosen_frames(count: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, MOST_FRAMES).round().astype(int)).tolist()


def rebuild(
    pictures: Mapping[int, Bytes], poses: Floats | None, reconstructor: str, report: Reporter = SILENT
) -> tuple[Rebuilt, Cache | None]:
    """`pictures` [H, W, 3] go by their number in the path `poses` [N, 4, 4], which only judges the result."""
    photos = [Photo(f"frame {i}", picture.shape[1], partial(Pixels, picture)) for i, picture in pictures.items()]
    try:
        cache = build_cache(Inputs(photos), reconstructor=reconstructor, report=report)
    except UserError as error:  # frames that fit no 3D scene are a finding, and not a failure of the job
        report.warning(f"The frames could not be reconstructed. {error}")
        return Rebuilt(frames=len(photos), placed=0), None
    views = cache.views
    rebuilt = Rebuilt(frames=len(photos), placed=len(views))
    if len(views) < 2:
        return rebuilt, cache

    def unseen(sources: list[int], at: int) -> float:
        drawing, _ = CacheWarper(replace(cache, views=[views[i] for i in sources]), WIDTH).draw(views[at].pose)
        return sphere_mean((drawing.coverage == 0).astype(np.float32))

    later = range(1, len(views))
    rebuilt.confirmed = float(np.mean([confident_share(view.read()) for view in views]))
    rebuilt.unseen_from_first = float(np.mean([unseen([0], at) for at in later]))
    rebuilt.unseen_from_all = float(np.mean([unseen([0, *(i for i in later if i != at)], at) for at in later]))
    if poses is not None:
        numbers = {photo.name: number for photo, number in zip(photos, pictures, strict=True)}
        asked = poses[[numbers[view.name] for view in views]]
        rebuilt.rotation_error, rebuilt.position_error = path_errors(np.array([view.pose for view in views]), asked)
    return rebuilt, cache


def path_errors(found: Floats, asked: Floats) -> tuple[float, float | None]:
    """Degrees, and a share of the extent of `asked`, once `found` [N, 4, 4] is turned, scaled and moved onto it."""
    turns = Rotation.from_matrix(asked[:, :3, :3] @ found[:, :3, :3].transpose(0, 2, 1))
    turn = turns.mean()
    ours, theirs = (each - each.mean(0) for each in (turn.apply(found[:, :3, 3]), asked[:, :3, 3]))
    scale = max(0, (ours * theirs).sum()) / max((ours**2).sum(), 1e-30)
    extent, gaps = (
        np.linalg.norm(theirs[:, None] - theirs, axis=-1).max(),
        np.linalg.norm(scale * ours - theirs, axis=1),
    )
    return float(np.degrees((turn.inv() * turns).magnitude().mean())), float(gaps.mean() / extent) if extent else None
