"""A folder of numbered frames: one take, which can be interrupted and continued."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, Field

from pantheon360 import limits
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.errors import UserError
from pantheon360.files import (
    check_replaceable,
    foreign,
    inside,
    locked_folder,
    partial_of,
    printable,
    write_whole,
)
from pantheon360.media import images, transforms
from pantheon360.media.transforms import FILE_NAME, FRAMES_KEY

RECORD = ".pantheon360-take.json"


class Take(BaseModel):
    """What is rendered into a folder. Its record there says which files are ours and how far it got."""

    fingerprint: str  # of everything that decides the pixels
    first_number: int = Field(ge=0)
    count: int = Field(ge=1, le=limits.FRAMES)
    layers: bool
    unseen: list[float] = []  # one share for each finished frame
    video: str = ""  # the name of the MP4 that is encoded along with the frames

    def is_same(self, other: "Take") -> bool:
        """Whether the two have the same frames, however far each got."""
        return self.model_copy(update={"unseen": other.unseen, "video": other.video}) == other

    def record(self, folder: Path, unseen: list[float]) -> None:
        """Count the first `len(unseen)` frames as finished."""
        self.unseen = unseen
        write_whole(folder / RECORD, self.model_dump_json().encode())

    def names(self, index: int) -> dict[str, str]:
        """The files of one frame, under their keys in transforms.json."""
        stem = f"{self.first_number + index:05}"
        layers = {"mask_path": f"masks/{stem}.png", "depth_file_path": f"depth/{stem}.npy"}
        return {"file_path": f"{stem}.png", **(layers if self.layers else {})}

    def files(self) -> set[str]:
        return {name for index in range(self.count) for name in self.names(index).values()}


class FrameFolder:
    def __init__(self, folder: Path, take: Take) -> None:
        self.folder, self.take = folder, take

    def picture(self, index: int) -> Path:
        return self.folder / self.take.names(index)["file_path"]

    def write(self, index: int, colour: Bytes, seen: Mask, distance: Floats) -> None:
        """Write one frame's files. Several threads may do so at once."""
        names = self.take.names(index)
        if self.take.layers:
            images.write_png(self.folder / names["mask_path"], seen)
            images.write_npy(self.folder / names["depth_file_path"], distance)
        images.write_png(self.picture(index), colour)

    def record(self, unseen: list[float]) -> None:
        self.take.record(self.folder, unseen)

    def finish(self, poses: Floats, width: int, fps: float) -> None:
        """Write transforms.json for `poses` [N, 4, 4], which marks the take as whole."""
        frames = [
            transforms.frame_entry(pose, **self.take.names(index), unseen=self.take.unseen[index])
            for index, pose in enumerate(poses)
        ]
        keys = {FRAMES_KEY: 1, "fps": fps, **transforms.intrinsics(width)}
        transforms.write_transforms(self.folder / FILE_NAME, frames, **keys)


def earlier_take(folder: Path) -> Take | None:
    path = folder / RECORD
    return transforms.parse(path, transforms.read_json(path), Take) if path.exists() else None


def may_have_written(folder: Path, video: Path) -> bool:
    """Whether `video` is that of a take in `folder` that was stopped after its last frame, just short of its end."""
    take = None if (folder / FILE_NAME).exists() else earlier_take(folder)
    return take is not None and take.video == printable(video.name) and len(take.unseen) == take.count


def check_frames_output(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds a finished take, unless `overwrite`, or frames that are someone else's."""
    if folder.is_file():
        raise UserError(f"{folder}: is a file. Name a folder for frames, or a file ending in .mp4 for a video.")
    if not folder.exists() and folder.suffix.lower() in (".mov", ".mkv", ".avi", ".webm", ".gif", ".png", ".jpg"):
        raise UserError(f"{folder}: name a file ending in .mp4 for a video, or a folder for frames.")
    check_replaceable(folder / FILE_NAME, overwrite, lambda path: transforms.has_key(path, FRAMES_KEY))
    earlier = earlier_take(folder)
    ours = earlier.files() if earlier else set()
    for path in folder.glob("*.png"):
        if path.stem.isdecimal() and path.name not in ours:
            raise foreign(path)


@contextmanager
def writing_frames(folder: Path, take: Take, overwrite: bool = False) -> Iterator[FrameFolder]:
    """Claim `folder` for `take`. If the same take was interrupted there, its finished frames are kept."""
    with locked_folder(folder):
        check_frames_output(folder, overwrite)
        earlier = earlier_take(folder)
        ours = earlier.files() if earlier else set()
        for name in take.files():
            if inside(folder, name).exists() and name not in ours:
                raise foreign(folder / name)
        frames = FrameFolder(folder, take)
        if earlier and earlier.is_same(take) and not (folder / FILE_NAME).exists():
            frames.record(earlier.unseen[: _frames_present(folder, earlier)])
        else:
            stale = [inside(folder, name) for name in ours]
            if not overwrite and any(path.exists() for path in stale):
                raise UserError(
                    f"{folder}: holds unfinished frames of another path, cache or setting. "
                    "Pass --overwrite to replace them, or choose another output."
                )
            for path in (folder / FILE_NAME, *stale, *map(partial_of, stale)):
                path.unlink(missing_ok=True)
            frames.record([])
        yield frames


def numbered_frames(folder: Path) -> list[Path]:
    """The PNGs of one sequence in `folder`, such as 00000.png or shot_0001.png, with no number missing."""
    if not folder.is_dir():
        raise UserError(f"{folder}: there is no such folder.")
    matches = [re.fullmatch(r"(?!\.)(.*?)(\d+)\.png", path.name, re.IGNORECASE) for path in folder.iterdir()]
    frames = sorted((match[1], int(match[2]), folder / match[0]) for match in matches if match)
    if not frames:
        raise UserError(f"{folder}: holds no numbered PNG frames.")
    limits.check(folder, len(frames), limits.FRAMES, "frames")
    for (prefix, number, path), (next_prefix, next_number, next_path) in pairwise(frames):
        if next_prefix != prefix or next_number == number:
            raise UserError(f"{folder}: {path.name} and {next_path.name} are of different sequences. Keep one here.")
        if next_number > number + 1:
            raise UserError(f"{folder}: frame {number + 1} is missing, between {path.name} and {next_path.name}.")
    take = earlier_take(folder)
    if take and not (folder / FILE_NAME).exists() and (present := _frames_present(folder, take)) < take.count:
        raise UserError(f"{folder}: holds only {present} of its take's {take.count} frames. Run that job again first.")
    return [path for _, _, path in frames]


def _frames_present(folder: Path, take: Take) -> int:
    whole = (all((folder / name).is_file() for name in take.names(index).values()) for index in range(take.count))
    return next((index for index, present in enumerate(whole) if not present), take.count)
