import json

import numpy as np
import pytest
import tiny
import torch
from oracles import Oracle, median_error
from safetensors.torch import save_file
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

import synthetic
from pantheon360 import load_cache
from pantheon360.errors import UserError
from pantheon360.neural import device
from pantheon360.neural.device import Device
from pantheon360.reconstruct import monocular
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.neural_choice import best_neural
from pantheon360.reconstruct.pi3 import Pi3, memory, reconstructor
from pantheon360.reconstruct.pi3.model import renamed


@pytest.fixture
def small_pi3():
    torch.manual_seed(0)
    return Pi3(width=64, encoder_depth=1, depth=2, branch_depth=1).eval().requires_grad_(False)


def test_pi3_has_exactly_the_tensors_of_the_authors_checkpoint(outside_data):
    shapes = json.loads((outside_data / "facts/pi3_state_dict.json").read_text())
    with torch.device("meta"):
        theirs, ours = renamed({name: torch.empty(shape) for name, shape in shapes.items()}), Pi3().state_dict()
    assert {name: each.shape for name, each in theirs.items()} == {name: each.shape for name, each in ours.items()}


def test_pi3_treats_views_alike_lets_them_see_each_other_and_keeps_scenes_apart(small_pi3):
    images = torch.rand(2, 3, 3, 28, 42, generator=torch.Generator().manual_seed(0))
    outputs, shuffled = small_pi3(images), small_pi3(images[:1, [2, 0, 1]])
    for name, values in outputs.items():
        assert torch.allclose(values[:1, [2, 0, 1]], shuffled[name], atol=1e-4)
    assert not torch.allclose(outputs["conf"][:1, :2], small_pi3(images[:1, :2])["conf"], atol=1e-4)
    assert outputs["points"].shape == (2, 3, 28, 42, 3) and (outputs["local_points"][..., 2] > 0).all()
    assert torch.allclose(torch.det(outputs["camera_poses"]), torch.ones(2, 3), atol=1e-5)


def test_pi3_gets_rgb_between_0_and_1_and_each_panorama_gets_its_own_maps(small_pi3):
    crops = np.random.default_rng(0).integers(0, 256, (2, 3, 28, 28, 3), np.uint8)
    expected = small_pi3(torch.tensor(crops.reshape(1, 6, 28, 28, 3).transpose(0, 1, 4, 2, 3) / 255).float())
    second = reconstructor.predict(small_pi3, tiny.CPU, crops)[1]
    assert second.points == pytest.approx(expected["local_points"][0, 3:].numpy(), abs=1e-4)
    assert second.poses == pytest.approx(expected["camera_poses"][0, 3:].numpy(), abs=1e-4)
    small_pi3.register_token.fill_(torch.nan)
    with pytest.raises(UserError, match="Pi3 returned values that are not numbers"):
        reconstructor.predict(small_pi3, tiny.CPU, crops)


def test_weights_that_are_not_pi3s_are_refused(tmp_path):
    save_file({"encoder.cls_token": torch.zeros(1, 1, 1024)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=r"model\.safetensors: cannot be read as Pi3's weights"):
        Pi3.from_pretrained(str(tmp_path))


def test_groups_are_as_large_as_memory_allows():
    sizes = [memory.group_size(Device("cuda", "GPU", size * 10**9), 30) for size in (7, 9, 80)]
    assert sizes == [2, 4, 6]
    with pytest.raises(UserError, match="Pi3 needs about"):
        memory.group_size(Device("cuda", "GPU", 6 * 10**9), 30)


def test_the_pi3_command_states_the_licence_and_saves_the_fused_depth(tmp_path, command, models_folder, monkeypatch):
    synthetic.write_room(tmp_path, synthetic.POSES[:1], depth=False)
    arguments = "reconstruct", tmp_path / "00.png", "--reconstructor", "pi3", "-o", tmp_path / "cache"
    assert "models download pi3" in command(*arguments, code=1)["message"]
    (models_folder / "pi3").mkdir(parents=True)
    (models_folder / "pi3/model.safetensors").touch()
    views, crops = synthetic.room_cache().views[:1], Crops(70, reconstructor.CROPS.rings)
    monkeypatch.setattr(reconstructor, "CROPS", crops)
    monkeypatch.setattr(reconstructor, "find_device", lambda: tiny.CPU)
    monkeypatch.setattr(Pi3, "from_pretrained", lambda folder: torch.nn.Identity())
    monkeypatch.setattr(reconstructor, "predict", lambda _, __, cut: Oracle(views, crops).point_maps(cut))
    done = command(*arguments)
    assert any("non-commercial" in event.get("message", "") for event in done["events"])
    assert median_error(1 / load_cache(tmp_path / "cache").views[0].read().distance, views[0].read().distance) < 0.02


def test_auto_takes_depth_anything_from_its_folder_and_feeds_it_normalised_crops(
    tmp_path, command, models_folder, monkeypatch
):
    backbone = Dinov2Config(
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = DepthAnythingConfig(
        backbone_config=backbone, reassemble_hidden_size=32, neck_hidden_sizes=[8] * 4, fusion_hidden_size=8
    )
    model = DepthAnythingForDepthEstimation(config)
    model.head.conv3.bias.data.fill_(1)
    model.save_pretrained(models_folder / "monocular")
    monkeypatch.setattr(monocular, "CROPS", Crops(56, monocular.CROPS.rings))
    synthetic.write_room(tmp_path, synthetic.POSES[:1], depth=False)
    assert command("reconstruct", tmp_path / "00.png", "-o", tmp_path / "cache")["reconstructor"] == "monocular"
    assert (load_cache(tmp_path / "cache").views[0].read().distance > 0).all()
    inputs = []
    model.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    with torch.no_grad():
        monocular.predict(model, tiny.CPU, np.full((1, 28, 28, 3), (255, 0, 51), np.uint8))
    assert inputs[0][0, :, 0, 0].tolist() == pytest.approx([0.515 / 0.229, -0.456 / 0.224, -0.206 / 0.225])


@pytest.mark.parametrize(
    ("photos", "kind", "gigabytes", "chosen"),
    [(3, "cuda", 12, "pi3"), (1, "cuda", 12, "monocular"), (3, "cuda", 4, "monocular"), (3, "cpu", 64, "monocular")],
)
def test_auto_takes_pi3_only_for_several_photos_on_a_gpu_that_fits(
    models_folder, monkeypatch, heard, photos, kind, gigabytes, chosen
):
    for name in ("pi3/model.safetensors", "monocular/model.safetensors", "monocular/config.json"):
        (models_folder / name).parent.mkdir(parents=True, exist_ok=True)
        (models_folder / name).touch()
    monkeypatch.setattr(device, "find_device", lambda: Device(kind, "Device", gigabytes * 10**9))
    assert best_neural(photos, heard) == chosen
