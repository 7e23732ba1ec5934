"""Views, music, logos, dissolves and formats through the commands, and what must never be lost."""

import json
import shutil
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import synthetic
from pantheon360 import Capture, Edits, Output, PathRequest, Reporter, UserError, generate, sphere
from pantheon360.jobs.frames.edits import composite
from pantheon360.media import transforms
from pantheon360.media.camera import Camera
from pantheon360.media.video import write
from pantheon360.paths.camera_path import CameraPath, read_path
from pantheon360.render.frame import Frame

POSES = np.array(synthetic.POSES)


def path_file(file, *extras, **keys):
    frames = [transforms.frame_entry(pose, **extra) for pose, extra in zip(POSES, extras or [{}] * 3, strict=False)]
    transforms.write_transforms(file, frames, **keys)
    return file


def picture(folder, number=0):
    return np.asarray(Image.open(folder / f"{number:05}.png"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def described(video):
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        marks = {kind.name for kind in frames[0].side_data} & {"SPHERICAL", "STEREO3D"}
        return (stream.width, stream.height), stream.codec_tag, stream.average_rate, len(frames), marks


@pytest.fixture
def make(command, room_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path_file(tmp_path / "path.json")
    return lambda options, **expected: command(
        "generate", room_folder, "--path", "path.json", *options.split(), **expected
    )


@pytest.fixture
def tone(tmp_path):
    """0.3 s of 441 Hz, in mono at a rate that must be converted."""
    with wave.open(str(tmp_path / "tone.wav"), "w") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes((16000 * np.sin(np.arange(6600) * 2 * np.pi / 50)).astype("<i2").tobytes())


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("--view sphere --height 32", (64, 32)),
        ("--view stereo --width 64", (64, 64)),
        ("--view vr180 --width 64", (64, 32)),
        ("--view flat --width 64", (64, 36)),
        ("--view flat --width 35 --height 63", (36, 64)),
    ],
)
def test_each_view_has_its_size_and_marks_whether_it_is_streamed_or_encoded_later(make, command, options, size):
    done = make(f"{options} -o a.m4v --fps 24")
    make(f"{options} -o take --fps 24")
    command("encode", "take", "-o", "b.mp4")
    assert (done["width"], done["height"]) == size
    assert described("a.m4v") == described("b.mp4")
    assert described("a.m4v")[:4] == (size, "avc1", 24, 3)
    assert ("SPHERICAL" in described("a.m4v")[4]) == ("flat" not in options)
    make(f"{options} -o a.m4v --overwrite")


@pytest.mark.parametrize("view", ["flat", "stereo", "vr180"])
def test_a_view_that_is_stopped_or_split_gives_the_same_frames(make, room_folder, tmp_path, view):
    lenses = [{"fov": 40}, {"fov": 80, "shift": [0, 0.2]}, {"second_transform_matrix": POSES[0].tolist(), "blend": 0.3}]
    path_file(tmp_path / "path.json", *lenses)
    make(f"--view {view} --width 64 -o whole")

    class Stopper(Reporter):
        def progress(self, stage, done, total):
            if done == 1:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(str(room_folder), PathRequest("path.json"), Output("stopped", 64, view=view), report=Stopper())
    events = make(f"--view {view} --width 64 -o stopped")["events"]
    assert next(event["done"] for event in events if event.get("stage") == "Rendering") == 1
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole")
    transforms.write_transforms(tmp_path / "path.json", read_path(tmp_path / "path.json")[1:].entries())
    make(f"--view {view} --width 64 -o part --first-number 1")
    assert all(np.array_equal(picture(tmp_path / "part", n), picture(tmp_path / "whole", n)) for n in (1, 2))


def test_a_file_s_field_of_view_counts_unless_one_is_given(make, tmp_path):
    flat = "--view flat --width 64 --height 32"
    make(f"{flat} --fov 60 -o stated")
    vertical = np.degrees(2 * np.arctan(np.tan(np.radians(30)) / 2))
    nerfstudio = {"camera_path": [{"camera_to_world": POSES[0].ravel().tolist(), "fov": vertical}], "fps": 12}
    (tmp_path / "nerfstudio.json").write_text(json.dumps(nerfstudio))
    path_file(tmp_path / "ours.json", {"fov": 60})
    path_file(tmp_path / "other.json", {"fov": 100})
    for number, source in enumerate(["nerfstudio.json", "ours.json", "stated", "other.json --fov 60", "other.json"]):
        make(f"{flat} --path {source} -o take{number}")
        alike = synthetic.psnr(picture(tmp_path / f"take{number}"), picture(tmp_path / "stated")) > 50
        assert alike == (source != "other.json")
    assert json.loads((tmp_path / "take0/transforms.json").read_text())["fps"] == 12


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(1, 170), st.floats(-1, 1)), min_size=3, max_size=3), st.booleans())
def test_a_path_survives_its_file(tmp_path_factory, frames, vertical):
    blend, fov, shift = np.array(frames).T
    path = CameraPath(POSES, POSES[:, :3, 3], False, POSES[::-1], blend, fov, vertical, np.outer(shift, [1, -1]))
    file = tmp_path_factory.mktemp("path") / "path.json"
    transforms.write_transforms(file, path.entries())
    read, camera = read_path(file), Camera("flat", 40, 30)
    assert read.entries() == path.entries()
    assert [read.camera_at(n, camera) for n in range(3)] == [path.camera_at(n, camera) for n in range(3)]


