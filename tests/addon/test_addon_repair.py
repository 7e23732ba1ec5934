"""Leaving out, painting on, adding and moving photos."""

import json
import shutil

import numpy as np
import pytest
import studio
from studio import bpy


def index_of(addon):
    folder = addon.cache.cache_object.cache_folder(bpy.context.scene.pantheon360.cache)
    return folder, json.loads((folder / "transforms.json").read_bytes())


def test_leaving_out_and_painting_keep_the_shot_and_the_erased_points_and_can_be_undone(room, cache, scene, addon):
    scene.pantheon360.path = addon.camera.rig.new_curve(cache, "Path", np.array([[0, -1, 1], [1, 1, 2]]), closed=False)
    cache.location.z = 1
    cache.select_set(True)
    bpy.ops.object.transform_apply()
    assert not cache.location.z
    scene.cursor.location = (1, 1, 1)
    bpy.ops.pantheon360.add_eraser()
    bpy.context.view_layer.update()
    bpy.ops.pantheon360.erase()
    poses = studio.poses(scene, [1, 3])
    with pytest.raises(RuntimeError, match="No photo has changed"):
        bpy.ops.pantheon360.apply_changes()
    first, second = cache.pantheon360.photos
    second.use = False
    bpy.ops.pantheon360.paint_mask()
    pixels = addon.common.images.pixels_of(first.painting)
    pixels[768:, :512, :3] = (1, 0, 1)  # the top left
    first.painting.pixels.foreach_set(pixels.ravel())
    bpy.ops.ed.undo_push(message="Before")
    bpy.ops.pantheon360.apply_changes()
    bpy.ops.ed.undo_push(message="After")

    folder, index = index_of(addon)
    (frame,) = index["frames"]
    assert frame["name"] == "photo 0.png" and np.allclose(frame["transform_matrix"], studio.PHOTOS[0], atol=1e-6)
    mask = studio.read(folder / frame["mask_path"])[..., 0] > 127
    assert not mask[:46, :94].any() and mask[52:].all() and mask[:, 100:-4].all()
    assert np.allclose(studio.poses(scene, [1, 3]), poses, atol=1e-4)
    deleted, kept = addon.cache.cache_object.deleted_points(cache)
    assert (np.abs(deleted - (1, 1, 0)) < 0.47).all() and not (np.abs(kept - (1, 1, 0)) < 0.33).all(-1).any()
    assert [addon.cache.photos.describe(entry) for entry in cache.pantheon360.photos] == ["Group 1", "Left out"]

    bpy.ops.ed.undo()
    assert index_of(addon)[0] == room.cache
    bpy.ops.ed.redo()
    bpy.context.scene.pantheon360.cache.pantheon360.photos[1].use = True
    bpy.ops.pantheon360.apply_changes()
    assert np.allclose([frame["transform_matrix"] for frame in index_of(addon)[1]["frames"]], studio.PHOTOS, atol=1e-6)


def test_only_moved_and_added_photos_are_given_to_be_solved(room, scene, addon, scripted_engine, tmp_path):
    """The scripted engine keeps what it is given. The engine's own tests cover the solving."""
    folder = shutil.copytree(room.cache, tmp_path / "cache")
    index = json.loads((folder / "transforms.json").read_bytes())
    index["links"] = [{"first": "photo 0.png", "second": "photo 1.png", "strength": 0.3}]
    (folder / "transforms.json").write_text(json.dumps(index | {"reconstructor": "stereo"}))
    bpy.ops.pantheon360.import_cache(filepath=str(folder / "transforms.json"))
    cache = scene.pantheon360.cache
    assert addon.cache.photos.describe(cache.pantheon360.photos[1]) == "Group 1, unsure (30%)"
    cache.scale = (2, 2, 2)
    cache.pantheon360.active_photo = 1
    bpy.context.active_object.location.x += 0.5
    bpy.ops.pantheon360.add_photos(filepath=str(room.inputs.with_name("photo 0.png")))
    kept = tmp_path / "given.json"
    scripted_engine(f"import shutil; shutil.copy(sys.argv[2], {str(kept)!r}); say('error', message='Kept')")
    with pytest.raises(RuntimeError, match="Kept"):
        bpy.ops.pantheon360.apply_changes()

    same, moved, added = json.loads(kept.read_bytes())["frames"]
    assert same["transform_matrix"] == index["frames"][0]["transform_matrix"] and not same["approximate"]
    assert "depth_file_path" in same and "depth_file_path" not in moved
    assert moved["approximate"] and np.allclose(np.array(moved["transform_matrix"])[:3, 3], (1, 0.8, 1.5), atol=1e-5)
    assert added == {"name": "photo 0.png (2)", "file_path": str(room.inputs.with_name("photo 0.png"))}
    assert index_of(addon)[0] == folder and not list((tmp_path / "caches").iterdir())
