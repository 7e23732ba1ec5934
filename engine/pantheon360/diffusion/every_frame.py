"""The paper's mode: the model paints whole frames along the path, at the rate that it was trained on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.cache.model import Cache
from pantheon360.diffusion.colour import match_tones
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.scaffolds import Objects, read_guide, read_objects
from pantheon360.diffusion.settings import Settings
from pantheon360.diffusion.stage import Stage
from pantheon360.diffusion.windows import Paints, plan_windows
from pantheon360.events import Reporter
from pantheon360.files import map_array, reading, replacing
from pantheon360.pixels import Pixels
from pantheon360.render.drawing import Drawing

SAME_POSE = 1e-5
OFF_PATH = -1  # in place of a frame's number, on the way from a photo to the path


class WindowStore:
    """Finished windows on disk, so that a job that stopped goes on from the frame it ended on."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self.fingerprint = folder, fingerprint

    def file(self, number: int) -> Path:
        return self.folder / f"window-{self.fingerprint[:16]}-{number}.npy"

    def get(self, number: int) -> Bytes | None:
        if not self.file(number).exists():
            return None
        with reading(self.file(number), "a finished window"):
            return np.array(map_array(self.file(number)))

    def put(self, number: int, pictures: Bytes) -> None:
        with replacing(self.file(number)) as partial, partial.open("wb") as file:
            np.save(file, pictures)

    def clear(self) -> None:
        for file in self.folder.glob("window-*.npy"):
            file.unlink()
        with suppress(OSError):  # it is not there, or holds something else
            self.folder.rmdir()


@dataclass(frozen=True)
class FrameWindow:
    poses: Floats  # [T, 4, 4]
    frames: Ints  # [T] their numbers in the path, or OFF_PATH
    starts_on_photo: bool  # or else on the picture that the last window ended on
    ends_on_photo: bool
    closes_loop: bool = False  # it ends on the path's first picture

    @property
    def ends_on_anchor(self) -> bool:
        return self.ends_on_photo or self.closes_loop


class Shot:
    """A path through a cache, at a model's size."""

    def __init__(self, cache: Cache, poses: Floats, settings: Settings, scaffold: Sequence[Path] = ()) -> None:
        """`scaffold` is one file for each of `poses` [N, 4, 4], or none."""
        self.stage, self.poses, self.settings, self.scaffold = Stage(cache, settings.width), poses, settings, scaffold

    def objects(self, frame: int) -> Objects | None:
        """The artist's, as the scaffold shows them."""
        if not self.scaffold or frame == OFF_PATH:
            return None
        drawing = self.stage.draw(self.poses[frame])[0]
        return read_objects(self.scaffold[frame], fill_behind(drawing.inverse, drawing.coverage > 0))

    def guide(self, pose: Floats, frame: int) -> Guide:
        drawn = self.stage.guide(pose)
        return read_guide(self.scaffold[frame], drawn) if self.scaffold and frame != OFF_PATH else drawn

    def photographed(self, pose: Floats, frame: int) -> Guide:
        """What the photos show, with the artist's objects composited in."""
        drawn = self.stage.guide(pose)
        if not (objects := self.objects(frame)):
            return drawn
        shown = objects.distance > 0
        return Guide(np.where(shown[..., None], objects.colour, drawn.colour), drawn.known | shown, drawn.solid | shown)

    def reference(self, frame: int) -> Pixels:
        """`photographed`, with a distance for every pixel."""
        drawing = self.stage.draw(self.poses[frame])[0]
        colour = self.photographed(self.poses[frame], frame).colour
        distance = Drawing(colour, fill_behind(drawing.inverse, drawing.coverage > 0), drawing.coverage).distance
        if objects := self.objects(frame):
            distance = np.where(objects.distance > 0, objects.distance, distance)
        return Pixels(colour, distance=distance)

    def windows(self, fps: float) -> list[FrameWindow]:
        """For a path of `fps` frames a second."""
        poses, step = self.poses, max(1, fps / self.settings.fps)
        closed = len(poses) > 1 and np.allclose(poses[0], poses[-1], rtol=0, atol=SAME_POSE)
        windows = []
        for run in self.stage.runs(poses):
            depth = self.stage.depth_at(poses[run.start])
            at_photos = self.stage.at_photos(poses[run, :3, 3], depth)
            approach = self._approach(run.start, depth)
            windows += approach
            if approach and len(run) == 1:
                continue
            loop_end = [len(run) - 1] if closed and run.stop == len(poses) else []
            for window in plan_windows(len(run) - 1, at_photos + loop_end, step, self.settings.frames):
                local = window.places.round().astype(int)
                frames, ends = local + run.start, window.ends_on_anchor
                starts = local[0] in at_photos or not (local[0] or approach)
                on_photo, closes = ends and local[-1] in at_photos, ends and local[-1] in loop_end
                windows.append(FrameWindow(poses[frames], frames, starts, on_photo, closes))
        return windows

    def _approach(self, frame: int, depth: float) -> list[FrameWindow]:
        """From the nearest photo to a `frame` that is at none, since the first anchor must be a whole panorama."""
        pose = self.poses[frame]
        position, photo = pose[:3, 3], self.stage.nearest_photo(pose[:3, 3])
        if not self.stage.photos or self.stage.at_photos(position[None], depth):
            return []
        way = float(np.linalg.norm(position - photo))
        windows = []
        for window in plan_windows(way, [way], self.settings.spacing * depth, self.settings.frames):
            poses = sphere.make_pose(pose[:3, :3], photo + np.outer(window.places / way, position - photo))
            frames = np.where(window.places == way, frame, OFF_PATH)
            windows.append(FrameWindow(poses, frames, window.places[0] == 0, False))
        return windows


def paint_path(
    painter: Paints, shot: Shot, fps: float, store: WindowStore, report: Reporter
) -> Iterator[tuple[int, Bytes]]:
    """The frames that the model paints, in order: each one's number, and its picture [H, W, 3].

    They include the first and the last frame in each group.
    """
    windows = shot.windows(fps)
    if missing := [each.ends_on_anchor for number, each in enumerate(windows) if not store.file(number).exists()]:
        painter.announce(missing)
    opening: Bytes | None = None  # the path's first picture
    previous: Bytes | None = None  # the one that the last window ended on
    latest = OFF_PATH
    for number, window in enumerate(report.track("Diffusing windows", windows)):
        pictures = store.get(number)
        if pictures is None:
            drawn = list(map(shot.guide, window.poses, window.frames))
            guides = drawn.copy()
            closing = opening if window.closes_loop else None
            for end, on_photo, picture in ((0, window.starts_on_photo, previous), (-1, window.ends_on_photo, closing)):
                if on_photo and shot.stage.photos:
                    guides[end] = drawn[end] = shot.photographed(window.poses[end], window.frames[end])
                elif picture is not None and not on_photo:
                    guides[end] = Guide.whole(picture)
            pictures = painter.paint(guides, window.ends_on_anchor, number)
            if painter.settings.drifts:
                # Matched to the cache and not to a painted anchor, so that no drift is handed on.
                pictures = np.stack(list(map(match_tones, pictures, drawn)))
            store.put(number, pictures)
        for frame, picture in zip(window.frames.tolist(), pictures, strict=True):
            if frame > latest:
                latest, opening = frame, picture if opening is None else opening
                yield frame, opening if window.closes_loop and frame == window.frames[-1] else picture
        previous = pictures[-1]
