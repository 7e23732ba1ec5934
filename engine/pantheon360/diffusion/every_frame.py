"""The paper's mode: every frame comes straight from the model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.diffusion.colour import match_tones
from pantheon360.diffusion.guides import Guide, read_guide
from pantheon360.diffusion.windows import AT_PHOTO, Paints, Stage, Window, plan_windows
from pantheon360.events import Reporter
from pantheon360.files import reading, replacing

SAME_POSE = 1e-5


class Shelf:
    """Finished windows on disk, so that a job that stopped goes on from the frame it ended on."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self.fingerprint = folder, fingerprint

    def file(self, number: int) -> Path:
        return self.folder / f"window-{self.fingerprint[:16]}-{number}.npy"

    def get(self, number: int) -> Bytes | None:
        if not self.file(number).exists():
            return None
        with reading(self.file(number), "a finished window"):
            return np.load(self.file(number))

    def put(self, number: int, pictures: Bytes) -> None:
        with replacing(self.file(number)) as partial, partial.open("wb") as file:
            np.save(file, pictures)

    def clear(self) -> None:
        for file in self.folder.glob("window-*.npy"):
            file.unlink()
        with suppress(OSError):  # it is not there, or holds something else
            self.folder.rmdir()


def paint_path(
    painter: Paints, cache: Cache, poses: Floats, scaffold: Sequence[Path], shelf: Shelf, report: Reporter
) -> Iterator[Bytes]:
    """One picture [H, W, 3] at the model's size for each of `poses` [N, 4, 4]. `scaffold` is N files, or none."""
    stage, length = Stage(cache, painter.settings.width), painter.settings.frames
    depth = stage.depth_at(poses[0])
    closed = len(poses) > 1 and np.allclose(poses[0], poses[-1], rtol=0, atol=SAME_POSE)
    approach = _approach(stage, poses[0], depth, length)
    lead, route = len(approach), np.concatenate([approach, poses])
    anchors = {*stage.at_photos(poses[:, :3, 3], depth), *([len(poses) - 1] if closed else [])}
    windows = [Window(0, lead, False)] if lead else []
    if not lead or len(poses) > 1:
        planned = plan_windows(len(poses), length, sorted(anchors))
        windows += [Window(each.first + lead, each.last + lead, each.ends_on_anchor) for each in planned]
    if missing := [each.ends_on_anchor for number, each in enumerate(windows) if not shelf.file(number).exists()]:
        painter.announce(missing)

    def guide(index: int) -> Guide:
        drawn = stage.guide(route[index])
        return read_guide(scaffold[index - lead], drawn) if scaffold and index >= lead else drawn

    opening = previous = None  # the path's first picture, and the latest
    for number, window in enumerate(report.track("Diffusing windows", windows)):
        closing = opening if closed and window is windows[-1] else None
        pictures = shelf.get(number)
        if pictures is None:
            drawn = [guide(index) for index in window.frames]
            guides = drawn.copy()
            for end, anchor in ((0, previous), (-1, closing)):
                if anchor is not None:
                    guides[end] = Guide.whole(anchor)
            # Matched to the cache and not to the anchor, so that no drift is handed on.
            pictures = np.stack(list(map(match_tones, painter.paint(guides, window.ends_on_anchor, number), drawn)))
            shelf.put(number, pictures)
        for index, picture in zip(window.frames, pictures, strict=True):
            if index < lead or (number and index == window.first):
                continue
            opening = picture if opening is None else opening
            yield opening if closed and index == len(route) - 1 else picture
        previous = pictures[-1]


def _approach(stage: Stage, pose: Floats, depth: float, length: int) -> Floats:
    """Poses [M, 4, 4] from the nearest photo towards `pose`, since the first anchor must be a whole panorama."""
    position = pose[:3, 3]
    photo = stage.nearest_photo(position)
    count = length - 1 if np.linalg.norm(photo - position) >= AT_PHOTO * depth else 0
    return sphere.make_pose(pose[:3, :3], np.linspace(photo, position, count, endpoint=False))
