"""Reads the two files of a cache folder that Blender shows. docs/formats.md describes them."""

import itertools
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..common import folders
from ..common.geometry import Array
from ..errors import UserError

FORMAT = 2
INDEX_NAME = "transforms.json"
LEFT_OUT = "left_out"  # a folder inside a cache, which only the add-on reads
_PLY_TYPES = {"float": "<f4", "double": "<f8", "uchar": "u1"}
_POINT_FIELDS = {"x", "y", "z", "red", "green", "blue", "point_radius", "confidence"}
_LONGEST_HEADER, _LONGEST_JSON = 1 << 16, 1 << 27  # bytes


@dataclass(frozen=True)
class Photo:
    name: str
    pose: Array  # [4, 4] camera to the engine's space
    width: int  # pixels
    group: int
    strength: float | None  # of its strongest link to another photo, from 0 to 1; None without links
    files: dict[str, Path]  # the picture, its depth and so on, under their keys in a transforms.json


def read_json(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LONGEST_JSON:
        raise UserError(f"{path} is over {_LONGEST_JSON >> 20} MiB, too large for a file of camera poses.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a file of camera poses.")
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    """The file is either as it was or whole."""
    text = json.dumps(content, indent=1, ensure_ascii=False)
    with folders.scratch(path.parent) as scratch:
        (scratch / path.name).write_text(text, "utf-8")
        folders.rename(scratch / path.name, path)


def is_cache(folder: Path) -> bool:
    return (folder / INDEX_NAME).is_file() and "pantheon360_cache" in read_json(folder / INDEX_NAME)


def read_index(folder: Path) -> dict[str, Any]:
    if not is_cache(folder):
        raise UserError(f"There is no 3D Cache in {folder}. If it has moved, set its Folder in Photos > Options.")
    index = read_json(folder / INDEX_NAME)
    if index["pantheon360_cache"] not in range(1, FORMAT + 1):
        raise UserError(f"{folder} comes from a newer Pantheon360. Update the add-on.")
    return index


def read_photos(folder: Path) -> list[Photo]:
    return _photos_in(folder, read_index(folder))


def read_left_out(folder: Path) -> list[Photo]:
    """The photos that a repair took out of the cache, and that can come back."""
    index = folder / LEFT_OUT / INDEX_NAME
    return _photos_in(index.parent, read_json(index)) if index.is_file() else []


def free_name(name: str, taken: Collection[str]) -> str:
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)


def _photos_in(folder: Path, index: dict[str, Any]) -> list[Photo]:
    """The frames of `index`, whose files lie in `folder`."""
    try:
        strengths: dict[str, float] = {}
        for link in index.get("links", []):
            for name in (link["first"], link["second"]):
                strengths[name] = max(strengths.get(name, 0.0), float(link["strength"]))
        photos = [
            Photo(
                str(frame["name"]).encode(errors="replace").decode(),
                np.array(frame["transform_matrix"], float).reshape(4, 4),
                int(frame["w"]),
                int(frame.get("group", 0)),
                strengths.get(frame["name"]),
                {key: _inside(folder, name) for key, name in frame.items() if key.endswith("_path") and name},
            )
            for frame in index["frames"]
        ]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise _damaged(folder / INDEX_NAME) from error
    named: dict[str, Photo] = {}
    for photo in photos:
        in_range = 0 < photo.width < 1 << 31 and 0 <= photo.group < 1 << 30
        if not (in_range and np.isfinite(photo.pose).all() and "file_path" in photo.files):
            raise _damaged(folder / INDEX_NAME)
        name = free_name(photo.name, named)  # photos from two folders may share one
        named[name] = replace(photo, name=name)
    return list(named.values())


def read_points(folder: Path) -> Array:
    """Records [N] with x, y, z and point_radius in metres, sRGB bytes red, green and blue, and confidence.

    The file is mapped, so looking at a few records costs nothing.
    """
    path = _inside(folder, read_index(folder).get("ply_file_path"))
    with path.open("rb") as file:
        header, end, _ = file.read(_LONGEST_HEADER).partition(b"end_header\n")
    count, fields, is_binary = 0, {}, False
    for line in header.decode("ascii", "replace").splitlines():
        match line.split():
            case ["format", "binary_little_endian", _]:
                is_binary = True
            case ["element", "vertex", number] if number.isdecimal() and len(number) < 12:
                count = int(number)
            case ["property", kind, name] if kind in _PLY_TYPES:
                fields[name] = _PLY_TYPES[kind]
    record, start = np.dtype(list(fields.items())), len(header + end)
    is_whole = end and count and path.stat().st_size == start + count * record.itemsize
    if not (is_binary and is_whole and fields.keys() >= _POINT_FIELDS):
        raise _damaged(path)
    return np.memmap(path, record, "r", start, (count,))


def _inside(folder: Path, name: Any) -> Path:
    """A cache may come from someone else, so it can name only its own files."""
    try:
        if (folder / name).resolve().is_relative_to(folder.resolve()) and (folder / name).is_file():
            return folder / name
    except (OSError, RuntimeError, TypeError, ValueError):
        pass
    raise UserError(f"{folder} does not hold its file {name!a}. Copy the whole folder, or build it again.")


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is empty or damaged. Build the 3D Cache again.")


def positions(points: Array) -> Array:
    """Metres [N, 3]: float32, or float64 for a cache that lies far from the origin."""
    return np.stack([points["x"], points["y"], points["z"]], -1)


def colours(points: Array) -> Array:
    """sRGB bytes [N, 3]."""
    return np.stack([points["red"], points["green"], points["blue"]], -1)
