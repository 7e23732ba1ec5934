"""What a frame shows: a sphere, a pinhole view or a stereo pair, and at what size."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats
from pantheon360.choices import DEFAULT_FOV, ViewKind
from pantheon360.media import transforms

# Width over height. A flat view may have any other.
ASPECTS: dict[ViewKind, float] = {"sphere": 2, "stereo": 1, "vr180": 2, "flat": 16 / 9}


@dataclass(frozen=True)
class Camera:
    """`stereo` has the left eye on top, and `vr180` on the left. `flat` is a pinhole camera that looks along -Z."""

    view: ViewKind
    width: int  # pixels, of the whole frame
    height: int
    fov: float | None = None  # degrees across a flat view; None is DEFAULT_FOV along its longer side
    shift: tuple[float, float] = (0, 0)  # how far a flat view's window is moved right and up, in frame widths

    @staticmethod
    def of(camera: "Camera | int") -> "Camera":
        """A bare width stands for a sphere."""
        return camera if isinstance(camera, Camera) else Camera("sphere", camera, camera // 2)

    @property
    def flat(self) -> bool:
        return self.view == "flat"

    @property
    def stereo(self) -> bool:
        return self.view in ("stereo", "vr180")

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def mono(self) -> "Camera":
        """What is rendered. Both eyes of a stereo view are made from one sphere."""
        return Camera.of(self.width) if self.stereo else self

    @property
    def focal(self) -> float:
        """Pixels per radian, at the lens's axis."""
        if not self.flat:
            return self.width / (2 * math.pi)
        side, fov = (max(self.shape), DEFAULT_FOV) if self.fov is None else (self.width, self.fov)
        return side / 2 / math.tan(math.radians(fov) / 2)

    @property
    def principal_point(self) -> tuple[float, float]:
        """Pixels from the frame's top-left corner."""
        return self.width * (0.5 - self.shift[0]), self.height / 2 + self.width * self.shift[1]

    @property
    def sphere_width(self) -> int:
        """The width of a sphere of equal detail."""
        return max(4, 2 * round(math.pi * self.focal)) if self.flat else self.width

    def with_vertical_fov(self, degrees: float) -> "Camera":
        half = math.atan(math.tan(math.radians(degrees) / 2) * self.width / self.height)
        return replace(self, fov=math.degrees(2 * half))

    def ray_table(self, step: int = 1) -> Floats:
        """The float32 table [4, N] from which `jit.pixel_ray` gives a mono view's rays, for cells `step` pixels wide.

        A sphere's rays have unit length. A flat view's have z = -1, so lengths along them are depths.
        """
        if not self.flat:
            return sphere.angle_table(-(-self.width // step))
        places = (np.arange(2 * max(self.shape) + 64) + 0.5) * step  # kernels work in spans that pass the edge
        (x, y), ones = self.principal_point, np.ones_like(places)
        return np.array([(places - x) / self.focal, ones, (y - places) / self.focal, ones], np.float32)

    def rays(self, grid: tuple[int, int] | None = None) -> Floats:
        """Float32 [H, W, 3] through each pixel of a mono view, as long as `ray_table` has them.

        A `grid` takes only so many rows and columns, spread evenly from the first to the last.
        """
        table, counts = self.ray_table(), zip(self.shape, grid or self.shape, strict=True)
        rows, columns = (np.linspace(0, size - 1, count).round().astype(int) for size, count in counts)
        (across, ahead), (up, level) = table[:2, columns], table[2:, rows, None]
        return np.stack(np.broadcast_arrays(level * across, up, -level * ahead), -1)

    def ray_lengths(self) -> Floats:
        """Float32 [H, W]: what turns a flat view's depths into distances."""
        across, _, up, _ = self.ray_table()
        return np.sqrt(1 + across[: self.width] ** 2 + up[: self.height, None] ** 2)

    def intrinsics(self) -> dict[str, Any]:
        """The keys by which nerfstudio knows this camera."""
        if self.view == "sphere":
            return transforms.intrinsics(self.width)
        size = {"w": self.width, "h": self.height}
        if self.stereo:
            return {"camera_model": "OMNIDIRECTIONALSTEREO" if self.view == "stereo" else "VR180", **size}
        x, y = self.principal_point
        return {"camera_model": "OPENCV", **size, "fl_x": self.focal, "fl_y": self.focal, "cx": x, "cy": y}
