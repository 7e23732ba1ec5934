"""What the .blend keeps, and what the add-on leaves behind."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import studio
from studio import bpy

FIXTURE = Path(__file__).with_name("fixtures") / "shot-0.1"


def stored_paths(addon):
    shot = bpy.data.scenes["Scene"]
    takes = addon.output.playback.playback_scene(shot)
    return [
        shot.pantheon360.cache.pantheon360.folder,
        shot.pantheon360.inputs[0].path,
        takes.pantheon360.last_video,
        addon.output.playback.strips(takes)[0].directory,
        bpy.data.images["take_001"].filepath,
    ]


def test_project_works_after_first_save_save_as_and_a_move(room, scene, addon, tmp_path):
    project = tmp_path / "Mes vidéos" / "全景 1"
    shutil.copytree(room.cache, project / "cache")
    (project / "scenes").mkdir()
    bpy.ops.pantheon360.import_cache(filepath=str(project / "cache" / "transforms.json"))
    studio.keyed_camera(studio.VIEWS[:1])
    scene.pantheon360.output = str(project / "takes")
    bpy.ops.pantheon360.generate()
    bpy.ops.wm.save_as_mainfile(filepath=str(project / "shot.blend"))
    assert scene.pantheon360.output == "//takes"
    scene.pantheon360.output = "//more takes"
    bpy.ops.wm.save_as_mainfile(filepath=str(project / "scenes" / "copy.blend"), copy=True)
    assert stored_paths(addon)[0] == "//cache"
    bpy.ops.wm.save_as_mainfile(filepath=str(project / "scenes" / "shot.blend"))

    moved = project.rename(tmp_path / "elsewhere")
    for name in ("shot.blend", "scenes/copy.blend", "scenes/shot.blend"):
        bpy.ops.wm.open_mainfile(filepath=str(moved / name))
        for path in stored_paths(addon):
            assert path.startswith("//")
            assert Path(bpy.path.abspath(path)).exists()
    bpy.ops.pantheon360.generate()
    assert np.array_equal(*(studio.frames(moved / takes / "take_001") for takes in ("takes", "scenes/more takes")))
    shutil.rmtree(moved / "cache")
    with pytest.raises(RuntimeError, match="If it has moved, set its Folder"):
        bpy.ops.pantheon360.generate()


def test_unsaved_file_works_in_the_home_folder_and_keeps_that_path(scene, addon, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    scene.pantheon360.property_unset("caches")
    bpy.ops.pantheon360.pick_demo()
    (tmp_path / "project").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project" / "shot.blend"))
    photos = Path(scene.pantheon360.inputs[0].path)
    assert photos.is_relative_to(tmp_path / "Pantheon360 Projects")
    assert [studio.read(photo).ndim for photo in photos.iterdir()] == [3] * 4


def test_blend_of_release_0_1_still_opens_and_renders_the_same(room, scene, addon, tmp_path):
    """Saved by Blender 4.2, with a moved cache, deleted points and a path. Never regenerate it; add another."""
    shutil.copytree(FIXTURE, tmp_path / "shot")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot" / "shot.blend"))
    settings = bpy.context.scene.pantheon360
    assert (settings.facing, settings.preset, settings.scaffold, settings.width) == ("PATH", "through", "ENGINE", 128)
    assert len(addon.cache.cache_object.deleted_points(settings.cache)[0]) == 411
    poses = studio.poses(bpy.context.scene, [1, 3])
    assert np.allclose(poses[:, :3, 3], [pose.translation for pose in studio.PHOTOS], atol=1e-3)
    bpy.ops.pantheon360.generate()
    assert studio.psnr(studio.frames(tmp_path / "shot/360_takes/take_001")[1], studio.read(FIXTURE / "00002.png")) > 22


def test_blend_of_release_0_3_keeps_its_settings_and_gains_a_list_of_photos(scene, addon):
    """Saved by Blender 4.2, with a heading of 0.5 and the older fixture's cache. Never regenerate it."""
    bpy.ops.wm.open_mainfile(filepath=str(FIXTURE.with_name("shot-0.3") / "shot.blend"))
    scene = bpy.context.scene
    settings, markers = scene.pantheon360, [item for item in scene.objects if item.type == "EMPTY"]
    assert (settings.preset, settings.view, settings.sampling, settings.width) == ("rise", "sphere", "draft", 128)
    assert settings.with_objects
    poses = studio.poses(scene, [1, 3])
    assert np.allclose(addon.common.geometry.headings(poses), 0.5)
    bpy.ops.pantheon360.fit_path()
    assert np.allclose(studio.poses(scene, [1, 3]), poses, atol=1e-6)
    bpy.ops.pantheon360.list_photos()
    assert [entry.marker for entry in settings.cache.pantheon360.photos] == markers
    assert not any(map(addon.cache.photos.is_changed, settings.cache.pantheon360.photos))


