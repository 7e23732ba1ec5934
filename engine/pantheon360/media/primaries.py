"""Linear light in other primaries, such as ACES's or BT.2020's, to those of sRGB and BT.709."""

from collections.abc import Sequence

import numpy as np

from pantheon360.arrays import Floats

# CIE x and y of red, green, blue and white, as OpenEXR lists them.
BT709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
BT2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
DISPLAY_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.3127, 0.3290)
ACES_AP1 = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def to_bt709(chromaticities: Sequence[float]) -> Floats:
    """The matrix [3, 3] for RGB columns. White stays white."""
    return np.linalg.solve(_to_cones(BT709), _to_cones(chromaticities))


def _to_cones(chromaticities: Sequence[float]) -> Floats:
    """[3, 3] from RGB to the eye's cone responses, each of which is 1 for white."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    cones = BRADFORD @ [x, y, 1 - x - y]
    primaries, white = cones[:, :3], cones[:, 3]
    return primaries * np.linalg.solve(primaries, white) / white[:, None]
