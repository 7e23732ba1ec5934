"""TensorBoard curves and sample clips."""

from pathlib import Path

import torch
from torch.utils.tensorboard import SummaryWriter

from pantheon360.diffusion.networks import Networks
from pantheon360.diffusion.sampler import sample_window
from pantheon360.diffusion.settings import Settings
from pantheon360.evaluation.metrics import sphere_psnr
from pantheon360.evaluation.pictures import side_by_side, write_animation
from pantheon360.files import inside
from pantheon360.training.pairs import Pair
from pantheon360.training.run_folder import LOGS, SAMPLES


class Monitor:
    def __init__(self, folder: Path, finished_steps: int) -> None:
        self.folder = folder
        # What a killed job logged after its last save is hidden, since those steps are taken again.
        self.curves = SummaryWriter(inside(folder, LOGS), purge_step=finished_steps + 1)

    def log(self, step: int, **values: float) -> None:
        for name, value in values.items():
            self.curves.add_scalar(f"train/{name}", value, step)

    def sample(self, step: int, networks: Networks, settings: Settings, pair: Pair) -> Path:
        """Paint `pair`, always from the same noise, and return the clip's file."""
        truth, dual = pair.truth(), settings.anchors == 2
        guides = pair.guides("both" if dual else "first")
        with torch.no_grad():
            painted = sample_window(networks, settings, guides, dual, torch.Generator().manual_seed(0))
        frames = [
            side_by_side({"scaffold": guide.points, "model": picture, "truth": true})
            for guide, picture, true in zip(guides, painted, truth, strict=True)
        ]
        file = inside(self.folder, f"{SAMPLES}/step-{step:06}.webp")
        write_animation(file, frames, settings.fps)
        self.curves.add_image("sample/middle_frame", frames[len(frames) // 2], step, dataformats="HWC")
        self.curves.add_scalar("sample/psnr", sum(map(sphere_psnr, painted, truth)) / len(truth), step)
        return file
