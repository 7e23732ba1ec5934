"""What decides a dataset's pairs."""

from typing import Literal

from pydantic import Field

from pantheon360.choices import Projection
from pantheon360.reconstruct.registry import MatchingName
from pantheon360.training.options import Options

Filter = Literal["projection", "motion", "overlay", "baseline", "points"]


class Curation(Options):
    """The defaults are the paper's."""

    width: int = Field(default=1024, ge=32, le=4096, multiple_of=16)  # pixels
    frames: int = Field(default=25, ge=3, le=256)  # in a clip
    fps: int = Field(default=5, ge=1, le=120)  # at which a video is sampled
    reconstructor: MatchingName = "stereo"
    projection: Projection = "auto"
    skip_filter: tuple[Filter, ...] = ()

    def applies(self, name: Filter) -> bool:
        return name not in self.skip_filter
