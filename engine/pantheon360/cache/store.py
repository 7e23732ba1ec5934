"""The cache as a folder.

A save goes to a hidden staging folder and counts from the moment its transforms.json is there. Its files then move
into place; if that is cut short, the next job to open the cache finishes it. So a cache is always the old or the new.
"""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from pantheon360 import limits
from pantheon360.arrays import Floats, Mask
from pantheon360.cache.mesh_ply import read_mesh, write_mesh
from pantheon360.cache.model import Cache, Link, Points, View
from pantheon360.cache.ply import is_our_ply, read_ply, write_ply
from pantheon360.cache.points import shuffled, view_points
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import check_replaceable, fingerprint, foreign, inside, locked_folder, printable, remove, rename
from pantheon360.media import images, transforms
from pantheon360.media.conceal import concealed
from pantheon360.media.transforms import CACHE_KEY, FILE_NAME
from pantheon360.pixels import Pixels

FORMAT = 2  # format 1 is the same without groups, links and the surface
SURFACE_FILE = "surface.ply"
POINTS_FILE = "points.ply"
STAGING = ".pantheon360-staging"
DISPLAY_POINTS = 2_000_000
LAYERS = ("photos", "depth", "confidence", "masks")
OUR_NAMES = re.compile(rf"({'|'.join(LAYERS)})/\d+\.(png|npy)|{re.escape(SURFACE_FILE)}")

Gain = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class StoredView(transforms.Posed, transforms.PhotoFiles):
    name: str
    group: int = Field(0, ge=0)
    depth_file_path: str
    confidence_file_path: str | None = None
    w: int = Field(gt=0, le=limits.PHOTO_WIDTH)
    exposure: list[tuple[Gain, Gain, Gain]] = Field([(1, 1, 1)], min_length=1, max_length=256)
    sources: list[str] | None = None  # of an invented view; format 1 did not record them
    repairs: bool = False

    @property
    def files(self) -> set[str]:
        return set(filter(None, (self.file_path, self.depth_file_path, self.confidence_file_path, self.mask_path)))


class StoredLink(BaseModel):
    first: str
    second: str
    strength: float = Field(ge=0, le=1)


class Manifest(BaseModel):
    reconstructor: str = ""
    loose_points: bool = False
    frames: list[StoredView] = Field(max_length=limits.PHOTOS)
    invented_frames: list[StoredView] = Field([], max_length=limits.PHOTOS)
    links: list[StoredLink] = []
    surface_file_path: str | None = None
    saved_views: int = Field(0, ge=0, le=2 * limits.PHOTOS)  # more than are listed, if a frame was taken out by hand

    @property
    def files(self) -> set[str]:
        own = set(filter(None, (POINTS_FILE, self.surface_file_path)))
        return own.union(*(view.files for view in self.frames + self.invented_frames))


def cache_folder(path: Path) -> Path:
    """A cache is named by its folder or by its transforms.json."""
    return path.parent if path.name == FILE_NAME else path


def is_cache(path: Path) -> bool:
    return transforms.has_key(cache_folder(path) / FILE_NAME, CACHE_KEY)


