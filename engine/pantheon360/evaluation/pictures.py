"""Frames beside one another."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pantheon360 import sphere
from pantheon360.arrays import Bytes
from pantheon360.files import replacing

NARROWEST, WIDEST, CAPTION = 256, 1024, 20  # pixels


def side_by_side(pictures: Mapping[str, Bytes]) -> Bytes:
    """Panoramas [H, W, 3] in a row, each under its name."""
    panels = []
    for name, picture in pictures.items():
        width = int(np.clip(picture.shape[1], NARROWEST, WIDEST))
        shown = sphere.resize(picture, width, cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_NEAREST)
        panel = np.pad(shown, [(CAPTION, 0), (0, 2), (0, 0)])
        panels.append(cv2.putText(panel, name, (4, CAPTION - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255)))
    return np.hstack(panels)


def write_animation(file: Path, frames: Sequence[Bytes], fps: float) -> None:
    first, *others = map(Image.fromarray, frames)
    with replacing(file) as partial:
        first.save(partial, "WEBP", save_all=True, append_images=others, duration=round(1000 / fps), quality=90)
