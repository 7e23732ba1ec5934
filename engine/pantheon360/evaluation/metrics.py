"""How far a frame is from the truth, and from itself. Pictures are sRGB [H, W, 3], and errors are in 8-bit levels."""

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.crops.cutting import Crops

BEST_PSNR = 100.0  # dB, for equal pictures; JSON has no infinity
SSIM_SIGMA, SSIM_REACH = 1.5, 5  # pixels: Wang et al.'s 11x11 Gaussian window
YAWS = 8
CONFIDENT = 0.5  # above the confidence of a point that no other photo sees


def psnr(squared_error: float) -> float:
    return min(BEST_PSNR, float(10 * np.log10(255**2 / max(squared_error, 1e-30))))


def squared_errors(picture: Bytes, truth: Bytes) -> Floats:
    """[...] from pictures [..., 3]."""
    return np.square(picture.astype(np.float32) - truth).mean(-1)


def area_sums(values: Floats, where: Mask | None = None) -> Floats:
    """[2]: the sum of `values` [H, W] weighted by solid angle, and the area that was summed over."""
    areas = sphere.solid_angles(values.shape[1]) * (np.ones(values.shape) if where is None else where)
    return np.array([(values * areas).sum(), areas.sum()])


def sphere_mean(values: Floats) -> float:
    return float(np.divide(*area_sums(values)))


def sphere_psnr(picture: Bytes, truth: Bytes) -> float:
    """Also known as WS-PSNR."""
    return psnr(sphere_mean(squared_errors(picture, truth)))


def ssim_map(picture: Bytes, truth: Bytes) -> Floats:
    """[H - 10, W - 10], the mean over the channels, wherever the whole window fits."""

    def mean(values: Array) -> Array:
        blurred = cv2.GaussianBlur(values, (2 * SSIM_REACH + 1,) * 2, SSIM_SIGMA)
        return blurred[SSIM_REACH:-SSIM_REACH, SSIM_REACH:-SSIM_REACH]

    x, y = picture / np.float32(255), truth / np.float32(255)
    mean_x, mean_y = mean(x), mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (mean(x * y) - product) + 0.03**2) / (mean(x * x + y * y) - squares + 0.03**2)
    return (luminance * structure).mean(-1)


def sphere_ssim(picture: Bytes, truth: Bytes) -> float:
    return sphere_mean(ssim_map(sphere.pad(picture, SSIM_REACH), sphere.pad(truth, SSIM_REACH)))


def paper_crops(picture: Bytes) -> Bytes:
    """[8, S, S, 3]: level views of 90°, 45° apart, with as many pixels as the panorama has across them."""
    return Crops(max(picture.shape[1] // 4, 16), ((0, YAWS),)).cut(picture)


def seam_error(picture: Bytes) -> float:
    """By how much the step across the seam exceeds the steps on either side of it. Near 0 if no seam shows."""
    steps = np.abs(np.diff(picture[:, [-2, -1, 0, 1]].astype(np.float32), axis=1)).mean(-1)
    left, across, right = np.average(steps, 0, sphere.solid_angles(picture.shape[1])[:, 0])
    return float(across - (left + right) / 2)


def difference(picture: Bytes, other: Bytes) -> Floats:
    """[H, W]"""
    return cv2.absdiff(picture, other).mean(-1)


def confident_share(pixels: Pixels) -> float:
    """Of the sphere, that a view's points cover where they were given or another photo agrees with them."""
    assert pixels.distance is not None
    points = (pixels.distance > 0) & sphere.resize_mask(pixels.mask, pixels.distance.shape[1])
    return sphere_mean(points * (np.float32(1) if pixels.confidence is None else pixels.confidence > CONFIDENT))
