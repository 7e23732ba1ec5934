"""A dataset on disk: for each clip, its true frames, its cache and that cache's scaffolds."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from pydantic import BaseModel

from pantheon360.arrays import Array, Bytes
from pantheon360.cache.store import load_cache, save_cache
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.stage import Stage
from pantheon360.errors import UserError
from pantheon360.evaluation.clips import Clip, Photos
from pantheon360.files import inside, partial_of, rename
from pantheon360.media import images, transforms
from pantheon360.paths.camera_path import read_path
from pantheon360.training.curation import Curation

FORMAT = 1
DATASET_KEY, DATASET_FILE, PAIRS = "pantheon360_dataset", "dataset.json", "pairs"


class Verdict(BaseModel):
    clip: str  # its source, without the folders above those that were named, and its place there
    filter: str = ""  # which rejected it; none if it is kept
    reason: str = ""


class Listing(BaseModel):
    """dataset.json. It lists the pairs only once the job has finished."""

    pantheon360_dataset: int = FORMAT
    curation: Curation
    pairs: dict[str, str] | None = None  # each pair's folder, and its clip
    rejected: list[Verdict] = []


def cache_width(width: int) -> int:
    """For pairs `width` pixels wide. In a coarser distance map, things merge with what lies behind them."""
    return max(width, 256)


def write_pair(folder: Path, clip: Clip) -> None:
    """`folder` appears whole or not at all. A picture file holds all frames, one below the other."""
    staging, width = partial_of(folder), clip.pictures.shape[2]
    shutil.rmtree(staging, ignore_errors=True)
    images.write_png(staging / "truth.png", np.concatenate(clip.pictures))
    transforms.write_transforms(staging / "path.json", list(map(transforms.frame_entry, clip.poses)))
    save_cache(clip.cache, staging / "cache")
    for photos in get_args(Photos):
        guides = list(map(Stage(clip.cache_of(photos), width).guide, clip.poses))
        images.write_png(staging / f"{photos}.png", np.concatenate([guide.colour for guide in guides]))
        images.write_png(staging / f"{photos}.masks.png", np.block([[each.known, each.solid] for each in guides]))
    rename(staging, folder)


@dataclass(frozen=True)
class Pair:
    folder: Path
    curation: Curation

    def truth(self) -> Bytes:
        """sRGB [T, H, W, 3]."""
        return self._frames("truth.png")

    def guides(self, photos: Photos) -> list[Guide]:
        known, solid = np.split(self._frames(f"{photos}.masks.png", masks=True), 2, axis=2)
        return list(map(Guide, self._frames(f"{photos}.png"), known, solid))

    def clip(self) -> Clip:
        poses = read_path(inside(self.folder, "path.json")).poses
        if len(poses) != self.curation.frames:
            raise UserError(f"{self.folder}: its path has {len(poses)} poses, not {self.curation.frames}.")
        return Clip(self.truth(), poses, load_cache(inside(self.folder, "cache")))

    def _frames(self, name: str, masks: bool = False) -> Array:
        file, width = inside(self.folder, name), self.curation.width
        strip = images.read_mask(file) if masks else images.read_colour(file)[0]
        if strip.shape[:2] != (self.curation.frames * width // 2, 2 * width if masks else width):
            raise UserError(f"{file}: is not of the dataset's size. Delete its folder and run `dataset` again.")
        return strip.reshape(self.curation.frames, -1, *strip.shape[1:])


def read_listing(folder: Path) -> Listing:
    file = folder / DATASET_FILE
    document = transforms.read_json(file) if file.is_file() else {}
    if DATASET_KEY not in document:
        raise UserError(f"{folder}: is not a dataset. Make one with `pantheon360 dataset`.")
    if (found := document[DATASET_KEY]) != FORMAT:
        raise UserError(f"{folder}: is a dataset of format {found!r}; this release reads {FORMAT}. Update Pantheon360.")
    return transforms.parse(file, document, Listing)


def open_pairs(folder: Path) -> list[Pair]:
    """At least one."""
    listing = read_listing(folder)
    if listing.pairs is None:
        raise UserError(f"{folder}: is unfinished. Run the same `pantheon360 dataset` command again.")
    if not listing.pairs:
        raise UserError(f"{folder}: holds no pairs. Its {DATASET_FILE} says why each clip was rejected.")
    return [Pair(inside(folder, f"{PAIRS}/{name}"), listing.curation) for name in listing.pairs]
