"""Each command stopped at every step that changes its files, and on a disk that fills. Running it again must finish."""

import os
import shutil
import threading
from contextlib import chdir, suppress
from dataclasses import replace

import av
import numpy as np
import pytest

import clips
import synthetic
from full_disk import files_up_to
from pantheon360 import Output, PathRequest, UserError, generate
from pantheon360.cache.store import load_cache, save_cache
from pantheon360.media import transforms
from pantheon360.media.frame_folder import RECORD
from pantheon360.media.video.read import open_video
from pantheon360.media.video.with_audio import writing_retake

# At one frame a second, a video's pieces are two frames long.
SMALL = "--width 64 --fps 1 --path ../path.json"
JOBS = {
    "reconstruct": "reconstruct ../room -o cache",
    "rebuild": "reconstruct ../room -o old --overwrite",
    "discard": "discard old",
    "path": "path ../cache --path ../path.json -o path.json",
    "scaffold": f"scaffold ../cache {SMALL} --frames 2 -o frames",
    "generate": f"generate ../cache {SMALL} --erase ../erase.npz -o frames --mp4 a.mp4",
    "retake": f"generate ../cache {SMALL} -o take --overwrite",
    "mp4": f"generate ../cache {SMALL} --frames 5 -o a.mp4",
    "stereo": f"generate ../cache {SMALL} --view stereo --audio ../music.mp4 --logo ../room/00.png -o a.mp4",
    "vr180": f"generate ../cache {SMALL} --view vr180 --frames 2 -o frames",
    "flat": f"generate ../cache {SMALL} --view flat --frames 2 -o take --overwrite",
    "mesh": "export ../cache --texture-size 256 --sky sky.jpg -o a.glb --overwrite",
    "plan": "export ../cache -o plan.png",
    "video": f"video ../room {SMALL} -o a.mp4",
    "encode": "encode take -o a.mp4",
    "tag": "tag ../clip.mp4 -o a.mp4",
    "stabilize": "stabilize ../clip.mp4 --width 64 -o a.mp4",
    "stabilize to frames": "stabilize ../clip.mp4 --width 64 -o frames",
}


