"""Finished frames from a cache, by whichever generator is chosen."""

from dataclasses import replace
from pathlib import Path

from pantheon360.cache.model import Cache, View
from pantheon360.cache.store import load_cache, update_cache
from pantheon360.events import SILENT, Reporter
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.diffusion import DEFAULT_DIFFUSION, Diffusion, choose_painter, render_every_frame
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.jobs.frames.output import Output, Rendered, path_for, render
from pantheon360.paths.camera_path import PathRequest


def generate(
    cache: Path | str,
    path: PathRequest,
    output: Output,
    *,
    generator: str = "auto",
    diffusion: Diffusion = DEFAULT_DIFFUSION,
    edits: Edits = UNEDITED,
    report: Reporter = SILENT,
) -> Rendered:
    """Render finished frames from the cache folder `cache`. What diffusion invents is saved into it."""
    folder = Path(cache)
    output.check_spares([path.file, edits.overlay, diffusion.scaffold])
    painter = choose_painter(generator, diffusion, output, report)
    stored = load_cache(folder)
    opened = edits.applied_to(stored)
    move = path_for(path, opened, output)

    def keep(views: list[View]) -> Cache:
        nonlocal stored
        update_cache(replace(stored, views=stored.views + views), folder, report)
        stored = load_cache(folder)
        return edits.applied_to(stored)

    if painter and diffusion.paints_frames:
        return render_every_frame(painter, diffusion.scaffold, opened, stored.revision, move, output, report, edits)
    if painter:
        opened = painter.invent(opened, move.shown_poses, keep)
    return render(opened, stored.revision, move, output, generators.reproject, report, edits)


def discard(cache: Path | str, *, report: Reporter = SILENT) -> int:
    """Remove the invented views from the cache folder `cache`, and return how many there were."""
    stored = load_cache(Path(cache))
    if count := len(stored.views) - len(stored.photos):
        update_cache(replace(stored, views=stored.photos), Path(cache), report)
    return count
