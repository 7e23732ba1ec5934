"""The commands from the outside: what they write, and what an interruption leaves."""

import errno
import json
import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image

import pantheon360
import synthetic
from pantheon360.cache.model import Cache
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import save_cache

ENGINE = [sys.executable, "-m", "pantheon360"]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(*arguments):
    command = [*ENGINE, *map(str, arguments), "--json"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=4096)


def wait_for_a_frame(process):
    assert any(json.loads(line)["event"] == "preview" for line in process.stdout)


def test_help_loads_nothing_heavy():
    result = subprocess.run([sys.executable, "-X", "importtime", *ENGINE[1:], "--help"], capture_output=True, text=True)
    assert "reconstruct" in result.stdout
    assert not {"numpy", "rich", "pydantic"} & {line.split()[-1] for line in result.stderr.splitlines()}


def test_an_error_is_one_line_with_the_name_as_typed(tmp_path):
    name = "[red]a :smile:.jpg"
    result = subprocess.run([*ENGINE, "video", name, "-o", "a.mp4"], capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (1, f"Error: {name}: there is no such file.\n")
    assert not list(tmp_path.iterdir())


def test_every_public_name_exists():
    assert all(getattr(pantheon360, name) for name in pantheon360.__all__)


def test_doctor_finds_every_stage_ready_that_needs_no_weights(command):
    done = command("doctor")
    assert done["version"] == pantheon360.__version__
    assert set(done["problems"]) - {"neural"} == {"monocular", "pi3", "diffusion"}


def test_video_from_posed_photos_begins_with_the_first_of_them(tmp_path, command):
    manifest = synthetic.write_room(tmp_path / "Mes vidéos" / "全景 1")
    output = manifest.with_name("a: b.MP4")
    assert command("video", manifest, "-o", output, "--frames", 5, "--fps", 24)["outputs"] == [str(output)]
    with av.open(str(output)) as container:
        assert container.streams.video[0].average_rate == 24
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 5
    assert synthetic.psnr(frames[0], synthetic.render(synthetic.POSES[0]).photo) > 28


def test_a_frame_folder_is_a_nerfstudio_dataset_and_an_input_again(tmp_path, command, room_folder):
    done = command("scaffold", room_folder, "-o", tmp_path / "a", "--frames", 2, "--width", 130, "--first-number", 7)
    assert "instead of 130" in done["events"][0]["message"]
    manifest = json.loads((tmp_path / "a/transforms.json").read_text())
    assert [manifest[key] for key in ("w", "h", "fl_x", "fl_y", "cx", "cy")] == [128, 64, 64, 64, 64, 32]
    last = manifest["frames"][1]
    assert (last["file_path"], last["mask_path"]) == ("00008.png", "masks/00008.png")
    truth = synthetic.render(np.array(last["transform_matrix"]), 128).distance
    assert np.median(np.abs(np.load(tmp_path / "a" / last["depth_file_path"]) / truth - 1)) < 0.03
    assert command("reconstruct", tmp_path / "a", "-o", tmp_path / "cache")["photos"] == 2


def test_a_point_cloud_becomes_a_video(tmp_path, command, room_folder):
    done = command("video", room_folder / "points.ply", "-o", tmp_path / "a.mp4", "--frames", 2, "--width", 128)
    assert max(done["unseen"]) < 0.1


@pytest.mark.parametrize("colour", [(128, 128, 128), (30, 200, 60)])
@pytest.mark.parametrize("suffix", [".jpg", ".exr"])
def test_a_colour_survives_every_stage(tmp_path, command, colour, suffix):
    manifest = synthetic.write_room(tmp_path, synthetic.POSES[:1], 128)
    manifest.write_text(manifest.read_text().replace("00.png", f"00{suffix}"))
    Image.new("RGB", (128, 64), colour).save(tmp_path / "00.jpg", quality=95)
    linear = np.full((64, 128, 3), ((np.array(colour) / 255 + 0.055) / 1.055) ** 2.4, np.float32)
    OpenEXR.File({}, {"RGB": linear}).write(str(tmp_path / "00.exr"))
    command("reconstruct", manifest, "-o", tmp_path / "cache")
    command("scaffold", tmp_path / "cache", "-o", tmp_path / "guide", "--frames", 1)
    command("generate", tmp_path / "cache", "-o", tmp_path / "a.mp4", "--frames", 1)
    with av.open(str(tmp_path / "a.mp4")) as container:
        video = next(container.decode(video=0)).to_ndarray(format="rgb24")
    for stage in (read_ply(tmp_path / "cache/points.ply").colours, Image.open(tmp_path / "guide/00000.png"), video):
        assert np.abs(np.median(np.reshape(stage, (-1, 3)), axis=0) - colour).max() <= 3


def test_a_masked_photographer_is_in_neither_cloud_nor_frames(tmp_path, command):
    manifest = synthetic.write_room(tmp_path)
    manifest.write_text(manifest.read_text().replace('"file_path"', '"mask_path": "mask.png", "file_path"'))
    for path in tmp_path.glob("*.png"):
        photo = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[..., None].repeat(3, 2)
        photo[109:] = 255, 0, 255
        cv2.imwrite(str(path), photo)
    Image.fromarray(np.arange(128)[:, None].repeat(256, 1) < 109).save(tmp_path / "mask.png")
    command("reconstruct", manifest, "-o", tmp_path / "cache")
    stages = {"cloud": read_ply(tmp_path / "cache/points.ply").colours}
    for name in ("scaffold", "generate"):
        command(name, tmp_path / "cache", "-o", tmp_path / name, "--frames", 4)
        stages[name] = [np.asarray(Image.open(path)) for path in (tmp_path / name).glob("*.png")]
    assert {name: np.ptp(stage, axis=-1).max() < 30 for name, stage in stages.items()} == dict.fromkeys(stages, True)


def test_a_killed_job_continues_to_the_same_result(tmp_path, command, room_folder):
    def job(name):
        return (
            "generate",
            room_folder,
            "--frames",
            400,
            "--width",
            32,
            "-o",
            tmp_path / name,
            "--mp4",
            tmp_path / name / "a.mp4",
        )

    command(*job("whole"))
    # The engine cannot finish unnoticed: it stops when the pipe, which is no longer read, is full.
    with start(*job("killed")) as process:
        wait_for_a_frame(process)
        assert "another job" in command(*job("killed"), code=1)["message"]
        process.kill()
    left, whole = contents(tmp_path / "killed"), contents(tmp_path / "whole")
    visible = {name: content for name, content in left.items() if not name.startswith(".")}
    assert visible.items() <= whole.items()
    assert not {"a.mp4", "transforms.json"} & visible.keys()
    assert "only" in command("encode", tmp_path / "killed", "-o", tmp_path / "b.mp4", code=1)["message"]
    assert any("Continuing" in event.get("message", "") for event in command(*job("killed"))["events"])
    assert contents(tmp_path / "killed") == whole


def test_the_engine_stops_when_its_parent_goes(tmp_path, room_folder):
    with start("generate", room_folder, "--frames", 50_000, "-o", tmp_path, "--exit-with-parent") as process:
        wait_for_a_frame(process)
        process.stdin.close()
        assert b'"done", "outputs"' not in process.stdout.read()
    assert process.returncode == 1


def test_a_full_disk_is_named_and_another_take_does_not_mix_in(tmp_path, command, room_folder, monkeypatch):
    rename = Path.replace

    def full_at_the_third(source, target):
        if target.name == "00002.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    job = "generate", room_folder, "--width", 64, "-o", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_at_the_third)
        failed = command(*job, "--frames", 6, "--layers", "--mp4", tmp_path / "a.mp4", code=1)
    assert "00002.png: cannot be written (No space left" in failed["message"]
    assert not [name for name in contents(tmp_path) if "partial" in name or "mp4" in name]
    assert "another path" in command(*job, "--frames", 1, code=1)["message"]
    command(*job, "--frames", 1, "--overwrite")
    assert contents(tmp_path).keys() == {".pantheon360-take.json", "00000.png", "transforms.json"}


@pytest.mark.parametrize(("name", "output"), [("generate", "frames"), ("generate", "a.mp4"), ("path", "a.json")])
def test_replacing_a_result_needs_the_flag(tmp_path, command, room_folder, name, output):
    job = name, room_folder, "--frames", 2, "-o", tmp_path / output
    command(*job)
    before = contents(tmp_path)
    assert "--overwrite" in command(*job, "--path", "loop", code=1)["message"]
    assert contents(tmp_path) == before
    command(*job, "--path", "loop", "--overwrite")
    assert contents(tmp_path).keys() == before.keys()
    assert contents(tmp_path) != before


@pytest.mark.parametrize(
    ("theirs", "output"), [("a.mp4", "a.mp4"), ("00040.png", "."), ("transforms.json", "."), ("masks/00000.png", ".")]
)
def test_files_of_others_survive_even_the_flag(tmp_path, command, room_folder, theirs, output):
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("{}")
    failed = command("scaffold", room_folder, "--frames", 1, "-o", tmp_path / output, "--overwrite", code=1)
    assert "not made by Pantheon360" in failed["message"]
    assert contents(tmp_path) == {theirs: b"{}"}


def test_leaving_what_the_photos_saw_is_a_warning(tmp_path, command):
    (view,) = synthetic.room_cache(synthetic.POSES[:1]).views
    upper_half = replace(view.read(), mask=np.arange(128)[:, None].repeat(256, 1) < 64)
    save_cache(Cache([replace(view, read=lambda: upper_half)]), tmp_path / "cache")
    done = command("generate", tmp_path / "cache", "-o", tmp_path / "a.mp4", "--frames", 1)
    assert done["unseen"] == [pytest.approx(0.5, abs=0.05)]
    assert done["events"][-2]["event"] == "warning"


@pytest.mark.parametrize(
    "option", [("--width", 10**6), ("--fps", "nan"), ("--frames", 10**9), ("--generator", "x"), ("--first-number", -1)]
)
def test_values_out_of_range_are_refused(tmp_path, command, room_folder, option):
    assert option[0].strip("-") in command("generate", room_folder, "-o", tmp_path / "a", *option, code=1)["message"]
    assert not list(tmp_path.iterdir())


def test_a_finished_command_no_longer_listens_to_the_log(command, room_folder, tmp_path):
    command("path", room_folder, "--frames", 2, "-o", tmp_path / "path.json")
    assert not logging.getLogger("pantheon360").handlers


def test_a_draft_says_that_it_is_one(tmp_path, command, room_folder):
    done = command("generate", room_folder, "-o", tmp_path / "a.mp4", "--frames", 1, "--width", 2048, "--draft")
    assert done["width"] == 1024 and "a draft" in done["events"][0]["message"]
