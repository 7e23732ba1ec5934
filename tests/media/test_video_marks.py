"""What a video says about how to show it and where its sound is, through reading, `tag` and `stabilize`."""

import struct
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from av.sidedata.sidedata import Type
from PIL import Image

import clips
import synthetic
from pantheon360 import sphere
from pantheon360.errors import UserError
from pantheon360.media.video import spherical_tags as tags
from pantheon360.media.video.ambisonics import harmonics
from pantheon360.media.video.read import open_video
from pantheon360.media.video.with_audio import writing_retake

PHOTO = synthetic.render(synthetic.POSES[0], 256).photo
OTHER_EYE = synthetic.render(synthetic.pose_at(-0.95, -0.2, yaw=0.3), 256).photo
SPHERE = tags.VIEW_MARKS["sphere"]
CUBE_MAP = tags.Marks(tuple((kind, payload.replace(b"equi", b"cbmp")) for kind, payload in SPHERE.picture), SPHERE.xml)
RATE = 48_000


def ambisonic_mark(*components):
    return ((b"SA3D", struct.pack(">2BI2B5I", 0, 0, 1, 0, 0, 4, *components)),)


def marked(path, marks):
    tags.write_tagged(path, path.with_stem("marked"), marks)
    return path.with_stem("marked")


def turned_by_matrix(path, a, b, c, d):
    """Write the display matrix into the track's header."""
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(content)
    return path


def first_colour(path):
    video = open_video(path)
    frame = next(video.frames())
    assert synthetic.psnr(video.grey(frame, 256), cv2.cvtColor(video.colour(frame), cv2.COLOR_RGB2GRAY)) > 22
    return video.colour(frame)


def side_data(path):
    with av.open(str(path)) as container:
        found = next(container.decode(video=0)).side_data
        kinds = Type.SPHERICAL, Type.STEREO3D, Type.DISPLAYMATRIX
        return {kind: bytes(found[kind]) for kind in kinds if kind in found}


@pytest.mark.parametrize(
    ("stored", "matrix"),
    [
        (PHOTO[::-1, ::-1], (-1, 0, 0, -1)),
        (np.rot90(PHOTO), (0, 1, -1, 0)),
        (np.rot90(PHOTO, -1), (0, -1, 1, 0)),
        (PHOTO[:, ::-1], (-1, 0, 0, 1)),
    ],
)
def test_the_display_matrix_is_applied_and_survives_tagging(tmp_path, command, stored, matrix):
    path = turned_by_matrix(clips.write_clip(tmp_path / "a.mp4", [stored.copy()]), *matrix)
    events = command("tag", path, "-o", tmp_path / "b.mp4")["events"]
    assert len(events) == 1
    assert min(synthetic.psnr(first_colour(each), PHOTO) for each in (path, tmp_path / "b.mp4")) > 28


def test_the_spherical_pose_is_applied(tmp_path):
    upside_down = clips.write_clip(tmp_path / "a.mp4", [PHOTO[::-1, ::-1].copy()])
    # By FFmpeg's definition, a positive yaw moves what is in front to the right.
    shown = first_colour(marked(upside_down, tags.equirectangular(pose=(90, 0, 180))))
    assert synthetic.psnr(shown, np.roll(PHOTO, 64, 1)) > 28


@pytest.mark.parametrize(
    "marks",
    [CUBE_MAP, tags.VIEW_MARKS["stereo"], tags.VIEW_MARKS["vr180"], tags.equirectangular(pose=(90, 5, 180))],
)
def test_tag_keeps_the_marks_that_a_video_has(tmp_path, command, marks):
    source = marked(clips.write_clip(tmp_path / "a.mp4", [PHOTO]), marks)
    command("tag", source, "-o", tmp_path / "b.mp4")
    assert side_data(tmp_path / "b.mp4") == side_data(source)
    assert (tags.V1_UUID in (tmp_path / "b.mp4").read_bytes()) == (marks.xml != b"" and marks != CUBE_MAP)
    command("tag", source, "-o", tmp_path / "b.mp4", "--view", "sphere", "--overwrite")
    assert tags.read_picture_marks(tmp_path / "b.mp4") == SPHERE