def contents(folder, hidden=True):
    names = {path: path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
    return {str(name): path.read_bytes() for path, name in names.items() if hidden or "/." not in f"/{name.as_posix()}"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The jobs run in copies of `start`, which holds an earlier cache and an earlier take."""
    folder = tmp_path_factory.mktemp("interruptions")
    synthetic.write_room(folder / "room", synthetic.POSES[:1], 64)
    cache = synthetic.room_cache(synthetic.POSES[1:], 64, seed=1)
    save_cache(cache, folder / "cache")
    save_cache(replace(cache, views=[cache.views[0], replace(cache.views[1], invented=True)]), folder / "start/old")
    transforms.write_transforms(folder / "path.json", list(map(transforms.frame_entry, synthetic.POSES)))
    generate(folder / "cache", PathRequest(folder / "path.json", 2), Output(folder / "start/take", 32))
    np.savez(folder / "erase.npz", deleted=synthetic.PILLAR, kept=synthetic.ROOM)
    clips.write_clip(folder / "clip.mp4", [synthetic.render(pose, 128).photo for pose in clips.shaky_walk(2)])
    clips.write_clip(folder / "music.mp4", [synthetic.render(synthetic.POSES[0], 64).photo] * 9, sound="aac")
    return folder


@pytest.fixture
def run(inputs, command):
    def run_in(folder, job, **expected):
        with chdir(folder):
            return command(*JOBS[job].split(), **expected)

    yield run_in
    for folder in inputs.glob("try*"):
        shutil.rmtree(folder)


def as_killed(inputs, run, job, monkeypatch):
    """Copies of the working folder just before each rename and deletion, which is what a kill there leaves."""
    folder, copies, lock = shutil.copytree(inputs / "start", inputs / "try"), [], threading.RLock()

    def copying(change):
        def changed(*arguments, **options):
            with lock:
                if not copies or contents(folder) != contents(copies[-1]):
                    copies.append(shutil.copytree(folder, inputs / f"try {len(copies)}"))
                return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, copying(getattr(os, name)))
        run(folder, job)
    return folder, copies


def assert_only_whole_files(left, *finished):
    wholes = [contents(folder) for folder in finished]
    assert [
        name for name, content in contents(left, False).items() if all(w.get(name) != content for w in wholes)
    ] == []


@pytest.mark.parametrize("job", JOBS)
def test_a_job_killed_at_any_step_is_finished_by_running_it_again(inputs, run, monkeypatch, job):
    whole, copies = as_killed(inputs, run, job, monkeypatch)
    assert len(copies) >= 2 + (job != "plan")
    for left in copies:
        assert_only_whole_files(left, inputs / "start", whole)
        if contents(left, False) != contents(whole, False):
            run(left, job)
            assert contents(left, False) == contents(whole, False)
            assert {name for name in contents(left) if not name.endswith(".lock")} == contents(whole).keys()


@pytest.mark.parametrize("job", JOBS)
def test_a_job_that_runs_out_of_room_says_so_and_can_be_finished(inputs, run, job):
    whole, left = (shutil.copytree(inputs / "start", inputs / name) for name in ("try", "try again"))
    run(whole, job)
    made = contents(whole).items() - contents(left).items()
    for room in (100, max(len(content) for _, content in made) - 1):
        with files_up_to(room):
            message = run(left, job, code=1)["message"]
        assert "cannot be written (File too large)" in message
        assert not [name for name in contents(left) if name.endswith((".partial", ".lock"))]
        assert_only_whole_files(left, inputs / "start", whole)
        assert all(view.read() for view in load_cache(left / "old").views)
    run(left, job)
    assert contents(left, False) == contents(whole, False)


def test_frames_that_were_queued_when_the_disk_filled_do_not_crash_the_muxer(tmp_path):
    pictures = [synthetic.render(synthetic.POSES[0], 64).photo] * 30
    source = open_video(clips.write_clip(tmp_path / "clip.mp4", pictures, sound="aac"))
    stamps = [frame.pts for frame in source.frames()]
    with (
        pytest.raises(UserError, match="cannot be written"),
        files_up_to(0),
        writing_retake(
            tmp_path / "a.mp4", 64, source, stamps, np.tile(np.eye(3), (30, 1, 1)), (0, 0, 0), False
        ) as writer,
    ):
        for picture in pictures:
            with suppress(OSError):
                writer.write(picture)


def test_a_video_goes_on_from_its_last_whole_piece_unless_a_setting_changed(inputs, run, command, monkeypatch):
    whole, copies = as_killed(inputs, run, "mp4", monkeypatch)
    # The encoder's thread may be any number of pieces ahead of the record.
    left = next(folder for folder in copies if (folder / ".a.mp4.pieces" / RECORD).exists())
    other = shutil.copytree(left, inputs / "try other")
    steps = [event["done"] for event in run(left, "mp4")["events"] if event.get("stage") == "Rendering"]
    assert steps[0] >= 2
    with chdir(other):
        events = command(*JOBS["mp4"].split(), "--fps", 1.2)["events"]
    assert next(event["done"] for event in events if event.get("stage") == "Rendering") == 0
    assert contents(other).keys() == contents(whole).keys()


@pytest.mark.parametrize(("fps", "count"), [(1, 5), (2.5, 11), (23.976, 50)])
def test_pieces_join_into_the_frames_at_their_times(inputs, command, tmp_path, fps, count):
    job = "generate", inputs / "cache", "--path", inputs / "path.json", "--frames", count, "--fps", fps
    command(*job, "-o", tmp_path / "pieces.mp4")
    command(*job, "-o", tmp_path / "frames", "--mp4", tmp_path / "one.mp4")
    (times, pictures), (true_times, true_pictures) = (clips.read_clip(tmp_path / f"{n}.mp4") for n in ("pieces", "one"))
    assert times == true_times == pytest.approx(np.arange(count) / fps, abs=1e-4)
    assert min(map(synthetic.psnr, pictures, true_pictures)) > 28
    with av.open(str(tmp_path / "pieces.mp4")) as pieces, av.open(str(tmp_path / "one.mp4")) as one:
        assert (pieces.duration, pieces.streams[0].average_rate) == (one.duration, one.streams[0].average_rate)


def test_continuing_a_take_gives_no_right_to_replace_another_video(inputs, run, command, monkeypatch):
    whole, copies = as_killed(inputs, run, "generate", monkeypatch)
    for left in copies[:: len(copies) // 4]:
        shutil.copy(whole / "a.mp4", left / "b.mp4")
        with chdir(left):
            assert "--overwrite" in command(*JOBS["generate"].split(), "--mp4", "b.mp4", code=1)["message"]
