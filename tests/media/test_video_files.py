"""The tagged MP4, and the commands `encode` and `tag`."""

import os
import subprocess
import sys
from fractions import Fraction
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from av.sidedata.sidedata import Type
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import clips
from pantheon360.errors import UserError
from pantheon360.media.video.spherical_tags import VIEW_MARKS, is_tagged_by_us, write_tagged
from pantheon360.media.video.write import frame_rate, writing_video

GREEN = np.full((32, 64, 3), (30, 200, 60), np.uint8)
V1_UUID = bytes.fromhex("ffcc8263-f855-4a93-8814-587a02521fdd".replace("-", ""))


def decoded(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def is_spherical(path):
    return all(Type.SPHERICAL in frame.side_data for frame in decoded(path))


def pictures(path):
    return np.array([frame.to_ndarray(format="rgb24") for frame in decoded(path)])


def write_plain(path, movflags="0"):
    """Five frames with sound and a location, as an editor would export them."""
    with av.open(str(path), "w", options={"movflags": movflags}) as container:
        container.metadata["location"] = "+48.8577+002.2950/"
        picture, sound = container.add_stream("libx264", 25, width=64, height=32), container.add_stream("aac", 48000)
        for index in range(5):
            container.mux(picture.encode(av.VideoFrame.from_ndarray(GREEN + 10 * index, "rgb24")))
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 9600), np.float32), "fltp", "stereo")
        silence.sample_rate = 48000
        container.mux([*sound.encode(silence), *sound.encode(), *picture.encode()])
    return path


def test_ffmpeg_recognises_each_version_alone(tmp_path):
    with writing_video(tmp_path / "a.mp4", 64, 30) as video:
        video.write(GREEN)
    content = (tmp_path / "a.mp4").read_bytes()
    for hidden, recognised in [([b"sv3d"], True), ([b"uuid"], True), ([b"sv3d", b"uuid"], False)]:
        edited = content
        for kind in hidden:
            edited = edited.replace(kind, b"free")
        (tmp_path / "b.mp4").write_bytes(edited)
        assert is_spherical(tmp_path / "b.mp4") == recognised
    assert content.index(b"avcC") < content.index(b"st3d") < content.index(b"sv3d") < content.index(b"colr")
    start = content.index(V1_UUID)
    xml = ElementTree.fromstring(content[start + 16 : start - 8 + int.from_bytes(content[start - 8 : start - 4])])
    assert xml.findtext("{http://ns.google.com/videos/1.0/spherical/}ProjectionType") == "equirectangular"


def test_colour_is_stored_and_labelled_as_bt709(tmp_path):
    with writing_video(tmp_path / "a.mp4", 64, 30) as video:
        video.write(GREEN)
    (frame,) = decoded(tmp_path / "a.mp4")
    assert (frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc) == (1, 1, 1, 1)
    assert frame.to_ndarray()[0, 0] == pytest.approx(16 + 219 / 255 * GREEN[0, 0] @ [0.2126, 0.7152, 0.0722], abs=1)


@pytest.mark.parametrize(("fps", "rate"), [(24, "24"), (29.97, "30000/1001"), (23.976, "24000/1001"), (12.5, "25/2")])
def test_frame_rates(fps, rate):
    assert frame_rate(fps) == Fraction(rate)


@pytest.mark.parametrize("movflags", ["0", "faststart"])
def test_the_box_writer_keeps_every_frame_and_can_be_run_twice(tmp_path, movflags):
    plain = write_plain(tmp_path / "plain.mp4", movflags)
    write_tagged(plain, tmp_path / "once.mp4")
    write_tagged(tmp_path / "once.mp4", tmp_path / "twice.mp4")
    assert is_spherical(tmp_path / "once.mp4")
    assert np.array_equal(pictures(tmp_path / "once.mp4"), pictures(plain))
    assert (tmp_path / "once.mp4").read_bytes() == (tmp_path / "twice.mp4").read_bytes()


@pytest.fixture(scope="module")
def plain_bytes(tmp_path_factory):
    return write_plain(tmp_path_factory.mktemp("video") / "plain.mp4", "faststart").read_bytes()


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 1500), st.binary(min_size=1, max_size=4)), max_size=4), st.integers(0, 6000))
def test_a_damaged_file_is_tagged_or_refused(tmp_path, plain_bytes, damage, length):
    content = bytearray(plain_bytes)
    for start, noise in damage:
        content[start : start + len(noise)] = noise
    (tmp_path / "a.mp4").write_bytes(content[: length or None])
    try:
        write_tagged(tmp_path / "a.mp4", tmp_path / "b.mp4")
    except UserError:
        return
    assert V1_UUID in (tmp_path / "b.mp4").read_bytes()


@pytest.mark.parametrize("movflags", ["0", "faststart", "frag_keyframe+empty_moov"])
def test_tag_keeps_picture_and_sound_and_drops_the_location(tmp_path, command, movflags):
    plain = write_plain(tmp_path / "plain.mp4", movflags)
    command("tag", plain, "-o", tmp_path / "a.mp4")
    assert is_spherical(tmp_path / "a.mp4")
    assert np.array_equal(pictures(tmp_path / "a.mp4"), pictures(plain))
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert sum(frame.samples for frame in container.decode(audio=0)) >= 9600
        assert "location" not in container.metadata


