"""Previews and path checks share an engine that waits between them."""

import shutil
import time

import numpy as np
import pytest
import studio
from PIL import Image, ImageOps
from studio import bpy


@pytest.fixture
def started(addon, monkeypatch):
    """The waiting engines that have been started."""
    processes, start = [], addon.engine.worker.start_program
    monkeypatch.setattr(addon.engine.worker, "start_program", lambda *a: processes.append(start(*a)) or processes[-1])
    return processes


def preview(frame=1):
    bpy.context.scene.frame_set(frame)
    bpy.ops.pantheon360.preview_frame()
    return np.array(bpy.data.images["360 Preview"].pixels).reshape(-1, studio.WIDTH, 4)[::-1, :, :3] * 255


def has_ended(process):
    for _ in range(3000):
        if process.exit_code() is not None:
            return True
        time.sleep(0.01)
    return False


def test_one_engine_serves_previews_and_shows_each_change(room, scene, started, tmp_path):
    folder = shutil.copytree(room.cache, tmp_path / "全景 cache")
    bpy.ops.pantheon360.import_cache(filepath=str(folder / "transforms.json"))
    studio.keyed_camera(studio.VIEWS)
    assert studio.psnr(preview(1), room.views[0]) > 28
    bpy.ops.pantheon360.check_path()
    assert studio.psnr(preview(2), room.views[1]) > 28
    for file in (folder / "photos").iterdir():
        ImageOps.invert(Image.open(file)).save(file)
    last = preview(2)
    assert studio.psnr(255 - last, room.views[1]) > 28
    assert len(started) == 1

    bpy.ops.pantheon360.generate()
    assert has_ended(started[0]) and len(started) == 1
    assert np.array_equal(studio.frames(tmp_path / "takes" / "take_001")[1], last.round())


def test_a_failed_job_ends_the_engine_with_its_message(room, scene, addon, started, tmp_path):
    job = addon.engine.client.run_engine("path", tmp_path, "-o", tmp_path / "path.json", short=True)
    with pytest.raises(addon.errors.UserError, match="is not a 3D Cache"):
        studio.result(job)
    assert started[0].exit_code() == 1


@pytest.mark.parametrize("end", ["idle", "open another file", "crash", "cancel", "another engine"])
def test_an_engine_that_has_ended_is_replaced(scripted_engine, addon, started, monkeypatch, tmp_path, end):
    scripted_engine("for line in sys.stdin: 'stall' in line or say('done', process=os.getpid())")

    def job(word="path"):
        return addon.engine.client.run_engine(word, short=True)

    first = studio.result(job())
    monkeypatch.setattr(addon.engine.worker, "PATIENCE_SECONDS", 0 if end == "idle" else 600)
    assert studio.result(job()) == first
    if end == "open another file":
        bpy.ops.wm.read_homefile(use_empty=True)
    elif end == "crash":
        started[0].stop()
    elif end == "cancel":
        next(stalled := job("stall"))
        stalled.close()
    elif end == "another engine":
        studio.preferences().engine_path = str(studio.launcher(tmp_path / "other", studio.preferences().engine_path))
        studio.result(job())
    assert has_ended(started[0])
    assert studio.result(job()) != first
