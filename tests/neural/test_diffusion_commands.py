import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import synthetic
from pantheon360 import load_cache
from pantheon360.cache.store import save_cache
from pantheon360.diffusion import painter
from pantheon360.diffusion.approximations import SHORTCUTS
from pantheon360.diffusion.budget import Budget, Sizes, fit
from pantheon360.diffusion.checkpoint import open_checkpoint, write_settings
from pantheon360.diffusion.networks import load_networks
from pantheon360.diffusion.settings import ARGUS, STOCK, Settings
from pantheon360.errors import UserError
from pantheon360.media.transforms import frame_entry, write_transforms
from pantheon360.neural import device
from pantheon360.neural.device import Device

WEIGHTS = "unet/diffusion_pytorch_model.safetensors"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny.write_checkpoint(tmp_path_factory.mktemp("tiny"), tiny.SETTINGS.model_copy(update={"guidance": (1, 1)}))


@pytest.fixture
def shot(tmp_path):
    """The start of a command that renders seven frames, in two windows, from a cache of one photo."""
    save_cache(synthetic.room_cache([synthetic.pose_at(0.5, 0.6)], 128), tmp_path / "cache")
    poses = [synthetic.pose_at(x, 0.6) for x in np.linspace(0.5, 1.3, 7)]
    write_transforms(tmp_path / "path.json", [frame_entry(pose) for pose in poses])
    return "generate", tmp_path / "cache", "--path", tmp_path / "path.json", "--fps", 5


def frames(folder):
    return np.array([Image.open(file) for file in sorted(folder.glob("*.png"))])


def messages(done):
    return " ".join(event.get("message", "") for event in done["events"])


def test_key_views_join_the_cache_are_reused_and_can_be_discarded(tmp_path, command, checkpoint, shot):
    command(*shot, "-o", tmp_path / "plain")
    first = command(*shot, "--checkpoint", checkpoint, "-o", tmp_path / "first")
    events = [event.get("stage") or event.get("message", "") for event in first["events"]]
    assert next(i for i, each in enumerate(events) if "Expect about" in each) < events.index("Loading the model")
    assert first["width"] == 128 and not np.array_equal(frames(tmp_path / "first"), frames(tmp_path / "plain"))
    second = command(*shot, "--checkpoint", checkpoint, "--seed", 5, "-o", tmp_path / "second")
    assert "Loading the model" not in [event.get("stage") for event in second["events"]]
    assert np.array_equal(frames(tmp_path / "first"), frames(tmp_path / "second"))
    invented = len(load_cache(shot[1]).views) - 1
    assert command("discard", shot[1])["discarded"] == invented > 0
    command(*shot, "-o", tmp_path / "after")
    assert np.array_equal(frames(tmp_path / "after"), frames(tmp_path / "plain"))
    assert len(list((shot[1] / "photos").iterdir())) == 1


def test_what_is_erased_for_a_shot_is_not_saved_with_the_inventions(tmp_path, command, checkpoint, shot):
    points = synthetic.cast(synthetic.pose_at(0.5, 0.6), 128)[1].reshape(-1, 3)
    np.savez(tmp_path / "erase.npz", deleted=points[points[:, 0] < -2], kept=points[points[:, 0] >= -2])
    command(*shot, "--checkpoint", checkpoint, "--erase", tmp_path / "erase.npz", "-o", tmp_path / "out")
    photo, *invented = load_cache(shot[1]).views
    assert invented and photo.read().mask is None


