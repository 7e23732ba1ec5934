"""`dataset`: what it keeps, why it rejects, and how it stops and goes on."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clips
import synthetic
from full_disk import files_up_to
from pantheon360 import Curation, UserError, make_dataset, sphere
from pantheon360.cache.model import Cache
from pantheon360.diffusion.stage import Stage
from pantheon360.evaluation.rebuilding import path_errors
from pantheon360.training import filters
from pantheon360.training.footage import open_source
from pantheon360.training.layouts import CLEARANCE, make_layout
from pantheon360.training.pairs import open_pairs, read_listing
from pantheon360.training.scenes import blender_command
from pantheon360.training.workers import ANSWER, Worker, WorkerDied
from processes import ends

SMALL = Curation(width=64, frames=3)
SMALL_OPTIONS = ["--width", "64", "--frames", "3"]
WALK = [synthetic.pose_at(x, 0.1 * x, yaw=0.2 * x) for x in np.linspace(-1.5, 1.5, 6)]


def rejection(file, curation=SMALL):
    with pytest.raises(filters.Rejected) as caught:
        open_source(file, curation).clip(0)
    return caught.value.filter_name


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Two good clips, one whose photo is damaged, a video that is cut short and one that stands still."""
    folder = tmp_path_factory.mktemp("curation") / "my footage é"
    synthetic.write_room(folder / "room", WALK, 128)
    synthetic.write_room(folder / "other", WALK[:3], 128, seed=1)
    (folder / "other/01.png").write_bytes((folder / "other/01.png").read_bytes()[:999])
    still = clips.write_clip(folder / "still.MP4", [synthetic.render(WALK[0], 128).photo] * 11)
    (folder / "cut.mp4").write_bytes(still.read_bytes()[:2000])
    (folder / "._still.MP4").write_bytes(b"a Mac's sidecar")
    return folder


@pytest.fixture(scope="module")
def dataset(footage):
    make_dataset([footage], footage.parent / "dataset", SMALL, workers=2)
    return footage.parent / "dataset"


def test_good_clips_are_kept_and_each_rejection_is_explained(dataset, footage):
    listing = read_listing(dataset)
    assert list(listing.pairs.values()) == [f"room/transforms.json from frame {first}" for first in (0, 3)]
    assert {each.clip: each.filter for each in listing.rejected} == {
        "cut.mp4": "broken",
        "other/transforms.json": "broken",
        "still.MP4 from 0.0 s": "motion",
    }
    assert any(each.reason.startswith("01.png: cannot be read") for each in listing.rejected)
    assert not any(os.fsencode(footage.parent) in content for content in files_in(dataset).values())


def test_a_pair_holds_the_truth_and_the_scaffolds_that_inference_draws(dataset):
    pair = open_pairs(dataset)[1]
    clip = pair.clip()
    assert np.array_equal(clip.poses, WALK[3:])
    assert synthetic.psnr(clip.pictures[1], synthetic.render(WALK[4], 64).photo) > 30
    for photos, views in (("first", slice(1)), ("both", slice(2)), ("last", slice(1, 2))):
        stage = Stage(Cache(clip.cache.views[views]), 64)
        for stored, pose in zip(pair.guides(photos), clip.poses, strict=True):
            assert all(map(np.array_equal, vars(stored).values(), vars(stage.guide(pose)).values()))
    assert pair.guides("first")[0].known.all() and not pair.guides("first")[2].known.all()


def test_a_killed_job_leaves_no_worker_and_goes_on_to_the_same_dataset(dataset, footage, tmp_path, command):
    arguments = ["dataset", footage, "-o", tmp_path, *SMALL_OPTIONS, "--workers", "1"]
    hangs_after_a_pair = (
        "import pathlib, sys, time; from pantheon360.cli import main, reporters\n"
        "def progress(self, *_):\n"
        "    if any(pathlib.Path(sys.argv[4]).glob('pairs/[!.]*')): self.note('hanging'); time.sleep(600)\n"
        "reporters.JsonLines.progress = progress; main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", hangs_after_a_pair, *arguments, "--json"], stdout=subprocess.PIPE
    ) as job:
        next(line for line in job.stdout if b"hanging" in line)
        workers = psutil.Process(job.pid).children()
        job.kill()
    assert workers and all(map(ends, workers))
    with pytest.raises(UserError, match="is unfinished"):
        open_pairs(tmp_path)
    first = next(tmp_path.glob("pairs/[!.]*/truth.png"))
    written = first.stat().st_mtime_ns
    assert command(*arguments)["pairs"] == 2
    assert first.stat().st_mtime_ns == written
    assert files_in(tmp_path) == files_in(dataset)


