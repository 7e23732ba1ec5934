import json
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import clips
import synthetic
from pantheon360 import Reporter, sphere, stabilize
from pantheon360.footage.odometry import WINDOW, Odometer
from pantheon360.footage.smoothing import MOST_SHIFT, smooth_poses
from pantheon360.footage.uncovering import show_from
from pantheon360.footage.warping import carry, warp
from pantheon360.media.video.spherical_tags import is_tagged_by_us


def grey(picture):
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def shake(pictures):
    flows = [
        cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.1, 0) for a, b in pairwise(map(grey, pictures))
    ]
    return np.median(np.linalg.norm(np.diff(flows, axis=0), axis=-1))


def follow(pictures):
    odometer = Odometer(clips.WIDTH)
    for picture in pictures:
        odometer.add(grey(picture))
    odometer.adjust()
    return odometer


def degrees_apart(poses, others):
    return np.degrees(Rotation.from_matrix(poses[:, :3, :3] @ others[:, :3, :3].swapaxes(1, 2)).magnitude()).max()


def turned(picture, pose):
    return sphere.sample(picture, sphere.rotate(sphere.ray_grid(clips.WIDTH), pose[:3, :3]), cv2.INTER_CUBIC)


def test_every_pose_is_solved():
    poses, pictures = clips.walk()
    true, solved = np.linalg.inv(poses[0]) @ poses, np.array(follow(pictures).poses)
    scale = (true[:, :3, 3] * solved[:, :3, 3]).sum() / (solved[:, :3, 3] ** 2).sum()
    assert degrees_apart(true, solved) < 0.25
    assert np.abs(scale * solved[:, :3, 3] - true[:, :3, 3]).max() < 0.02


def test_turning_on_the_spot_is_no_travel_and_holds_only_a_window():
    poses = np.array([sphere.make_pose(sphere.look(0.14 * n, 0.1 * np.sin(n / 2)), np.zeros(3)) for n in range(60)])
    odometer = follow(turned(clips.walk()[1][0], pose) for pose in poses)
    solved = np.array(odometer.poses)
    assert degrees_apart(poses, solved) < 1.5
    assert np.abs(solved[:, :3, 3]).max() * odometer.typical[-1] < 0.02
    assert len(odometer.window) == WINDOW and odometer.landmarks.ids.size < odometer.tracker.issued


@given(st.floats(-1, 1), st.floats(-0.5, 0.5), st.integers(3, 90), st.integers(0, 99))
def test_smoothing_keeps_steady_motion_at_any_timing(speed, turning, count, seed):
    seconds = np.cumsum(np.random.default_rng(seed).uniform(0.01, 0.06, count))
    poses = np.array([synthetic.pose_at(speed * time, 0, yaw=3 + turning * time) for time in seconds])
    smooth = smooth_poses(poses, seconds, np.ones(count), 2)
    assert np.allclose(smooth[:, :3, 3], poses[:, :3, 3], atol=1e-6) and degrees_apart(smooth, poses) < 0.1


@given(st.floats(0.5, 60), st.integers(0, 99))
def test_smoothing_stays_near_a_path_round_a_corner(period, seed):
    poses = clips.shaky_walk(240, wobble=0.01, seed=seed)
    poses[120:, :2, 3] += 0.04 * np.outer(np.arange(120), [-1, 1])
    smooth = smooth_poses(poses, np.arange(240) / 30, np.full(240, 0.5), period)
    assert np.linalg.norm(smooth[:, :3, 3] - poses[:, :3, 3], axis=1).max() * 0.5 < 1.1 * MOST_SHIFT
    jolts = [np.median(np.linalg.norm(np.diff(each[:, :3, 3], 2, axis=0), axis=1)) for each in (poses, smooth)]
    assert jolts[1] < jolts[0] / 20


def test_the_sway_of_a_walk_is_removed_whole():
    seconds = np.arange(300) / 30
    poses = np.array([synthetic.pose_at(time, 0.15 * np.sin(2 * np.pi * time)) for time in seconds])
    assert np.abs(smooth_poses(poses, seconds, np.ones(300), 2)[90:-90, 1, 3]).max() < 0.15 / 40