def test_a_dissolve_mixes_its_two_poses(make, tmp_path):
    make("--width 64 -o plain")
    second = {"second_transform_matrix": POSES[2].tolist()}
    path_file(tmp_path / "path.json", second | {"blend": 0.25}, second | {"blend": 1})
    make("--width 64 -o mixed")
    first, last = picture(tmp_path / "plain"), picture(tmp_path / "plain", 2)
    assert np.abs(picture(tmp_path / "mixed") - (0.75 * first + 0.25 * last)).max() <= 0.5
    assert np.array_equal(picture(tmp_path / "mixed", 1), last)


@pytest.mark.parametrize("output", ["a.mp4", "take --mp4 a.mp4"])
@pytest.mark.parametrize(("fps", "seconds"), [(1, 3), (15, 0.2)])
def test_music_is_looped_or_cut_to_length_and_fades_out(make, tone, output, fps, seconds):
    make(f"--width 32 --fps {fps} --audio tone.wav -o {output}")
    with av.open("a.mp4") as video:
        assert video.duration / 1e6 == pytest.approx(seconds, abs=0.03)
        sound = np.hstack([frame.to_ndarray()[0] for frame in video.decode(audio=0)])[: round(seconds * 48000)]
    levels = sound.reshape(20, -1).std(1)
    assert levels[:15].min() > 0.2 and levels[-1] < 0.05 * levels[0]
    assert np.abs(np.fft.rfft(sound)).argmax() / seconds == pytest.approx(441, abs=5)


def test_the_logo_reads_upright_under_the_camera_and_sits_in_a_flat_view_s_corner(make, tmp_path):
    logo = np.zeros((40, 40, 4), np.uint8)
    logo[:20, :20], logo[:20, 20:], logo[20:] = (255, 0, 0, 255), (0, 255, 0, 255), (255, 0, 255, 0)
    Image.fromarray(logo).save("logo.png")
    for name, options in (("sphere", "--width 256"), ("flat", "--view flat --width 200 --height 100")):
        make(f"{options} -o {name} --logo logo.png")
        make(f"{options} -o bare-{name}")
    rays = Camera("flat", 4, 4, 60).rays()[1:3, 1:3] @ sphere.look(0, -np.pi / 2).T
    down, bare = (sphere.look_up(picture(tmp_path / name), rays) for name in ("sphere", "bare-sphere"))
    assert down[0].tolist() == [[255, 0, 0], [0, 255, 0]] and np.array_equal(down[1], bare[1])
    changed = np.argwhere((picture(tmp_path / "flat") != picture(tmp_path / "bare-flat")).any(-1))
    assert (changed.min(0) > (75, 175)).all() and (changed.max(0) < (98, 198)).all()


def test_a_higher_quality_is_a_larger_file(make, tmp_path):
    for quality in write.QUALITIES:
        make(f"--width 128 --quality {quality} -o {quality}.mp4")
    low, standard, high = ((tmp_path / f"{quality}.mp4").stat().st_size for quality in write.QUALITIES)
    assert low < standard < high


@pytest.mark.parametrize(
    ("size", "fps", "hevc"),
    [((4096, 2048), 30, 0), ((4096, 2048), 31, 1), ((4096, 4096), 1, 1), ((1920, 1080), 120, 0), ((9000, 64), 1, 1)],
)
def test_hevc_takes_over_past_level_5_1(size, fps, hevc):
    assert write.needs_hevc(Camera("flat", *size), Fraction(fps)) == hevc


@pytest.mark.parametrize("output", ["a.mp4", "take --mp4 a.mp4"])
def test_hevc_is_tagged_hvc1_and_keeps_its_marks(make, output):
    """At a thousand frames a second, a small frame is past the level."""
    make(f"--view stereo --width 512 --fps 1000 -o {output}")
    assert described("a.mp4") == ((512, 512), "hvc1", 1000, 3, {"SPHERICAL", "STEREO3D"})


