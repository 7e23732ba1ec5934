"""The default mode: the model paints only key views along the path, and what it invents joins the cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pantheon360 import limits, sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.model import Cache, View
from pantheon360.diffusion.colour import disagreement, match_surroundings, match_tones
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.repairing import Repairer, repaired_pixels
from pantheon360.diffusion.settings import Settings
from pantheon360.diffusion.stage import Stage, TracedStage
from pantheon360.diffusion.windows import Paints, plan_windows
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.paths.curves import step_lengths
from pantheon360.pixels import Pixels
from pantheon360.render.drawing import Drawing
from pantheon360.render.warp import ViewWarper

# Adds views to the cache, and returns it as it is to be drawn.
Keep = Callable[[list[View]], Cache]
LEAST_HOLES = 0.001  # share of the sphere, not counting cracks, that is worth inventing
MARGIN = 3  # pixels kept around a hole, so that it stays covered from nearby
CONFIDENCE = 0.5
LEAST_CHANGE = 2.0  # 8-bit levels
SAME_DEPTH, FAR = (
    1.15,
    0.005,
)  # the ratio, and the difference in 1/m, within which two pixels are one surface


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
    stage, repairer = Stage(cache, settings.width), Repairer(cache, settings.repairs)
    runs = [key_windows(stage, poses[run], settings) for run in stage.runs(poses)]
    needed = _with_work(stage, repairer, runs, report)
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
        doubts = _doubts(repairer, window)
        if not doubts and not any(_worth_inventing(drawing) for drawing, _ in drawn):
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
        views = _fills(window, pictures, guides, drawn, settings.drifts)
        for index, weights in doubts.items():
            if pixels := repaired_pixels(pictures[index], guides[index], drawn[index][0], weights):
                views.append(replace(_view(window.poses[index], pixels), repairs=True))
                repairer.mended.append(window.poses[index, :3, 3])
        group, sources = stage.group_at(window.poses[0, :3, 3]), traced.sources
        views = [
            replace(view, name=f"invented {i}", group=group, sources=sources) for i, view in enumerate(views, count)
        ]
        if views:
            cache = keep(views) if keep else replace(cache, views=cache.views + views)
    report.note(f"Added {len(cache.views) - before} invented views to the cache.")
    return cache


def _fills(
    window: KeyWindow, pictures: list[Bytes], guides: list[Guide], drawn: list[tuple[Drawing, Floats]], drifts: bool
) -> list[View]:
    views: list[View] = []
    so_far = None
    # The widest open first, so that a hole is filled from one picture and not strip by strip from many.
    for index in sorted(range(window.kept), key=lambda index: guides[index].known.sum()):
        (drawing, seen), pose = drawn[index], window.poses[index]
        if so_far:
            drawing = drawing.over(so_far.draw(pose))
        if not _worth_inventing(drawing):
            continue
        if pixels := invented_pixels(pictures[index], guides[index], drawing, seen < 1, drifts):
            views.append(_view(pose, pixels))
            so_far = ViewWarper(views, views[0].width)
    return views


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
    stage: Stage, repairer: Repairer, runs: list[list[KeyWindow]], report: Reporter
) -> list[tuple[int, KeyWindow]]:
    """The windows with holes or doubts, each with its number. The way to a run that has none is left out."""
    windows = [(run, window) for run, windows in enumerate(runs) for window in windows]
    found, needed_runs = [], set()
    for number, (run, window) in enumerate(report.track("Looking for holes", windows)):
        keys = [index for index in range(window.kept) if _worth_inventing(stage.draw(window.poses[index])[0])]
        keys += _doubts(repairer, window)
        if keys:
            found.append((run, number, window))
        if window.on_path[keys].any():
            needed_runs.add(run)
    return [(number, window) for run, number, window in found if run in needed_runs]


def invented_pixels(picture: Bytes, guide: Guide, drawing: Drawing, unseen: Mask, drifts: bool) -> Pixels | None:
    """The view that shows `picture` [H, W, 3] in the holes of `drawing`, which may know more than `guide` did.

    It holds all that is `unseen` [H, W] by the photos, earlier inventions too, since only the nearest views are drawn.
    None if the model changed no hole: the renderer's own fill is better than a copy of it from one pose.
    """
    known, share = drawing.coverage > 0, drawing.coverage[..., None]
    changed = ~known & (disagreement(picture, guide.colour) > LEAST_CHANGE)
    if not changed.any():
        return None
    holes = sphere.dilate(sphere.erode(unseen, 1), 1)  # cracks move with the camera, and are better filled afresh
    holes = sphere.joined_to(holes, changed | (drawing.coverage == 1))
    if drifts:
        rims = Guide(np.where(guide.known[..., None], guide.colour, drawing.colour), known, known)
        picture = match_surroundings(picture, rims)
    photo = (drawing.colour * share + picture * (1 - share)).round().astype(np.uint8)
    inverse = fill_behind(drawing.inverse, known)
    # The margin leaves out what stands before a hole, whose outline would float there when seen from elsewhere.
    behind = inverse <= SAME_DEPTH * sphere.erode(inverse, MARGIN) + FAR
    mask = holes | (sphere.dilate(holes, MARGIN) & behind)
    confidence = np.full_like(inverse, CONFIDENCE)
    return Pixels(photo, mask, Drawing(photo, inverse, confidence).distance, confidence)


def _worth_inventing(drawing: Drawing) -> bool:
    holes = ~sphere.dilate(drawing.coverage > 0, 1)
    areas = sphere.solid_angles(holes.shape[1])
    return bool((holes * areas).mean() / areas.mean() > LEAST_HOLES)


def _view(pose: Floats, pixels: Pixels) -> View:
    return View("", pose, pixels.photo.shape[1], lambda: pixels, invented=True)
