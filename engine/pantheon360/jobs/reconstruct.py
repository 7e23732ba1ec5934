"""Inputs to a cache, or all the way to a video."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pantheon360.cache.model import Cache, Mesh
from pantheon360.cache.store import LAYERS, POINTS_FILE, check_cache_output, is_cache, save_cache
from pantheon360.choices import PlyUp, Projection
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import fingerprint
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.diffusion import DEFAULT_DIFFUSION, Diffusion, choose_painter, render_every_frame
from pantheon360.jobs.frames.edits import UNEDITED
from pantheon360.jobs.frames.output import Output, Rendered, path_for, read_path_for, render
from pantheon360.media import images, transforms
from pantheon360.media.fields import check_fields
from pantheon360.paths.camera_path import PathRequest
from pantheon360.reconstruct.inputs import gather_inputs

DEMO_PHOTOS = Path(__file__).parent.parent / "demo_scene"
FIRST_LOOK_PLAN = "plan.png"


@dataclass(frozen=True)
class Capture:
    """The input files, and how to read and reconstruct them."""

    inputs: Sequence[Path]  # photos and folders of photos, or one transforms.json or PLY
    reconstructor: str = "auto"
    camera_height: float | None = None  # metres above the floor, which sets the scale; None is 1.6
    projection: Projection = "auto"
    ply_up: PlyUp = "auto"
    horizon: float | None = None  # in a strip wider than 2:1, as a share of its height from the top

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str | os.PathLike):
            object.__setattr__(self, "inputs", [self.inputs])
        check_fields(self)
        if self.camera_height is not None and not 0.01 <= self.camera_height <= 1000:
            raise UserError(f"--camera-height is {self.camera_height}; it must lie between 0.01 and 1000 metres.")


def make_cache(
    capture: Capture,
    folder: Path | str,
    *,
    first_look: Path | str | None = None,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> Cache:
    """Reconstruct `capture` and save it as the cache `folder`.

    As soon as the photos are placed, the new or empty folder `first_look` gets a rough cache and its plan.png, which is
    reported as a preview.
    """
    folder = Path(folder)
    check_cache_output(folder, overwrite)
    _check_spared(capture, folder)
    if first_look:
        _check_first_look(Path(first_look), folder)
    with _built(capture, report, partial(_save_first_look, Path(first_look), report) if first_look else None) as cache:
        _save(cache, folder, overwrite, report)
    return cache


def _check_first_look(folder: Path, output: Path) -> None:
    if folder.resolve() == output.resolve() or folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UserError(f"{folder}: --first-look needs a new or empty folder, other than the cache's.")


def _save_first_look(folder: Path, report: Reporter, rough: Cache) -> None:
    from pantheon360.export.plan import draw_plan

    for _ in report.track("Sketching a first look", [None]):
        with ThreadPoolExecutor(1) as thread:
            plan = thread.submit(draw_plan, rough)
            _save(rough, folder, False, SILENT)
        images.write_png(folder / FIRST_LOOK_PLAN, plan.result())
    report.preview(folder / FIRST_LOOK_PLAN)


def _save(cache: Cache, folder: Path, overwrite: bool, report: Reporter) -> None:
    """Much of fusing the surface takes one core, so the photos are written meanwhile."""
    if not cache.read_surface:
        return save_cache(cache, folder, overwrite, report)
    with ThreadPoolExecutor(1) as thread:
        fusing = thread.submit(cache.read_surface)

        def wait() -> Mesh:
            [mesh] = report.track("Building the surface", map(Future.result, [fusing]), 1)
            return mesh

        save_cache(replace(cache, read_surface=wait), folder, overwrite, report)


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
    output.check_spares([*_sources(capture), path.file, diffusion.scaffold])
    painter = choose_painter(generator, diffusion, output, report)
    if path.file:
        read_path_for(path.file, output)  # a bad file is reported before the reconstruction, not after it
    with _built(capture, report) as cache:
        move = path_for(path, cache, output)
        if painter and diffusion.paints_frames:
            return render_every_frame(
                painter, diffusion.scaffold, cache, _digest(cache), move, output, report, UNEDITED
            )
        if painter:
            cache = painter.invent(cache, move.shown_poses)
        return render(cache, _digest(cache), move, output, generators.reproject, report)


def _sources(capture: Capture) -> list[Path]:
    """The inputs, and the files that a transforms.json among them names."""
    sources = list(capture.inputs)
    for source in capture.inputs:
        file = source / transforms.FILE_NAME if source.is_dir() else source
        if file.suffix.lower() == ".json" and file.is_file():
            frames = transforms.read_json(file).get("frames")
            entries = [frame for frame in frames if isinstance(frame, dict)] if isinstance(frames, list) else []
            names = [entry.get(key) for entry in entries for key in ("file_path", "depth_file_path", "mask_path")]
            sources += [file.parent / name for name in names if isinstance(name, str) and "\0" not in name]
    return sources


def _check_spared(capture: Capture, folder: Path) -> None:
    """Refuse to rebuild a cache from its own files, which saving would replace."""
    if not is_cache(folder):
        return
    replaced = [each for name in (*LAYERS, POINTS_FILE, transforms.FILE_NAME) if (each := folder / name).exists()]
    for source in filter(Path.exists, _sources(capture)):
        if any(place.samefile(each) for place in (source, source.resolve().parent) for each in replaced):
            raise UserError(f"{source}: is an input, and the output would replace it. Choose another output.")


@contextmanager
def _built(
    capture: Capture, report: Reporter, show_first_look: Callable[[Cache], None] | None = None
) -> Iterator[Cache]:
    """The cache. After an install, compiling goes on until the block ends."""
    inputs = gather_inputs(
        capture.inputs, report, projection=capture.projection, ply_up=capture.ply_up, horizon=capture.horizon
    )
    # Imported only now, so that bad input is reported without waiting for the solvers to load.
    from pantheon360.jobs.compiling import compiling_ahead
    from pantheon360.reconstruct.build import build_cache
    from pantheon360.reconstruct.update import find_settled

    with_depth = [photo.has_depth for photo in inputs.photos]
    with nullcontext() if all(with_depth) else compiling_ahead():
        yield build_cache(
            inputs,
            reconstructor=capture.reconstructor,
            camera_height=capture.camera_height,
            settled=find_settled(capture.inputs) if any(with_depth) else (),
            show_first_look=show_first_look,
            report=report,
        )


def _digest(cache: Cache) -> str:
    views = (fingerprint(view.pose, view.exposure, *vars(view.read()).values()) for view in cache.views)
    return fingerprint(*views, *(vars(cache.loose_points).values() if cache.loose_points else ()))
