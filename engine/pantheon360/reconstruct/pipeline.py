"""Reconstruction, as a list of stages over one state."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pantheon360 import sphere
from pantheon360.cache.model import Link
from pantheon360.events import Reporter
from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.exposure import match_exposures
from pantheon360.reconstruct.ground import NO_FLOOR, WIDTH, height_above_floor, stand
from pantheon360.reconstruct.layout import estimate_layout, level_pose
from pantheon360.reconstruct.layout.furnishing import furnished
from pantheon360.reconstruct.layout.sky import is_blue_overhead
from pantheon360.reconstruct.placing import place_photos
from pantheon360.reconstruct.rig import mask_rigs
from pantheon360.reconstruct.scans import check_conventions, take_scans
from pantheon360.reconstruct.scene import Panorama, poses_of
from pantheon360.reconstruct.stereo.depth import estimate_depth
from pantheon360.reconstruct.stereo.pyramid import FINE
from pantheon360.reconstruct.upright import MOST_TILT, Lines, find_axes, find_camera_axes, find_lines

# Gives some of the panoramas a `proposal`.
Network = Callable[[list[Panorama], Reporter], None]
ONE_SPOT = 1e-6  # metres
GROUP_GAP = 100.0  # metres between the cameras of two groups


@dataclass
class Scene:
    panoramas: list[Panorama]
    camera_height: float  # metres
    report: Reporter
    network: Network | None = None
    stereo: bool = True  # whether photos are matched against each other
    lines: dict[Panorama, Lines] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    given_groups: set[int] = field(default_factory=set)  # whose coordinates are the user's

    @property
    def groups(self) -> dict[int, list[Panorama]]:
        numbers = sorted({each.group for each in self.panoramas})
        return {number: [each for each in self.panoramas if each.group == number] for number in numbers}


def read_scans(scene: Scene) -> None:
    take_scans(scene.panoramas, check_conventions(scene.panoramas, scene.report), scene.stereo)


def survey(scene: Scene) -> None:
    """What each photo tells alone: up, the directions of its walls, and its layout."""

    def one(panorama: Panorama) -> None:
        scene.lines[panorama] = lines = find_lines(panorama.photo, panorama.mask)
        panorama.axes, upright = find_camera_axes(lines, panorama.recorded_up)
        if panorama.pose is not None and not panorama.approximate and _trust_pose(scene, panorama, upright):
            panorama.axes = find_axes(lines, panorama.pose[2, :3], most_tilt=0)[0]
            panorama.axes[:, 2] = panorama.pose[2, :3]
        panorama.layout = estimate_layout(panorama.photo, panorama.mask, lines, panorama.axes)

    in_parallel(one, scene.panoramas, scene.report, "Finding walls")
    # Among rooms, one bright ceiling is more often taken for an overcast sky than a photo is out of doors.
    outdoors = [each for each in scene.panoramas if not each.indoors]
    for each in outdoors if 2 * len(outdoors) < len(scene.panoramas) else []:
        assert each.layout
        if not is_blue_overhead(each.photo, each.layout.up):
            each.layout = each.layout.redone(each.photo, each.mask, outdoors=False)


def _trust_pose(scene: Scene, panorama: Panorama, upright: bool) -> bool:
    """Whether up is the given pose's. Among several photos, the poses' convention has yet to be checked."""
    assert panorama.pose is not None
    plausible = panorama.pose[2, :3] @ panorama.axes[:, 2] > np.cos(np.radians(2) if upright else MOST_TILT)
    return bool(plausible) or len(scene.panoramas) == 1 or not scene.stereo


def propose(scene: Scene) -> None:
    if scene.network:
        scene.network(scene.panoramas, scene.report)


def place(scene: Scene) -> None:
    given, count = [each for each in scene.panoramas if each.pose is not None], len(scene.panoramas)
    if scene.stereo and len(scene.panoramas) > 1:
        scene.panoramas, scene.links = place_photos(scene.panoramas, scene.lines, scene.camera_height, scene.report)
    for panorama in scene.panoramas:
        panorama.height = panorama.height or scene.camera_height
        if panorama.pose is None:
            panorama.pose = level_pose(panorama.axes[:, 2], scene.camera_height)
    if (
        scene.stereo
        and len(scene.groups) == 1
        and not np.ptp(poses_of(scene.panoramas)[:, :3, 3], axis=0).any()
        and count > 1
    ):
        scene.report.warning(
            "The photos were taken from one spot, so there is no parallax to measure distance by. "
            "The layout is estimated instead; move the camera between shots for true depth."
        )
    scene.given_groups = {each.group for each in given}


def reduce_photos(scene: Scene) -> None:
    """Only lines and features need the full working width, and a large tour needs the memory.

    Stereo's last pass reads a photo again, which would lose its fused brackets.
    """
    for each in scene.panoramas:
        if each.photo.shape[1] >= 2 * FINE and not each.brackets:
            each.photo = sphere.resize(each.photo, FINE)


def remove_rigs(scene: Scene) -> None:
    mask_rigs(scene.panoramas)


def measure(scene: Scene) -> None:
    """Stereo where photos stand apart; a photo alone takes its proposal, or else its layout."""
    for number, group in scene.groups.items():
        poses = poses_of(group)
        if all(each.inverse is not None for each in group):
            continue
        if scene.stereo and np.ptp(poses[:, :3, 3], axis=0).max() > ONE_SPOT:
            estimate_depth(group, scene.report)
            if number not in scene.given_groups and not stand(group, scene.camera_height):
                scene.report.warning(NO_FLOOR)
            continue
        for panorama, pose in zip(group, poses, strict=True):
            assert panorama.layout and panorama.height
            if panorama.inverse is not None:
                continue
            weights = panorama.usable(WIDTH).astype(np.float32)
            if panorama.proposal and (floor := height_above_floor(panorama.proposal.inverse, pose, weights)):
                inverse, unit = panorama.proposal.inverse, floor
            else:
                inverse, unit = furnished(panorama.layout, panorama.photo), 1.0
            panorama.inverse = inverse * np.float32(unit / panorama.height)


def complete_scans(scene: Scene) -> None:
    for each in scene.panoramas:
        if each.complete and each.inverse is not None:
            each.repair = each.complete(each.inverse)


def measure_damaged_scans(scene: Scene) -> None:
    if any(each.complete for each in scene.panoramas):
        scene.report.note("The given depth has many holes, which are measured from the photos.")
        for stage in (survey, place, measure, complete_scans):
            stage(scene)


def arrange(scene: Scene) -> None:
    """Set the groups that were solved in a row along +X, clear of each other and of given poses."""
    taken = [each for each in scene.panoramas if each.group in scene.given_groups]
    for number, group in scene.groups.items():
        if number in scene.given_groups:
            continue
        if taken:
            poses, others = poses_of(group), poses_of(taken)
            poses[:, 0, 3] += np.ceil(others[:, 0, 3].max() + GROUP_GAP - poses[:, 0, 3].min())
            poses[:, 1, 3] += others[0, 1, 3].round()
            for panorama, pose in zip(group, poses, strict=True):
                panorama.pose = pose
        taken += group


def expose(scene: Scene) -> None:
    for group in scene.groups.values():
        inverses = [each.inverse for each in group if each.inverse is not None]
        photos, usable = [each.photo for each in group], [each.usable(512) for each in group]
        for panorama, exposure in zip(group, match_exposures(photos, inverses, usable, poses_of(group)), strict=True):
            panorama.exposure = exposure


STAGES: list[Callable[[Scene], None]] = [
    read_scans,
    survey,
    propose,
    place,
    reduce_photos,
    remove_rigs,
    measure,
    complete_scans,
    arrange,
    expose,
]
STAGES_FOR_SCANS = (read_scans, measure_damaged_scans, expose)  # where every photo comes with its pose and depth
