import json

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
