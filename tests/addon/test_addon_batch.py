"""`blender -b --command pantheon360`, whose function the bpy wheel can only call directly."""

import wave
from pathlib import Path

import av
import numpy as np
import pytest
import studio
from PIL import Image
from studio import bpy


def decoded(path):
    with av.open(path) as video:
        return list(video.decode(video=0))


def test_photos_to_video_without_a_blend(room, scene, addon, tmp_path, capsys):
    scene.pantheon360.property_unset("caches")
    arguments = ["--photos", room.inputs, "--frames", 0, 2, "--width", 250, "--output", tmp_path / "-out 全景"]
    assert addon.batch.main([*map(str, arguments), "--quality", "draft"]) == 0
    video = tmp_path / "-out 全景" / "take_001" / "take_001_draft.mp4"
    assert [frame.width for frame in decoded(video)] == [252] * 3
    (cache,) = (tmp_path / "-out 全景" / "360_caches").iterdir()
    printed = capsys.readouterr().out
    assert "Rendering 3/3" in printed and f"The 3D Cache is in {cache}" in printed


def test_parts_join_into_exactly_the_whole(cache, scene, addon, tmp_path, capsys):
    scene.frame_start, scene.frame_end = 11, 15
    scene.pantheon360.path = addon.camera.rig.new_curve(cache, "Path", np.array([[0, -1, 1], [1, 1, 2]]), closed=False)
    scene.camera = studio.add("Other", bpy.data.cameras.new("Other"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))

    def machine(*arguments):
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
        return addon.batch.main(["--camera", "360 Camera", *map(str, arguments)])

    assert machine() == 0
    assert machine("--take", "farm", "--frames", 11, 13) == 0
    assert machine("--take", "farm", "--encode") == 1
    assert "lacks frame 14" in capsys.readouterr().err
    assert machine("--take", "farm", "--frames", 14, 15, "--width", 128) == 1
    assert "other settings" in capsys.readouterr().err
    assert machine("--take", "farm", "--frames", 14, 15) == 0
    assert machine("--take", "farm", "--encode") == 0
    whole, joined = tmp_path / "takes" / "take_001", tmp_path / "takes" / "farm"
    assert len({frame.tobytes() for frame in studio.frames(whole)}) == 5
    for number in range(11, 16):
        assert (whole / f"{number:05}.png").read_bytes() == (joined / f"{number:05}.png").read_bytes()
    assert len(decoded(joined / "farm.mp4")) == 5


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 1, "no 3D Cache"),
        (["--cache", "nowhere"], 1, "There is no 3D Cache in"),
        (["--camera", "Nobody"], 1, "no camera 'Nobody'"),
        (["--frames", "9", "3"], 2, "FIRST <= LAST"),
        (["--take", "../up"], 2, "is a name"),
        (["--encode"], 2, "needs --take"),
    ],
)
def test_failures_have_a_message_and_a_true_exit_code(scene, addon, capsys, arguments, code, message):
    assert addon.batch.main(arguments) == code
    assert message in capsys.readouterr().err


def test_stabilise_button_writes_a_tagged_copy(room, scene, tmp_path):
    texture = studio.read(Path(__file__).parents[2] / "engine/pantheon360/demo_scene/00.jpg")[::4, ::4]
    with av.open(tmp_path / "walk.mp4", "w") as video:
        stream = video.add_stream("h264", 24, width=512, height=256)
        for shake in (0, 3, -2, 4):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(texture, shake, 1))))
        video.mux(stream.encode())
    bpy.ops.pantheon360.stabilize(filepath=str(tmp_path / "walk.mp4"))
    assert [studio.is_spherical(frame) for frame in decoded(tmp_path / "walk_steady.mp4")] == [True] * 4


def test_sequencer_export_can_be_tagged_again(room, scene, tmp_path):
    scene.sequence_editor_create()
    render = scene.render
    render.engine, render.resolution_x, render.resolution_y = "CYCLES", 64, 32
    if hasattr(render.image_settings, "media_type"):
        render.image_settings.media_type = "VIDEO"
    render.image_settings.file_format, render.ffmpeg.format, render.ffmpeg.codec = "FFMPEG", "MPEG4", "H264"
    render.filepath = str(tmp_path / "edit.mp4")
    editor = scene.sequence_editor
    strips = editor.strips if hasattr(editor, "strips") else editor.sequences
    strips.new_image("Photo", str(room.inputs.with_name("view.png")), 1, 1)
    bpy.ops.render.render(animation=True)
    (tmp_path / "edit_360.mp4").write_text("an earlier copy")
    bpy.ops.pantheon360.tag_video(filepath=render.filepath)
    assert not studio.is_spherical(decoded(tmp_path / "edit.mp4")[0])
    assert studio.is_spherical(decoded(tmp_path / "edit_360_2.mp4")[0])


def test_a_flat_tour_with_music_and_a_logo_and_a_mesh(room, scene, addon, tmp_path):
    with wave.open(str(tmp_path / "music.wav"), "wb") as music:
        music.setparams((1, 2, 8000, 0, "NONE", ""))
        music.writeframes((8000 * np.sin(np.arange(8000) / 3)).astype("<i2").tobytes())
    Image.new("RGB", (16, 16), (255, 0, 255)).save(tmp_path / "logo.png")
    arguments = ["--cache", room.cache, "--path", "tour", "--frames", 1, 6, "--view", "flat", "--fov", 70]
    arguments += ["--width", 90, "--height", 160, "--audio", tmp_path / "music.wav", "--logo", tmp_path / "logo.png"]
    assert addon.batch.main(list(map(str, arguments))) == 0
    take = tmp_path / "takes" / "take_001"
    with av.open(take / "take_001.mp4") as video:
        assert video.streams.audio
    frames = decoded(take / "take_001.mp4")
    assert [(frame.width, frame.height, studio.is_spherical(frame)) for frame in frames] == [(90, 160, False)] * 6
    red, green, blue = np.moveaxis(studio.frames(take)[0].astype(int), -1, 0)
    assert (np.minimum(red, blue) - green > 150).any()
    assert scene.camera.data.angle_x == pytest.approx(np.radians(70))
    assert scene.camera.data.shift_y == pytest.approx(-0.1)

    assert addon.batch.main(["--export", str(tmp_path / "place.glb")]) == 0
    assert (tmp_path / "place.glb").read_bytes().startswith(b"glTF")


def test_a_stereo_take_from_a_farm_is_tagged_as_stereo(cache, addon, tmp_path):
    studio.keyed_camera(studio.VIEWS[:2])
    arguments = ["--camera", "Hero", "--take", "farm", "--width", "64"]
    assert addon.batch.main([*arguments, "--view", "stereo"]) == 0
    assert addon.batch.main([*arguments, "--view", "sphere", "--encode"]) == 0
    video = tmp_path / "takes" / "farm" / "farm.mp4"
    assert [frame.height for frame in decoded(video)] == [64, 64] and b"top-bottom" in video.read_bytes()
