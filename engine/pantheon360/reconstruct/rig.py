"""Finding what is fixed to the camera: a tripod, a pole's feet or a nadir logo. No depth is needed.

From photo to photo the ground's edges move and the rig's stay, which is also how watermarks are found (Dekel et al.
2017). All work is done on an azimuthal equidistant view of the nadir.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Array, Bytes, Floats, Mask
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.shapes import log_levels

WIDTH = 1024  # of the photos that are searched, and of the masks
REACH = 65  # degrees from the nadir to the view's sides; every angle below is from the nadir too
DEGREE = 2.4  # pixels of the view
SIZE = round(2 * REACH * DEGREE)
TURNS = 360  # bearings around the nadir

PARTNERS = 7  # the photos next in order, with which each is compared
LEAST_BASELINE = 0.15  # camera heights; over less, the ground's edges stay in place too
FAINT = 0.012  # change of log colour per pixel, under which an edge counts less and less
LEAST_AGREEMENT = 0.3
LEAST_EDGES = 30  # square degrees that one connected outline covers; chance gives specks
ROOT = 14  # degrees, within which a rig begins unless it goes all round
FEET, FEET_CONTRAST = 16, 2.5  # the most degrees, and the least contrast over the ground's
MARGIN = 2  # degrees, for soft outlines and the stitcher's wobble

_ACROSS, _ALONG = np.meshgrid(*[(np.arange(SIZE, dtype=np.float32) + 0.5 - SIZE / 2) / np.float32(DEGREE)] * 2)
ANGLES = np.hypot(_ACROSS, _ALONG)  # [SIZE, SIZE] degrees
_SINES = np.sin(np.radians(ANGLES)) / ANGLES
RAYS = np.dstack([_SINES * _ACROSS, -np.cos(np.radians(ANGLES)), _SINES * _ALONG])


def mask_rigs(panoramas: list[Panorama]) -> None:
    """Give each of the placed `panoramas` its `tripod`, if it shows one."""
    panoramas = [each for each in panoramas if each.photo.shape[1] >= WIDTH // 2]
    photos = in_parallel(lambda each: _at_width(each.photo), panoramas)
    contrasts = in_parallel(_contrast_by_angle, photos)

    def mask(number: int) -> None:
        panorama, partners = panoramas[number], _partners(panoramas, number)
        radius = max(_logo_radius(photos[number]), _feet_radius([contrasts[each] for each in (number, *partners)]))
        reach = np.full(TURNS, radius)
        if partners:
            on_floor = _seen_on_floor(panorama, photos[number], [(panoramas[each], photos[each]) for each in partners])
            for edges in _aligned_edges(photos[number], [photos[each] for each in partners]):
                reach = np.maximum(reach, _reach(edges, on_floor))
        # The rim of a crop or of the user's own mask stays in place too.
        if reach.any() and ((found := _within(reach)) & sphere.erode(panorama.usable(WIDTH), WIDTH // 72)).any():
            panorama.tripod = found

    # Photos that are settled in a cache bring their masks.
    in_parallel(mask, [n for n, each in enumerate(panoramas) if each.inverse is None or each.scan is not None])


def _at_width(photo: Bytes) -> Bytes:
    # Enlarged by area, every photo would have edges between its pixels, and all in the same places.
    return sphere.resize(photo, WIDTH, cv2.INTER_AREA if photo.shape[1] > WIDTH else cv2.INTER_CUBIC)


def _partners(panoramas: list[Panorama], number: int) -> list[int]:
    own = panoramas[number]
    assert own.pose is not None and own.height

    def stands_apart(other: Panorama) -> bool:
        assert own.pose is not None and other.pose is not None and own.height
        baseline = float(np.linalg.norm((other.pose - own.pose)[:3, 3]))
        return other.group != own.group or baseline > LEAST_BASELINE * own.height

    nearby = range(max(0, number - 2 * PARTNERS), min(len(panoramas), number + 2 * PARTNERS + 1))
    return [each for each in sorted(nearby, key=lambda i: abs(i - number)) if stands_apart(panoramas[each])][:PARTNERS]


def _logo_radius(photo: Bytes) -> float:
    """Degrees to the widest edge that runs along one parallel nearly all the way round, or 0."""
    levels = cv2.blur(log_levels(photo[-REACH * WIDTH // 360 :]), (9, 1))
    steps = np.abs(levels[3:] - levels[:-3]).max(-1)
    weakest = np.quantile(steps, 0.15, axis=1)  # of each parallel
    around = ndimage.median_filter(np.median(steps, 1), 31, mode="mirror")
    rings = np.flatnonzero((weakest > 0.1) & (weakest > 2 * around))
    degrees = (len(steps) + 1.5 - rings) * 360 / WIDTH
    return float(degrees[degrees > FEET / 2].max(initial=0))  # any blob on the nadir is ringed at first


def _contrast_by_angle(photo: Bytes) -> Floats:
    """[FEET]: how far small things stand out at each whole degree, relative to the ground beyond."""
    middle = slice(SIZE // 2 - round(2 * FEET * DEGREE), SIZE // 2 + round(2 * FEET * DEGREE))
    view, degrees = sphere.sample(photo, RAYS[middle, middle]), ANGLES[middle, middle]
    small, large = (np.log(each + np.float32(20)) for each in (cv2.blur(view, (3, 3)), cv2.medianBlur(view, 21)))
    contrast = np.abs(small - large).max(-1) + 0.02
    rings = np.array([np.quantile(contrast[np.abs(degrees - ring - 0.5) < 1], 0.9) for ring in range(FEET * 3 // 2)])
    return rings[:FEET] / np.median(rings[FEET * 2 // 3 :])


def _feet_radius(contrasts: list[Floats]) -> float:
    """Degrees that a pole's feet cover, or 0. They turn and shift between photos, but most photos have them."""
    usual = np.quantile(contrasts, 0.4, axis=0, method="lower")
    if len(contrasts) < 2 or usual[:3].mean() < FEET_CONTRAST or contrasts[0][:3].mean() < 1.3:
        return 0.0
    return float(np.argmax(np.append(usual, 0) < 1.3))


