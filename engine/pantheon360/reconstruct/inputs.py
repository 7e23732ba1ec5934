"""What the user named as input, checked and ready to reconstruct."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unicodedata import normalize

from natsort import natsorted, ns

from pantheon360 import limits
from pantheon360.cache.model import Points
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import is_cache
from pantheon360.choices import PlyUp, Projection
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.media import images, transforms
from pantheon360.media.cube_faces import find_cubes
from pantheon360.media.frame_folder import earlier_take
from pantheon360.media.photos import DepthFiles, Photo, is_mask, mask_beside, open_photo
from pantheon360.media.video.read import Video, is_video, open_video
from pantheon360.pixels import Pixels


@dataclass(frozen=True)
class Inputs:
    photos: list[Photo]
    points: Points | None = None


def gather_inputs(
    paths: Sequence[Path],
    report: Reporter = SILENT,
    *,
    projection: Projection = "auto",
    ply_up: PlyUp = "auto",
    horizon: float | None = None,
) -> Inputs:
    """`paths` are photos, videos and folders of photos, or else one transforms.json or PLY."""
    files = [file for path in paths for file in (_folder_contents(path) if path.is_dir() else [path])]
    if not files:
        raise UserError("No input was given. Name photos, a folder, a video, a transforms.json or a PLY.")
    for file in files:
        if file.suffix.lower() in (".json", ".ply") and len(files) > 1:
            raise UserError(f"{file}: describes a whole scene, so it must be the only input.")
    if files[0].suffix.lower() == ".ply":
        return Inputs([], read_ply(files[0], ply_up, report))
    if files[0].suffix.lower() == ".json":
        return Inputs(_posed_photos(files[0], projection, horizon, report))
    # A shell pattern such as *.png brings the masks along, and may name a photo twice.
    files = [*{file.resolve(): file for file in files if not is_mask(file)}.values()] or files
    limits.check(paths[0], len(files), limits.PHOTOS, "photos")
    cubes = find_cubes([file for file in files if not is_video(file)]) if projection == "auto" else []
    cube_of = {face: cube for cube in cubes for face in cube.faces}

    def open_source(file: Path) -> Video | Photo:
        if is_video(file):
            return open_video(file, projection)
        if cube := cube_of.get(file):
            report.note(f"{file.name}: taken as the front of a cube, with five more faces.")
            return Photo(file.name, cube.width, cube.read)
        return open_photo(file, projection, mask_beside(file), horizon=horizon, report=report)

    # All are opened first, so that a bad file is reported before any video is followed.
    sources = [open_source(file) for file in files if file not in cube_of or file == cube_of[file].faces[0]]
    photos = []
    for source in sources:
        photos += _key_frames(source, report, alone=len(sources) == 1) if isinstance(source, Video) else [source]
    limits.check(paths[0], len(photos), limits.PHOTOS, "photos")
    return Inputs(photos)


def _key_frames(video: Video, report: Reporter, alone: bool) -> list[Photo]:
    # Imported only now: photos need none of its solvers.
    from pantheon360.footage.key_frames import choose_key_frames
    from pantheon360.footage.odometry import follow_camera

    trajectory = follow_camera(video, report)
    numbers = choose_key_frames(trajectory)
    report.note(f"{video.path.name}: using {len(numbers)} of its {len(trajectory.stamps)} frames.")

    def read(number: int) -> Pixels:
        return Pixels(video.colour(video.frame_at(int(trajectory.stamps[number]))), video.mask)

    unbroken = alone and not trajectory.lost[numbers[0] + 1 : numbers[-1] + 1].any()
    return [
        Photo(
            f"{video.path.name} frame {number}",
            video.width,
            partial(read, number),
            tracked=trajectory.poses[number] if unbroken else None,
        )
        for number in numbers
    ]


def _folder_contents(folder: Path) -> list[Path]:
    """The folder's transforms.json, or else its photos in natural order."""
    manifest = folder / transforms.FILE_NAME
    photos = _photos_in(folder)
    if transforms.has_key(manifest, transforms.FRAMES_KEY):
        rendered = {frame.file_path for frame in _photo_set(manifest).frames}
        photos = [file for file in photos if file.name not in rendered]
    elif manifest.is_file() and not is_cache(folder) and not transforms.has_key(manifest, transforms.PATH_KEY):
        return [manifest]
    if photos:
        return photos
    if manifest.is_file():
        return [manifest]
    if video := next(filter(is_video, sorted(folder.glob("[!.]*"))), None):
        raise UserError(f"{folder}: holds no photos. To use a video, name it, as in {video}.")
    raise UserError(f"{folder}: holds no photos ({', '.join(sorted(images.SUFFIXES))}). Subfolders are not searched.")


