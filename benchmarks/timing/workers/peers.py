"""What others would write for the same work. Each function returns seconds."""

from pathlib import Path

import cv2
import numpy as np

from pantheon360.cache.store import load_cache
from pantheon360.paths.camera_path import read_path
from pantheon360.reconstruct.crops.pointmaps import CROPS
from timing.workers.clock import typical


def scatter_reduce(cache: str, path: str, width: int) -> float:
    """A z-buffer of one-pixel points, on a CUDA GPU if there is one."""
    import torch

    cloud, height = load_cache(Path(cache)).loose_points, width // 2
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    points, colours = torch.tensor(cloud.positions), torch.tensor(cloud.colours)

    def draw(pose: torch.Tensor) -> torch.Tensor:
        x, y, z = ((points - pose[:3, 3]) @ pose[:3, :3]).T
        distance = (x * x + y * y + z * z).sqrt()
        column = ((torch.atan2(x, -z) / torch.pi + 1) * height).long() % width
        pixel = (torch.acos(y / distance) / torch.pi * height).long().clamp(max=height - 1) * width + column
        nearest = torch.full((width * height,), torch.inf).scatter_reduce(0, pixel, distance, "amin")
        image, won = torch.zeros(width * height, 3, dtype=torch.uint8), distance == nearest[pixel]
        return image.index_put_((pixel[won],), colours[won]).cpu()

    return typical(draw, torch.tensor(read_path(Path(path)).poses).float())


def crops(photo: str, mode: str) -> float:
    from py360convert import e2p

    views = [(360 * k / yaws, pitch) for pitch, yaws in CROPS.rings for k in range(yaws)]

    def cut(panorama: np.ndarray) -> np.ndarray:
        return np.stack([e2p(panorama, 90, *view, (CROPS.size, CROPS.size), mode=mode) for view in views])

    return typical(cut, [cv2.imread(photo)] * 3)
