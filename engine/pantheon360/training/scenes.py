"""Exact clips of generated scenes, rendered by a separate Blender."""

import json
import math
import shutil
import sys
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import OpenEXR

from pantheon360 import limits, sphere
from pantheon360.cache.model import Cache, View
from pantheon360.errors import UserError
from pantheon360.evaluation.clips import Clip
from pantheon360.media.images import linear_to_srgb
from pantheon360.pixels import Pixels
from pantheon360.training.layouts import Layout
from pantheon360.training.pairs import cache_width
from pantheon360.training.workers import Worker, WorkerDied

SCRIPT = Path(__file__).parent / "scripts" / "render_scenes.py"
SAMPLES = 16  # for each pixel of a pair. The light is direct, so they only smooth edges and shadows


def blender_command(blender: Path | None) -> list[str]:
    """`blender` is the program, or a Python that has the bpy wheel. None is this Python, or else Blender on PATH."""
    if blender is None and (found := find_spec("bpy")) and found.origin:  # type stubs alone have no origin
        return [sys.executable, str(SCRIPT)]
    program = shutil.which(str(blender.absolute() if blender and blender.is_file() else blender or "blender"))
    if program is None:
        raise UserError(f"{blender or 'blender'}: there is no such program. Name Blender 4.2 or later with --blender.")
    if Path(program).name.lower().startswith("python"):
        return [program, str(SCRIPT)]
    return [program, "--background", "--factory-startup", "--python-exit-code", "1", "--python", str(SCRIPT)]


def render_clip(blender: Worker, layout: Layout, width: int, scratch: Path) -> Clip:
    fine = cache_width(width)
    samples = math.ceil(SAMPLES * (width / fine) ** 2)
    with TemporaryDirectory(dir=scratch) as folder:
        files = [Path(folder, f"{number}.exr").absolute() for number in range(len(layout.poses))]
        task = {"layout": asdict(layout), "width": fine, "samples": samples, "files": list(map(str, files))}
        try:
            blender.ask(json.dumps(task, default=np.ndarray.tolist))
        except WorkerDied as death:
            raise UserError(f"{blender.command[0]}: could not render a scene ({death}).") from None
        frames = list(map(_read_frame, files))
    ends = [View(f"frame {i}", layout.poses[i], fine, partial(frames.__getitem__, i)) for i in (0, len(frames) - 1)]
    pictures = np.stack([sphere.resize(frame.photo, width) for frame in frames])
    return Clip(pictures, layout.poses, Cache(ends, reconstructor="given"))


def _read_frame(file: Path) -> Pixels:
    # From Blender 5 each pass is a part of its own.
    parts = OpenEXR.File(str(file), separate_channels=True).parts
    passes = {name.partition(".")[2]: each.pixels for part in parts for name, each in part.channels.items()}
    colour, distance = np.dstack([passes[f"Combined.{channel}"] for channel in "RGB"]), passes["Depth.Z"]
    return Pixels(linear_to_srgb(colour), None, np.where(distance < limits.COORDINATE, distance, np.float32(0)))