def check_cache_output(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which a save would replace anything but, with `overwrite`, an earlier cache."""
    if folder.is_file():
        raise UserError(f"{folder}: is a file, but a cache is a folder. Choose another output.")
    check_replaceable(folder / FILE_NAME, overwrite, lambda _: is_cache(folder) or _has_lost_manifest(folder))
    _files_in_place(folder)  # a newer format cannot say which files are its own
    if not (folder / FILE_NAME).exists() and not (folder / STAGING / FILE_NAME).exists():
        for name in (POINTS_FILE, SURFACE_FILE, *LAYERS):
            if (folder / name).exists():
                raise foreign(folder / name)


def save_cache(cache: Cache, folder: Path, overwrite: bool = False, report: Reporter = SILENT) -> None:
    """Write `cache`, which may have been loaded from this same folder. Other files in the folder are left alone."""
    with locked_folder(folder):
        check_cache_output(folder, overwrite)
        _save(cache, folder, report)


def update_cache(cache: Cache, folder: Path, report: Reporter = SILENT) -> None:
    """Write a changed `cache` back to the `folder` it was loaded from, unless another job has saved there since."""
    folder = cache_folder(folder)
    with locked_folder(folder):
        _check_unchanged(folder, cache.revision)
        _save(cache, folder, report)


def load_cache(folder: Path | str) -> Cache:
    """Open a cache. Pixels stay on disk until a view is read."""
    folder = cache_folder(Path(folder))
    if (folder / STAGING / FILE_NAME).exists():
        with locked_folder(folder):
            _finish_save(folder)
    if not (folder / FILE_NAME).is_file():
        raise UserError(f"{folder}: is not a 3D Cache. Build one with `pantheon360 reconstruct`.")
    if _has_lost_manifest(folder):
        raise UserError(f"{folder / FILE_NAME}: is cut short or damaged. Copy the cache again, or build it again.")
    opened = _revision(folder)
    manifest = _read_manifest(folder)
    for name in manifest.files:
        if not os.path.isfile(inside(folder, name)):  # noqa: PTH113 never raises, however odd the name
            raise UserError(f"{folder / name}: is missing from the cache. Copy the whole folder, or build it again.")
    views = [
        View(
            view.name,
            view.pose,
            view.w,
            _Reader.of(folder, view, opened),
            np.array(view.exposure),
            invented,
            view.group,
            tuple(view.sources or ()),
            view.repairs,
        )
        for invented, stored in ((False, manifest.frames), (True, _invented(manifest)))
        for view in stored
    ]
    if not views and not manifest.loose_points:
        raise UserError(f"{folder}: holds neither photos nor points. Build it again.")
    points = read_ply(folder / POINTS_FILE, "z") if manifest.loose_points else None
    _check_unchanged(folder, opened)
    names = {view.name for view in manifest.frames}
    links = tuple(Link(**dict(link)) for link in manifest.links if {link.first, link.second} <= names)
    surface = partial(read_mesh, folder / manifest.surface_file_path) if manifest.surface_file_path else None
    return Cache(views, points, manifest.reconstructor, opened, links, surface)


def _invented(manifest: Manifest) -> list[StoredView]:
    """The invented views whose photos are all still in the cache."""
    names = [view.name for view in manifest.frames]
    # Format 1 numbered invented views on from the photos, which shows whether a photo has been taken out.
    complete = any(view.file_path == f"photos/{len(names):03}.png" for view in manifest.invented_frames)
    views = [
        view.model_copy(update={"sources": names}) if view.sources is None and complete else view
        for view in manifest.invented_frames
    ]
    return [view for view in views if view.sources is not None and not Counter(view.sources) - Counter(names)]


def _has_lost_manifest(folder: Path) -> bool:
    """Whether `folder` is a cache whose transforms.json is no longer JSON. Our points.ply tells it from others."""
    try:
        transforms.read_json(folder / FILE_NAME)
    except UserError:
        return (folder / FILE_NAME).is_file() and is_our_ply(folder / POINTS_FILE)
    return False


def _revision(folder: Path) -> str:
    manifest = folder / FILE_NAME
    return fingerprint(manifest, manifest.stat().st_mtime_ns)


def _check_unchanged(folder: Path, opened: str) -> None:
    if (folder / STAGING / FILE_NAME).exists() or _revision(folder) != opened:
        raise UserError(f"{folder}: was rebuilt while this job was reading it. Run the job again.")


def _read_manifest(folder: Path) -> Manifest:
    return transforms.parse(folder / FILE_NAME, _read_document(folder), Manifest)


def _read_document(folder: Path) -> dict[str, Any]:
    """The cache's transforms.json, if this release knows its format."""
    path = inside(folder, FILE_NAME)
    document = transforms.read_json(path)
    if CACHE_KEY not in document:
        raise UserError(f"{path}: lists poses but is not a 3D Cache. Build one with `pantheon360 reconstruct`.")
    if document[CACHE_KEY] not in range(1, FORMAT + 1):
        raise UserError(
            f"{folder}: is a cache of format {document[CACHE_KEY]!r}, and this release reads up to format {FORMAT}. "
            "Update Pantheon360."
        )
    return document


@dataclass(frozen=True)
class _Reader:
    """A `View.read` that equals another for as long as the files stay as they are."""

    folder: Path
    view: StoredView = field(compare=False)
    opened: str
    stamps: frozenset[tuple[str, int, int]]

    @staticmethod
    def of(folder: Path, view: StoredView, opened: str) -> "_Reader":
        states = {name: (folder / name).stat() for name in view.files}
        stamps = frozenset((name, state.st_size, state.st_mtime_ns) for name, state in states.items())
        return _Reader(folder, view, opened, stamps)

    def __call__(self) -> Pixels:
        distance, mask = self.geometry()
        with self._unchanged():
            photo = images.read_colour(self.folder / self.view.file_path)[0]
            name = self.view.confidence_file_path
            confidence = _read_map(self.folder / name).clip(0, 1) if name else None
        self._check_sizes(
            photo.shape[:2] == (self.view.w / 2, self.view.w)
            and (confidence is None or confidence.shape == distance.shape)
        )
        return Pixels(photo, mask, distance, confidence)

    def geometry(self) -> tuple[Floats, Mask | None]:
        """The distance map and the mask, without decoding the photo."""
        with self._unchanged():
            distance = _read_map(self.folder / self.view.depth_file_path)
            mask = images.read_mask(self.folder / self.view.mask_path) if self.view.mask_path else None
        self._check_sizes(all(layer is None or layer.shape[1] == 2 * len(layer) for layer in (distance, mask)))
        return distance, mask

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        try:
            yield
        finally:
            _check_unchanged(self.folder, self.opened)

    def _check_sizes(self, as_saved: bool) -> None:
        """The kernels index these arrays unchecked."""
        if not as_saved:
            photo = self.folder / self.view.file_path
            raise UserError(f"{photo}: it or its maps are not of the size saved. Build the cache again.")


def _read_map(path: Path) -> Floats:
    """A map of distances or confidence. Taking a damaged one's values as 0 would turn walls into sky."""
    stored = images.read_stored_distance(path)
    if not stored.min() >= 0:
        raise UserError(f"{path}: holds NaN or negative numbers. Put 0 where there is no surface, or build it again.")
    return images.to_metres(path, stored)


def _save(cache: Cache, folder: Path, report: Reporter) -> None:
    _finish_save(folder)
    staging = inside(folder, STAGING)
    try:
        _stage(cache, staging, report)
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    _finish_save(folder)


def _stage(cache: Cache, staging: Path, report: Reporter) -> None:
    stage_view = partial(_stage_view, staging, DISPLAY_POINTS // max(1, len(cache.photos)))
    entries, clouds = [], []
    # Each photo in flight takes memory and a core, and fusing the surface is not to wait for one.
    with ThreadPoolExecutor(2 if (os.cpu_count() or 1) > 2 else 1) as pool:
        staged = pool.map(stage_view, range(len(cache.views)), cache.views)
        for entry, cloud in report.track("Saving the cache", staged, len(cache.views)):
            entries.append(entry)
            clouds.append(cloud)
    # A .blend refers to points by their place in the file, so inventing views must leave the file as it is.
    clouds = [cloud for cloud, view in zip(clouds, cache.views, strict=True) if not view.invented]
    loose = cache.loose_points
    write_ply(staging / POINTS_FILE, shuffled([loose]) if loose else shuffled(clouds, DISPLAY_POINTS))
    if cache.read_surface:
        write_mesh(staging / SURFACE_FILE, cache.read_surface())
    names = {file.relative_to(staging).as_posix() for file in staging.rglob("*.*")}
    for name in names - _files_in_place(staging.parent):
        if inside(staging.parent, name).exists():
            raise foreign(staging.parent / name)
    transforms.write_transforms(
        staging / FILE_NAME,
        [entry for entry, view in zip(entries, cache.views, strict=True) if not view.invented],
        pantheon360_cache=FORMAT,
        reconstructor=cache.reconstructor,
        ply_file_path=POINTS_FILE,
        loose_points=loose is not None,
        saved_views=len(cache.views),
        surface_file_path=SURFACE_FILE if cache.read_surface else None,
        links=[
            {"first": printable(link.first), "second": printable(link.second), "strength": link.strength}
            for link in cache.links
        ],
        invented_frames=[entry for entry, view in zip(entries, cache.views, strict=True) if view.invented],
    )


def _stage_view(staging: Path, point_count: int, index: int, view: View) -> tuple[dict[str, Any], Points]:
    pixels = view.read()
    pixels = replace(pixels, photo=concealed(pixels.photo, pixels.mask))  # a cache is made to be shared
    layers = pixels.photo, pixels.distance, pixels.confidence, pixels.mask
    names = {}
    for (key, name), layer in zip(_file_names(index).items(), layers, strict=True):
        if layer is not None:
            write: Any = images.write_png if name.endswith(".png") else images.write_npy
            write(staging / name, layer)
            names[key] = name
    sizes = transforms.intrinsics(pixels.photo.shape[1])
    entry = transforms.frame_entry(
        view.pose, name=printable(view.name), group=view.group, **names, **sizes, exposure=view.exposure.tolist()
    )
    if view.invented:
        entry |= {"sources": list(map(printable, view.sources)), "repairs": view.repairs}
    return entry, view_points(view, pixels, point_count)


def _file_names(index: int) -> dict[str, str]:
    """A view's files, under their keys in transforms.json."""
    return {
        "file_path": f"photos/{index:03}.png",
        "depth_file_path": f"depth/{index:03}.npy",
        "confidence_file_path": f"confidence/{index:03}.npy",
        "mask_path": f"masks/{index:03}.png",
    }


def _files_in_place(folder: Path) -> set[str]:
    """What the cache now in `folder` made. A manifest cannot claim a file that we would not have named so."""
    if is_cache(folder):
        document = _read_document(folder)
        with suppress(UserError):
            manifest = transforms.parse(folder / FILE_NAME, document, Manifest)
            listed = {view.file_path for view in manifest.frames + manifest.invented_frames}
            saved = map(_file_names, range(manifest.saved_views))
            taken_out = {name for names in saved if names["file_path"] not in listed for name in names.values()}
            return {POINTS_FILE, *taken_out, *filter(OUR_NAMES.fullmatch, manifest.files)}
    elif not _has_lost_manifest(folder):
        return set()
    # With the list damaged, a cache's files are those that are numbered on from 0.
    numbered = takewhile(lambda names: (folder / names["file_path"]).exists(), map(_file_names, count()))
    return {POINTS_FILE, SURFACE_FILE, *(name for names in numbered for name in names.values())}


def _finish_save(folder: Path) -> None:
    """Move a whole staged save into place, and drop one that is not whole. Safe to repeat."""
    staging = inside(folder, STAGING)
    if (staging / FILE_NAME).exists():
        staged = {POINTS_FILE, *filter(OUR_NAMES.fullmatch, _read_manifest(staging).files)}
        for name in sorted(_files_in_place(folder) - staged, reverse=True):
            remove(inside(folder, name))
        for name in (*staged, FILE_NAME):
            if inside(staging, name).exists():
                inside(folder, name).parent.mkdir(exist_ok=True)
                rename(staging / name, folder / name)
    if staging.exists():
        shutil.rmtree(staging)