def _edges(photo: Bytes, rays: Floats = RAYS) -> Floats:
    """Colour gradients [SIZE, SIZE, 6], of about unit length wherever there is a clear edge."""
    view = cv2.GaussianBlur(log_levels(sphere.sample(photo, rays)), (0, 0), 0.8)
    gradients: Array = np.dstack([cv2.Sobel(view, -1, *way, scale=1 / 8) for way in ((1, 0), (0, 1))])
    return gradients / np.sqrt(_agreement(gradients, gradients, 1.2) + 3 * FAINT**2)[..., None]


def _agreement(first: Floats, second: Floats, degrees: float = 0.8) -> Floats:
    return cv2.GaussianBlur(np.einsum("hwc,hwc->hw", first, second), (0, 0), degrees * DEGREE)


def _aligned_edges(photo: Bytes, partners: Sequence[Bytes]) -> list[list[Floats]]:
    """The edges of `photo` and its partners under three hypotheses: as taken, or turned to fit a small or a large rig.

    Stitchers turn each photo to face north, or wherever the user likes.
    """
    own = _edges(photo)
    spectrum, hypotheses = _spectrum(own), [[own], [own], [own]]
    for partner in partners:
        edges = _edges(partner)
        rings = (spectrum.conj() * _spectrum(edges)).sum(2)
        small, large = rings[:, : round(ROOT * DEGREE)].sum(1), rings.sum(1) * np.sqrt(np.arange(len(rings)))
        turns = (np.fft.irfft(each, 4 * TURNS).argmax() * np.pi / (2 * TURNS) for each in (small, large))
        turned = [_edges(partner, sphere.rotate(RAYS, sphere.look(turn))) if turn else edges for turn in turns]
        for hypothesis, each in zip(hypotheses, [edges, *turned], strict=True):
            hypothesis.append(each)
    return hypotheses


def _seen_on_floor(panorama: Panorama, photo: Bytes, partners: list[tuple[Panorama, Bytes]]) -> Floats:
    """[SIZE, SIZE]: how well two source views agree, up to 1, that each of the photo's edges lies on the floor."""
    assert panorama.pose is not None and panorama.height
    pose, height = panorama.pose, panorama.height
    motions = [
        (sphere.relative(pose, each.pose), picture)
        for each, picture in partners
        if each.pose is not None and each.group == panorama.group
    ]
    # From about a camera's height away, the floor under this rig is clear of the source view's own.
    motions.sort(key=lambda motion: abs(float(np.linalg.norm(motion[0][:3, 3])) - 1.2 * height))
    floor = (RAYS * height / (-RAYS @ pose[2, :3]).clip(0.1)[..., None]).astype(np.float32)
    own, slack = _edges(photo), np.ones((round(2 * DEGREE),) * 2, np.uint8)
    seen = [_agreement(own, _edges(picture, sphere.to_world(floor, motion))) for motion, picture in motions[:2]]
    return np.asarray(cv2.dilate(np.min(seen, 0), slack), np.float32) if seen else np.zeros_like(ANGLES)


