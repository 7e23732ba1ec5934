"""How near a cache's poses, depth and pictures are to the truth. Shares are in percent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Mask
from pantheon360.cache.model import Cache, View
from pantheon360.media import transforms

from .place import STRUCTURE

POSITION_TOLERANCE, ANGLE_TOLERANCE = 0.1, np.radians(1)  # metres, radians
DEPTH_TOLERANCE = 0.02  # of the true distance
COMPARED_WIDTH = 1024  # pixels
LOWEST_COMPARED = np.radians(-40)  # a real photo's tripod lies below this
BROKEN_LEVELS, BROKEN_BLUR = 20, 2.0  # 8-bit levels; pixels at COMPARED_WIDTH

Scores = dict[str, float]


@dataclass(frozen=True)
class Alignment:
    """The similarity from true coordinates to solved ones."""

    rotation: Floats  # [3, 3]
    scale: float
    shift: Floats  # [3]

    @staticmethod
    def fit(true: Floats, solved: Floats) -> "Alignment":
        """By least squares over poses [N, 4, 4]. Orientations count too: a row of positions can roll about itself."""
        a, b = (poses[:, :3, 3] - poses[:, :3, 3].mean(0) for poses in (true, solved))
        spread = np.linalg.norm(b) / np.linalg.norm(a) if np.linalg.norm(b) * np.linalg.norm(a) > 0 else 1.0
        lever = POSITION_TOLERANCE / ANGLE_TOLERANCE / np.sqrt(2)  # a turn moves two of three axes
        axes_a, axes_b = (lever * poses[:, :3, :3].mT.reshape(-1, 3) for poses in (true, solved))
        rotation = Rotation.align_vectors(np.r_[b / spread, axes_b], np.r_[a, axes_a])[0].as_matrix()
        # Fitted in true metres, or a collapsed solution would score well.
        shrink = (a @ rotation.T * b).sum() / max((b * b).sum(), 1e-20)
        scale = 1 / shrink if shrink > 0 else spread
        return Alignment(rotation, scale, solved[:, :3, 3].mean(0) - scale * rotation @ true[:, :3, 3].mean(0))

    def __call__(self, poses: Floats) -> Floats:
        positions = self.scale * poses[..., :3, 3] @ self.rotation.T + self.shift
        return sphere.make_pose(self.rotation @ poses[..., :3, :3], positions)


def read_frames(folder: Path) -> dict[str, dict]:
    """The frames of `folder`'s transforms.json, by file name."""
    return {frame["file_path"]: frame for frame in transforms.read_json(folder / transforms.FILE_NAME)["frames"]}


def true_poses(scene: Path, part: str = "inputs") -> dict[str, Floats]:
    return {name: np.array(frame["transform_matrix"]) for name, frame in read_frames(scene / part).items()}


def largest_group(cache: Cache) -> list[View]:
    group = Counter(view.group for view in cache.photos).most_common(1)[0][0]
    return [view for view in cache.photos if view.group == group]


def pose_errors(true: dict[str, Floats], solved: dict[str, Floats]) -> tuple[Floats, Floats, Alignment]:
    """The errors [N] of the `solved` poses in true metres and in radians, after one similarity fit."""
    wanted, found = np.array([true[name] for name in solved]), np.array(list(solved.values()))
    alignment = Alignment.fit(wanted, found)
    wanted = alignment(wanted)
    metres = np.linalg.norm(wanted[:, :3, 3] - found[:, :3, 3], axis=1) / alignment.scale
    return metres, Rotation.from_matrix(wanted[:, :3, :3].mT @ found[:, :3, :3]).magnitude(), alignment


