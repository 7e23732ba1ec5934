"""The test for depth edges in a panorama's inverse distances.

On a slanted surface, the steps to a pixel's nearest and farthest neighbours are alike. At an edge they are not.
"""

import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Floats, Mask


class DepthSteps:
    """Maps are [H, W]. A step is an edge if it exceeds the `share` of a pixel's inverse distance, plus `least` 1/m."""

    def __init__(self, inverse: Floats) -> None:
        self.inverse = inverse
        self.nearer, self.farther = sphere.dilate(inverse, 1) - inverse, inverse - sphere.erode(inverse, 1)

    def behind(self, share: float, least: float = 0) -> Mask:
        """The pixels on the far side of an edge."""
        return self.nearer - self.farther > share * self.inverse + least

    def in_front(self, share: float, least: float = 0) -> Mask:
        """The pixels on the near side of an edge."""
        return self.farther - self.nearer > share * self.inverse + least

    def edges(self, share: float, least: float = 0) -> Mask:
        """Both sides."""
        return np.abs(self.nearer - self.farther) > share * self.inverse + least

    def slant(self) -> Floats:
        """The tangent of the angle by which the surface is turned away, read on the side that has no edge."""
        return np.minimum(self.nearer, self.farther) / (self.inverse + 1e-6) * (self.inverse.shape[1] / (2 * np.pi))
