"""The ways without a network to turn a cache and a path into frames."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.media.camera import Camera
from pantheon360.paths.camera_path import CameraPath
from pantheon360.render.frame import Frame, dissolve

if TYPE_CHECKING:
    from pantheon360.render.renderer import Renderer

FORESIGHT = (0, 1, 2, 4, 8, 16, 32, 50)  # frames ahead whose photos are read while one is drawn

# Changes the picture of one pose before a dissolve mixes it. It gets the frame's index, and True for a second pose.
Retouch = Callable[[Frame, int, bool], Frame]
# Each frame's arrays are its own: other threads write them out.
Generator = Callable[[Cache, CameraPath, Camera, Retouch], Iterator[Frame]]


def untouched(frame: Frame, _: int, __: bool) -> Frame:
    return frame


def reproject(
    cache: Cache, path: CameraPath | Floats, camera: Camera | int, retouch: Retouch = untouched
) -> Iterator[Frame]:
    from pantheon360.render.reproject import Reprojector

    yield from _along(CameraPath.of(path), Reprojector(cache, camera), retouch)


def scaffold(
    cache: Cache, path: CameraPath | Floats, camera: Camera | int, retouch: Retouch = untouched
) -> Iterator[Frame]:
    from pantheon360.render.scaffold import Scaffold

    yield from _along(CameraPath.of(path), Scaffold(cache, camera), retouch)


def _along(path: CameraPath, renderer: "Renderer", retouch: Retouch) -> Iterator[Frame]:
    def shots(number: int) -> list[tuple[Floats, Camera]]:
        return [(pose, path.camera_at(number, renderer.camera).mono) for pose, _ in path.weighted_poses(number)]

    for number in range(len(path)):
        camera, weighted = path.camera_at(number, renderer.camera), path.weighted_poses(number)
        blend = 0.0 if path.blend is None else float(path.blend[number])
        if len(weighted) > 1:
            renderer.warper.load(shots(number))
        frames = [
            retouch(renderer.render(pose, camera), number, bool(index) or blend == 1)
            for index, (pose, _) in enumerate(weighted)
        ]
        yield frames[0] if len(frames) == 1 else dissolve(frames[0], frames[1], blend)
        coming = sorted({min(number + 1 + step, len(path) - 1) for step in FORESIGHT})
        renderer.warper.expect([shot for each in coming for shot in shots(each)])