@pytest.mark.parametrize(
    ("picture", "marks", "view"),
    [
        (PHOTO, replace(tags.VIEW_MARKS["stereo"], picture=()), "stereo"),
        (np.vstack([PHOTO, OTHER_EYE]), tags.Marks(), "stereo"),
        (np.hstack([PHOTO[:, 64:192], OTHER_EYE[:, 64:192]]), tags.Marks(), "vr180"),
        (PHOTO, tags.Marks(), "sphere"),
    ],
)
def test_tag_completes_version_1_and_knows_stereo_by_its_looks(tmp_path, command, picture, marks, view):
    command("tag", marked(clips.write_clip(tmp_path / "a.mp4", [picture]), marks), "-o", tmp_path / "b.mp4")
    assert tags.read_picture_marks(tmp_path / "b.mp4") == tags.VIEW_MARKS[view]


def write_with_field(path, pictures, field):
    """`field` is [4, samples]."""
    with av.open(str(path), "w") as container:
        height, width = pictures[0].shape[:2]
        picture = container.add_stream("libx264", 25, {"crf": "10", "preset": "veryfast"}, width=width, height=height)
        sound = container.add_stream("aac", RATE, layout="4.0", bit_rate=400_000)
        samples = av.AudioFrame.from_ndarray(np.ascontiguousarray(field, np.float32), "fltp", "4.0")
        samples.sample_rate, samples.pts = RATE, 0
        container.mux([*sound.encode(samples), *sound.encode()])
        for each in [*(av.VideoFrame.from_ndarray(each, "rgb24") for each in pictures), None]:
            container.mux(picture.encode(each))
    return path


def test_tag_keeps_the_mark_of_ambisonic_sound(tmp_path, command):
    plain = write_with_field(tmp_path / "a.mp4", [PHOTO], np.zeros((4, 2048)))
    command("tag", marked(plain, tags.Marks(sounds=(ambisonic_mark(0, 2, 3, 1),))), "-o", tmp_path / "b.mp4")
    assert list(tags.read_sound_marks(tmp_path / "b.mp4").values()) == [ambisonic_mark(0, 2, 3, 1)]


