"""A folder of numbered frames: one take, which can be interrupted and continued."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, Field

from pantheon360 import limits
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.choices import ViewKind
from pantheon360.errors import UserError
from pantheon360.files import (
    check_replaceable,
    foreign,
    inside,
    locked_folder,
    partial_of,
    printable,
    remove,
    rename,
    write_whole,
)
from pantheon360.media import images, transforms
from pantheon360.media.camera import Camera
from pantheon360.media.transforms import FILE_NAME, FRAMES_KEY

RECORD = ".pantheon360-take.json"
STAGING = ".pantheon360-next"  # where a take is rendered until it can replace a finished one
RECORD_SECONDS = 1.0  # between records, since virus scanners and sync clients seize each new file
# Who writes such a name wants that file, and not a folder.
FILE_SUFFIXES = re.compile(
    r"\.(3gp|a?png|avi|avif|bmp|exr|flv|gif|glb|hdr|hei[cf]|jpe?g|json|m2ts|mkv|mov|mpe?g|mts|mxf|ogv|ply|tiff?|ts"
    r"|webm|webp|wmv|zip)",
    re.IGNORECASE,
)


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


class Format(BaseModel):
    """What a finished take says of its frames."""

    view: ViewKind | None = None
    fps: float | None = None


class FrameFolder:
    def __init__(self, folder: Path, take: Take) -> None:
        self.folder, self.take = folder, take
        self._due = 0.0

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
        """Count the first `len(unseen)` frames as finished. The file may lag, but not behind the last frame."""
        self.take.unseen = unseen
        if time.monotonic() >= self._due or len(unseen) == self.take.count:
            self.take.record(self.folder, unseen)
            self._due = time.monotonic() + RECORD_SECONDS * bool(unseen)  # the first frame is recorded at once

    def finish(self, poses: Floats, camera: Camera | int, fps: float, lenses: Sequence[Camera] = ()) -> None:
        """Write transforms.json for `poses` [N, 4, 4], which marks the take as whole. `lenses` are each frame's."""
        camera = Camera.of(camera)
        frames = [
            transforms.frame_entry(pose, **self.take.names(index), unseen=self.take.unseen[index])
            for index, pose in enumerate(poses)
        ]
        for entry, lens in zip(frames, lenses, strict=False):
            if lens != camera:
                entry.update({key: value for key, value in lens.intrinsics().items() if key != "camera_model"})
                entry.update(shift=lens.shift)
        if self.folder.name == STAGING:
            self.folder = self.folder.parent
            _promote(self.folder, self.take)
        keys = {FRAMES_KEY: 1, "fps": fps, "view": camera.view, **camera.intrinsics()}
        transforms.write_transforms(self.folder / FILE_NAME, frames, **keys)


def recorded_format(folder: Path) -> Format:
    file = folder / FILE_NAME
    if not transforms.has_key(file, FRAMES_KEY):
        return Format()
    return transforms.parse(file, transforms.read_json(file), Format)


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
    if not folder.exists() and FILE_SUFFIXES.fullmatch(folder.suffix):
        raise UserError(f"{folder}: name a file ending in .mp4 for a video, or a folder for frames.")
    check_replaceable(folder / FILE_NAME, overwrite, lambda path: transforms.has_key(path, FRAMES_KEY))
    earlier = earlier_take(folder)
    ours = earlier.files() if earlier else set()
    for path in folder.glob("*.png"):
        if path.stem.isdecimal() and path.name not in ours:
            raise foreign(path)


@contextmanager
def writing_frames(folder: Path, take: Take, overwrite: bool = False) -> Iterator[FrameFolder]:
    """Claim `folder` for `take`. If the same take was interrupted there, its finished frames are kept.

    A finished take stays as it is until `finish` replaces it.
    """
    with locked_folder(folder):
        staging, finished = inside(folder, STAGING), (folder / FILE_NAME).exists()
        staged = earlier_take(staging)
        if staged and not finished and len(staged.unseen) == staged.count:
            _promote(folder, staged)  # which was interrupted
        check_frames_output(folder, overwrite)
        earlier = earlier_take(folder)
        ours = earlier.files() if earlier else set()
        for name in take.files():
            if inside(folder, name).exists() and name not in ours:
                raise foreign(folder / name)
        if not finished:
            _clear(staging)
        frames = FrameFolder(staging if finished else folder, take)
        try:
            _start(frames, overwrite)
            yield frames
        except BaseException:
            if finished and not take.unseen:
                _clear(staging)
            elif take.unseen:
                with suppress(UserError):  # the disk may be what failed
                    take.record(frames.folder, take.unseen)
            raise


def _start(frames: FrameFolder, overwrite: bool) -> None:
    folder, earlier = frames.folder, earlier_take(frames.folder)
    if earlier and earlier.is_same(frames.take):
        frames.record(earlier.unseen[: _frames_present(folder, earlier)])
        return
    if earlier and not overwrite and any((folder / name).exists() for name in earlier.files()):
        raise UserError(
            f"{folder}: holds unfinished frames of another path, cache or setting. "
            "Pass --overwrite to replace them, or choose another output."
        )
    _remove_frames(folder)
    frames.record([])


def _promote(folder: Path, staged: Take) -> None:
    """Put the whole take `staged` in the place of the one in `folder`. After a kill, this can be run again."""
    remove(folder / FILE_NAME)
    earlier = earlier_take(folder)
    if not (earlier and earlier.is_same(staged)):
        _remove_frames(folder)
    staged.record(folder, staged.unseen)
    for name in sorted(staged.files()):
        if (source := inside(folder, f"{STAGING}/{name}")).exists():
            inside(folder, name).parent.mkdir(exist_ok=True)
            rename(source, inside(folder, name))
    _clear(folder / STAGING)


def _remove_frames(folder: Path) -> None:
    earlier = earlier_take(folder)
    for path in [inside(folder, name) for name in earlier.files()] if earlier else ():
        remove(path)
        remove(partial_of(path))


def _clear(staging: Path) -> None:
    if staging.is_dir():
        _remove_frames(staging)
        remove(staging / RECORD)
        remove(partial_of(staging / RECORD))
        for each in (staging / "masks", staging / "depth", staging):
            with suppress(OSError):  # it is not there, or holds something else
                each.rmdir()


def would_replace(folder: Path, source: Path) -> bool:
    """Whether a new take in `folder` would delete the file `source`, or frames of the folder `source`."""
    earlier = earlier_take(folder)
    if not (earlier and source.exists()):
        return False
    source = source.resolve()
    # Names are compared through the file system, which may ignore their case.
    holder = next((each for each in (source, *source.parents) if each.samefile(folder)), None)
    if holder is None:
        return False
    names = {FILE_NAME, *earlier.files()}
    return source.relative_to(holder).as_posix().lower() in names | {Path(name).parent.as_posix() for name in names}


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
    pictures = [take.names(index)["file_path"] for index in range(take.count)] if take else []
    if lost := [name for name in pictures if not (folder / name).exists()]:
        listed = ", ".join(lost[:5]) + (f" and {len(lost) - 5} more" if len(lost) > 5 else "")
        raise UserError(f"{folder}: its take is missing {listed}. Render it again, or encode a copy of the PNGs alone.")
    return [path for _, _, path in frames]


def _frames_present(folder: Path, take: Take) -> int:
    whole = (all((folder / name).is_file() for name in take.names(index).values()) for index in range(take.count))
    return next((index for index, present in enumerate(whole) if not present), take.count)
