from itertools import islice

import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange, ColorTrc
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import clips
import synthetic
from pantheon360 import UserError, load_cache, sphere
from pantheon360.footage.key_frames import choose_key_frames
from pantheon360.footage.odometry import Trajectory
from pantheon360.media.video.read import open_video
from pantheon360.media.video.spherical_tags import write_tagged
from pantheon360.reconstruct.build import build_cache
from pantheon360.reconstruct.inputs import gather_inputs

BT709, BT601, BT2020 = 1, 6, 9  # H.273's numbers for the matrices


def first_colour(path):
    video = open_video(path)
    return video.colour(next(video.frames()))


@pytest.mark.parametrize("colour", [(30, 200, 60), (128, 128, 128)])
@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"colorspace": BT709},
        {"colorspace": BT601},
        {"colorspace": BT709, "color_range": ColorRange.JPEG},
        {"colorspace": BT709, "pix_fmt": "yuv420p10le"},
    ],
)
def test_colours_are_true(tmp_path, encoding, colour):
    path = clips.write_clip(tmp_path / "clip.MP4", [np.full((32, 64, 3), colour, np.uint8)], **encoding)
    assert np.abs(first_colour(path).astype(int) - colour).max() <= 2


# By BT.2408 a grey card is 26 nits against a white of 203, and 38% of the signal under both curves.
@pytest.mark.parametrize("transfer", [ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084])
def test_hdr_keeps_its_grey_and_rolls_off_its_highlights(tmp_path, transfer):
    levels = np.repeat([0, 0.38, 0.58, 0.75], 8)[:, None, None] * np.full((32, 64, 3), 65535)
    tags = {"colorspace": BT2020, "color_trc": transfer, "pix_fmt": "yuv420p10le"}
    path = clips.write_clip(tmp_path / "hdr.mov", [levels.astype(np.uint16)], **tags)
    black, grey, bright, brighter = first_colour(path)[4::8, 32, 1].astype(int)
    assert black <= 2 and abs(grey - 255 * (1.055 * (26 / 203) ** (1 / 2.4) - 0.055)) <= 3
    assert grey < bright < brighter


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_any_frame_can_be_read_again(tmp_path, name):
    times = np.cumsum([33, 70, 20] * 10).tolist()
    video = open_video(clips.write_clip(tmp_path / name, clips.walk()[1], times=times))
    frames = list(video.frames())
    assert len(frames) == video.count == 30
    for frame in frames[::-1]:
        assert np.array_equal(video.colour(video.frame_at(frame.pts)), video.colour(frame))


