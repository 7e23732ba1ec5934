"""SIFT features of a panorama, found on pinhole views that face its walls, floor and ceiling.

Seen square on, a wall or a floor changes only in size from one photo to the next, however far apart they are.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import pycolmap

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.reconstruct.upright import CUBE_VIEWS, Lines, find_camera_axes, find_lines

WIDTH = 2048  # of the panorama in which features are found
# Field of view in radians, and size as a share of WIDTH. Floors are seen far out, at a slant.
WALL, FLOOR = (np.radians(106), 0.44), (np.radians(136), 0.44)
PER_VIEW = 1100

pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL


@dataclass(frozen=True)
class Features:
    rays: Floats  # [N, 3] unit, in the camera's axes; the largest features come first
    descriptors: Floats  # [N, 128] unit length
    lines: Lines
    axes: Floats  # [3, 3] see `find_axes`
    upright: bool  # whether the lines bear `axes` out


def find_features(photo: Bytes, mask: Mask | None, recorded_up: Floats | None = None) -> Features:
    photo = sphere.resize(photo, min(WIDTH, photo.shape[1]))
    lines = find_lines(photo, mask)
    axes, upright = find_camera_axes(lines, recorded_up)
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    usable = ~sphere.dilate(~sphere.resize_mask(mask, 512), 2)
    found = [_on_view(grey, axes @ sphere.LEVEL @ view, is_wall=number < 4) for number, view in enumerate(CUBE_VIEWS)]
    rays, descriptors, sizes = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-sizes, kind="stable")
    order = order[sphere.look_up(usable, rays[order])]
    return Features(rays[order], sphere.normalized(descriptors[order].astype(np.float32)), lines, axes, upright)


def _on_view(grey: Bytes, view: Floats, is_wall: bool) -> tuple[Floats, Bytes, Floats]:
    """Rays [N, 3], descriptors [N, 128] and sizes [N] in pixels."""
    field_of_view, share = WALL if is_wall else FLOOR
    # SIFT's finest octave is skipped for speed, so a small photo is enlarged to keep its detail.
    size = round(share * min(WIDTH, 2 * grey.shape[1]))
    image = sphere.sample(grey, sphere.rotate(sphere.perspective_rays(size, field_of_view), view), cv2.INTER_CUBIC)
    options = pycolmap.FeatureExtractionOptions(num_threads=1, use_gpu=False)
    options.sift.mergedict(
        {"first_octave": 0, "max_num_features": PER_VIEW, "peak_threshold": 0.0015, "upright": is_wall}
    )
    extractor = pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu)
    keypoints, descriptors = extractor.extract_from_uint8_array(image)
    table = pycolmap.keypoints_to_matrix(keypoints).astype(float)
    largest = np.argsort(-table[:, 2], kind="stable")[:PER_VIEW]
    rays = sphere.perspective_to_rays(table[largest, :2], size, field_of_view)
    return sphere.rotate(rays, view), np.array(descriptors.data)[largest], table[largest, 2]
