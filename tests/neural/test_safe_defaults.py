"""With Pi3's weights and a GPU, `auto` does no worse than without them."""

import numpy as np
import pytest
import torch
from oracles import Oracle, rough
from PIL import Image
from tiny import install_pi3

import synthetic
from pantheon360 import load_cache, sphere
from pantheon360.evaluation.metrics import sphere_psnr
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.pointmaps import CROPS
from pantheon360.render.reproject import Reprojector

SMALL_CROPS = Crops(96, CROPS.rings)


def psnr_between_photos(folder, poses, width):
    cache = load_cache(folder)
    first, last = cache.photos[0].pose, cache.photos[-1].pose
    scale = np.linalg.norm(last[:3, 3] - first[:3, 3]) / np.linalg.norm(poses[-1][:3, 3] - poses[0][:3, 3])
    renderer, scores = Reprojector(cache, width), []
    for x in (-0.6, 0.0, 0.6):
        true = synthetic.pose_at(x, 0.1)
        offset = np.linalg.inv(poses[0]) @ true
        offset[:3, 3] *= scale
        scores.append(sphere_psnr(renderer.render(first @ offset).colour, synthetic.render(true, width).photo))
    return np.mean(scores)


def test_poses_that_are_a_degree_and_five_percent_off_cost_nothing(tmp_path, command, models_folder, monkeypatch):
    poses, width = synthetic.POSES[::2], 512
    synthetic.write_room(tmp_path, poses, width, depth=False)
    reconstruct = "reconstruct", tmp_path / "00.png", tmp_path / "01.png", "-o"
    assert command(*reconstruct, tmp_path / "plain")["reconstructor"] == "stereo"
    oracle = Oracle(rough(synthetic.room_cache(poses, width).views), SMALL_CROPS)
    install_pi3(models_folder, monkeypatch, SMALL_CROPS, oracle.point_maps)
    assert command(*reconstruct, tmp_path / "neural")["reconstructor"] == "pi3"
    plain, neural = (psnr_between_photos(tmp_path / name, poses, width) for name in ("plain", "neural"))
    print(f"{neural:.2f} dB with the stand-in, and {plain:.2f} without")
    assert plain > 28 and neural > plain - 0.3


@pytest.mark.parametrize("failure", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUDA error")])
def test_auto_goes_on_without_a_network_that_fails(tmp_path, command, models_folder, monkeypatch, failure):
    def fail(crops):
        raise failure

    install_pi3(models_folder, monkeypatch, SMALL_CROPS, fail)
    monkeypatch.setattr("pantheon360.reconstruct.build.best_neural", lambda *_: "pi3")  # one photo is quicker
    synthetic.write_room(tmp_path, synthetic.POSES[:1], depth=False)
    done = command("reconstruct", tmp_path / "00.png", "-o", tmp_path / "cache")
    assert done["reconstructor"] == "layout"
    assert any("Going on without pi3" in event.get("message", "") for event in done["events"])


def test_the_network_is_not_shown_what_is_masked_nor_believed_there(tmp_path, command, models_folder, monkeypatch):
    (view,) = synthetic.room_cache(synthetic.POSES[:1], pillar=False).views
    oracle, shown = Oracle([view], SMALL_CROPS), []
    hidden = np.zeros((128, 256), bool)
    hidden[55:85, 110:140] = True

    def network(crops):
        shown.append(crops)
        (maps,) = oracle.point_maps(crops)
        maps.points[SMALL_CROPS.cut(sphere.erode(hidden, 2).view(np.uint8)) > 0] /= 3
        return [maps]

    install_pi3(models_folder, monkeypatch, SMALL_CROPS, network)
    photo = np.where(hidden[..., None], np.uint8([255, 0, 255]), view.read().photo)
    Image.fromarray(np.dstack([photo, ~hidden * np.uint8(255)])).save(tmp_path / "photo.png")
    command("reconstruct", tmp_path / "photo.png", "--reconstructor", "pi3", "-o", tmp_path / "cache")
    assert not (np.abs(shown[0].astype(int) - [255, 0, 255]).max(-1) < 30).any()
    distance = sphere.resize(load_cache(tmp_path / "cache").views[0].read().distance, 256)
    assert np.median((distance / view.read().distance)[hidden]) == pytest.approx(1, abs=0.15)
