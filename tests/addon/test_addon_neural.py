"""The neural set-up, with a script in the place of NVIDIA's driver."""

import os
import shutil
import sys
from types import SimpleNamespace

import pytest
import studio
from studio import bpy


@pytest.fixture
def gpu(addon, tmp_path, monkeypatch):
    monkeypatch.setattr(addon.engine.hardware, "sys", type("Linux", (), {"platform": "linux"}))

    def plug_in(description):
        studio.launcher(tmp_path / "nvidia-smi", sys.executable, "-c", f"print({description!r})")
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    return plug_in


@pytest.mark.parametrize(
    ("description", "backend", "words"),
    [
        ("NVIDIA GeForce GTX 1080 Ti, 11264, 6.1, 580.65.06", "cu126", "should fit"),
        ("NVIDIA GeForce RTX 5080, 16303, 12.0, 581.15", "cu130", "should fit"),
        ("NVIDIA GeForce RTX 3070, 8192, 8.6, 550.54", "cu126", "has 8 GB"),
        ("NVIDIA GeForce GTX 1650, 4096, 7.5, 590.1", "cu130", "not for diffusion"),
        ("NVIDIA GeForce GTX 780, 3072, 3.5, 470.256", "cpu", "too old"),
    ],
)
def test_each_gpu_gets_a_build_that_fits(gpu, addon, description, backend, words):
    gpu(description)
    verdict = studio.result(addon.engine.hardware.judge_computer())
    assert verdict.torch_backend == backend
    assert words in verdict.text


@pytest.mark.parametrize(
    ("description", "words"),
    [("NVIDIA GeForce RTX 5080, 16303, 12.0, 570.1", "driver 580 or later"), ("No devices were found", "No devices")],
)
def test_unfit_driver_is_explained(gpu, addon, description, words):
    gpu(description)
    with pytest.raises(addon.errors.UserError, match=words):
        studio.result(addon.engine.hardware.judge_computer())


def test_verdict_and_licences_come_before_any_download(room, scene, gpu, addon, monkeypatch, tmp_path):
    monkeypatch.setenv("PANTHEON360_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(addon.engine.neural, "survey", addon.engine.neural.Survey())
    monkeypatch.setattr(shutil, "which", lambda name, found=shutil.which: None if name == "nvidia-smi" else found(name))
    with pytest.raises(RuntimeError, match="Check This Computer first"):
        bpy.ops.pantheon360.install_neural()
    bpy.ops.pantheon360.check_computer()
    assert "no NVIDIA GPU" in addon.engine.neural.survey.verdict.text
    assert [model["name"] for model in addon.engine.neural.survey.models if not model["commercial"]] == ["pi3"]
    with pytest.raises(RuntimeError, match="your own engine"):
        bpy.ops.pantheon360.install_neural()
    with pytest.raises(RuntimeError, match="Allow Online Access"):
        bpy.ops.pantheon360.download_model(model="monocular")
    assert not (tmp_path / "models").exists()


def test_diffusion_gets_the_cycles_scaffold_with_the_objects_in_it(cache, scene, scripted_engine, addon, tmp_path):
    """The scripted engine keeps what it is given, since tests have no diffusion weights."""
    scripted_engine(
        "import shutil; given = dict(zip(sys.argv, sys.argv[1:]))\n"
        f"shutil.copytree(given['--scaffold'], {str(tmp_path / 'kept')!r})\n"
        "say('error', message=' '.join([given['--generator'], given['--seed'], given['--sampling'],"
        " given['--checkpoint']]))"
    )
    studio.keyed_camera(studio.VIEWS[:1])
    bpy.ops.mesh.primitive_cube_add(size=0.4, location=(0.5, 1, 1.5))
    bpy.context.object.data.materials.append(studio.glowing((250, 20, 250)))
    settings, scene.cycles.samples = scene.pantheon360, 1
    settings.generator, settings.scaffold, settings.seed, settings.checkpoint = "diffusion", "CYCLES", 7, str(tmp_path)
    settings.sampling = "draft"
    with pytest.raises(RuntimeError, match=f"diffusion 7 draft .*{tmp_path.name}"):
        bpy.ops.pantheon360.generate()
    (scaffold,) = studio.frames(tmp_path / "kept")
    assert tuple(scaffold[studio.pixel_of((0.5, 1, 1.5), studio.VIEWS[0])]) == (250, 20, 250)
    assert tuple(scaffold[0, 0]) == pytest.approx(studio.WALLS[4][2], abs=3)


def test_windows_is_not_given_a_pytorch_that_ignores_its_gpu(scene, addon, monkeypatch):
    neural = addon.engine.neural
    monkeypatch.setattr(neural, "survey", neural.Survey(addon.engine.hardware.Verdict("", "cu130")))
    monkeypatch.setattr(neural, "platform", SimpleNamespace(system=lambda: "Windows"))
    monkeypatch.setattr(neural, "preferences", lambda: SimpleNamespace(torch_from_pypi=True))
    monkeypatch.setattr(addon.engine.install, "require_private_engine", lambda _: None)
    with pytest.raises(RuntimeError, match="cannot use the GPU"):
        bpy.ops.pantheon360.install_neural()


def test_the_papers_every_frame_mode_reaches_the_engine(cache, scene, scripted_engine, addon, capsys):
    scripted_engine("say('error', message=' '.join(sys.argv))")
    wanted = ["--checkpoint-kind", "dual", "--guidance", "2.0", "--every-frame"]
    studio.keyed_camera(studio.VIEWS[:1])
    assert addon.batch.main(["--camera", "Hero", "--generator", "diffusion", *wanted]) == 1
    assert " ".join(wanted) in capsys.readouterr().err
    assert scene.pantheon360.every_frame  # the panel's own setting, which its button reads too
    with pytest.raises(RuntimeError, match=" ".join(wanted)):
        bpy.ops.pantheon360.generate()