def test_a_full_disk_stops_the_job_and_rejects_no_clip(footage, tmp_path, command):
    with files_up_to(3000):
        failure = command("dataset", footage / "room", "-o", tmp_path, *SMALL_OPTIONS, "--workers", 1, code=1)
    assert "truth.png: cannot be written" in failure["message"]
    assert not any(tmp_path.glob("pairs/[!.]*")) and read_listing(tmp_path).pairs is None


def test_nothing_is_replaced_unasked(dataset, footage, tmp_path, command):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    (copy / "pairs/notes.txt").write_text("mine")
    assert "--overwrite" in command("dataset", footage / "room", "-o", copy, "--width", 32, code=1)["message"]
    assert command("dataset", footage / "room", "-o", copy, "--width", 32, "--frames", 6, "--overwrite")["pairs"] == 1
    assert len(list(copy.glob("pairs/*"))) == 2 and (copy / "pairs/notes.txt").exists()
    (tmp_path / "theirs/pairs").mkdir(parents=True)
    assert "not made by" in command("dataset", footage, "-o", tmp_path / "theirs", "--overwrite", code=1)["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--scenes N"),
        (["nowhere"], "nowhere: there is no such"),
        ([__file__], "is no video"),
        (["--scenes", 1, "--width", 100], "--width is 100"),
        (["--scenes", 1, "--skip-filter", "taste"], "--skip-filter is taste"),
        (["--scenes", 1, "--blender", "no-such-blender"], "no-such-blender: there is no such program"),
    ],
)
def test_bad_input_is_one_message(tmp_path, command, arguments, words):
    assert words in command("dataset", *arguments, "-o", tmp_path / "out", code=1)["message"]
    assert not (tmp_path / "out").exists()


def test_a_dataset_cannot_lead_outside_its_folder(dataset, tmp_path):
    listing = json.loads((dataset / "dataset.json").read_text())
    for change, words in (({"pairs": {"../../x": ""}}, "outside the folder"), ({"pantheon360_dataset": 2}, "Update")):
        (tmp_path / "dataset.json").write_text(json.dumps(listing | change))
        with pytest.raises(UserError, match=words):
            open_pairs(tmp_path)


def test_a_video_gets_the_poses_and_depth_of_the_room(tmp_path):
    poses, pictures = clips.walk()
    source = open_source(clips.write_clip(tmp_path / "walk.mp4", pictures), Curation(width=128, frames=6))
    clip = source.clip(0)
    assert source.count == 1
    assert synthetic.psnr(clip.pictures[2], sphere.resize(pictures[10], 128)) > 35
    degrees, share = path_errors(clip.poses, poses[::5])
    assert degrees < 0.3 and share < 0.02
    assert synthetic.psnr(Stage(clip.cache_of("first"), 128).guide(clip.poses[3]).colour, clip.pictures[3]) > 27


def logo(rows):
    def stamped(picture, _):
        picture[rows] = clips.walk()[1][0][rows]
        return picture

    return stamped


