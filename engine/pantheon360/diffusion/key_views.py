"""The default mode: the model paints only key views along the path, and what it invents joins the cache."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.model import Cache, View
from pantheon360.diffusion.colour import match_surroundings, match_tones
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.windows import Paints, Stage, plan_windows
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.paths.curves import step_lengths
from pantheon360.pixels import Pixels
from pantheon360.render.warp import Drawing, ViewWarper

# Adds views to the cache, and returns it as it is to be drawn.
Keep = Callable[[list[View]], Cache]
KEY_SPACING = 0.08  # the most between two key views, as a share of the scene's depth
LEAST_HOLES = 0.001  # share of the sphere, not counting cracks, that is worth inventing
MARGIN = 3  # pixels kept around a hole, so that it stays covered from nearby
CONFIDENCE = 0.5


def invent(
    painter: Paints, cache: Cache, poses: Floats, keep: Keep | None, report: Reporter, optional: bool = False
) -> Cache:
    """`cache` with views that cover what no photo saw from `poses` [N, 4, 4]. `keep` gets each window's."""
    settings = painter.settings
    stage = Stage(cache, settings.width)
    depth = stage.depth_at(poses[0])
    keys, first_on_path = key_poses(stage.nearest_photo(poses[0, :3, 3]), poses, KEY_SPACING * depth, settings.frames)
    windows = plan_windows(len(keys), settings.frames, stage.at_photos(keys[:, :3, 3], depth))
    searched = report.track("Looking for holes", range(len(keys)))
    holed = {index for index in searched if _worth_inventing(stage.draw(keys[index])[0])}
    if max(holed, default=-1) < first_on_path:
        report.note("The cache covers this path, so there is nothing to invent.")
        return cache
    needed = [(number, window) for number, window in enumerate(windows) if holed.intersection(window.frames)]
    painter.announce([window.ends_on_anchor for _, window in needed])
    before = len(cache.views)
    for number, window in report.track("Diffusing windows", needed):
        drawn = {index: stage.draw(keys[index]) for index in window.frames}
        open_keys = {index for index, (drawing, _) in drawn.items() if _worth_inventing(drawing)}
        if not open_keys:  # an earlier window passed the same place
            continue
        # An anchor needs no frame from the last window: the cache has what that invented.
        guides = [Guide.drawn(drawing) for drawing, _ in drawn.values()]
        try:
            pictures = painter.paint(guides, window.ends_on_anchor, number)
        except UserError as error:
            if not optional:
                raise
            report.note(f"Going on without diffusion. {error}")
            break
        views: list[View] = []
        so_far = None
        # The widest open first, so that a hole is filled from one picture and not strip by strip from many.
        painted = (each for each in zip(window.frames, pictures, guides, strict=True) if each[0] in open_keys)
        for index, picture, guide in sorted(painted, key=lambda each: each[2].known.sum()):
            drawing, seen = drawn[index]
            if so_far:
                drawing = drawing.over(so_far.draw(keys[index]))
            if _worth_inventing(drawing):
                pixels = invented_pixels(match_tones(picture, guide), drawing, seen < 1)
                name = f"invented {len(cache.views) - len(cache.photos) + len(views)}"
                views.append(View(name, keys[index], settings.width, _constant(pixels), invented=True))
                so_far = ViewWarper(views, settings.width)
        cache = keep(views) if keep else replace(cache, views=cache.views + views)
        stage = Stage(cache, settings.width)
    report.note(f"Added {len(cache.views) - before} invented views to the cache.")
    return cache


def key_poses(start: Floats, poses: Floats, spacing: float, length: int) -> tuple[Floats, int]:
    """Level poses [K, 4, 4] from the position `start` [3] to `poses` and along them, and the first that is on the path.

    They lie at most `spacing` metres apart, and fill whole windows of `length`. Turning uncovers nothing, so all face
    one way.
    """
    corners = np.vstack([start, poses[:, :3, 3]])
    travelled = np.cumsum([0, *step_lengths(corners)])
    lead, total = travelled[1], travelled[-1]
    steps = max(1, int(np.ceil(total / spacing / (length - 1)))) * (length - 1)
    first = round(steps * lead / total) if total else 0
    # The path's own ends are keys, wherever the even spacing would have put them.
    first = min(first, steps - 1) if total > lead else first
    marks = [*np.linspace(0, lead, first, endpoint=False), *np.linspace(lead, total, steps + 1 - first)]
    positions = np.column_stack([np.interp(marks, travelled, axis) for axis in corners.T])
    return sphere.make_pose(sphere.LEVEL, positions), first


def invented_pixels(picture: Bytes, drawing: Drawing, unseen: Mask) -> Pixels:
    """The view that shows `picture` [H, W, 3] in the holes of `drawing`.

    It holds all that is `unseen` [H, W] by the photos, earlier inventions too, since only the nearest views are drawn.
    """
    guide = Guide.drawn(drawing)
    share = drawing.coverage[..., None]
    photo = (drawing.colour * share + match_surroundings(picture, guide) * (1 - share)).round().astype(np.uint8)
    inverse = fill_behind(drawing.inverse, drawing.coverage > 0)
    confidence = np.full_like(inverse, CONFIDENCE)
    return Pixels(photo, sphere.dilate(unseen, MARGIN), Drawing(photo, inverse, confidence).distance, confidence)


def _worth_inventing(drawing: Drawing) -> bool:
    holes = ~sphere.dilate(drawing.coverage > 0, 1)
    areas = sphere.solid_angles(holes.shape[1])
    return bool((holes * areas).mean() / areas.mean() > LEAST_HOLES)


def _constant(pixels: Pixels) -> Callable[[], Pixels]:
    return lambda: pixels