def test_a_wide_shift_beside_an_edge_keeps_the_rest_in_place():
    own, target, after = (synthetic.pose_at(x, -0.5) for x in (0.0, 0.35, 0.4))
    source, truth, neighbour = (synthetic.render(pose, 512) for pose in (own, target, after))
    soft = sphere.resize(sphere.inverted(source.distance), 256)
    shown = show_from(target, 512, source.photo, own, soft, [(neighbour.photo, after)])
    flow = cv2.calcOpticalFlowFarneback(grey(truth.photo), grey(shown), None, 0.5, 3, 15, 3, 5, 1.1, 0)
    assert np.median(np.linalg.norm(flow, axis=-1)) < 0.15


@given(st.tuples(*[st.floats(-0.1, 0.1)] * 3), st.floats(-3.1, 3.1), st.floats(-1.5, 1.5))
def test_a_frame_is_shown_from_a_pose_nearby(shift, yaw, pitch):
    here, there = synthetic.pose_at(0, 0), synthetic.pose_at(shift[0], shift[1], 1.6 + shift[2], yaw, pitch)
    source, truth = synthetic.render(here, 128, pillar=False), synthetic.render(there, 128, pillar=False)
    motion = sphere.relative(there, here)
    inverse = carry(sphere.inverted(source.distance), motion)
    assert np.median(np.abs(inverse * truth.distance - 1)) < 0.005
    assert synthetic.psnr(warp(source.photo, inverse, motion, cv2.INTER_CUBIC), truth.photo) > 27


def test_what_a_shift_uncovers_comes_from_a_neighbour_unless_someone_stands_there():
    before, own, target, after = (synthetic.pose_at(x, 0.5) for x in (0.6, 0.8, 0.92, 1.0))
    pictures = [synthetic.render(pose, 512) for pose in (before, own, target, after)]
    neighbours = [(pictures[0].photo, before), (pictures[3].photo, after)]
    soft = sphere.blur(sphere.resize(sphere.inverted(pictures[1].distance), 256), 1.5)

    def steadied(photo):
        return [show_from(target, 512, photo, own, soft, each) for each in ([], neighbours)]

    points = sphere.to_camera(synthetic.cast(target, 512)[1], own)
    hidden = sphere.look_up(pictures[1].distance, points) < 0.7 * np.linalg.norm(points, axis=-1)
    alone, helped = (synthetic.psnr(each[hidden], pictures[2].photo[hidden]) for each in steadied(pictures[1].photo))
    assert hidden.sum() > 300 and helped > alone + 3

    someone = pictures[1].photo.copy()
    someone[90:170, 270:310] = 255, 0, 255
    alone, helped = ((each == (255, 0, 255)).all(-1) for each in steadied(someone))
    inside = sphere.erode(alone, 3)
    assert (inside & hidden).sum() > 100 and helped[inside].all()


def test_shake_goes_and_a_moving_thing_stays(tmp_path, command):
    poses, pictures = clips.walk()
    pictures = [picture.copy() for picture in pictures]
    for number, (pose, picture) in enumerate(zip(poses, pictures, strict=True)):
        ball = sphere.normalized(sphere.to_camera(np.array([0.5 - 0.07 * number, -1.8, 1.5]), pose))
        picture[sphere.ray_grid(clips.WIDTH) @ ball > np.cos(0.15)] = 255, 0, 255
    done = command("stabilize", clips.write_clip(tmp_path / "in.mp4", pictures), "-o", tmp_path / "out.mp4")
    steady = clips.read_clip(tmp_path / "out.mp4")[1]
    assert (done["frames"], done["width"]) == (30, clips.WIDTH) and is_tagged_by_us(tmp_path / "out.mp4")
    assert shake(steady) < shake(pictures) / 20
    for before, after in zip(pictures, steady, strict=True):
        areas = [(np.abs(each.astype(int) - [255, 0, 255]).max(-1) < 90).sum() for each in (before, after)]
        assert areas[1] == pytest.approx(areas[0], rel=0.25)


