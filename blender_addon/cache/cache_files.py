"""Reads the two files of a cache folder that Blender shows. docs/formats.md describes them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..common.geometry import Array
from ..errors import UserError

FORMAT = 2
INDEX_NAME = "transforms.json"
_PLY_TYPES = {"float": "<f4", "uchar": "u1"}


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a file of camera poses.")
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False), "utf-8")


def is_cache(folder: Path) -> bool:
    return (folder / INDEX_NAME).is_file() and "pantheon360_cache" in read_json(folder / INDEX_NAME)


def read_index(folder: Path) -> dict[str, Any]:
    if not is_cache(folder):
        raise UserError(f"There is no 3D Cache in {folder}. If it has moved, set its Folder in the 3D Cache panel.")
    index = read_json(folder / INDEX_NAME)
    if index["pantheon360_cache"] > FORMAT:
        raise UserError(f"{folder} comes from a newer Pantheon360. Update the add-on.")
    return index


def read_points(folder: Path) -> Array:
    """Records [N] with x, y, z and point_radius in metres, sRGB bytes red, green and blue, and confidence.

    The file is mapped, so looking at a few records costs nothing.
    """
    path = folder / read_index(folder)["ply_file_path"]
    count, fields = 0, []
    with path.open("rb") as file:
        for line in file:
            match line.decode("ascii", "replace").split():
                case ["element", "vertex", number]:
                    count = int(number)
                case ["property", kind, name] if kind in _PLY_TYPES:
                    fields.append((name, _PLY_TYPES[kind]))
                case ["end_header"]:
                    break
        start = file.tell()
    if not count or path.stat().st_size != start + count * np.dtype(fields).itemsize:
        raise UserError(f"{path} is empty or damaged. Build the 3D Cache again.")
    return np.memmap(path, np.dtype(fields), "r", start, (count,))


def positions(points: Array) -> Array:
    """Metres [N, 3], float32."""
    return np.stack([points["x"], points["y"], points["z"]], -1)