def test_odd_shapes_become_full_spheres(tmp_path):
    photo = clips.walk()[1][0]
    for name, picture in {
        "blocks": cv2.resize(photo, (384, 194)),
        "stereo": np.vstack([photo, photo // 8 * 8]),
    }.items():
        assert synthetic.psnr(first_colour(clips.write_clip(tmp_path / f"{name}.mp4", [picture])), photo) > 28
    wide = clips.write_clip(tmp_path / "wide.mp4", [cv2.resize(photo, (384, 216))])
    with pytest.raises(UserError, match=r'wide\.mp4.*projection="sphere"'):
        open_video(wide)
    assert open_video(wide, "sphere").width == 384


@pytest.mark.parametrize("name", ["end.mp4", "faststart.mp4", "clip.mkv"])
@given(share=st.floats(0, 0.7))
def test_a_truncated_file_is_an_error(tmp_path, name, share):
    whole = tmp_path / name
    if not whole.exists():
        clips.write_clip(whole, clips.walk()[1], options={"movflags": "faststart"} if "fast" in name else None)
    cut, content = tmp_path / f"cut {name}", whole.read_bytes()
    cut.write_bytes(content[: int(share * len(content))])
    with pytest.raises(UserError, match=f"cut {name}"):
        open_video(cut)


def test_damage_within_a_file_is_an_error(tmp_path, command):
    path = clips.write_clip(tmp_path / "clip.mp4", clips.walk()[1])
    content = bytearray(path.read_bytes())
    content[len(content) * 8 // 10 : len(content) * 9 // 10] = bytes(len(content) * 9 // 10 - len(content) * 8 // 10)
    path.write_bytes(content)
    assert "clip.mp4" in command("stabilize", path, "-o", tmp_path / "out.mp4", code=1)["message"]
    assert [file.name for file in tmp_path.iterdir()] == ["clip.mp4"]


def trajectory(travel, sharpness):
    count = len(travel)
    poses = sphere.make_pose(sphere.LEVEL, np.outer(travel, [1, 0, 0]))
    return Trajectory(np.arange(count), np.arange(count) / 30, poses, np.ones(count), sharpness, np.zeros(count, bool))


@given(st.floats(0.003, 0.02), st.integers(0, 300), st.integers(0, 99))
def test_key_frames_are_sharp_and_spaced_by_distance_not_time(speed, pause, seed):
    travel = np.cumsum(np.repeat([speed, 0, speed], [200, pause, 200]))
    sharp = np.random.default_rng(seed).permutation(4)[np.arange(len(travel)) % 4] == 0
    chosen = choose_key_frames(trajectory(travel, np.where(sharp, 2.0, 1.0)))
    gaps = np.diff(travel[chosen])
    assert sharp[chosen].all() and gaps.min() > 0.15 and gaps.max() < 0.65
    assert gaps.sum() > travel[-1] - 0.25


def test_a_camera_that_stays_gives_its_sharpest_frame():
    assert choose_key_frames(trajectory(0.002 * np.sin(np.arange(50)), -np.abs(np.arange(50.0) - 31))) == [31]


def test_a_video_reconstructs(tmp_path, command):
    poses, pictures = clips.walk()
    pictures = [
        cv2.GaussianBlur(each, (0, 0), 1.0) if number % 3 == 0 else each for number, each in enumerate(pictures)
    ]
    command("reconstruct", clips.write_clip(tmp_path / "walk.mp4", pictures), "-o", tmp_path / "cache")
    views = load_cache(tmp_path / "cache").photos
    numbers = [int(view.name.removeprefix("walk.mp4 frame ")) for view in views]
    assert len(numbers) >= 3 and all(number % 3 for number in numbers)
    solved = np.linalg.norm(views[-1].pose[:3, 3] - views[0].pose[:3, 3])
    true = np.linalg.norm(poses[numbers[-1], :3, 3] - poses[numbers[0], :3, 3])
    assert true > 0.8 and solved == pytest.approx(true * 1.6 / 1.5, rel=0.1)


def test_a_mask_beside_a_video_covers_its_frames(tmp_path):
    path = clips.write_clip(tmp_path / "clip.mp4", clips.walk()[1][:1])
    Image.fromarray(np.repeat([[255], [0]], [24, 8], 0).repeat(64, 1).astype(np.uint8)).save(tmp_path / "clip.mask.png")
    mask = gather_inputs([path]).photos[0].read().mask
    assert mask[:144].all() and not mask[144:].any()
    with pytest.raises(UserError, match="To use a video, name it"):
        gather_inputs([tmp_path])


def test_a_walk_down_a_repeating_corridor_keeps_its_order(outside_data, tmp_path):
    video = open_video(outside_data / "specimens/richoh1_0_3.mp4", "auto")
    pictures = [video.colour(frame) for frame in islice(video.frames(), 200)]
    cache = build_cache(gather_inputs([clips.write_clip(tmp_path / "corridor.mp4", pictures)]))
    steps = np.diff([view.pose[:3, 3] for view in cache.views], axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    assert len(steps) >= 3 and np.linalg.norm(steps.sum(0)) > 0.95 * lengths.sum()
    assert lengths.max() < 2 * lengths.min()


def test_spherical_metadata_settles_what_the_shape_cannot(tmp_path):
    photo = clips.walk()[1][0]

    def marked(picture, eyes=0, mapping=b"equi"):
        write_tagged(clips.write_clip(tmp_path / "plain.mp4", [cv2.resize(picture, (384, 216))]), tmp_path / "a.mp4")
        content = (tmp_path / "a.mp4").read_bytes().replace(b"uuid", b"free").replace(b"equi", mapping)
        (tmp_path / "a.mp4").write_bytes(content.replace(b"st3d" + bytes(5), b"st3d" + bytes(4) + bytes([eyes])))
        return tmp_path / "a.mp4"

    assert synthetic.psnr(first_colour(marked(photo)), photo) > 28
    assert synthetic.psnr(first_colour(marked(np.vstack([photo, photo[::-1]]), eyes=1)), photo) > 25
    for marks in ({"eyes": 2}, {"mapping": b"cbmp"}):
        with pytest.raises(UserError, match=r"is marked as (a cube map|side-by-side stereo)"):
            open_video(marked(photo, **marks))
