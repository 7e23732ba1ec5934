"""`evaluate` without a network: each score against a value known beforehand."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import clips
import synthetic
from pantheon360 import evaluate, sphere
from pantheon360.evaluation import metrics
from pantheon360.evaluation.clips import Clip
from pantheon360.evaluation.rebuilding import path_errors
from pantheon360.evaluation.trials import Trial
from pantheon360.media import images

WIDTH = 128
LOOP = [synthetic.pose_at(x, y) for x, y in ((0, 0), (0.1, 0), (0.1, 0.1), (0, 0))]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return synthetic.write_room(tmp_path_factory.mktemp("truth"), LOOP, WIDTH)


def write_frames(folder, change=lambda picture, number: picture, poses=LOOP, width=WIDTH):
    for number, pose in enumerate(poses):
        images.write_png(folder / f"{number:05}.png", change(synthetic.render(pose, width).photo, number))
    return folder


def test_the_truth_scores_perfectly_without_torch(truth, tmp_path):
    frames = write_frames(tmp_path / "frames")
    script = "import sys\nfrom pantheon360.cli import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "evaluate", frames, truth, "-o", tmp_path / "out"], check=True)
    scores = json.loads((tmp_path / "out/scores.json").read_text())["scores"]["frames"]
    assert scores["psnr"] == scores["crop_psnr"] == metrics.BEST_PSNR and scores["loop_error"] == 0
    assert scores["ssim"] == pytest.approx(1) and scores["crop_ssim"] == pytest.approx(1)
    assert scores["lpips"] is None and abs(scores["seam_error"]) < 2
    assert images.read_header(tmp_path / "out/side-by-side.png").width > 3 * WIDTH


@pytest.mark.parametrize("by", ["distance", "flow"])
def test_flicker_shows_in_the_warp_and_loop_errors(truth, tmp_path, by):
    truth = truth if by == "distance" else write_frames(tmp_path / "bare")
    steady = evaluate(write_frames(tmp_path / "a", lambda each, _: each.clip(0, 235) + 10), truth).scores["frames"]
    frames = write_frames(tmp_path / "b", lambda each, number: each.clip(0, 235) + 20 * (number % 2))
    flickering = evaluate(frames, truth).scores["frames"]
    assert steady.psnr == pytest.approx(28.13, abs=0.05) and steady.crop_psnr == pytest.approx(28.13, abs=0.05)
    unwarped = metrics.difference(*(synthetic.render(pose, WIDTH).photo for pose in LOOP[:2]))
    assert steady.warp_error < 0.6 * metrics.sphere_mean(unwarped)
    assert flickering.warp_error == pytest.approx(20, abs=1)
    assert flickering.interpolation_error == pytest.approx(np.hypot(20, steady.interpolation_error), abs=1)
    # A steady fade lies halfway between its neighbours, so only the warp error sees it.
    fading = evaluate(write_frames(tmp_path / "c", lambda each, number: each.clip(0, 195) + 20 * number), truth)
    assert fading.scores["frames"].interpolation_error < 0.35 * fading.scores["frames"].warp_error
    assert steady.loop_error == 0 and flickering.loop_error == pytest.approx(20)


def test_the_truths_depth_is_read_in_its_stated_unit(truth, tmp_path):
    scaled = synthetic.write_room(tmp_path, LOOP, WIDTH)
    for file in tmp_path.glob("depth/*.npy"):
        np.save(file, 100 * np.load(file))
    scaled.write_text(json.dumps(json.loads(scaled.read_text()) | {"depth_unit_scale_factor": 0.01}))
    in_metres, in_centimetres = (evaluate(each, each).scores["frames"].warp_error for each in (truth, scaled))
    assert in_centimetres == pytest.approx(in_metres, rel=0.01)


def test_the_poles_count_by_their_area_and_not_in_the_crops():
    truth = np.zeros((90, 180, 3), np.uint8)
    capped = truth.copy()
    capped[:15] = 255  # above 60°, which is (1 - sin 60°) / 2 of the sphere
    assert metrics.sphere_psnr(capped, truth) == pytest.approx(11.74, abs=0.01)
    assert not metrics.paper_crops(capped).any() and len(metrics.paper_crops(capped)) == 8


def test_ssim_is_that_of_scikit_image():
    """Its figure, with gaussian_weights=True and use_sample_covariance=False."""
    picture = (np.arange(24 * 48 * 3).reshape(24, 48, 3) ** 2 // 700 % 256).astype(np.uint8)
    assert metrics.ssim_map(picture, np.roll(picture, 1, 1) // 2).mean() == pytest.approx(0.42609, abs=1e-4)


def test_a_seam_shows_only_at_the_seam():
    ramp = np.broadcast_to(np.arange(64, dtype=np.uint8)[:, None], (32, 64, 3))
    assert metrics.seam_error(ramp) == pytest.approx(62) and metrics.seam_error(np.roll(ramp, 9, 1)) == 0


def test_a_cache_tells_the_holes(room_folder, tmp_path, command):
    behind_pillar = [synthetic.pose_at(1.2, 2.2), synthetic.pose_at(1.3, 2.2)]
    truth = synthetic.write_room(tmp_path / "truth", behind_pillar, WIDTH, depth=False)
    command("scaffold", room_folder, "--path", truth, "--width", WIDTH, "-o", tmp_path / "frames")
    scores = command("evaluate", tmp_path / "frames", truth, "--cache", room_folder)["scores"]["frames"]
    assert scores["hole_psnr"] < 10 and scores["psnr"] > 12 and scores["loop_error"] is None


def test_a_video_is_scored_at_the_smaller_width(truth, tmp_path):
    video = clips.write_clip(tmp_path / "a.mp4", [synthetic.render(pose, 2 * WIDTH).photo for pose in LOOP])
    assert 30 < evaluate(video, truth).scores["frames"].psnr < 60


def test_true_frames_reconstruct_to_their_path(tmp_path, command):
    truth = synthetic.write_room(tmp_path / "truth", synthetic.POSES, 512, depth=False)
    (rebuilt,) = command("evaluate", truth, truth, "--rebuild-with", "stereo", "-o", tmp_path / "out")["rebuilt"]
    assert rebuilt["placed"] == 3 and rebuilt["rotation_error"] < 0.5 and rebuilt["position_error"] < 0.02
    assert rebuilt["confirmed"] > 0.6 and rebuilt["unseen_from_all"] < rebuilt["unseen_from_first"]
    assert (tmp_path / "out/rebuilt/points.ply").exists()


@given(st.integers(0, 99), st.floats(0.01, 100))
def test_path_errors_ignore_the_frame_and_scale_of_a_reconstruction(seed, scale):
    random = np.random.default_rng(seed)
    asked = sphere.make_pose(Rotation.random(4, rng=random).as_matrix(), random.normal(size=(4, 3)))
    found = sphere.make_pose(Rotation.random(rng=random).as_matrix(), random.normal(size=3)) @ asked
    found[:, :3, 3] *= scale
    assert path_errors(found, asked) == pytest.approx((0, 0), abs=1e-5)
    found[:, :3, 3] *= -1
    assert path_errors(found, asked)[1] > 0.2


def test_the_ablation_drops_the_same_points_in_every_frame():
    poses = np.array([synthetic.pose_at(0, 0, yaw=yaw) for yaw in (0, np.pi / 2, np.pi)])
    pictures = np.stack([synthetic.render(pose, 64).photo for pose in poses])
    trial = Trial(Clip(pictures, poses, synthetic.room_cache(poses[::2], 64)), False, 0)
    anchor, second, third = trial.thinned(0.25)
    assert anchor.solid.all() and second.solid.mean() == pytest.approx(0.75, abs=0.03)
    assert np.array_equal(np.roll(third.solid, 16, 1), second.solid)
    results = dict(trial.results(None, True))
    falling = [metrics.sphere_psnr(results[name][1], pictures[1]) for name in list(results)[1:]]
    assert len(falling) == 5 and (np.diff(falling) < -1).all()


def test_bad_input_and_earlier_results(truth, tmp_path, command):
    def refusal(*arguments):
        return command("evaluate", *arguments, code=1)["message"]

    frames, out = write_frames(tmp_path / "frames"), tmp_path / "out"
    assert "has 3 frames, but" in refusal(write_frames(tmp_path / "short", poses=LOOP[:3]), truth)
    assert "is 2:1" in refusal(write_frames(tmp_path / "square", lambda each, _: each[:, :64]), truth)
    assert "is not a dataset" in refusal(frames)
    assert "go with a DATASET" in refusal(frames, truth, "--ablation")
    assert "needs the frames' poses" in refusal(frames, frames, "--cache", tmp_path)
    command("evaluate", frames, truth, "-o", out)
    assert "--overwrite" in refusal(frames, truth, "-o", out)
    command("evaluate", frames, truth, "-o", out, "--overwrite")
    (out / "scores.json").unlink()
    assert "not made by" in refusal(frames, truth, "-o", out, "--overwrite")
    (out / ".pantheon360-scoring").touch()  # as a kill before the scores leaves it
    command("evaluate", frames, truth, "-o", out)
    assert sorted(file.name for file in out.iterdir()) == ["scores.json", "side-by-side.png"]
