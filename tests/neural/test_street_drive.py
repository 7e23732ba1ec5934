"""The quality benchmark's `drive` becomes one continuous video, with and without stand-ins for the networks."""

import numpy as np
import pytest
import tiny
from oracles import Oracle, rough
from PIL import Image

from benchmarks.quality import scores
from benchmarks.quality.scenes import write_scene
from benchmarks.quality.trials import score_cache
from pantheon360 import load_cache, sphere
from pantheon360.diffusion.settings import Settings
from pantheon360.events import SILENT
from pantheon360.paths.camera_path import PathRequest
from pantheon360.paths.resolving import cuts_in, resolve_path
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.pointmaps import CROPS
from pantheon360.reconstruct.inputs import gather_inputs

FRAMES_BETWEEN = 12  # from one photo to the next
WIDTH = 128


def drifting(networks, settings, guides, *rest):
    """A model that repaints its guides, ever brighter along each window."""
    pictures = np.stack([guide.colour for guide in guides])
    return (pictures + np.linspace(0, 25, len(guides))[:, None, None, None]).clip(0, 255).astype(np.uint8)


def brightness(picture):
    """The median level of the road and the houses, which a passing car hardly moves."""
    return np.median(sphere.resize(picture, WIDTH)[WIDTH // 5 : WIDTH * 2 // 5].mean(-1))


def check_drive(command, folder, diffuse, monkeypatch):
    cache = load_cache(folder / "cache")
    count = FRAMES_BETWEEN * (len(cache.photos) - 1) + 1
    path = resolve_path(PathRequest("through", count), cache)
    assert path.blend is None and not cuts_in(path, cache).any()
    photos = np.array([view.pose[:3, 3] for view in cache.photos])
    passes = np.linalg.norm(path.positions - photos[:, None], axis=-1)
    assert passes.min(1).max() < 1.5 and (np.diff(passes.argmin(1)) > 0).all()

    options = ["--path", "through", "--frames", count, "--fps", 10, "--width", WIDTH, "-o", folder / "frames"]
    if diffuse:
        monkeypatch.setattr("pantheon360.diffusion.painter.sample_window", drifting)
        settings = Settings(width=WIDTH, frames=7, anchors=2)
        options += ["--every-frame", "--checkpoint", tiny.write_checkpoint(folder / "model", settings)]
    command("generate", folder / "cache", *options)
    frames = np.array([Image.open(file) for file in sorted((folder / "frames").glob("*.png"))])
    assert len(frames) == count
    changes = np.abs(np.diff(frames.astype(float), axis=0)).mean((1, 2, 3))
    steps = np.abs(np.diff(list(map(brightness, frames))))
    jumps = np.abs(np.diff([brightness(view.read().photo) for view in cache.photos]))
    print(
        f"worst change {changes.max() / np.median(changes):.2f} medians; {steps.max():.1f} of {jumps.max():.1f} levels"
    )
    assert changes.max() < 2 * np.median(changes)
    assert steps.max() < 0.5 * jumps.max()


@pytest.fixture(scope="module")
def short_drive(tmp_path_factory):
    """Its middle photo is much darker, since three photos may happen to be exposed alike."""
    scene = write_scene(tmp_path_factory.mktemp("drive"), "drive", 1, width=256, size=3, views=0)
    Image.open(scene / "inputs/01.jpg").point(lambda level: 0.8 * level).save(scene / "inputs/01.jpg")
    return scene


@pytest.mark.parametrize("diffuse", [False, True])
def test_a_short_drive_with_known_geometry_is_continuous(short_drive, tmp_path, command, monkeypatch, diffuse):
    command("reconstruct", short_drive / "inputs/transforms.json", "-o", tmp_path / "cache")
    check_drive(command, tmp_path, diffuse, monkeypatch)


@pytest.mark.parametrize("neural", [False, True])
def test_ten_panoramas_become_one_drive(full_size, tmp_path, command, models_folder, monkeypatch, neural):
    scene = write_scene(tmp_path / "scene", "drive", 1, width=1024)
    truth = scene / "inputs/transforms.json"
    if neural:
        crops = Crops(128, CROPS.rings)
        oracle = Oracle(rough(gather_inputs([truth], SILENT).photos), crops)
        tiny.install_pi3(models_folder, monkeypatch, crops, oracle.point_maps)
    photos = [scene / "inputs" / name for name in scores.read_frames(scene / "inputs")]
    done = command("reconstruct", *photos, "-o", tmp_path / "cache")
    assert done["reconstructor"] == ("pi3" if neural else "stereo")
    row = score_cache(scene, load_cache(tmp_path / "cache"))
    print({name: round(float(value), 2) for name, value in row.items()})
    check_drive(command, tmp_path, neural, monkeypatch)
    assert row["placed"] == 10 and row["worst_m"] < 1 and row["psnr"] > row["fade_psnr"] + 2
