"""The default mode: the model paints only key views along the path, and what it invents joins the cache."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from pantheon360 import limits, sphere
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.model import Cache, View
from pantheon360.diffusion.colour import match_tones
from pantheon360.diffusion.filling import Filler, filled_pixels
from pantheon360.diffusion.repairing import Repairer, repaired_pixels
from pantheon360.diffusion.settings import Settings
from pantheon360.diffusion.stage import Stage, TracedStage
from pantheon360.diffusion.windows import Paints, plan_windows
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.paths.curves import step_lengths
from pantheon360.pixels import Pixels
from pantheon360.render.drawing import Drawing

# Adds views to the cache, and returns it as it is to be drawn.
Keep = Callable[[list[View]], Cache]
# A key view in which the model changed nothing is stored as this, so that the next job does not paint it again.
BLANK = Pixels(np.zeros((8, 16, 3), np.uint8), np.zeros((8, 16), bool), np.zeros((8, 16), np.float32))


@dataclass(frozen=True)
class KeyWindow:
    poses: Floats  # [T, 4, 4]. Turning uncovers nothing, so all are level and face one way
    ends_on_anchor: bool
    kept: int  # see `Window`
    on_path: Mask  # [T] False on the way from the photo to the path's start
    spacing: float  # metres: the most between two poses


def invent(
    painter: Paints, cache: Cache, poses: Floats, keep: Keep | None, report: Reporter, optional: bool = False
) -> Cache:
    """`cache` with views that cover what no photo saw from `poses` [N, 4, 4], and mend what is likely wrong.

    `keep` gets each window's. If the painter is `optional` and fails, the cache is returned as far as it got.
    """
    settings = painter.settings
    stage, filler, repairer = Stage(cache, settings.width), Filler(cache), Repairer(cache, settings.repairs)
    runs = [key_windows(stage, poses[run], settings) for run in stage.runs(poses)]
    needed = _with_work(stage, filler, repairer, runs, report)
    if not needed:
        report.note("The cache covers this path, so there is nothing to invent.")
        return cache
    painter.announce([window.ends_on_anchor for _, window in needed])
    before = len(cache.views)
    for number, window in report.track("Diffusing windows", needed):
        count = len(cache.views) - len(cache.photos)
        if count + 2 * window.kept > limits.PHOTOS:
            report.warning(f"The cache is full, with {count} invented views. `pantheon360 discard` removes them.")
            break
        # Repairs are judged against the photos, and not against earlier repairs, which fade with distance.
        traced = TracedStage(replace(cache, views=[view for view in cache.views if not view.repairs]), settings.width)
        drawn = [traced.draw(pose) for pose in window.poses]
        holes, doubts = _holes(filler, window, (drawing for drawing, _ in drawn)), _doubts(repairer, window)
        if not holes and not doubts:
            continue  # an earlier window passed the same place
        # An anchor needs no frame from the last window: the cache has what that invented.
        guides = [traced.guide(pose, drawing) for pose, (drawing, _) in zip(window.poses, drawn, strict=True)]
        try:
            pictures = list(painter.paint(guides, window.ends_on_anchor, number))
        except UserError as error:
            if not optional:
                raise
            report.note(f"Going on without diffusion. {error}")
            break
        if settings.drifts:
            pictures = list(map(match_tones, pictures, guides))
        views = []
        for index in holes:
            drawing, seen = drawn[index]
            pixels = filled_pixels(pictures[index], guides[index], drawing, seen < 1, settings.drifts)
            views.append(_view(window.poses[index], pixels, repairs=False))
            filler.filled.append(window.poses[index, :3, 3])
        for index, weights in doubts.items():
            pixels = repaired_pixels(pictures[index], guides[index], drawn[index][0], weights)
            views.append(_view(window.poses[index], pixels, repairs=True))
            repairer.mended.append(window.poses[index, :3, 3])
        group, sources = stage.group_at(window.poses[0, :3, 3]), traced.sources
        views = [
            replace(view, name=f"invented {i}", group=group, sources=sources) for i, view in enumerate(views, count)
        ]
        cache = keep(views) if keep else replace(cache, views=cache.views + views)
    report.note(f"Added {len(cache.views) - before} invented views to the cache.")
    return cache


def _holes(filler: Filler, window: KeyWindow, drawings: Iterable[Drawing]) -> list[int]:
    """The key views that need a fill, given the drawings of at least those that the window keeps."""
    keys = zip(range(window.kept), drawings, strict=False)
    return [index for index, drawing in keys if filler.is_needed(window.poses[index], window.spacing, drawing)]


def _doubts(repairer: Repairer, window: KeyWindow) -> dict[int, Floats]:
    """What to repaint in each key view that needs it. Repairs show only nearby, so none is made off the path."""
    on_path = np.flatnonzero(window.on_path[: window.kept]).tolist()
    weights = {index: repairer.weights(window.poses[index], window.spacing) for index in on_path}
    return {index: each for index, each in weights.items() if each is not None}


def key_windows(stage: Stage, poses: Floats, settings: Settings) -> list[KeyWindow]:
    """Windows from the nearest photo to `poses` [N, 4, 4], and along them."""
    corners = np.vstack([stage.nearest_photo(poses[0, :3, 3]), poses[:, :3, 3]])
    travelled, depth = np.cumsum([0, *step_lengths(corners)]), stage.depth_at(poses[0])
    anchors, spacing = travelled[stage.at_photos(corners, depth)].tolist(), settings.spacing * depth
    windows = []
    for window in plan_windows(travelled[-1], anchors, spacing, settings.frames):
        positions = np.column_stack([np.interp(window.places, travelled, axis) for axis in corners.T])
        on_path = window.places >= travelled[1] - spacing / 2
        windows.append(
            KeyWindow(sphere.make_pose(sphere.LEVEL, positions), window.ends_on_anchor, window.kept, on_path, spacing)
        )
    return windows


def _with_work(
    stage: Stage, filler: Filler, repairer: Repairer, runs: list[list[KeyWindow]], report: Reporter
) -> list[tuple[int, KeyWindow]]:
    """The windows with holes or doubts, each with its number. The way to a run that has none is left out."""
    windows = [(run, window) for run, windows in enumerate(runs) for window in windows]
    found, needed_runs = [], set()
    for number, (run, window) in enumerate(report.track("Looking for holes", windows)):
        keys = _holes(filler, window, (stage.draw(pose)[0] for pose in window.poses))
        keys += _doubts(repairer, window)
        if keys:
            found.append((run, number, window))
        if window.on_path[keys].any():
            needed_runs.add(run)
    return [(number, window) for run, number, window in found if run in needed_runs]


def _view(pose: Floats, pixels: Pixels | None, repairs: bool) -> View:
    held = pixels or BLANK
    return View("", pose, held.photo.shape[1], lambda: held, invented=True, repairs=repairs)