def half_sphere(picture, _):
    picture[:, : clips.WIDTH // 4] = picture[:, -clips.WIDTH // 4 :] = 0
    return picture


@pytest.mark.parametrize(
    ("spoil", "name"),
    [
        (lambda picture, _: picture[:, :256], "projection"),
        (lambda picture, _: np.hstack([picture[:, ::2]] * 2), "projection"),
        (lambda picture, _: np.vstack([picture[::2]] * 2), "projection"),
        (half_sphere, "projection"),
        (logo(np.s_[:48]), "overlay"),
        (logo(np.s_[-48:]), "overlay"),
        (lambda picture, number: picture * 0 + 99 if number == 7 else picture, "poses"),
        (lambda _, number: np.roll(clips.walk()[1][0], number, 1), "baseline"),
    ],
)
def test_each_filter_rejects_its_fault(tmp_path, spoil, name):
    pictures = [np.ascontiguousarray(spoil(each.copy(), number)) for number, each in enumerate(clips.walk()[1][:11])]
    assert rejection(clips.write_clip(tmp_path / "clip.mp4", pictures)) == name


def test_the_overlay_threshold_is_the_papers():
    pictures = np.zeros((2, 10, 20, 3), np.uint8)
    pictures[1] = 1
    filters.check_overlay(pictures)
    pictures[1, 1, 0, 0] = 0
    with pytest.raises(filters.Rejected, match="top"):
        filters.check_overlay(pictures)


def test_posed_photos_are_filtered_too_unless_that_is_skipped(tmp_path):
    turning = synthetic.write_room(tmp_path / "a", [synthetic.pose_at(0.01 * yaw, 0, yaw=yaw) for yaw in range(3)], 64)
    assert rejection(turning) == "baseline"
    assert len(open_source(turning, Curation(width=64, frames=3, skip_filter=["baseline"])).clip(0).pictures) == 3
    assert rejection(turning, Curation(width=64, frames=4)) == "length"
    bare = synthetic.write_room(tmp_path / "b", WALK[:3], 64)
    np.save(tmp_path / "b/depth/02.npy", np.load(tmp_path / "b/depth/02.npy") * (np.arange(64) < 5))
    assert rejection(bare) == "points"


def test_a_worker_that_crashes_is_started_again():
    script = f"""
import os, sys
for line in sys.stdin:
    print("noise", flush=True)
    int(line) or os._exit(7)
    print({ANSWER!r} + line, flush=True)
"""
    worker = Worker([sys.executable, "-c", script])
    with pytest.raises(WorkerDied, match="exit code 7: noise"):
        worker.ask("0")
    assert worker.ask("5") == 5
    worker.stop()


@pytest.mark.skipif(os.name == "nt", reason="needs an executable bit")
def test_a_blender_in_the_current_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blender").touch(0o755)
    assert blender_command(Path("./blender"))[:2] == [str(tmp_path / "blender"), "--background"]


@given(st.integers(0, 99), st.integers(0, 999))
def test_a_layout_follows_from_its_seed_and_keeps_the_camera_clear(seed, number):
    layout, longer = make_layout(seed, number, 3), make_layout(seed, number, 25)
    assert replace(layout, poses=None) == replace(longer, poses=None) and np.allclose(layout.poses, longer.poses[::12])
    assert min(solid.gap(longer.poses[:, :3, 3]) for solid in layout.solids) > 0.9 * CLEARANCE
    assert len(layout.solids) >= 6 and layout.light


@pytest.mark.skipif(not getattr(find_spec("bpy"), "origin", None), reason="needs the bpy wheel")
def test_generated_scenes_are_exact(tmp_path, command):
    folder = tmp_path / "#{frame} é"
    assert command("dataset", "--scenes", 2, "-o", folder, "--width", 128, "--frames", 3, "--workers", 1)["pairs"] == 2
    room, street = open_pairs(folder)
    assert room.guides("first")[0].solid.all() and not street.guides("first")[0].solid[0].any()  # the sky has no depth
    for pair in (room, street):
        truth, guide = pair.truth(), pair.guides("first")[1]
        assert np.median(cv2.absdiff(guide.colour, truth[1])[guide.known]) <= 2
        assert synthetic.psnr(guide.colour[guide.known], truth[1][guide.known]) > synthetic.psnr(truth[0], truth[1]) + 6
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["dataset.json", "pairs"]


def test_a_version_one_dataset_still_opens():
    (pair,) = open_pairs(Path(__file__).parents[1] / "fixtures" / "dataset-v1")
    clip, (first, *_, last) = pair.clip(), pair.guides("both")
    assert np.allclose(clip.poses, WALK[:3]) and len(clip.cache.photos) == 2
    assert synthetic.psnr(clip.pictures[1], synthetic.render(WALK[1], 64).photo) > 30
    assert min(synthetic.psnr(first.colour, clip.pictures[0]), synthetic.psnr(last.colour, clip.pictures[2])) > 30
