"""Tests drive the built zip in the real bpy. They never import the engine: bpy 4.5 cannot share its NumPy."""

import atexit
import os
import shutil
import sys
import sysconfig
import tempfile
import time
from importlib import import_module
from pathlib import Path
from runpy import run_path

import pytest

# Blender reads this when it is imported.
os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp(prefix="blender-user-")
atexit.register(shutil.rmtree, os.environ["BLENDER_USER_RESOURCES"], ignore_errors=True)
# This Python's own engine, even if its environment is not activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

MODULE = "bl_ext.user_default.pantheon360"


@pytest.fixture(scope="session")
def addon_zip(tmp_path_factory):
    return run_path(str(Path(__file__).parents[2] / "build_addon.py"))["build"](tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def addon(addon_zip):
    """The installed extension's package."""
    import bpy

    bpy.ops.extensions.package_install_files(filepath=str(addon_zip), repo="user_default", enable_on_install=True)
    yield import_module(MODULE)
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.preferences.addon_disable(module=MODULE)


@pytest.fixture(scope="session")
def room(addon, tmp_path_factory):
    import studio

    if not shutil.which("pantheon360"):
        pytest.skip("the engine is not on PATH")
    return studio.Room(tmp_path_factory.mktemp("room") / "Mes vidéos" / "全景 1")


@pytest.fixture
def scene(addon, tmp_path):
    """An empty file, set to write small frames under `tmp_path`."""
    import studio

    yield studio.new_scene(tmp_path)
    addon.engine.jobs.cancel()
    studio.preferences().engine_path = ""


@pytest.fixture
def cache(room, scene):
    """The room's cache, imported."""
    import bpy

    bpy.ops.pantheon360.import_cache(filepath=str(room.cache / "transforms.json"))
    return bpy.context.active_object


@pytest.fixture
def scripted_engine(scene, tmp_path):
    """Puts a few lines of Python in the engine's place, to see how the add-on takes a misbehaving one."""
    import studio

    def use(body, version=None):
        script = tmp_path / "scripted.py"
        version = version or import_module(MODULE).engine.client.VERSION
        script.write_text(
            "import json, os, sys, time\n"
            "def say(event, **more): print(json.dumps({'event': event, **more}), flush=True)\n"
            f"if '--version' in sys.argv: print('pantheon360 {version}'); sys.exit()\n{body}\n"
        )
        studio.preferences().engine_path = str(studio.launcher(tmp_path / "engine", sys.executable, script))

    return use


@pytest.fixture
def advance_until(addon):
    """Stands in for Blender's timers, which never fire without a window."""

    def advance(condition=lambda: False):
        while addon.engine.jobs.advance() and not condition():
            time.sleep(0.01)

    return advance


@pytest.fixture(scope="session")
def _place_file(room, tmp_path_factory):
    import bpy
    import studio

    folder = tmp_path_factory.mktemp("place")
    studio.new_scene(folder).pantheon360.display = "SURFACE"
    bpy.ops.pantheon360.import_cache(filepath=str(room.cache / "transforms.json"))
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "place.blend"))
    return folder / "place.blend"


@pytest.fixture
def place(_place_file, scene, tmp_path):
    """A scene in which the room's cache shows as photographs, saved and opened again."""
    import bpy

    bpy.ops.wm.open_mainfile(filepath=str(_place_file))
    settings = bpy.context.scene.pantheon360
    settings.output, settings.caches = str(tmp_path / "takes"), str(tmp_path / "caches")
    return bpy.context.scene
