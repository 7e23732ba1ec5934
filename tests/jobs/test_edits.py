from dataclasses import replace

import numpy as np
import OpenEXR
import pytest
from PIL import Image

import synthetic
from pantheon360.cache.erase import erase
from pantheon360.cache.model import Cache
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import load_cache, save_cache
from pantheon360.errors import UserError
from pantheon360.media import images, transforms
from pantheon360.render.scaffold import Scaffold

POSE = synthetic.pose_at(0, 0)


def in_pillar(positions):
    return ((positions > synthetic.PILLAR[0] - 0.05) & (positions < synthetic.PILLAR[1] + 0.05)).all(-1)


@pytest.fixture
def without_pillar(room_folder, tmp_path):
    sample = read_ply(room_folder / "points.ply").positions[::3]
    np.savez(tmp_path / "erase.npz", deleted=sample[in_pillar(sample)], kept=sample[~in_pillar(sample)])
    return tmp_path / "erase.npz"


@pytest.mark.parametrize("kind", ["photos", "loose points"])
def test_erased_pillar_is_gone_and_the_rest_stays(room_folder, without_pillar, kind):
    cache = synthetic.room_cache() if kind == "photos" else Cache([], read_ply(room_folder / "points.ply"))
    before, after = (Scaffold(each, 256).render(POSE) for each in (cache, erase(cache, without_pillar)))
    wall = synthetic.cast(POSE, 256, pillar=False)[0]
    pillar = synthetic.cast(POSE, 256)[0] < 0.8 * wall
    assert (before.distance[pillar] < 0.9 * wall[pillar]).mean() > 0.9
    assert not (after.seen & (after.distance < 0.9 * wall))[pillar].any()
    assert after.seen[pillar].mean() > 0.3  # other photos saw behind it
    assert np.array_equal(before.distance[:, :100], after.distance[:, :100])


def test_inventing_a_view_leaves_the_points_that_a_blend_refers_to(room_folder, tmp_path):
    cache = load_cache(room_folder)
    save_cache(replace(cache, views=[*cache.views, replace(cache.views[0], invented=True)]), tmp_path)
    assert (tmp_path / "points.ply").read_bytes() == (room_folder / "points.ply").read_bytes()


def test_bad_erase_file_is_named(tmp_path):
    np.savez(tmp_path / "erase.npz", deleted=np.zeros((2, 2)), kept=np.zeros((2, 3)))
    with pytest.raises(UserError, match=r"erase\.npz: .* three finite"):
        erase(synthetic.room_cache(), tmp_path / "erase.npz")


def test_overlay_shows_before_the_wall_and_hides_behind_the_pillar(room_folder, command, tmp_path):
    wall, nearest = (synthetic.cast(POSE, 256, pillar)[0] for pillar in (False, True))
    (tmp_path / "layer" / "depth").mkdir(parents=True)
    Image.new("RGBA", (256, 128), (255, 0, 255, 255)).save(tmp_path / "layer" / "00007.png")
    OpenEXR.File({}, {"Y": 0.9 * wall}).write(str(tmp_path / "layer" / "depth" / "00007.exr"))
    transforms.write_transforms(tmp_path / "path.json", [transforms.frame_entry(POSE)])
    options = [room_folder, "--path", tmp_path / "path.json", "--first-number", 7, "--overlay", tmp_path / "layer"]
    command("generate", *options, "-o", tmp_path / "out")
    magenta = (images.read_colour(tmp_path / "out" / "00007.png")[0] == (255, 0, 255)).all(-1)
    assert magenta[nearest == wall].mean() > 0.99
    assert magenta[nearest < 0.8 * wall].mean() < 0.1
    assert (
        "must be the frame's size"
        in command("generate", *options, "--width", 128, "-o", tmp_path / "b", code=1)["message"]
    )
