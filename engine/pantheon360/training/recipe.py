"""How a checkpoint is trained. Nothing here needs torch."""

import math
from typing import Any, Literal

from pydantic import Field

from pantheon360.training.options import Options

# These change what a run costs or shows, and not what it learns, so they may differ when it is resumed.
FREE = {"micro_batch", "gradient_checkpointing", "precision", "save_every", "sample_every", "loaders"}
# The record of a run leaves these out at the values that runs had before they were options.
UNRECORDED = {"misplacing": 0, "conditioning": None, "hole_weight": 1}


class Recipe(Options):
    """The defaults are the paper's, and where it is silent those of other trainers of SVD."""

    anchors: Literal[1, 2] = 1
    conditioning: Literal["paper", "residual"] | None = None  # None is the base's
    steps: int = Field(default=50_000, ge=1)
    batch: int = Field(default=16, ge=1)  # clips in a step, over all devices
    learning_rate: float | None = Field(default=None, gt=0)  # None is 1e-5, or 1e-4 with LoRA
    warm_up: int = Field(default=0, ge=0)  # steps
    schedule: Literal["constant", "cosine"] = "constant"
    lora: int = Field(default=0, ge=0, le=1024)  # the adapters' rank; 0 trains every weight
    dropout: float = Field(default=0.1, ge=0, le=1)  # share of the clips with no conditioning, which guidance needs
    thinning: float = Field(default=0.2, ge=0, le=1)  # share of the clips that lose some or all scaffold points
    misplacing: float = Field(default=0.3, ge=0, le=1)  # share of the clips whose scaffold is wrong in places
    hole_weight: float = Field(default=1, ge=1, le=1000)  # of holes in the loss, where the rest has 1
    noise_mean: float = Field(default=0.7, ge=-5, le=5)  # of the noise level's logarithm
    noise_spread: float = Field(default=1.6, ge=0, le=5)
    seed: int = Field(default=0, ge=0, lt=2**63)

    micro_batch: int = Field(default=1, ge=1)  # clips on a device at once
    gradient_checkpointing: bool = True
    precision: Literal["auto", "fp16", "bf16", "fp32"] = "auto"  # auto is fp16 on CUDA, and else fp32
    save_every: int = Field(default=500, ge=1)  # steps
    sample_every: int = Field(default=1000, ge=0)  # steps; 0 is never
    loaders: int = Field(default=2, ge=1, le=64)  # threads that read pairs for each device

    def rate_at(self, step: int) -> float:
        """The learning rate of `step`, counted from 0."""
        peak = self.learning_rate or (1e-4 if self.lora else 1e-5)
        decay = (1 + math.cos(math.pi * step / self.steps)) / 2 if self.schedule == "cosine" else 1
        return peak * decay * min(1, (step + 1) / (self.warm_up + 1))

    def essentials(self) -> dict[str, Any]:
        usual = {name for name, value in UNRECORDED.items() if getattr(self, name) == value}
        return self.model_dump(exclude=FREE | usual)