def _photos_in(folder: Path) -> list[Path]:
    """In natural order, without masks and the frames of a take, finished or not."""
    rendered = take.files() if (take := earlier_take(folder)) else set()
    photos = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in images.SUFFIXES
        and not (file.name.startswith(".") or file.name in rendered or is_mask(file) or file.is_dir())
    ]
    return natsorted(photos, key=lambda file: (file.stem, file.suffix), alg=ns.IGNORECASE)


def _photo_set(manifest: Path) -> transforms.PhotoSet:
    return transforms.parse(manifest, transforms.read_json(manifest), transforms.PhotoSet)


def _posed_photos(manifest: Path, projection: Projection, horizon: float | None, report: Reporter) -> list[Photo]:
    if is_cache(manifest):
        raise UserError(f"{manifest.parent}: is a 3D Cache already. Render it with `pantheon360 generate`.")
    photo_set = _photo_set(manifest)
    if photo_set.camera_model.strip().upper() != transforms.CAMERA_MODEL:
        raise UserError(
            f"{manifest}: camera_model is {photo_set.camera_model!r}; it must be {transforms.CAMERA_MODEL}."
        )

    named = set()

    def find(name: str) -> Path:
        # A list that was written on a Mac may spell an accent in another way than the copied file does.
        spellings = name, normalize("NFC", name), normalize("NFD", name)
        files = [manifest.parent / each.replace("\\", "/") for each in spellings]
        if not (file := next(filter(os.path.isfile, files), None)):  # which never raises, however odd the name
            raise UserError(f"{manifest}: names {name!r}, but {files[0]} does not exist.")
        named.add(file.resolve())
        return file

    photos, folders = [], set()
    for frame in photo_set.frames:
        file = find(frame.file_path)
        layers = frame.mask_path, frame.depth_file_path, frame.confidence_file_path
        mask, distance, confidence = (find(name) if name else None for name in layers)
        if distance and frame.pose is None:
            raise UserError(
                f"{manifest}: {frame.file_path!r} has depth but no transform_matrix. Give its pose, with "
                '"approximate": true if it is rough, or leave its depth out.'
            )
        units = photo_set.depth_unit_scale_factor, photo_set.integer_depth_scale
        depth = DepthFiles(distance, confidence, *units) if distance else None
        photo = open_photo(file, projection, mask or mask_beside(file), depth, horizon, report)
        approximate = frame.approximate and frame.pose is not None
        name = frame.name or photo.name
        photos.append(replace(photo, name=name, pose=frame.pose, approximate=approximate, group=frame.group))
        folders.add(file.parent.resolve())
    _warn_of_unlisted(manifest, folders, named, report)
    return photos


def _warn_of_unlisted(manifest: Path, folders: set[Path], named: set[Path], report: Reporter) -> None:
    """Only in the file's own tree: a list may well pick a few photos from a library elsewhere."""
    own = sorted(folder for folder in folders if folder.is_relative_to(manifest.parent.resolve()))
    unlisted = [file.name for folder in own for file in _photos_in(folder) if file.resolve() not in named]
    if unlisted:
        more = f" and {len(unlisted) - 3} more" if len(unlisted) > 3 else ""
        report.warning(
            f"{manifest.name} does not list {', '.join(unlisted[:3])}{more}, which stay out. To use a photo, add a "
            "frame with its file_path; without a transform_matrix its pose is solved."
        )
