import numpy as np

from pantheon360 import sphere
from pantheon360.reconstruct.stereo.sky import sky_likeness


def test_a_gap_of_the_skys_colour_is_sky_and_a_pale_wall_is_not():
    photo, open_air = np.full((128, 256, 3), 60, np.uint8), np.zeros((128, 256), bool)
    photo[:30], open_air[:30] = (215, 225, 240), True
    photo[36:60, 20:60], photo[36:60, 120:160] = (215, 225, 240), (170, 172, 175)
    likeness = sky_likeness(
        photo, np.zeros((128, 256), np.float32), open_air, sphere.make_pose(sphere.LEVEL, np.zeros(3))
    )
    assert likeness[40:56, 24:56].min() > 0.9 and likeness[40:56, 124:156].max() < 0.1
