"""Reconstruct a scene and score the result."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from pantheon360 import Capture, make_cache, sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import Cache, View
from pantheon360.events import SILENT
from pantheon360.media import images, transforms
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.scene import WORK_WIDTH, Panorama, poses_of
from pantheon360.render.reproject import Reprojector

from ..cross_fade import CrossFade
from . import scores
from .scores import Scores

MOST_LEFT_OUT = 6


def is_generated(folder: Path) -> bool:
    return (folder / "inputs" / "labels").is_dir()


def score_generated(scene: Path, work: Path, given: str = "photos", pictures: bool = True) -> Scores:
    """`given` is what the engine gets: "photos" alone, "poses" too, or "depth" as well."""
    frames = scores.read_frames(scene / "inputs")
    inputs = [scene / "inputs" / name for name in frames]
    height = transforms.read_json(scene / "inputs" / transforms.FILE_NAME)["camera_height"]
    if given != "photos":
        keys = ("file_path", "depth_file_path") if given == "depth" else ("file_path",)
        entries = [
            {key: str((scene / "inputs" / frame[key]).resolve()) for key in keys}
            | {"transform_matrix": frame["transform_matrix"]}
            for frame in frames.values()
        ]
        work.mkdir(parents=True, exist_ok=True)
        inputs, height = [work / transforms.FILE_NAME], None
        transforms.write_transforms(inputs[0], entries)
    cache = make_cache(Capture(inputs, camera_height=height), work / "cache", overwrite=True)
    return score_cache(scene, cache, pictures)


def score_placing(scene: Path) -> Scores:
    """Poses alone, without stereo. `cpu_s` is the processor time for each photo, once its layout is known."""
    true = scores.true_poses(scene)
    photos = {name: images.read_colour(scene / "inputs" / name)[0] for name in true}
    panoramas = [
        Panorama(name, sphere.resize(each, min(each.shape[1], WORK_WIDTH)), None) for name, each in photos.items()
    ]
    height = transforms.read_json(scene / "inputs" / transforms.FILE_NAME)["camera_height"]
    pipeline.survey(state := pipeline.Scene(panoramas, height, SILENT))
    start = time.process_time()
    pipeline.place(state)
    seconds, group = time.process_time() - start, max(state.groups.values(), key=len)
    solved = {each.name: pose for each, pose in zip(group, poses_of(group), strict=True)}
    return scores.score_poses(true, solved) | {"cpu_s": seconds / len(true)}


def score_cache(scene: Path, cache: Cache, pictures: bool = True) -> Scores:
    """A cache that was built from the photos of the generated `scene`."""
    true, group = scores.true_poses(scene), scores.largest_group(cache)
    solved = {view.name: view.pose for view in group}
    row = scores.score_poses(true, solved)
    row |= scores.score_depth(scene, group, row["scale"])
    if not pictures:
        return row
    renderer, fade = Reprojector(cache, group[0].width), CrossFade(cache, group[0].width)
    return row | scores.score_pictures(
        (renderer.render(pose).colour, fade.render(pose), images.read_colour(scene / "truth" / name)[0])
        for name, pose in true_views(scene, group).items()
    )


def true_views(scene: Path, group: list[View]) -> dict[str, Floats]:
    """Their poses in the cache, each relative to its nearest photo, so that slow drift is scored only under poses."""
    true, solved = scores.true_poses(scene), {view.name: view.pose for view in group}
    alignment = scores.pose_errors(true, solved)[2]

    def carried(pose: Floats) -> Floats:
        nearest = min(solved, key=lambda name: np.linalg.norm(true[name][:3, 3] - pose[:3, 3]))
        return solved[nearest] @ np.linalg.inv(alignment(true[nearest])) @ alignment(pose)

    return {name: carried(pose) for name, pose in scores.true_poses(scene, "truth").items()}


def score_photos(folder: Path, work: Path, pictures: bool = True) -> Scores:
    """Any folder of photos. Each of a few is drawn from the others; its pose and their depth come from all of them."""
    cache = make_cache(Capture([folder]), work / "cache", overwrite=True)
    group = scores.largest_group(cache)
    row: Scores = {"photos": len(cache.photos), "placed": len(group)}
    if len(group) < 3 or not pictures:
        return row
    width = min(group[0].width, 2 * scores.COMPARED_WIDTH)

    def triple(number: int) -> tuple[Bytes, Bytes, Bytes]:
        left_out = group[number]
        rest = replace(cache, views=[view for view in group if view is not left_out])
        made, faded = (
            Reprojector(rest, width).render(left_out.pose).colour,
            CrossFade(rest, width).render(left_out.pose),
        )
        return made, faded, left_out.read().photo

    # The first and last photo have neighbours on one side only.
    chosen = np.unique(np.linspace(1, len(group) - 2, MOST_LEFT_OUT).round().astype(int))
    return row | scores.score_pictures(map(triple, chosen))