def score_poses(true: dict[str, Floats], solved: dict[str, Floats]) -> Scores:
    """`solved` is the largest group, by name. The photos that it lacks count as wrong, and so does a photo alone."""
    metres, radians, alignment = pose_errors(true, solved)
    right = ((metres <= POSITION_TOLERANCE) & (radians <= ANGLE_TOLERANCE)).sum() if len(solved) > 1 else 0
    return {
        "photos": len(true),
        "placed": len(solved),
        "poses_right": 100 * right / len(true),
        "worst_m": metres.max(),
        "worst_deg": np.degrees(radians.max()),
        "scale": alignment.scale,
    }


def depth_share(scene: Path, name: str, distance: Floats) -> float:
    """The share of photo `name`'s walls, floor and ceiling, by solid angle, where `distance` [h, w] is right."""
    frame = read_frames(scene / "inputs")[name]
    true = np.load(scene / "inputs" / frame["depth_file_path"])
    labels = cv2.imdecode(np.fromfile(scene / "inputs" / frame["labels"], np.uint8), cv2.IMREAD_GRAYSCALE)
    right = np.abs(sphere.resize(distance, true.shape[1], cv2.INTER_LINEAR) - true) <= DEPTH_TOLERANCE * true
    return 100 * np.average(right, weights=np.isin(labels, STRUCTURE) * sphere.solid_angles(true.shape[1]))


def score_depth(scene: Path, views: Sequence[View], scale: float) -> Scores:
    """Over the photos of one group, which is `scale` times its true size."""
    return {"depth_right": np.mean([depth_share(scene, view.name, view.read().distance / scale) for view in views])}


def compared_areas(width: int) -> Floats:
    """Each pixel's weight [width/2, width] in a score, summing to 1."""
    compared = sphere.latitudes(np.arange(width // 2), width)[:, None] > LOWEST_COMPARED
    areas = sphere.solid_angles(width) * compared * np.ones(width)
    return areas / areas.sum()


def comparable(picture: Bytes, truth: Bytes) -> tuple[Floats, Floats]:
    """Both at COMPARED_WIDTH, with the picture's exposure matched to the truth's."""
    made, true = (sphere.resize(each, COMPARED_WIDTH).astype(np.float32) for each in (picture, truth))
    made_mean, true_mean = (np.tensordot(compared_areas(COMPARED_WIDTH), each, 2) for each in (made, true))
    return (made * np.float32(true_mean / np.maximum(made_mean, 1))).clip(0, 255), true


def broken_map(made: Floats, true: Floats) -> Mask:
    return np.abs(sphere.blur(made - true, BROKEN_BLUR)).mean(-1) > BROKEN_LEVELS


def compare(picture: Bytes, truth: Bytes) -> Floats:
    """PSNR in dB, SSIM, sharpness over the truth's, and the share that is plainly wrong."""
    (made, true), areas = comparable(picture, truth), compared_areas(COMPARED_WIDTH)

    def mean(values: Floats) -> Floats:
        return np.tensordot(areas, values, 2)

    def local(values: Floats) -> Floats:
        return sphere.blur(values, 1.5)

    a, b = made.mean(-1), true.mean(-1)
    product, squares = local(a) * local(b), local(a) ** 2 + local(b) ** 2
    ssim = (2 * product + 2.55**2) / (squares + 2.55**2)
    ssim *= (2 * (local(a * b) - product) + 7.65**2) / (local(a * a + b * b) - squares + 7.65**2)
    sharpness = mean(np.hypot(*np.gradient(a))) / mean(np.hypot(*np.gradient(b)))
    psnr = 10 * np.log10(255**2 / max(mean((made - true) ** 2).mean(), 1e-9))
    return np.array([psnr, mean(ssim), sharpness, 100 * mean(broken_map(made, true))])


def score_pictures(triples: Iterable[tuple[Bytes, Bytes, Bytes]]) -> Scores:
    """The means over triples of our frame, a cross-fade, and the true view."""
    ours, fade = np.mean([(compare(made, true), compare(faded, true)) for made, faded, true in triples], 0)
    names = ("psnr", "ssim", "sharp", "broken")
    return dict(zip(names, ours, strict=True)) | {"fade_psnr": fade[0], "fade_broken": fade[3]}