def test_every_frame_is_seeded_and_goes_on_after_running_out_of_memory(
    tmp_path, command, checkpoint, shot, monkeypatch
):
    every_frame = *shot, "--checkpoint", checkpoint, "--every-frame"
    assert command(*every_frame, "-o", tmp_path / "whole")["width"] == 64
    command(*every_frame, "--seed", 1, "-o", tmp_path / "other")
    sample, calls = painter.sample_window, []

    def failing_once(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return sample(*arguments)

    monkeypatch.setattr(painter, "sample_window", failing_once)
    assert "ran out of memory" in command(*every_frame, "-o", tmp_path / "resumed", code=1)["message"]
    command(*every_frame, "-o", tmp_path / "resumed")
    whole = frames(tmp_path / "whole")
    assert len(calls) == 3 and len(whole) == 7
    assert np.array_equal(frames(tmp_path / "resumed"), whole) and not np.array_equal(frames(tmp_path / "other"), whole)
    assert not list(tmp_path.glob(".*windows")) and len(load_cache(shot[1]).views) == 1


def test_the_sampling_reaches_the_sampler_and_windows_of_another_are_not_continued(
    tmp_path, command, checkpoint, shot, monkeypatch
):
    asked, every_frame = [], (*shot, "--checkpoint", checkpoint, "--every-frame", "-o", tmp_path / "out.mp4")

    def failing_second(networks, settings, guides, *rest):
        asked.append(rest[-1])
        if len(asked) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return np.stack([guide.colour for guide in guides])

    monkeypatch.setattr(painter, "sample_window", failing_second)
    command(*every_frame, "--sampling", "draft", code=1)
    command(*every_frame, "--overwrite")
    assert asked == [SHORTCUTS[name] for name in ("draft", "draft", "default", "default")]


def test_a_machine_that_cannot_compile_is_told_so(tmp_path, command, checkpoint, shot, monkeypatch):
    def fail(function):
        raise RuntimeError("No working C++ compiler found\nMore.")

    monkeypatch.setattr(torch, "compile", fail)
    done = command(*shot, "--checkpoint", checkpoint, "--compile", "-o", tmp_path / "out", code=1)
    assert "(No working C++ compiler found). Leave out --compile" in done["message"]


def test_a_scaffold_folder_conditions_the_model(tmp_path, command, checkpoint, shot, monkeypatch):
    command("scaffold", *shot[1:], "-o", tmp_path / "scaffold")
    Image.new("RGB", (128, 64), (30, 200, 60)).save(tmp_path / "scaffold/00002.png")
    (tmp_path / "scaffold/masks/00002.png").unlink()
    monkeypatch.setattr(painter, "sample_window", lambda _, __, guides, *rest: np.stack([g.colour for g in guides]))
    options = "--checkpoint", checkpoint, "--scaffold", tmp_path / "scaffold", "--width", 128
    command(*shot, *options, "-o", tmp_path / "out")
    assert [(frame == (30, 200, 60)).all() for frame in frames(tmp_path / "out")] == [i == 2 for i in range(7)]


@pytest.mark.parametrize("mode", [(), ("--every-frame",)])
def test_video_diffuses_without_a_cache_folder(tmp_path, command, checkpoint, mode):
    manifest = synthetic.write_room(tmp_path / "in", [synthetic.pose_at(0.5, 0.6)], 64)
    write_transforms(tmp_path / "path.json", [frame_entry(synthetic.pose_at(x, 0.6)) for x in (0.5, 0.7, 0.9)])
    options = "--path", tmp_path / "path.json", "--checkpoint", checkpoint, *mode
    done = command("video", manifest, *options, "-o", tmp_path / "out.mp4")
    assert len(done["unseen"]) == 3 and "Denoising" in [event.get("stage") for event in done["events"]]


@pytest.mark.parametrize("view", ["flat", "stereo", "vr180"])
def test_both_modes_paint_any_view(tmp_path, command, checkpoint, shot, monkeypatch, view):
    monkeypatch.setattr(
        painter, "sample_window", lambda _, __, guides, *rest: 255 - np.stack([g.colour for g in guides])
    )
    shot = *shot, "--view", view, "--width", 128
    command(*shot, "-o", tmp_path / "plain")
    command(*shot, "--checkpoint", checkpoint, "--every-frame", "-o", tmp_path / "every")
    command(*shot, "--checkpoint", checkpoint, "-o", tmp_path / "keys")
    plain, every, keys = (frames(tmp_path / name).astype(int) for name in ("plain", "every", "keys"))
    assert plain.shape == every.shape == keys.shape
    assert np.corrcoef(plain[3, ..., 1].ravel(), every[3, ..., 1].ravel())[0, 1] < -0.5
    assert np.abs(keys[0] - plain[0]).max() <= 1 and 0 < (np.abs(keys[-1] - plain[-1]) > 20).mean() < 0.5


def test_auto_diffuses_only_with_weights_and_a_gpu(tmp_path, command, checkpoint, shot, models_folder, monkeypatch):
    refused = command(*shot, "--generator", "diffusion", "-o", tmp_path / "a", code=1)
    assert "pantheon360 models download svd" in refused["message"]
    shutil.copytree(checkpoint, models_folder / "pantheon360")
    monkeypatch.setattr(painter, "find_device", lambda: tiny.CPU)
    assert "without a GPU" in messages(command(*shot, "-o", tmp_path / "b"))
    monkeypatch.setattr(painter, "find_device", lambda: Device("cuda", "Small GPU", 1000))
    assert "Not using diffusion. Diffusion needs about" in messages(command(*shot, "-o", tmp_path / "c"))
    monkeypatch.setattr(painter, "find_device", lambda: Device("cuda", "Large GPU", 10**10))
    asked = []
    monkeypatch.setattr(painter.Painter, "invent", lambda self, cache, *rest: asked.append(self) or cache)
    command(*shot, "--draft", "-o", tmp_path / "d")
    assert not asked
    command(*shot, "--steps", 7, "-o", tmp_path / "e")
    assert asked[0].settings.steps == 7


def test_auto_leaves_stock_models_alone_and_survives_a_failing_one(
    tmp_path, command, checkpoint, shot, models_folder, monkeypatch
):
    def fail(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    command(*shot, "-o", tmp_path / "plain")
    monkeypatch.setattr(painter, "find_device", lambda: Device("cuda", "Large GPU", 10**10))
    monkeypatch.setattr(Device, "speed", lambda self: 1e12)
    monkeypatch.setattr(painter, "sample_window", fail)
    tiny.write_checkpoint(models_folder / "svd", None, variant="fp16")
    tiny.write_checkpoint(models_folder / "argus", None)
    assert "iffus" not in messages(command(*shot, "-o", tmp_path / "stock"))
    shutil.copytree(checkpoint, models_folder / "pantheon360")
    assert "Going on without diffusion. The Large GPU ran out" in messages(command(*shot, "-o", tmp_path / "failed"))
    assert np.array_equal(frames(tmp_path / "failed"), frames(tmp_path / "plain"))
    assert "ran out" in command(*shot, "--checkpoint-kind", "single", "-o", tmp_path / "named", code=1)["message"]
    (models_folder / "pantheon360/pantheon360.json").unlink()
    assert "any of four models" in messages(command(*shot, "-o", tmp_path / "unknown"))


def test_each_kind_of_checkpoint_is_found_with_its_settings(tmp_path, models_folder):
    tiny.write_checkpoint(models_folder / "svd", None, variant="fp16")
    assert open_checkpoint().settings == STOCK
    argus = tiny.write_checkpoint(models_folder / "argus", None, ["unet"])
    with pytest.raises(UserError, match="models download svd-parts"):
        open_checkpoint()
    tiny.write_checkpoint(models_folder / "svd-parts", None, ["vae", "image_encoder"], variant="fp16")
    found = open_checkpoint()
    assert found == open_checkpoint(argus) and found.settings == ARGUS
    loaded = load_networks(found, tiny.CPU, Budget())
    assert torch.equal(loaded.vae.quant_conv.weight, tiny.make_networks()["vae"].quant_conv.weight)
    with pytest.raises(UserError, match="there is no dual checkpoint"):
        open_checkpoint(None, "dual")
    trained = Settings(anchors=2, width=512)
    shutil.copytree(argus, models_folder / "pantheon360")
    with pytest.raises(UserError, match="any of four models"):  # and not Argus in its place
        open_checkpoint()
    write_settings(models_folder / "pantheon360", trained)
    assert open_checkpoint().settings == open_checkpoint(None, "dual").settings == trained
    assert open_checkpoint(None, "svd").settings == STOCK
    with pytest.raises(UserError, match="describes a dual-anchor checkpoint"):
        open_checkpoint(None, "single")
    bare = shutil.copytree(argus, tmp_path / "bare")
    with pytest.raises(UserError, match="any of four models"):
        open_checkpoint(bare)
    for kind, settings in {"single": Settings(), "dual": Settings(anchors=2), "argus": ARGUS, "svd": STOCK}.items():
        assert open_checkpoint(bare, kind).settings == settings


def test_one_job_uses_the_dual_model_between_photos_and_the_single_one_beyond(tmp_path, command, monkeypatch):
    both = tmp_path / "both"
    tiny.write_checkpoint(both / "single")
    tiny.write_checkpoint(both / "dual", tiny.SETTINGS.model_copy(update={"anchors": 2}))
    poses = [synthetic.pose_at(x, 0) for x in np.linspace(0, 1.2, 7)]
    save_cache(synthetic.room_cache(poses[:4:3], 64), tmp_path / "cache")
    write_transforms(tmp_path / "path.json", list(map(frame_entry, poses)))
    ran = []

    def recording(networks, settings, guides, ends_on_anchor, *rest):
        ran.append((Path(networks.unet.config._name_or_path).parent.name, settings.anchors, settings.guidance))
        return np.stack([guide.colour for guide in guides])

    monkeypatch.setattr(painter, "sample_window", recording)
    shot = "generate", tmp_path / "cache", "--path", tmp_path / "path.json", "--fps", 5, "--every-frame"
    command(*shot, "--checkpoint", both, "--guidance", 2, "-o", tmp_path / "a")
    assert ran == [("dual", 2, (2, 2)), ("single", 1, (2, 2))]
    command(*shot, "--checkpoint", both, "--checkpoint-kind", "single", "-o", tmp_path / "b")
    assert ran[2:] == [("single", 1, (5, 5))] * 2
    assert "between 1 (none)" in command(*shot, "--guidance", "nan", "-o", tmp_path / "c", code=1)["message"]
    write_settings(both / "dual", Settings(anchors=2))
    assert "cannot use both" in command(*shot, "--checkpoint", both, "-o", tmp_path / "c", code=1)["message"]


def test_free_memory_is_read_after_torch_gives_its_cached_blocks_back(monkeypatch):
    free = [10**9]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    monkeypatch.setattr(device, "_run_a_kernel", lambda: None)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: free.append(9 * 10**9))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free[-1], 10**10))
    assert device.find_device().free == 9 * 10**9


