"""Our engine, called from Python. Each function returns seconds."""

from pathlib import Path

import pantheon360 as engine
from pantheon360.choices import ViewKind
from timing.workers.clock import seconds, typical


def scaffold_frame(cache: str, path: str, width: int) -> float:
    from pantheon360.paths.camera_path import read_path
    from pantheon360.render.scaffold import Scaffold

    return typical(Scaffold(engine.load_cache(Path(cache)), width).render, read_path(Path(path)).poses)


def final_frame(cache: str, path: str, view: ViewKind, width: int) -> float:
    from pantheon360.media.camera import ASPECTS, Camera
    from pantheon360.paths.camera_path import read_path
    from pantheon360.render.reproject import Reprojector

    renderer = Reprojector(engine.load_cache(Path(cache)), Camera(view, width, round(width / ASPECTS[view])))
    return typical(renderer.render, read_path(Path(path)).poses)


def crops(photo: str, mode: str) -> float:
    import cv2

    from pantheon360.reconstruct.crops.pointmaps import CROPS

    interpolation = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[mode]
    return typical(lambda panorama: CROPS.cut(panorama, interpolation), [cv2.imread(photo)] * 5)


def video(photos: list[str], frames: int, output: str) -> float:
    def work() -> None:
        capture = engine.Capture(list(map(Path, photos)))
        engine.make_video(capture, engine.PathRequest(frames=frames), engine.Output(Path(output)))

    return seconds(work)


def stabilize(clip: str, output: str) -> float:
    return seconds(lambda: engine.stabilize(Path(clip), Path(output)))


def dataset(clip: str, options: dict[str, int], output: str) -> float:
    return seconds(lambda: engine.make_dataset([Path(clip)], Path(output), engine.Curation(**options)))


def reconstruct(source: str, output: str) -> float:
    return seconds(lambda: engine.make_cache(engine.Capture([Path(source)]), Path(output)))
