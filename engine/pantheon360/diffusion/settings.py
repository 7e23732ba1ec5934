"""What differs between kinds of checkpoint, as data."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
KEY_SPACING = 0.08  # of the scene's depth: about what a walker covers in a fifth of a second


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
    # The most between two key views, as a share of the scene's depth.
    spacing: float = Field(default=KEY_SPACING, ge=0.01, le=1)
    # What is concatenated to the noisy latents: the cache's points on black, the same with the sky, the anchor, or the
    # filled reprojection and a mask of its holes.
    scaffold: Literal["points", "dense", "anchor", "filled"] = "points"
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

    @model_validator(mode="after")
    def _steers_only_frames(self) -> Self:
        if self.steering and self.residual:
            raise ValueError("steering does not go with a filled scaffold")
        return self

    @property
    def residual(self) -> bool:
        """Whether the model denoises a correction to its guides, and not the frames themselves."""
        return self.scaffold == "filled"

    @property
    def drifts(self) -> bool:
        """Whether its colours must be matched to the cache's. That would partly undo a residual model's corrections."""
        return not self.residual


ARGUS = Settings(scaffold="dense", guidance=(3.0, 3.0), seam="roll", repairs=False)
STOCK = Settings(scaffold="anchor", tokens="whole", guidance=(1.0, 3.0), fps=7, steering=Steering(), repairs=False)