def test_a_cache_in_map_coordinates_is_brought_to_the_origin(room, scene, addon, tmp_path):
    folder, far = shutil.copytree(room.cache, tmp_path / "cache"), np.array([500_000.25, 5_400_000.75, 300])
    points = np.array(addon.cache.cache_files.read_points(folder))
    points = points.astype([(name, "<f8" if name in "xyz" else points.dtype[name]) for name in points.dtype.names])
    header = b"".join((folder / "points.ply").read_bytes().partition(b"end_header\n")[:2])
    for axis, offset in zip("xyz", far, strict=True):
        points[axis] += offset
        header = header.replace(f"float {axis}\n".encode(), f"double {axis}\n".encode())
    (folder / "points.ply").write_bytes(header + points.tobytes())
    index = json.loads((folder / "transforms.json").read_bytes())
    for frame in index["frames"]:
        frame["transform_matrix"] = (frame["transform_matrix"] + np.outer([*far, 0], [0, 0, 0, 1])).tolist()
    (folder / "transforms.json").write_text(json.dumps(index))
    bpy.ops.pantheon360.import_cache(filepath=str(folder / "transforms.json"))
    marker = scene.pantheon360.cache.pantheon360.photos[1].marker
    assert marker.location.length < 10
    studio.keyed_camera([marker.matrix_basis])
    assert np.allclose(studio.poses(scene, [1])[0], index["frames"][1]["transform_matrix"], rtol=0, atol=1e-4)


def test_another_cache_in_the_folder_is_noticed(cache, addon, tmp_path):
    studio.keyed_camera(studio.VIEWS)
    points = np.array(addon.cache.cache_files.read_points(addon.cache.cache_object.cache_folder(cache)))
    other = shutil.copytree(addon.cache.cache_object.cache_folder(cache), tmp_path / "other")
    content = (other / "points.ply").read_bytes()
    (other / "points.ply").write_bytes(content[: -points.nbytes] + points[::-1].tobytes())
    cache.pantheon360.folder = str(other)
    with pytest.raises(RuntimeError, match="no longer matches"):
        bpy.ops.pantheon360.generate()


def test_undo_takes_back_a_job(room, scene, addon, advance_until):
    bpy.ops.ed.undo_push(message="Before")
    bpy.ops.pantheon360.import_cache(filepath=str(room.cache / "transforms.json"), in_background=True)
    advance_until()
    assert len(scene.objects) == 3
    bpy.ops.ed.undo()
    assert not bpy.context.scene.objects
    assert not bpy.ops.pantheon360.generate.poll()
    bpy.ops.ed.redo()
    assert bpy.ops.pantheon360.generate.poll()


def test_disabling_leaves_nothing_behind(scene, addon):
    def traces():
        lists = [getattr(bpy.app.handlers, name) for name in dir(bpy.app.handlers)]
        handlers = [item for each in lists if isinstance(each, list) for item in each if "pantheon" in item.__module__]
        names = [name for name in dir(bpy.types) if "PANTHEON" in name]
        return [handlers, names, hasattr(bpy.types.Scene, "pantheon360"), hasattr(bpy.types.Object, "pantheon360")]

    assert all(traces())
    bpy.ops.preferences.addon_disable(module=addon.__name__)
    left = traces()
    bpy.ops.preferences.addon_enable(module=addon.__name__)
    assert not any(left)


def test_zip_is_valid_and_tied_to_no_python(addon_zip, addon):
    tool = next(Path(bpy.utils.system_resource("SCRIPTS")).rglob("blender_ext.py"))
    assert studio.run_python(tool, "validate", addon_zip).returncode == 0
    names = zipfile.ZipFile(addon_zip).namelist()
    assert {name for name in names if not name.endswith(".py")} == {"blender_manifest.toml", "LICENSE", "engine.tar.gz"}
    engine = Path(__file__).parents[2] / "engine" / "pantheon360" / "__init__.py"
    assert f'__version__ = "{addon.engine.client.VERSION}"' in engine.read_text("utf-8")


def test_a_million_points_are_rendered_after_a_save_and_reopen(room, scene, addon, tmp_path):
    shutil.copytree(room.cache, tmp_path / "cache")
    points = np.resize(addon.cache.cache_files.read_points(room.cache), 10**6)
    header = (room.cache / "points.ply").read_bytes().partition(b"end_header\n")
    count = str(len(addon.cache.cache_files.read_points(room.cache))).encode()
    (tmp_path / "cache/points.ply").write_bytes(header[0].replace(count, b"1000000") + header[1] + points.tobytes())
    bpy.ops.pantheon360.import_cache(filepath=str(tmp_path / "cache" / "transforms.json"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=False)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert len(bpy.context.active_object.data.vertices) == 10**6
    assert studio.psnr(studio.photograph(studio.VIEWS[0], tmp_path / "render.png", 1), room.views[0]) > 20
