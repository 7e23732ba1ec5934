"""`train` and `evaluate` with a small model, and a few steps of the two benchmarks that train one."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import knowing
import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

import synthetic
from full_disk import files_up_to
from pantheon360 import Curation, Diffusion, Recipe, Reporter, UserError, make_dataset, train
from pantheon360.diffusion.checkpoint import open_checkpoint
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.settings import Settings
from pantheon360.events import SILENT
from pantheon360.jobs.frames.diffusion import open_painter
from pantheon360.media import images
from pantheon360.training.examples import Examples
from pantheon360.training.loss import edm_loss, latitude_weights
from pantheon360.training.pairs import open_pairs

if not (find_spec("tensorboard") and find_spec("peft")):
    pytest.skip("needs the train extra", allow_module_level=True)

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
QUICK = {"steps": 4, "batch": 2, "learning_rate": 1e-3, "warm_up": 1, "save_every": 2, "sample_every": 0}
QUICK_OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]
WEIGHTS = "unet/diffusion_pytorch_model.safetensors"


class Stopped(Exception):
    pass


class StopAfter(Reporter):
    def __init__(self, step):
        self.step = step

    def progress(self, stage, done, total):
        if done == self.step:
            raise Stopped


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    walk = [synthetic.pose_at(x, 0.1 * x, yaw=0.2 * x) for x in np.linspace(-2, 2, 9)]
    make_dataset([synthetic.write_room(folder, walk, 64)], folder / "dataset", Curation(width=32, frames=3), workers=1)
    return folder / "dataset"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A whole pipeline's folder, as SVD's is, that has been saved again on someone's computer."""
    folder = tiny.write_checkpoint(tmp_path_factory.mktemp("base"), None)
    for config in folder.glob("*/config.json"):
        config.write_text(json.dumps(json.loads(config.read_text()) | {"_name_or_path": str(folder)}))
    return folder


@pytest.fixture(scope="module")
def trained(dataset, base):
    train(dataset, dataset.parent / "trained", Recipe(**QUICK), base=base)
    return dataset.parent / "trained"


def test_the_defaults_are_the_papers():
    recipe, curation = Recipe(), Curation()
    assert (curation.width, curation.frames, recipe.steps, recipe.batch) == (1024, 25, 50_000, 16)
    assert recipe.rate_at(0) == recipe.rate_at(49_999) == 1e-5 and recipe.gradient_checkpointing


def test_the_help_states_the_real_defaults():
    from typer.main import get_command

    from pantheon360.cli.commands import app

    for name, options in (("train", Recipe()), ("dataset", Curation())):
        stated = [each for each in get_command(app).commands[name].params if each.name in type(options).model_fields]
        assert len(stated) == len(type(options).model_fields)
        for each in stated:
            default = getattr(options, each.name)
            assert default in (each.default, None, ()) or f"[default: {default}]" in each.help


def test_the_result_generates_as_it_is_and_names_no_path(trained, base, room_folder, tmp_path, command):
    assert open_checkpoint(trained).settings == Settings(width=32, frames=3)
    before, after = load_file(base / WEIGHTS), load_file(trained / WEIGHTS)
    assert before.keys() == after.keys()
    assert np.mean([not before[name].equal(after[name]) for name in before]) > 0.95
    assert (trained / WEIGHTS).stat().st_mode == (trained / "training.json").stat().st_mode
    moved = shutil.copytree(trained, tmp_path / "moved")
    command(
        "generate", room_folder, "--checkpoint", moved, "--every-frame", "--frames=3", "--steps=2", "-o", tmp_path / "f"
    )
    assert len(list(tmp_path.glob("f/*.png"))) == 3
    assert sorted(each.name for each in moved.iterdir()) == [
        *("image_encoder", "logs", "pantheon360.json", "training.json", "unet", "vae")
    ]
    assert not any(os.fsencode(base.parent) in file.read_bytes() for file in moved.rglob("*") if file.is_file())