def test_a_tripod_shot_with_a_passer_by_stays_still(tmp_path):
    scene, stranger = clips.walk()[1][0], synthetic.render(synthetic.POSES[0], clips.WIDTH, seed=5).photo
    pictures = [scene.copy() for _ in range(40)]
    for number, picture in enumerate(pictures):
        left = round(2 * number + 4 * np.sin(number / 2))
        picture[50:150, left : left + 80] = stranger[50:150, :80]
    stabilize(clips.write_clip(tmp_path / "in.mp4", pictures), tmp_path / "out.mp4")
    assert min(synthetic.psnr(each[:, 200:], scene[:, 200:]) for each in clips.read_clip(tmp_path / "out.mp4")[1]) > 30


@pytest.mark.parametrize(("name", "sound"), [("in.mp4", "aac"), ("in.mov", "pcm_s16le"), ("in.mkv", "flac")])
def test_uneven_timing_and_sound_are_kept(tmp_path, name, sound):
    times = [0, 30, 60, 160, 190, 400, 420, 450]
    source = clips.write_clip(tmp_path / name, clips.walk()[1][:8], times=times, sound=sound, pix_fmt="yuv420p10le")
    stabilize(source, tmp_path / "out.mp4", width=128)
    assert clips.read_clip(tmp_path / "out.mp4")[0] == pytest.approx(np.array(times) / 1000, abs=1e-4)
    with av.open(str(source)) as before, av.open(str(tmp_path / "out.mp4")) as after:
        assert after.duration == pytest.approx(before.duration, abs=30_000)
        rate = after.streams.audio[0].rate
        samples = np.concatenate([frame.to_ndarray()[0] for frame in after.decode(audio=0)])
    assert len(samples) / rate == pytest.approx(0.49, abs=0.03)
    assert np.abs(np.fft.rfft(samples, rate)).argmax() == pytest.approx(440, abs=2)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_shortest_videos(tmp_path, count):
    stabilize(clips.write_clip(tmp_path / "in.mp4", clips.walk()[1][:count]), tmp_path / "out.mp4")
    assert len(clips.read_clip(tmp_path / "out.mp4")[0]) == count


def test_darkness_and_a_cut_are_named_and_passed(tmp_path, command):
    pictures = clips.walk()[1]
    pictures = [0 * pictures[0]] * 9 + pictures[:8] + [255 - each[::-1] for each in pictures[20:28]]
    done = command("stabilize", clips.write_clip(tmp_path / "in.mp4", pictures), "-o", tmp_path / "out.mp4")
    assert any("in.mp4: nothing could be followed" in event.get("message", "") for event in done["events"])
    steady = clips.read_clip(tmp_path / "out.mp4")[1]
    assert len(steady) == 25 and shake(steady[17:]) < shake(pictures[17:]) / 10


def test_a_folder_continues_after_an_interruption(tmp_path, command):
    class Impatient(Reporter):
        def preview(self, image):
            if image.name == "00002.png":
                raise KeyboardInterrupt

    source, whole, resumed = clips.write_clip(tmp_path / "in.mp4", clips.walk()[1][:8]), tmp_path / "a", tmp_path / "b"
    stabilize(source, whole)
    with pytest.raises(KeyboardInterrupt):
        stabilize(source, resumed, report=Impatient())
    stabilize(source, resumed)
    manifest = json.loads((resumed / "transforms.json").read_text())
    assert manifest["fps"] == 25 and len(manifest["frames"]) == 8
    for name in ["transforms.json", *(frame["file_path"] for frame in manifest["frames"])]:
        assert (whole / name).read_bytes() == (resumed / name).read_bytes()
    assert "--overwrite" in command("stabilize", source, "-o", whole, code=1)["message"]


def test_bad_requests_are_refused(tmp_path, command):
    source, output = clips.write_clip(tmp_path / "in.mp4", clips.walk()[1][:1]), tmp_path / "out.mp4"
    assert "is the input" in command("stabilize", source, "-o", source, "--overwrite", code=1)["message"]
    assert "--smoothing" in command("stabilize", source, "-o", output, "--smoothing", "nan", code=1)["message"]
    assert "not a video" in command("stabilize", tmp_path, "-o", output, code=1)["message"]
    assert "no such file" in command("stabilize", tmp_path / "other.mkv", "-o", output, code=1)["message"]