def _reach(edges: list[Floats], on_floor: Floats) -> Floats:
    """Degrees [TURNS] to the outermost outline under the camera that the first of `edges` shares with the rest."""
    total, count = np.sum(edges, 0), len(edges)
    # The mean over all pairs, so that a dark rig is found on dark ground too if the other photos show it.
    pairs = (_agreement(total, total) - sum(_agreement(each, each) for each in edges)) / (count * (count - 1))
    own = _agreement(edges[0], total - edges[0]) / (count - 1)
    chance = np.quantile(pairs[(ANGLES > 45) & (ANGLES < REACH)], 0.98)
    fixed = (pairs > max(LEAST_AGREEMENT, chance)) & (ANGLES < REACH)
    # A line that the camera follows stays in place too, but source views see it all along its length.
    seen, length = (cv2.GaussianBlur(fixed * each, (0, 0), 5 * DEGREE) for each in (on_floor, np.float32(1)))
    fixed &= seen < 0.8 * length

    gap = np.ones((round(1.5 * DEGREE),) * 2, np.uint8)
    parts = cv2.connectedComponents(cv2.dilate(fixed.view(np.uint8), gap))[1] * fixed
    areas, own_share = np.bincount(parts.ravel()) / DEGREE**2, np.bincount(parts.ravel(), (own - pairs / 3).ravel())
    polar, reach = _unrolled(parts.astype(np.float32), REACH, cv2.INTER_NEAREST), np.zeros(TURNS)
    for part in np.flatnonzero((areas > LEAST_EDGES) & (own_share > 0)):
        outline = polar == part
        if part and (outline[:, : round(ROOT * DEGREE)].any() or outline.any(1).mean() > 0.75):
            reach = np.maximum(reach, (outline * np.arange(1, outline.shape[1] + 1)).max(1) / DEGREE)
    reach *= (reach > 0).mean() > 0.3  # a lone streak is two lines that the turn laid on each other
    return ndimage.grey_closing(reach, TURNS // 12, mode="wrap")  # over gaps in the outline


def _within(reach: Floats) -> Mask:
    """The panorama's pixels [WIDTH/2, WIDTH] within MARGIN of what is `reach` [TURNS] degrees from the nadir."""
    bearings = np.rint(np.arctan2(_ALONG, _ACROSS) * TURNS / (2 * np.pi)).astype(int) % TURNS
    clear = cv2.distanceTransform((np.maximum(reach[bearings], 1) < ANGLES).view(np.uint8), cv2.DIST_L2, 3)
    x, y, z = np.moveaxis(sphere.ray_grid(WIDTH), -1, 0)
    at = np.dstack([x, z]) * (np.degrees(np.arccos(-y)) * DEGREE / np.hypot(x, z))[..., None] + (SIZE - 1) / 2
    return cv2.remap(clear, at.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=SIZE) < MARGIN * DEGREE


def _bearings() -> tuple[Floats, Floats]:
    """Their cosines and sines, [TURNS, 1]."""
    bearings = np.linspace(0, 2 * np.pi, TURNS, endpoint=False, dtype=np.float32)[:, None]
    return np.cos(bearings), np.sin(bearings)


def _unrolled(view: Array, degrees: float, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """`view` in polar coordinates [TURNS, pixels out to `degrees`, ...]."""
    (cos, sin), radii = _bearings(), np.arange(1, degrees * DEGREE, dtype=np.float32)
    return cv2.remap(view, (SIZE - 1) / 2 + cos * radii, (SIZE - 1) / 2 + sin * radii, interpolation)


def _spectrum(edges: Floats) -> Array:
    """The Fourier transform [frequency, radius, 6] around the nadir of the radial and tangential parts of `edges`."""
    across, along = (_unrolled(np.ascontiguousarray(each), 45) for each in np.dsplit(edges, 2))
    cos, sin = np.array(_bearings())[..., None]
    return np.fft.rfft(np.dstack([across * cos + along * sin, along * cos - across * sin]), axis=0)
