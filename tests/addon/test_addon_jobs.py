"""How the add-on takes an engine that stalls, crashes or is not the right one."""

import json
import socket
from pathlib import Path

import pytest
import studio
from studio import bpy


@pytest.fixture
def generate_in_background(cache, addon, advance_until):
    studio.keyed_camera(studio.VIEWS)

    def generate(until=lambda: False, last_frame=3):
        bpy.context.scene.frame_end = last_frame
        assert bpy.ops.pantheon360.generate(in_background=True) == {"FINISHED"}
        advance_until(until)
        return addon.engine.status.status

    return generate


@pytest.mark.parametrize("end", ["cancel", "open another file", "disable the add-on"])
def test_stalled_engine_leaves_blender_free_and_is_stopped(
    generate_in_background, scripted_engine, addon, tmp_path, end
):
    """The engine and a child of its own hold a connection, which closes when both are gone."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        scripted_engine(
            f"import socket, subprocess; held = socket.create_connection({server.getsockname()})\n"
            "held.set_inheritable(True)\n"
            "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(90)'], close_fds=False)\n"
            "say('progress', stage='Loading', done=0, total=9); time.sleep(600)"
        )
        status = generate_in_background(until=lambda: addon.engine.status.status.stage == "Loading")
        assert addon.engine.jobs.is_running()
        assert status.describe() == "Loading 0/9"
        assert not bpy.ops.pantheon360.generate.poll()
        if end == "cancel":
            bpy.ops.pantheon360.cancel()
        elif end == "open another file":
            bpy.ops.wm.read_homefile(use_empty=True)
        else:
            addon.unregister()
            addon.register()
        with server.accept()[0] as connection:
            connection.settimeout(60)
            assert connection.recv(1) == b""
    assert not addon.engine.jobs.is_running()
    assert not bpy.app.timers.is_registered(addon.engine.jobs.advance)
    assert not list((tmp_path / "takes").iterdir())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import missing_library", "No module named 'missing_library'. Try again"),
        ("say('progress', stage='Frames', done=1, total=3); os._exit(3)", "code 3: it gave no reason. Try again"),
        ("say('error', message='a.jpg: is not 2:1.'); sys.exit(1)", "a.jpg: is not 2:1."),
        ("say('error', message='Pass --projection.')", "Pass --projection. In Blender, see Photos > Options."),
        ("bytearray(1 << 60)", "lack of memory. Lower the width"),
        ("os._exit(137)", "lack of memory. Lower the width"),
    ],
)
def test_failure_is_shown_and_a_retry_is_possible(generate_in_background, scripted_engine, body, message):
    scripted_engine(body)
    assert message in generate_in_background().error
    assert bpy.ops.pantheon360.generate.poll()


def test_a_cancelled_take_keeps_its_frames_and_resumes_as_it_was_started(
    room, generate_in_background, scripted_engine, addon, tmp_path
):
    # The real engine cannot finish first: its events are read only up to the first frame, and then its pipe fills.
    scripted_engine(
        "import shutil, subprocess; command = [shutil.which('pantheon360'), *sys.argv[1:]]\n"
        "for line in subprocess.Popen(command, bufsize=0, stdout=subprocess.PIPE, pipesize=4096).stdout:\n"
        "    os.write(1, line); json.loads(line)['event'] == 'preview' and time.sleep(600)"
    )
    generate_in_background(until=lambda: addon.engine.thumbnail.shown, last_frame=150)
    bpy.ops.pantheon360.cancel()
    studio.preferences().engine_path = ""
    take = tmp_path / "takes" / "take_001"
    assert json.loads((take / "take.json").read_text("utf-8"))["finished"] is False
    assert {path.suffix for path in take.iterdir() if path.is_file()} == {".png", ".json"}
    assert addon.engine.thumbnail.shown.parent == take

    studio.keyed_camera(studio.PHOTOS)
    bpy.context.scene.pantheon360.width = 64
    bpy.ops.pantheon360.resume_take()
    assert studio.psnr(studio.read(take / "00001.png"), room.views[0]) > 28
    assert studio.psnr(studio.read(take / "00150.png"), room.views[2]) > 28
    assert json.loads((take / "take.json").read_text("utf-8"))["finished"] and (take / "take_001.mp4").is_file()
    assert not [path for path in take.iterdir() if path.is_dir()]
    with pytest.raises(RuntimeError, match="no unfinished take"):
        bpy.ops.pantheon360.resume_take()


def test_a_file_that_a_scanner_holds_for_a_moment_is_no_error(addon, tmp_path, monkeypatch):
    refused = set()

    def held_once(action):
        def attempt(path, *arguments, **options):
            if action not in refused:
                refused.add(action)
                raise PermissionError(13, "Access is denied")
            return action(path, *arguments, **options)

        return attempt

    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, held_once(getattr(Path, name)))
    addon.cache.cache_files.write_json(tmp_path / "take.json", {"finished": True})
    assert json.loads((tmp_path / "take.json").read_bytes()) == {"finished": True}
    addon.common.folders.remove(tmp_path / "take.json")
    assert len(refused) == 2 and not list(tmp_path.iterdir())


def test_stray_bytes_between_events_do_no_harm(scripted_engine, addon):
    scripted_engine(
        "say('progress', stage='Frames', done=1, total=2); os.write(1, b'\\xf6\\n[1]\\n'); os.write(2, b'\\xf6')\n"
        "say('warning', message='全景'); say('progress', stage='Frames', done=2, total=2); say('done')"
    )
    addon.engine.jobs.run("Test", addon.engine.client.run_engine("generate"))
    assert (addon.engine.status.status.done, addon.engine.status.status.warnings) == (2, ["全景"])


def test_engine_of_another_version_is_refused(generate_in_background, scripted_engine):
    scripted_engine("say('done')", version="0.0.1")
    assert "is version 0.0.1, but this add-on needs" in generate_in_background().error


def test_scene_deleted_during_a_job_is_reported(scene, addon):
    spare = bpy.data.scenes.new("Spare")
    find = addon.common.datablocks.remember(spare, "scenes")
    spare.name = "Renamed"
    assert find() == spare
    bpy.data.scenes.remove(spare)
    with pytest.raises(addon.errors.UserError, match="Spare was deleted"):
        find()


def test_time_left_follows_the_pace_after_start_up(addon, monkeypatch):
    status = addon.engine.status.Status()
    for now, done in ((0, 0), (100, 1), (104, 3)):
        monkeypatch.setattr(addon.engine.status.time, "monotonic", lambda now=now: now)
        status.progress("Frames", done, 13)
    assert status.describe() == "Frames 3/13, 20 s left"