def test_tag_refuses_a_cut_file_and_never_replaces_its_input(tmp_path, command):
    plain = write_plain(tmp_path / "plain.mp4", "faststart")
    assert "not made by" in command("tag", plain, "-o", plain, "--overwrite", code=1)["message"]
    plain.write_bytes(plain.read_bytes()[:-40])
    assert "cut short" in command("tag", plain, "-o", tmp_path / "a.mp4", code=1)["message"]
    assert list(tmp_path.iterdir()) == [plain]


def test_tag_on_a_real_camera_file(tmp_path, command, outside_data):
    command("tag", outside_data / "specimens/richoh1_0_3.mp4", "-o", tmp_path / "a.mp4")
    with av.open(str(tmp_path / "a.mp4")) as copy, av.open(str(outside_data / "specimens/richoh1_0_3.mp4")) as original:
        assert [bytes(packet) for packet in copy.demux(video=0)] == [
            bytes(packet) for packet in original.demux(video=0)
        ]


def test_encode_orders_by_number_and_refuses_a_gap(tmp_path, command):
    for number in (8, 9, 10, 11):
        Image.new("L", (250, 125), 10 * number).save(tmp_path / f"shot_{number}.png")
    command("encode", tmp_path, "-o", tmp_path / "a.mp4", "--fps", 29.97)
    assert np.allclose(pictures(tmp_path / "a.mp4").mean((1, 2, 3)), [80, 90, 100, 110], atol=2)
    assert [frame.time for frame in decoded(tmp_path / "a.mp4")] == pytest.approx(np.arange(4) * 1001 / 30000)
    (tmp_path / "shot_10.png").unlink()
    assert "frame 10 is missing" in command("encode", tmp_path, "-o", tmp_path / "b.mp4", code=1)["message"]


def test_tag_takes_any_text_and_names_what_it_cannot_copy(tmp_path, command):
    plain = write_plain(tmp_path / "plain.mp4").read_bytes()
    (tmp_path / "latin.mp4").write_bytes(plain.replace(b"Lavf", b"L\xe9vf"))
    command("tag", tmp_path / "latin.mp4", "-o", tmp_path / "a.mp4")
    (tmp_path / "spatial.mp4").write_bytes(plain.replace(b"mp4a", b"zzzz").replace(b"esds", b"free"))
    assert "sound track" in command("tag", tmp_path / "spatial.mp4", "-o", tmp_path / "b.mp4")["events"][0]["message"]
    (tmp_path / "odd.mp4").write_bytes(plain.replace(b"avc1", b"zzzz").replace(b"avcC", b"free"))
    clips.write_clip(tmp_path / "master.mov", [GREEN], codec="prores", pix_fmt="yuv422p10le")
    for name, cause in [("odd.mp4", "cannot be decoded"), ("master.mov", "prores")]:
        assert cause in command("tag", tmp_path / name, "-o", tmp_path / "c.mp4", code=1)["message"]


def as_ffmpeg_reads(path):
    """The projection, its left and right crop and the stereo type, in the numbering of FFmpeg's headers."""
    side_data = decoded(path)[0].side_data
    mapping, stereo = (np.frombuffer(bytes(side_data[kind]), "<u4") for kind in (Type.SPHERICAL, Type.STEREO3D))
    return mapping[0], round(mapping[4] / 2**32, 6), round(mapping[6] / 2**32, 6), stereo[0]


@pytest.mark.parametrize(
    ("view", "read"),
    [("sphere", (0, 0, 0, 0)), ("stereo", (0, 0, 0, 2)), ("vr180", (2, 0.25, 0.25, 1)), ("flat", None)],
)
def test_ffmpeg_reads_each_view_as_it_is_meant(tmp_path, view, read):
    write_tagged(write_plain(tmp_path / "plain.mp4"), tmp_path / "a.mp4", VIEW_MARKS[view])
    assert as_ffmpeg_reads(tmp_path / "a.mp4") == read if read else not is_spherical(tmp_path / "a.mp4")
    assert is_tagged_by_us(tmp_path / "a.mp4") and not is_tagged_by_us(tmp_path / "plain.mp4")


def test_hevc_clips_shorter_than_the_reorder_delay_have_decoding_times():
    """glibc fills fresh memory with the pattern, so that x265's uninitialised field is never zero by luck."""
    script = """
import io, av, numpy as np
from pantheon360.media.video import write
write.MOST_BLOCKS = 1
for count in (1, 2, 3):
    video = write.VideoWriter(av.open(io.BytesIO(), "w", "mp4"), 128, write.frame_rate(30))
    for _ in range(count):
        video.write(np.zeros((64, 128, 3), np.uint8))
    print([int(packet.dts * packet.time_base * 30) for packet in video.last_packets()])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"MALLOC_PERTURB_": "165"})
    assert printed.decode().splitlines() == ["[0]", "[0, 1]", "[-2, -1, 0]"]
