import json
import re
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
import studio
from studio import bpy


def test_cache_arrives_upright_at_its_true_size_with_a_marker_at_each_photo(cache, addon):
    positions, _ = addon.cache.cache_object.read_mesh(cache)
    assert np.allclose([positions.min(0), positions.max(0)], [studio.LOW, studio.HIGH], atol=0.03)
    assert [marker.name for marker in cache.children] == ["photo 0.png", "photo 1.png"]
    for marker, pose in zip(cache.children, studio.PHOTOS, strict=True):
        assert np.allclose(marker.matrix_world, pose, atol=1e-5)


def test_points_have_the_photos_colours(cache, addon):
    positions, _ = addon.cache.cache_object.read_mesh(cache)
    nearest = np.linalg.norm(positions - (1.5, 2.5, 1.3), axis=-1).argmin()
    colour = np.array(cache.data.attributes["Col"].data[int(nearest)].color_srgb[:3]) * 255
    assert np.allclose(colour, studio.WALLS[0][2], atol=2)


def test_build_says_what_is_missing(scene):
    with pytest.raises(RuntimeError, match="Pick 360° photos"):
        bpy.ops.pantheon360.build_cache()


def test_engines_message_reaches_the_artist_and_no_folder_is_left(room, scene, tmp_path):
    (tmp_path / "-broken.jpg").write_bytes(b"not a photo")
    with pytest.raises(RuntimeError, match=r"-broken\.jpg: cannot be read"):
        bpy.ops.pantheon360.import_cache(filepath=str(tmp_path / "-broken.jpg"))
    assert not list((tmp_path / "caches").iterdir())
    assert not scene.objects


def test_cache_of_a_later_release_is_refused(scene, tmp_path):
    (tmp_path / "transforms.json").write_text(json.dumps({"pantheon360_cache": 3}))
    with pytest.raises(RuntimeError, match="Update the add-on"):
        bpy.ops.pantheon360.import_cache(filepath=str(tmp_path / "transforms.json"))


def test_picked_photos_are_in_natural_order(scene, addon, tmp_path):
    names = ["1.jpg", "2.JPG", "10.jpg", "hall.jpg", "Hall 2.jpg", "hall 11.jpg"]
    bpy.ops.pantheon360.pick_inputs(directory=str(tmp_path), files=[{"name": name} for name in sorted(names)])
    assert [path.name for path in addon.cache.building.picked_inputs(scene)] == names


def test_every_reconstructor_of_the_engine_is_offered(scene):
    registry = run_path(str(Path(__file__).parents[2] / "engine/pantheon360/reconstruct/registry.py"))
    offered = scene.pantheon360.bl_rna.properties["reconstructor"].enum_items.keys()
    assert set(offered) == {"auto", *registry["RECONSTRUCTORS"]}


def test_every_file_that_the_engine_reads_can_be_dropped(addon):
    media = Path(__file__).parents[2] / "engine" / "pantheon360" / "media"
    source = "".join(file.read_text("utf-8") for file in media.rglob("*.py"))
    lists = re.findall(r"^(?:SUFFIXES|LINEAR_SUFFIXES|DEMUXERS) = \{.*?\}", source, re.MULTILINE | re.DOTALL)
    readable = set(re.findall(r'"(\.\w+)"', "".join(lists)))
    droppable = addon.ui.cache_operators.PANTHEON360_FH_drop.bl_file_extensions.split(";")
    assert {".heif", ".bmp", ".m4v"} < readable <= set(droppable)


def test_a_first_look_shows_during_a_build_and_leaves_nothing(room, scene, addon, scripted_engine, advance_until):
    scripted_engine(
        "import shutil; early = sys.argv[sys.argv.index('--first-look') + 1]\n"
        f"shutil.copytree({str(room.cache)!r}, early, dirs_exist_ok=True)\n"
        "say('preview', path=early + '/plan.png'); time.sleep(600)"
    )
    bpy.ops.pantheon360.pick_inputs(filepath=str(room.inputs))
    bpy.ops.pantheon360.build_cache(in_background=True)
    advance_until(lambda: len(scene.objects))
    cloud, *markers = scene.objects
    assert len(cloud.data.vertices) > 1000
    assert np.allclose([each.location for each in markers], [pose.translation for pose in studio.PHOTOS], atol=1e-5)
    bpy.ops.pantheon360.cancel()
    assert not (bpy.data.objects or bpy.data.meshes or bpy.data.node_groups)