def test_a_killed_run_resumes_exactly(dataset, base, trained, tmp_path, command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    arguments = ["train", dataset, "--base", base, "-o", tmp_path, *QUICK_OPTIONS]
    dies_after_two_steps = (
        "import os; from pantheon360.cli import main, reporters\n"
        "reporters.JsonLines.progress = lambda self, stage, done, total: done == 2 and os._exit(9)\n"
        "main()"
    )
    assert subprocess.run([sys.executable, "-c", dies_after_two_steps, *arguments, "--json"]).returncode == 9
    # TensorBoard reads logs in the order of their names, which tell the time only to a second.
    (log,) = (tmp_path / "logs").iterdir()
    log.rename(log.with_name("events.out.tfevents.0"))
    with pytest.raises(UserError, match="has not finished"):
        open_checkpoint(tmp_path)
    assert open_checkpoint(tmp_path / "latest").settings.width == 32
    assert "another --seed" in command(*arguments, "--seed=1", code=1)["message"]
    events = command(*arguments, "--no-gradient-checkpointing")["events"]
    assert next(each["done"] for each in events if each["event"] == "progress") == 2
    assert (tmp_path / WEIGHTS).read_bytes() == (trained / WEIGHTS).read_bytes()
    curves = [EventAccumulator(str(folder / "logs")).Reload().Scalars("train/loss") for folder in (tmp_path, trained)]
    assert [each.step for each in curves[0]] == [1, 2, 3, 4]
    assert [each.value for each in curves[0]] == [each.value for each in curves[1]]
    assert "is an earlier result" in command(*arguments, code=1)["message"]


def test_two_processes_learn_what_one_does(dataset, base, trained, tmp_path):
    with pytest.raises(Stopped):  # they also take over from a single process
        train(dataset, tmp_path, Recipe(**QUICK), base=base, report=StopAfter(3))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    job = ["-m", "pantheon360", "train", dataset, "--base", base, "-o", tmp_path, *QUICK_OPTIONS, "--json"]
    command = [sys.executable, "-m", "accelerate.commands.launch", *launch, *job]
    done = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("from step 2 to 4, on 2 x CPU") == 1
    start, one, two = (
        torch.cat([*map(torch.flatten, load_file(each / WEIGHTS).values())]) for each in (base, trained, tmp_path)
    )
    assert (one - two).norm() < 0.02 * (one - start).norm()


def test_lora_is_merged_and_resumes_and_samples_are_written(dataset, base, tmp_path):
    start = tiny.write_checkpoint(tmp_path / "start", tiny.SETTINGS)
    recipe = Recipe(**QUICK | {"steps": 3, "batch": 1, "lora": 2, "anchors": 2, "sample_every": 5})
    train(dataset, tmp_path / "whole", recipe, base=start)
    with pytest.raises(Stopped):
        train(dataset, tmp_path / "cut", recipe, base=start, report=StopAfter(2))
    train(dataset, tmp_path / "cut", recipe.model_copy(update={"sample_every": 0}), base=start)
    assert (tmp_path / "cut" / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()
    before, after = load_file(start / WEIGHTS), load_file(tmp_path / "whole" / WEIGHTS)
    changes = {name: after[name] - before[name] for name in before if not after[name].equal(before[name])}
    assert before.keys() == after.keys() and all("attentions" in name or "conv_in" in name for name in changes)
    assert torch.linalg.matrix_rank(changes["mid_block.attentions.0.proj_in.weight"], atol=1e-6) == 2
    assert open_checkpoint(tmp_path / "whole").settings == Settings(width=32, frames=3, steps=2, anchors=2)
    assert [file.name for file in tmp_path.glob("whole/samples/*")] == ["step-000003.webp"]


def test_failures_are_one_message_and_lose_nothing(dataset, base, trained, tmp_path, command):
    def refusal(output, *options, dataset=dataset):
        return command("train", dataset, "--base", base, "-o", output, *QUICK_OPTIONS, *options, code=1)["message"]

    assert "--batch is 0" in refusal(tmp_path, "--batch=0")
    assert "holds the base" in refusal(base, "--overwrite")
    assert "not made by" in refusal(shutil.copytree(base / "vae", tmp_path / "theirs/vae").parent, "--overwrite")
    assert "diverged at step" in refusal(tmp_path / "wild", "--learning-rate=1e30", "--save-every=9")
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    for file in damaged.glob("pairs/*/truth.png"):
        file.write_bytes(b"no picture")
    assert refusal(tmp_path / "a", dataset=damaged).startswith(str(damaged / "pairs"))
    with files_up_to(100_000):
        assert "state.safetensors: cannot be written" in refusal(tmp_path / "full")
    assert not any(tmp_path.glob("full/latest/*"))
    again = shutil.copytree(trained, tmp_path / "again")
    (again / "unet/notes.txt").write_text("mine")
    with pytest.raises(Stopped):
        train(dataset, again, Recipe(**QUICK), base=base, overwrite=True, report=StopAfter(0))
    assert (again / "unet/notes.txt").exists() and not (again / WEIGHTS).exists()
    (again / "latest").mkdir()
    torch.save({"step": 2}, again / "latest/state.safetensors")  # a pickle
    assert "cannot be read as a training state" in refusal(again)


def test_examples_are_turned_reversed_and_thinned_in_step_with_their_truth(dataset):
    examples = [
        Examples(open_pairs(dataset), Recipe(anchors=2, thinning=0.5, misplacing=0)).make(number)
        for number in range(60)
    ]
    for each in examples:
        assert np.array_equal(each.guides[0].points, each.truth[0])
        assert not each.ends_on_anchor or np.array_equal(each.guides[-1].points, each.truth[-1])
        middle = each.guides[1]
        if middle.solid.mean() > 0.5:
            assert synthetic.psnr(middle.colour[middle.solid], each.truth[1][middle.solid]) > 28
    assert len({each.truth.tobytes() for each in examples}) > 45
    assert {each.conditioned for each in examples} == {each.ends_on_anchor for each in examples} == {True, False}
    assert 0 < sum(not each.guides[1].solid.any() for each in examples) < 20


def test_a_misplaced_scaffold_is_wrong_between_its_anchors_and_changes_nothing_else(dataset):
    sides = [Examples(open_pairs(dataset), Recipe(anchors=2, thinning=0, misplacing=share)) for share in (0, 1)]
    changed = []
    for right, wrong in zip(*(map(each.make, range(20)) for each in sides), strict=True):
        assert np.array_equal(right.truth, wrong.truth) and right.noise_seed == wrong.noise_seed
        assert np.array_equal(wrong.guides[0].points, wrong.truth[0])
        changed.append((right.guides[1].colour != wrong.guides[1].colour).any(-1).mean())
    assert max(changed) <= 0.5 and np.mean(changed) > 0.05
    assert "misplacing" not in sides[0].recipe.essentials()  # as in the record of a run from before there was any


def test_a_masked_tripod_is_a_hole_in_the_anchor_as_it_is_in_generate(dataset, tmp_path):
    (pair, *_) = open_pairs(shutil.copytree(dataset, tmp_path / "copy"))
    for file in pair.folder.glob("*.masks.png"):
        images.write_png(file, images.read_mask(file) & (np.arange(48) % 16 < 14)[:, None])
    anchors = [Examples([pair], Recipe()).make(number).guides[0] for number in range(30)]
    assert all(each.known[:14].all() for each in anchors)
    assert 20 < sum(not each.known[14:].any() for each in anchors) < 30


def test_the_loss_is_zero_for_the_samplers_perfect_denoiser_and_one_for_none(dataset):
    example = Examples(open_pairs(dataset), Recipe(dropout=0, thinning=0, noise_mean=-4, noise_spread=0)).make(0)
    perfect = knowing.plain_networks(knowing.KnowingUnet(example.truth))
    assert edm_loss(perfect.unet, perfect, Settings(), [example]) < 1e-6
    perfect.unet.register_forward_hook(lambda _, __, output: setattr(output, "sample", 0 * output.sample))
    assert edm_loss(perfect.unet, perfect, Settings(), [example]) == pytest.approx(1, abs=0.06)
    weights = latitude_weights(64)[:, 0]
    assert weights.mean() == pytest.approx(1) and weights[0] == weights[-1] < 0.4 * weights[32]


def test_a_sweep_finds_the_best_guidance_and_stores_it_only_when_asked(dataset, tmp_path, command, monkeypatch):
    def best_at_two(networks, settings, guides, *rest):
        return np.stack([guide.colour for guide in guides]) // int(1 + abs(settings.guidance[0] - 2))

    monkeypatch.setattr("pantheon360.diffusion.painter.sample_window", best_at_two)
    stored = Settings(width=32, frames=3)
    model = tiny.write_checkpoint(tmp_path / "model", stored)
    sweep = "evaluate", dataset, "--checkpoint", model, "--steps=2", "--guidance=1", "--guidance=2"
    with monkeypatch.context() as patch:  # a dataset is only read
        patch.setattr(os, "access", lambda path, mode, **_: not (mode & os.W_OK and Path(path) == dataset))
        scores = command(*sweep)["scores"]
    assert scores["guidance 2"]["psnr"] > scores["guidance 1"]["psnr"] > scores["model"]["psnr"]
    assert open_checkpoint(model).settings == stored
    command(*sweep, "--keep-guidance")
    assert open_checkpoint(model).settings == Settings(width=32, frames=3, guidance=(2, 2))
    command(*sweep[:-1], "--keep-guidance")
    assert open_checkpoint(model).settings.guidance == (2, 2)


def test_lpips_is_scored_where_its_weights_are(dataset, models_folder, command):
    from pantheon360.evaluation.lpips import LAYERS, Lpips

    random, weights = torch.Generator().manual_seed(0), {}
    shapes = ((64, 3, 11, 11), (192, 64, 5, 5), (384, 192, 3, 3), (256, 384, 3, 3), (256, 256, 3, 3))
    for number, ((name, _), shape) in enumerate(zip(LAYERS, shapes, strict=True)):
        weights[f"net.{name}.weight"] = 0.05 * torch.randn(shape, generator=random)
        weights[f"net.{name}.bias"] = 0.05 * torch.randn(shape[0], generator=random)
        weights[f"lin{number}.model.1.weight"] = torch.rand(1, shape[0], 1, 1, generator=random)
    file = models_folder / "lpips/model.safetensors"
    file.parent.mkdir(parents=True)
    save_file(weights, file)
    pictures = np.random.default_rng(0).integers(256, size=(2, 2, 64, 64, 3), dtype=np.uint8)
    assert Lpips(file)(*pictures) == pytest.approx(0.92601, rel=1e-4)  # what the lpips package gives with these weights
    scores = command("evaluate", dataset, "--ablation")["scores"]
    assert 0 < scores["filled"]["lpips"] < scores["75% dropped"]["lpips"]


def test_a_base_gains_a_mask_input_to_learn_a_residual(dataset, base, room_folder, tmp_path, command):
    residual = "--conditioning=residual", "--steps=1", "--batch=1", "--learning-rate=1e-3", "--dropout=0"
    command("train", dataset, "--base", base, *residual, "--sample-every=0", "-o", tmp_path / "model")
    settings = open_checkpoint(tmp_path / "model").settings
    assert settings.residual and settings.guidance == (1, 1)
    before, after = (load_file(each / WEIGHTS)["conv_in.weight"] for each in (base, tmp_path / "model"))
    assert after.shape[1] == 8 + 16 and torch.allclose(after, functional.pad(before, (0, 0, 0, 0, 0, 16)), atol=2e-3)
    shot = "--every-frame", "--frames=3", "--fps=5", "--steps=2", "-o", tmp_path / "frames"
    command("generate", room_folder, "--checkpoint", tmp_path / "model", *shot)
    back = "train", dataset, "--base", tmp_path / "model", "--conditioning=paper", "-o", tmp_path / "back"
    assert "cannot go back" in command(*back, code=1)["message"]


def test_holes_count_in_the_loss_by_their_weight(dataset):
    example = Examples(open_pairs(dataset), Recipe(dropout=0, thinning=0, noise_mean=5, noise_spread=0)).make(0)
    known = np.broadcast_to(np.arange(32) >= 8, (16, 32))
    example = replace(example, guides=[Guide(each ^ 128, known, known) for each in example.truth])
    silent = knowing.plain_networks(knowing.SilentUnet())
    losses = [edm_loss(silent.unet, silent, Settings(scaffold="filled"), [example], weight) for weight in (1, 5)]
    assert losses[0] == pytest.approx(knowing.SCALING**2, rel=0.1)  # each pixel is half the range off
    assert losses[1] / losses[0] == pytest.approx(2, rel=0.02)


def test_the_proofs_model_costs_nothing_untrained_and_soon_mends_a_bad_fill(dataset, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import learning

    learning.write_untrained_corrector(tmp_path / "untrained")
    recipe = learning.RECIPE.model_copy(update={"steps": 1, "learning_rate": 1e-12})
    train(dataset, tmp_path / "idle", recipe, base=tmp_path / "untrained")
    scores = learning.score_pair(open_pairs(dataset)[-1], tmp_path / "idle")
    assert scores[0, 0, 0] == 0 and scores[:, 3, 2] == pytest.approx(scores[:, 3, 1], abs=0.01)
    assert not learning.judge(scores[None])

    striped = shutil.copytree(dataset, tmp_path / "striped")
    for file in (file for name in ("first", "both", "last") for file in striped.glob(f"pairs/*/{name}.png")):
        known = np.broadcast_to(np.arange(32) % 16 > 2, (colour := images.read_colour(file)[0]).shape[:2])
        images.write_png(file, colour * known[..., None])
        images.write_png(file.with_suffix(".masks.png"), np.hstack([known, known]))
    recipe = learning.RECIPE.model_copy(update={"steps": 15, "warm_up": 0})
    train(striped, tmp_path / "model", recipe, base=tmp_path / "untrained")
    pair = open_pairs(striped)[0]
    guides, truth = pair.guides("first"), pair.truth()[1]
    painted = open_painter(Diffusion(tmp_path / "model", steps=25), SILENT).paint(guides, False, 0)
    assert synthetic.psnr(painted[1], truth) > synthetic.psnr(guides[1].colour, truth) + 3


@pytest.mark.skipif(not getattr(find_spec("bpy"), "origin", None), reason="needs the bpy wheel")
def test_a_few_steps_of_the_papers_claims(tmp_path, monkeypatch, capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.syspath_prepend(BENCHMARKS)
    import paper_claims

    paper_claims.main([str(tmp_path), "--scenes=1", "--unseen=1", "--steps=6", "--denoising-steps=2"])
    verdicts = [line for line in capsys.readouterr().out.splitlines() if line.startswith(("holds", "FAILS"))]
    assert len(verdicts) == 10 and verdicts[1].startswith("FAILS")  # six steps teach nothing about the scaffold
    assert len(EventAccumulator(str(tmp_path / "single/logs")).Reload().Scalars("train/loss")) == 5
    assert open_checkpoint(tmp_path / "dual").settings.anchors == 2
    assert (tmp_path / "scores/dual-between-2/side-by-side.png").exists()
