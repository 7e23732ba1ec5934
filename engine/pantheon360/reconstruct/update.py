"""Building again after a few photos changed. The rest are settled: they bring their pose and depth from a cache."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.cache.store import is_cache
from pantheon360.events import Reporter
from pantheon360.media import transforms
from pantheon360.reconstruct.alike import most_alike
from pantheon360.reconstruct.pipeline import STAGES, Scene, arrange, measure, place, survey
from pantheon360.reconstruct.scene import Panorama, poses_of

PLACED_BY, MEASURED_BY = 4, 3  # the nearest or most alike settled photos that help with each changed one

Stage = Callable[[Scene], None]


def find_settled(inputs: Sequence[Path]) -> set[int]:
    """The numbers of the frames, in a transforms.json among `inputs`, that have a cache's own depth and pose."""
    manifest = inputs[0] / transforms.FILE_NAME if inputs[0].is_dir() else inputs[0]
    if manifest.suffix.lower() != ".json" or not manifest.is_file():
        return set()
    given, stored, settled = _photo_set(manifest), cache(_poses_by_depth), set()
    for number, frame in enumerate(given.frames):
        if frame.depth_file_path and frame.pose is not None and not frame.approximate:
            depth = (manifest.parent / frame.depth_file_path.replace("\\", "/")).resolve()
            pose = stored(depth.parent.parent).get(depth)
            if pose is not None and np.allclose(pose, frame.pose, rtol=0, atol=1e-6):
                settled.add(number)
    return settled if given.depth_unit_scale_factor in (None, 1) else set()


def _photo_set(manifest: Path) -> transforms.PhotoSet:
    return transforms.parse(manifest, transforms.read_json(manifest), transforms.PhotoSet)


def _poses_by_depth(folder: Path) -> dict[Path, Floats | None]:
    frames = _photo_set(folder / transforms.FILE_NAME).frames if is_cache(folder) else []
    return {(folder / frame.depth_file_path).resolve(): frame.pose for frame in frames if frame.depth_file_path}


def stages_for_update(panoramas: list[Panorama], settled: Collection[Panorama]) -> list[Stage]:
    """`STAGES`, during which the settled photos that are far from every change leave the scene."""
    resting: set[Panorama] = set()

    def narrow(nearest: int, scene: Scene) -> None:
        changed = [each for each in scene.panoramas if each not in settled]
        others = [each for each in scene.panoramas if each in settled]
        posed = [each for each in changed if each.pose is not None]
        gaps = np.linalg.norm(poses_of(posed).reshape(-1, 1, 4, 4)[..., :3, 3] - poses_of(others)[:, :3, 3], axis=2)
        near = {others[number] for number in np.argsort(gaps, axis=1)[:, :nearest].flat}
        alike = most_alike([each for each in changed if each.pose is None], others, PLACED_BY, scene.report)
        resting.update(set(others) - near.union(alike, *(each.linked for each in changed)))
        scene.panoramas = [each for each in scene.panoramas if each not in resting]

    def widen(scene: Scene) -> None:
        present = resting.union(scene.panoramas)
        scene.panoramas = [each for each in panoramas if each in present]
        resting.clear()

    def place_or_search_on(scene: Scene) -> None:
        """If the most alike leave a doubt about a new photo, it is looked for among all."""
        if not resting or all(each.pose is not None for each in scene.panoramas):
            return place(scene)
        if not _placed_without_doubt(scene, settled):
            survey(replace(scene, panoramas=[each for each in panoramas if each in resting]))
            widen(scene)
            place(scene)

    def keep_settled(scene: Scene) -> None:
        for each in settled:
            each.tripod = None  # their masks hold it already
        scene.given_groups |= {each.group for each in settled}

    instead: dict[Stage, list[Stage]] = {
        survey: [partial(narrow, PLACED_BY), survey],
        place: [place_or_search_on],
        measure: [partial(narrow, MEASURED_BY), measure],
        arrange: [widen, keep_settled, arrange],
    }
    return [each for stage in STAGES for each in instead.get(stage, [stage])]


class _Trial(Reporter):
    """Shows progress, and holds messages back."""

    def __init__(self, report: Reporter) -> None:
        self._report, self.warned = report, False
        self.notes: list[str] = []

    def progress(self, stage: str, done: int, total: int) -> None:
        self._report.progress(stage, done, total)

    def note(self, message: str) -> None:
        self.notes.append(message)

    def warning(self, message: str) -> None:
        self.warned = True


def _placed_without_doubt(scene: Scene, settled: Collection[Panorama]) -> bool:
    """If not, the scene and its photos stay as they were."""
    before = {each: vars(each) | {"linked": set(each.linked)} for each in scene.panoramas}
    place(trial := replace(scene, report=(held := _Trial(scene.report))))
    # Among a few look-alikes, one false pair could make the settled poses seem to be in another convention.
    if held.warned or any(each.pose is not before[each]["pose"] for each in before if each in settled):
        for panorama, fields in before.items():
            vars(panorama).update(fields)
        return False
    vars(scene).update(vars(trial), report=scene.report)
    for message in held.notes:
        scene.report.note(message)
    return True