def drop_a_tensor(folder):
    save_file({k: v.clone() for k, v in load_file(folder / WEIGHTS).items() if k != "conv_out.bias"}, folder / WEIGHTS)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / WEIGHTS).rename((folder / WEIGHTS).with_suffix(".bin")), "holds no .safetensors"),
        (lambda folder: (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:90000]), WEIGHTS[5:]),
        (drop_a_tensor, "conv_out.bias"),
        (lambda folder: (folder / "vae/config.json").unlink(), "config.json: there is no such file"),
        (lambda folder: (folder / "pantheon360.json").write_text(json.dumps({"width": 100})), "json: width"),
        (lambda folder: shutil.rmtree(folder / "unet"), "is not a checkpoint"),
    ],
)
def test_a_damaged_checkpoint_gives_one_message(tmp_path, command, checkpoint, shot, damage, message):
    damage(shutil.copytree(checkpoint, tmp_path / "damaged"))
    assert message in command(*shot, "--checkpoint", tmp_path / "damaged", "-o", tmp_path / "out", code=1)["message"]


def test_the_budget_follows_free_memory():
    def on(gigabytes, kind="cuda"):
        return fit(Sizes(), Settings(), Device(kind, "GPU", int(gigabytes * 1e9)))

    assert on(40) == Budget()
    assert on(11.5).offload and on(11.5).decode_chunk >= 5
    assert on(7).offload and on(7).decode_chunk < on(11.5).decode_chunk
    assert not on(11.5, "mps").offload
    with pytest.raises(UserError, match=r"needs about \d\.\d GB of memory, and this machine has: GPU, 4\.0 GB free"):
        on(4)


@pytest.mark.parametrize("capability", [(6, 1), (12, 0)])
def test_a_gpu_that_torch_has_no_kernels_for_is_explained(command, monkeypatch, capability):
    def fail():
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Odd GPU")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(device, "_run_a_kernel", fail)
    done = command("doctor")
    assert done["neural_device"] is None and done["stages"]["reproject"]
    assert "Odd GPU, of compute capability {}.{}".format(*capability) in done["problems"]["diffusion"]


def test_a_machine_that_is_too_small_is_told_before_any_download(command, monkeypatch):
    monkeypatch.setattr(device, "find_device", lambda: replace(tiny.CPU, kind="cuda", name="GPU", free=4 * 10**9))
    runs = {each["name"]: each["runs"] for each in command("models", "list")["models"]}
    assert runs == {"monocular": True, "pi3": False, "svd": False, "svd-parts": False}
    done = command("doctor")
    assert done["neural_device"] == "GPU, 4.0 GB free" and "needs about" in done["problems"]["diffusion"]
    assert "models download monocular" in done["problems"]["monocular"]