def test_hevc_pieces_join(make, monkeypatch):
    monkeypatch.setattr(write, "MOST_BLOCKS", 1)
    make("--width 128 --frames 7 --fps 1.5 -o a.mp4")
    assert described("a.mp4")[1:4] == ("hvc1", 1.5, 7)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--width 64 --height 64 -o a.mp4", "twice as wide"),
        ("--view flat --height 0 -o a.mp4", "--height is 0"),
        ("--view flat --height 16000 -o a.mp4", "--height is 16000"),
        ("--view flat --width 9000 --height 16 -o a.mp4", "too narrow"),
        ("--view flat --fov 180 -o a.mp4", "--fov is 180"),
        ("--view flat --fov nan -o a.mp4", "--fov is nan"),
        ("--view flat --path wide.json -o a.mp4", "field of view of frame 0 is 200"),
        ("--fov 60 -o a.mp4", "--view flat"),
        ("--audio path.json -o a.mp4", "path.json: cannot be read as sound"),
        ("--audio list.m3u8 -o a.mp4", "list.m3u8: cannot be read as sound"),
        ("--audio none.mp3 -o a.mp4", "no such file"),
        ("--audio tone.wav -o take", "holds no sound"),
        ("--logo tone.wav -o a.mp4", "tone.wav: cannot be read as an image"),
        *((f"-o tour.{suffix}", ".mp4 for a video") for suffix in ("mov", "EXR", "jpg", "webm")),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(make, tone, tmp_path, options, cause):
    path_file(tmp_path / "wide.json", {"fov": 200})
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ntone.wav\n#EXT-X-ENDLIST\n")
    before = sorted(tmp_path.iterdir())
    assert cause in make(options, code=1)["message"]
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: PathRequest(facing="forward"),
        lambda: PathRequest(frames=2.5),
        lambda: PathRequest(target=(1, 2)),
        lambda: Capture(["a.jpg"], ply_up="Z"),
        lambda: Output("a.mp4", view="cube"),
        lambda: Output("a.mp4", width="wide"),
        lambda: Output(None),
        lambda: Edits(erase=3),
    ],
)
def test_python_refuses_bad_values_at_once(attempt):
    with pytest.raises(UserError):
        attempt()


def test_python_takes_strings_and_numpy_values(tmp_path):
    assert Capture(str(tmp_path)).inputs == Capture([str(tmp_path)]).inputs == [tmp_path]
    assert PathRequest(frames=np.int64(3), target=np.ones(3)) == PathRequest(frames=3, target=(1, 1, 1))


def test_a_finished_take_stays_until_the_new_one_is_whole(make, tmp_path):
    make("--width 64 --layers -o take")
    before = contents(tmp_path / "take")
    (tmp_path / "layer/depth").mkdir(parents=True)
    make("--width 32 --overlay layer -o take --overwrite", code=1)
    assert contents(tmp_path / "take") == before
    make("--width 32 --frames 2 -o take --overwrite")
    make("--width 32 --frames 2 -o fresh")
    assert contents(tmp_path / "take") == contents(tmp_path / "fresh")


def test_no_job_writes_over_its_own_input(make, command, room_folder, tmp_path, tone):
    make("--width 128 --layers --audio tone.wav -o take --mp4 a.mp4")
    shutil.copytree(room_folder, "cache")
    (tmp_path / "set.json").write_text(json.dumps({"frames": [{"file_path": "take/00001.png"}]}))
    before = contents(tmp_path)
    for job in (
        "video take/00000.png -o take",
        "video take -o cache/../take",
        "video set.json -o take",
        "video a.mp4 -o a.mp4",
        "generate cache --path take/transforms.json -o take",
        "generate cache --overlay take -o take",
        "generate cache --logo take/00002.png -o take",
        "generate cache --audio a.mp4 -o a.mp4",
        "encode take --audio a.mp4 -o a.mp4",
        "reconstruct cache/photos -o cache",
    ):
        assert "is an input" in command(*job.split(), "--overwrite", code=1)["message"], job
    assert contents(tmp_path) == before


def test_encode_names_the_frames_that_a_take_has_lost_at_its_ends(make, command, tmp_path):
    make("--width 64 -o take")
    for name in ("00000.png", "00002.png"):
        (tmp_path / "take" / name).unlink()
    assert "00000.png, 00002.png" in command("encode", "take", "-o", "a.mp4", code=1)["message"]


def test_a_shadow_takes_its_share_of_the_light_and_hides_nothing():
    ones = np.ones((4, 8), np.float32)
    frame, shadow = (
        Frame(np.full((4, 8, 3), 255, np.uint8), ones == 0, ones),
        np.full((4, 8, 4), (0, 0, 0, 128), np.uint8),
    )
    shaded = composite(frame, shadow, 1.1 * ones)
    assert (shaded.colour == 187).all() and not shaded.seen.any() and (shaded.distance == 1).all()


def test_a_camera_height_that_has_no_effect_is_a_warning(command, tmp_path):
    posed = synthetic.write_room(tmp_path / "room", synthetic.POSES[:1], 64)
    events = command("reconstruct", posed, "--camera-height", 2, "-o", tmp_path / "cache")["events"]
    assert any(event["event"] == "warning" and "--camera-height has no effect" in event["message"] for event in events)
