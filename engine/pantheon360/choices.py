"""The named options. This module imports nothing heavy, so that `--help` is quick."""

from typing import Literal

Projection = Literal["auto", "sphere", "top-bottom"]
PlyUp = Literal["auto", "-y", "y", "z"]
Facing = Literal["fixed", "path", "target"]
