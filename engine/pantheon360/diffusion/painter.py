"""A checkpoint on this machine: planned before it is loaded, and loaded only when a window is needed."""

from collections.abc import Sequence
from copy import copy
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache
from pantheon360.diffusion import key_views
from pantheon360.diffusion.approximations import EXACT, Shortcuts
from pantheon360.diffusion.budget import SHARE_OF_PEAK, Sizes, fit, measure
from pantheon360.diffusion.checkpoint import Checkpoint
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.networks import Networks, load_networks
from pantheon360.diffusion.optimizations import compile_blocks, streamline
from pantheon360.diffusion.sampler import sample_window, unet_passes
from pantheon360.diffusion.settings import Settings
from pantheon360.events import Reporter
from pantheon360.neural.catalogue import gigabytes
from pantheon360.neural.device import computing, find_device

LONG_WAIT = 3600  # seconds


class Painter:
    def __init__(
        self, checkpoint: Checkpoint, seed: int, report: Reporter, shortcuts: Shortcuts = EXACT, compiled: bool = False
    ) -> None:
        self.checkpoint, self.seed, self.report = checkpoint, seed, report
        self.shortcuts, self.compiled = shortcuts, compiled
        self.optional = False  # nobody asked for this model, so a job goes on without it if it fails
        self.device = find_device()
        self.sizes = Sizes(*map(max, zip(*(vars(measure(each)).values() for each in checkpoint.models), strict=True)))
        self.budget = fit(self.sizes, self.settings, self.device)
        self._loaded: dict[Path, Networks] = {}  # at most one, by its UNet's folder

    @property
    def settings(self) -> Settings:
        return self.checkpoint.settings

    def with_settings(self, **changes: Any) -> "Painter":
        """A painter that samples differently, and shares the networks that this one loads."""
        other = copy(self)
        other.checkpoint = self.checkpoint.with_settings(**changes)
        return other

    def model_for(self, ends_on_anchor: bool) -> Checkpoint:
        return self.checkpoint.models[-1 if ends_on_anchor else 0]

    def announce(self, ends_on_anchor: Sequence[bool]) -> None:
        """Say what the coming windows will take."""
        passes = [unet_passes(self.model_for(each).settings, each, self.shortcuts) for each in ends_on_anchor]
        work = sum(self.sizes.operations(self.settings, *each) for each in passes)
        seconds = work / (SHARE_OF_PEAK * self.device.speed())
        memory = self.budget.memory(self.sizes, self.settings, self.device)
        (self.report.warning if seconds > LONG_WAIT else self.report.note)(
            f"Diffusing up to {len(ends_on_anchor)} x {self.settings.frames} frames with {self.checkpoint.title} on: "
            f"{self.device}. Expect about {gigabytes(memory)}, and roughly {timedelta(seconds=round(seconds))} (h:m:s)."
        )

    def load(self, model: Checkpoint) -> Networks:
        if model.unet not in self._loaded:
            self._loaded.clear()  # the budget has room for one model
            self.report.progress("Loading the model", 0, 1)
            networks = load_networks(model, self.device, self.budget)
            streamline(networks.unet)
            streamline(networks.vae)
            if self.compiled:
                compile_blocks(networks.unet)
            self._loaded[model.unet] = networks
            self.report.progress("Loading the model", 1, 1)
        return self._loaded[model.unet]

    def invent(self, cache: Cache, poses: Floats, keep: key_views.Keep | None = None) -> Cache:
        try:
            return key_views.invent(self, cache, poses, keep, self.report, self.optional)
        finally:
            self._loaded.clear()  # the renderer may need the same GPU

    def paint(self, guides: Sequence[Guide], ends_on_anchor: bool, number: int) -> Bytes:
        """The frames [T, H, W, 3] of a shot's window `number`, whose noise depends on no other window."""
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        random, model = torch.Generator().manual_seed(seed), self.model_for(ends_on_anchor)
        with computing(self.device):
            return sample_window(
                self.load(model), model.settings, guides, ends_on_anchor, random, self.report, self.shortcuts
            )
