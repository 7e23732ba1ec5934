"""Writing files while other programs hold them, and how errors read in Python and on the command line."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest

from pantheon360 import files
from pantheon360.cache.store import load_cache, save_cache
from pantheon360.errors import UserError, naming_flags
from pantheon360.files import fingerprint


def refuse_each_rename(monkeypatch, times):
    """Stand in for a virus scanner that holds every new file for so many attempts."""
    refusals, replace = [], Path.replace

    def held(source, target):
        if refusals.count(source) < times:
            refusals.append(source)
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(files, "RETRY_DELAYS", (0, 0, 0))
    return refusals


def test_a_file_that_is_held_briefly_does_not_end_the_job(tmp_path, monkeypatch):
    cache = load_cache(Path(__file__).parent / "fixtures/cache-v1")
    refusals = refuse_each_rename(monkeypatch, 2)
    save_cache(cache, tmp_path / "cache")
    assert len(refusals) > 20 and len(load_cache(tmp_path / "cache").views) == len(cache.views)


def test_a_file_that_stays_held_is_named_and_keeps_its_content(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("old")
    refuse_each_rename(monkeypatch, 100)
    with pytest.raises(UserError, match=r"a: cannot be written \(Access is denied"):
        files.write_whole(tmp_path / "a", b"new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--camera-height is 0; it must not be.", "camera_height is 0; it must not be."),
        ("It's there. Pass --overwrite to replace it.", "It's there. Pass overwrite=True to replace it."),
        ("If so, pass --projection top-bottom.", 'If so, pass projection="top-bottom".'),
        ("Run `pantheon360 models --yes` or lower --width.", "Run `pantheon360 models --yes` or lower width."),
        ("a --draft.jpg, a--b and /--c: name '--fps '.", None),
    ],
)
def test_errors_name_arguments_in_python_and_flags_on_the_command_line(flags, arguments):
    assert str(UserError(flags)) == (arguments or flags)
    with naming_flags():
        assert str(UserError(flags)) == flags


def test_commands_report_flags(tmp_path, command):
    assert "--smoothing is" in command("stabilize", "a.mp4", "-o", tmp_path / "b", "--smoothing", 0, code=1)["message"]


def test_a_fingerprint_changes_with_any_value_and_not_with_a_file_s_name(tmp_path):
    for name, content in (("a", b"1"), ("b", b"1"), ("c", b"2")):
        (tmp_path / name).write_bytes(content)
    values = np.zeros(5000)
    changed = values.copy()
    changed[2500] = 1e-9
    parts = [(values,), (changed,), (values.reshape(2, -1),), (1, 23), (12, 3), (tmp_path / "a",), (tmp_path / "c",)]
    assert len({fingerprint(*each) for each in parts}) == len(parts)
    assert fingerprint(tmp_path / "a", values[::2]) == fingerprint(tmp_path / "b", np.zeros(2500))


@pytest.mark.parametrize(("read", "name"), [(files.map_array, "a.npy"), (files.read_arrays, "a.npz")])
def test_arrays_are_read_while_another_thread_reads_one(tmp_path, read, name):
    """The garbage collector can hand over to another thread in the middle of parsing a header."""
    np.save(tmp_path / "a.npy", np.ones((1, 4)))
    np.savez(tmp_path / "a.npz", a=np.ones(4))
    others, threshold = [], gc.get_threshold()

    def hand_over(phase, _):
        if phase == "start" and sys._getframe(1).f_code.co_name == "parse" and len(others) < 8:
            others.append(pool.submit(read, tmp_path / name))
            wait(others, 0.02)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        gc.callbacks.append(hand_over)
        gc.set_threshold(1)
        try:
            assert len(read(tmp_path / name)) == 1
        finally:
            gc.set_threshold(*threshold)
            gc.callbacks.remove(hand_over)
    assert all(len(other.result()) == 1 for other in others)
