"""The named options. This module imports nothing heavy, so that `--help` is quick."""

from typing import Literal

Projection = Literal["auto", "sphere", "top-bottom"]
PlyUp = Literal["auto", "-y", "y", "z"]
Facing = Literal["fixed", "path", "target"]
CheckpointKind = Literal["auto", "single", "dual", "argus", "svd"]
ViewKind = Literal["sphere", "flat", "stereo", "vr180"]
Quality = Literal["low", "standard", "high"]
Sampling = Literal["exact", "default", "draft"]

GENERATORS = ("auto", "reproject", "diffusion")
PRESETS = ("through", "tour", "loop", "forward", "s-curve", "figure-eight", "rise")
DEFAULT_FPS = 30.0
DEFAULT_FOV = 90.0  # degrees, along the longer side of a flat view
FOV_RANGE = (1.0, 170.0)  # degrees
DEFAULT_FLAT_WIDTH = 1920  # pixels
DEFAULT_SMOOTHING = 2.0  # seconds
DEFAULT_WIDTH_LIMIT = 4096  # pixels
DRAFT_WIDTH_LIMIT = 1024
