"""What differs between kinds of checkpoint, as data."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Steering(BaseModel):
    """For a model that was never trained on scaffolds."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: Positive = 35.0  # the highest noise level; sampling starts there from the noised reprojection
    release: Positive = 0.1  # under this noise level, known regions are no longer held


class Settings(BaseModel):
    """The defaults are the paper's. A trained checkpoint stores what it changes in its pantheon360.json."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int = Field(default=1024, ge=16, le=4096, multiple_of=16)  # pixels
    frames: int = Field(default=25, ge=3, le=256)  # in a window
    steps: int = Field(default=25, ge=2, le=1000)
    # What is concatenated to the noisy latents: the cache's points on black, the same with the sky, or the anchor.
    scaffold: Literal["points", "dense", "anchor"] = "points"
    anchors: Literal[1, 2] = 1  # with 2, an end anchor replaces the last scaffold frame
    fusion: bool = True  # with an end anchor, also denoise backwards from it
    tokens: Literal["crops", "whole"] = "crops"  # what CLIP sees of the anchor: 8 yaw crops, or all of it squashed
    guidance: tuple[Positive, Positive] = (5.0, 5.0)  # at the first and the last frame
    fps: int = Field(default=5, ge=1)
    motion: int = Field(default=127, ge=0)  # SVD's motion bucket
    augmentation: float = Field(default=0.02, ge=0, le=10)  # the noise on known conditioning pixels, which lie in -1..1
    # "wrap" pads the UNet's convolutions across the seam; "roll" moves the seam a quarter turn at each step.
    seam: Literal["wrap", "roll", "none"] = "wrap"
    steering: Steering | None = None
    repairs: bool = True  # it has learnt to mend a scaffold that is wrong, and not only to fill its holes


ARGUS = Settings(scaffold="dense", guidance=(3.0, 3.0), seam="roll", repairs=False)
STOCK = Settings(scaffold="anchor", tokens="whole", guidance=(1.0, 3.0), fps=7, steering=Steering(), repairs=False)
