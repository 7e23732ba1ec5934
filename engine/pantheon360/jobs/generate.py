"""Finished frames from a cache, by whichever generator is chosen."""

from dataclasses import replace
from pathlib import Path

from pantheon360.cache.model import Cache, View
from pantheon360.cache.store import load_cache, update_cache
from pantheon360.events import SILENT, Reporter
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.diffusion import DEFAULT_DIFFUSION, Diffusion, choose_painter, render_every_frame
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.jobs.frames.output import Output, Rendered, poses_along, render
from pantheon360.paths.camera_path import PathRequest


def generate(
    cache: Path,
    path: PathRequest,
    output: Output,
    *,
    generator: str = "auto",
    diffusion: Diffusion = DEFAULT_DIFFUSION,
    edits: Edits = UNEDITED,
    report: Reporter = SILENT,
) -> Rendered:
    """Render finished frames from the cache folder `cache`. What diffusion invents is saved into it."""
    painter = choose_painter(generator, diffusion, output, report)
    stored = load_cache(cache)
    opened = edits.applied_to(stored)
    poses = poses_along(path, opened, output.fps)

    def keep(views: list[View]) -> Cache:
        nonlocal stored
        update_cache(replace(stored, views=stored.views + views), cache, report)
        stored = load_cache(cache)
        return edits.applied_to(stored)

    if painter and diffusion.paints_frames:
        return render_every_frame(painter, diffusion.scaffold, opened, stored.revision, poses, output, report, edits)
    if painter:
        opened = painter.invent(opened, poses, keep)
    return render(opened, stored.revision, poses, output, generators.reproject, report, edits)


def discard(cache: Path, *, report: Reporter = SILENT) -> int:
    """Remove the invented views from the cache folder `cache`, and return how many there were."""
    stored = load_cache(cache)
    if count := len(stored.views) - len(stored.photos):
        update_cache(replace(stored, views=stored.photos), cache, report)
    return count