@pytest.mark.parametrize(("pose", "order"), [((0, 0, 0), (0, 1, 2, 3)), ((0, 0, 180), (0, 3, 1, 2))])
def test_steadied_sound_stays_with_the_picture(tmp_path, command, pose, order):
    """The camera wags left and right before a fixed source. In the steadied video, the source stands still."""
    yaws = 0.2 * np.sin(np.arange(20) * 2 * np.pi / 8)
    rays = sphere.ray_grid(256)
    pictures = [sphere.sample(PHOTO, sphere.rotate(rays, sphere.look(yaw))) for yaw in yaws]
    pictures = [picture[::-1, ::-1].copy() for picture in pictures] if pose[2] else pictures
    times = np.arange(RATE * 19 // 25) / RATE
    azimuths = 0.5 + np.interp(times, np.arange(20) / 25, yaws)  # to the left, as the camera turns right
    field = np.array([np.ones_like(times), np.sin(azimuths), 0 * times, np.cos(azimuths)]) * np.sin(3000 * times) / 2
    plain = write_with_field(tmp_path / "a.mp4", pictures, field[list(order)])
    source = marked(plain, replace(tags.equirectangular(pose=pose), sounds=(ambisonic_mark(*order),)))
    command("stabilize", source, "-o", tmp_path / "b.mp4")
    assert side_data(tmp_path / "b.mp4") == side_data(source)
    assert list(tags.read_sound_marks(tmp_path / "b.mp4").values()) == [ambisonic_mark(0, 1, 2, 3)]
    with av.open(str(tmp_path / "b.mp4")) as container:
        blocks = np.array([frame.to_ndarray() for frame in container.decode(audio=0) if 0.05 < frame.time < 0.65])
    left, up, front = (blocks[:, 1:] * blocks[:, :1]).sum(-1).T
    heard = np.arctan2(left, front)
    assert heard.std() < 0.04 < 0.12 < azimuths.std() and abs(heard.mean() - 0.5) < 0.05
    assert np.abs(up).max() < 0.05 * front.min()


def test_a_camera_s_trailer_is_ignored(tmp_path):
    path = clips.write_clip(tmp_path / "a.mp4", [PHOTO])
    whole = path.read_bytes()
    for trailer in (b"\n\x0eIXSE42" + bytes(range(200)), b"\0\0\0\4SEFH", b"x"):
        path.write_bytes(whole + trailer)
        assert open_video(path).count == 1


def test_other_projections_are_not_given_a_wrong_cause(tmp_path):
    steps = np.linspace(-1, 1, 128)
    disc = PHOTO[:, :128] * (np.hypot(steps, steps[:, None]) < 1)[..., None]
    faces = [sphere.sample(PHOTO, sphere.rotate(sphere.perspective_rays(64, 1.57), sphere.look(n))) for n in range(6)]
    for picture, cause in [
        (cv2.resize(np.hstack([disc, disc]), (256, 144)), "two fisheye circles"),
        (np.vstack([np.hstack(faces[:3]), np.hstack(faces[3:])]), "another projection"),
        (np.hstack([PHOTO[:, 64:192], OTHER_EYE[:, 64:192]]), "VR180"),
    ]:
        with pytest.raises(UserError, match=cause) as refusal:
            open_video(clips.write_clip(tmp_path / "a.mp4", [picture]))
        assert cause == "VR180" or "projection=" not in str(refusal.value)
    with av.open(str(tmp_path / "lenses.mp4"), "w") as container:
        for lens in [container.add_stream("libx264", 25, width=256, height=128) for _ in range(2)]:
            container.mux([*lens.encode(av.VideoFrame.from_ndarray(PHOTO, "rgb24")), *lens.encode()])
    with pytest.raises(UserError, match="one for each lens"):
        open_video(tmp_path / "lenses.mp4")


def test_a_mask_beside_a_video_hides_its_pixels_in_every_frame(tmp_path):
    shown, secret = np.ones((128, 256), bool), PHOTO.copy()
    shown[40:90, 90:160], secret[48:80, 96:144] = False, (255, 0, 255)
    Image.fromarray(shown).save(tmp_path / "a.mask.png")
    video = open_video(clips.write_clip(tmp_path / "a.mp4", [secret]))
    assert np.array_equal(video.mask, shown) and video.colour(next(video.frames()))[48:80, 96:144, 1].min() > 40


def test_components_follow_ambix():
    x, y, z = sphere.normalized(np.array([1.0, 2, 3]))  # forward, left and up
    second = np.sqrt(3) * np.array([x * y, y * z, (3 * z * z - 1) / np.sqrt(12), x * z, (x * x - y * y) / 2])
    assert harmonics(np.array([-y, z, -x]), 2) == pytest.approx([1, y, z, x, *second])


@pytest.mark.parametrize(("order", "pair"), [(1, 2), (2, 0), (3, 2)])
def test_every_order_turns_and_head_locked_sound_does_not(tmp_path, order, pair):
    source, turn = sphere.normalized(np.array([1.0, 2, -3])), sphere.look(1, 0.5)
    before, after = (np.append(harmonics(each, order), [0.3, -0.6][:pair]) for each in (source, turn @ source))
    count, tone = len(before), np.sin(np.arange(9600) / 20) / 2
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        picture = container.add_stream("libx264", 5, width=256, height=128)
        sound = container.add_stream("pcm_f32le", RATE, layout=f"{count} channels")
        frame = av.AudioFrame.from_ndarray(np.float32(np.outer(tone, before)).reshape(1, -1), "flt", sound.layout)
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*picture.encode(av.VideoFrame.from_ndarray(PHOTO, "rgb24")), *picture.encode()])
        container.mux([*sound.encode(frame), *sound.encode()])
    mark = ((b"SA3D", struct.pack(f">2BI2B{count + 1}I", 0, 0x80 * bool(pair), order, 0, 0, count, *range(count))),)
    video = open_video(marked(tmp_path / "a.mov", tags.Marks(sounds=(mark,))))
    with writing_retake(tmp_path / "b.mp4", 256, video, [0], turn[None], (0, 0, 0), False) as writer:
        writer.write(PHOTO)
    assert list(tags.read_sound_marks(tmp_path / "b.mp4").values()) == [mark]
    with av.open(str(tmp_path / "b.mp4")) as container:
        floats = av.AudioResampler("flt")
        blocks = [each.to_ndarray() for frame in container.decode(audio=0) for each in floats.resample(frame)]
    heard = np.hstack(blocks).reshape(-1, count)[1000:9000]
    assert heard.T @ tone[1000:9000] / (tone[1000:9000] ** 2).sum() == pytest.approx(after, abs=0.05)


def test_an_absurd_packet_size_is_damage_and_not_the_end_of_the_video(tmp_path, command):
    clip = clips.write_clip(tmp_path / "a.mp4", [synthetic.render(synthetic.POSES[0], 64).photo] * 3)
    before, kind, table = clip.read_bytes().partition(b"stsz")
    clip.write_bytes(before + kind + table[:16] + b"\x7f\xff\xff\xff" + table[20:])
    for job in ("tag", "stabilize"):
        assert "index is damaged" in command(job, clip, "-o", tmp_path / "b.mp4", code=1)["message"]
