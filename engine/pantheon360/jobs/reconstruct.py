"""Inputs to a cache, or all the way to a video."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pantheon360.cache.model import Cache
from pantheon360.cache.store import check_cache_output, save_cache
from pantheon360.choices import PlyUp, Projection
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.diffusion import DEFAULT_DIFFUSION, Diffusion, choose_painter, render_every_frame
from pantheon360.jobs.frames.edits import UNEDITED
from pantheon360.jobs.frames.output import Output, Rendered, poses_along, render
from pantheon360.paths.camera_path import PathRequest, read_path
from pantheon360.reconstruct.inputs import gather_inputs

DEMO_PHOTOS = Path(__file__).parent.parent / "demo_scene"


@dataclass(frozen=True)
class Capture:
    """The input files, and how to read and reconstruct them."""

    inputs: Sequence[Path]  # photos and folders of photos, or one transforms.json or PLY
    reconstructor: str = "auto"
    camera_height: float | None = None  # metres above the floor, which sets the scale; None is 1.6
    projection: Projection = "auto"
    ply_up: PlyUp = "auto"

    def __post_init__(self) -> None:
        if self.camera_height is not None and not 0.01 <= self.camera_height <= 1000:
            raise UserError(f"--camera-height is {self.camera_height}; it must lie between 0.01 and 1000 metres.")


def make_cache(capture: Capture, folder: Path, *, overwrite: bool = False, report: Reporter = SILENT) -> Cache:
    """Reconstruct `capture` and save it as the cache `folder`."""
    check_cache_output(folder, overwrite)
    cache = _build(capture, report)
    save_cache(cache, folder, overwrite, report)
    return cache


def make_video(
    capture: Capture,
    path: PathRequest,
    output: Output,
    *,
    generator: str = "auto",
    diffusion: Diffusion = DEFAULT_DIFFUSION,
    report: Reporter = SILENT,
) -> Rendered:
    """Reconstruct `capture` and render it, without keeping the cache."""
    painter = choose_painter(generator, diffusion, output, report)
    if path.file:
        read_path(path.file)  # a bad file is reported before the reconstruction, not after it
    cache = _build(capture, report)
    poses = poses_along(path, cache, output.fps)
    if painter and diffusion.paints_frames:
        return render_every_frame(painter, diffusion.scaffold, cache, _digest(cache), poses, output, report, UNEDITED)
    if painter:
        cache = painter.invent(cache, poses)
    return render(cache, _digest(cache), poses, output, generators.reproject, report)


def _build(capture: Capture, report: Reporter) -> Cache:
    inputs = gather_inputs(capture.inputs, report, projection=capture.projection, ply_up=capture.ply_up)
    # Imported only now, so that bad input is reported without waiting for the solvers to load.
    from pantheon360.reconstruct.build import build_cache

    return build_cache(inputs, reconstructor=capture.reconstructor, camera_height=capture.camera_height, report=report)


def _digest(cache: Cache) -> str:
    digest = hashlib.sha256()
    for view in cache.views:
        for array in (view.pose, view.exposure, *vars(view.read()).values()):
            digest.update(b"" if array is None else array.tobytes())
    for array in vars(cache.loose_points).values() if cache.loose_points else ():
        digest.update(array.tobytes())
    return digest.hexdigest()
