import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import synthetic
from glb_files import Glb
from pantheon360 import MeshSettings, export_cache, sphere
from pantheon360.cache.mesh_ply import write_mesh
from pantheon360.cache.model import Cache, Mesh
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import save_cache
from pantheon360.surface.fusion import fuse_surface

BETWEEN = synthetic.pose_at(0.5, 0.0, 1.5, yaw=0.4)
MAGENTA = (255, 0, 255)


def exported(cache, folder, **settings):
    save_cache(cache, folder / "cache")
    export_cache(folder / "cache", folder / "place.glb", mesh=MeshSettings(**settings))
    return Glb(folder / "place.glb")


def changed(view, **layers):
    pixels = replace(view.read(), **layers)
    return replace(view, read=lambda: pixels)


def psnr(glb, pose=BETWEEN):
    return synthetic.psnr(sphere.resize(glb.render(pose, 512)[0], 256), synthetic.render(BETWEEN).photo)


def magenta_share(glb):
    return (glb.images[-1] @ [0.5, -1, 0.5] > 20).mean()


def test_the_mesh_shows_the_room_and_opens_like_a_dolls_house(command, room_folder, tmp_path):
    done = command("export", room_folder, "-o", tmp_path / "place.glb")
    glb = Glb(tmp_path / "place.glb")
    assert psnr(glb) > 30 and done["triangles"] == len(glb.corners) and glb.names == ["Group 0"]
    (material,) = glb.document["materials"]
    assert "KHR_materials_unlit" in material["extensions"] and not material.get("doubleSided")
    colours, distances = glb.render(synthetic.pose_at(-1, 0, 10), 256)
    assert np.allclose(distances[-3:], 10, 0.02) and colours[-3:].any()  # the floor, not the ceiling


def test_budgets_hold(command, room_folder, tmp_path):
    command("export", room_folder, "-o", tmp_path / "small.glb", "--triangles", 1000, "--texture-size", 300)
    glb = Glb(tmp_path / "small.glb")
    assert 500 < len(glb.corners) <= 1000 and max(glb.images[0].shape) <= 300 and psnr(glb) > 26


def test_each_end_of_a_room_has_its_photos_tones_and_they_meet_without_a_seam(tmp_path):
    views = synthetic.room_cache([synthetic.pose_at(x, 0) for x in (-2, 2)]).views
    photos = [np.full((128, 256, 3), level, np.uint8) for level in (160, 80)]
    photos[0][:8] = 255  # a lamp, burnt out
    views = [replace(changed(v, photo=p), exposure=p[-1, :1] / 100) for v, p in zip(views, photos, strict=True)]
    glb = exported(Cache(views), tmp_path)
    floor = np.linspace([-2.8, -0.5, 0.1], [2.8, -0.5, 0.1], 200)[None]
    down = np.broadcast_to([0, 0, -1.0], floor.shape)
    levels = glb.cast(floor, down, glb.materials == 0)[0][0].astype(int)
    assert levels[0].min() > 150 and levels[-1].max() < 90 and np.abs(np.diff(levels, axis=0)).max() <= 6
    assert glb.render(views[0].pose, 64)[0][0].min() > 250


def test_colour_leaves_with_its_frame_or_under_a_mask(tmp_path):
    views = [changed(view, photo=view.read().photo[..., [0, 0, 0]]) for view in synthetic.room_cache().views]
    photo, mask = views[1].read().photo.copy(), np.ones((128, 256), bool)
    photo[90:], mask[90:] = MAGENTA, False
    painted = [views[0], changed(views[1], photo=photo), views[2]]
    assert magenta_share(exported(Cache(painted, read_surface=lambda: fuse_surface(views)), tmp_path)) > 0.003
    manifest = json.loads((tmp_path / "cache/transforms.json").read_text())
    del manifest["frames"][1]
    (tmp_path / "cache/transforms.json").write_text(json.dumps(manifest))
    export_cache(tmp_path / "cache", tmp_path / "without.glb")
    assert magenta_share(Glb(tmp_path / "without.glb")) == 0
    alone = exported(Cache([changed(painted[1], mask=mask)]), tmp_path / "masked")
    assert magenta_share(alone) == 0 and alone.render(views[1].pose, 64)[0][-3:].min() > 40


def test_erased_parts_stay_out_and_a_proxy_comes_in(command, room_folder, tmp_path):
    sample = read_ply(room_folder / "points.ply").positions
    ceiling = sample[:, 2] > 2.75
    np.savez(tmp_path / "erase.npz", deleted=sample[ceiling], kept=sample[~ceiling])
    write_mesh(tmp_path / "table.ply", Mesh(np.array([[0, -1, 1.0], [2, 0, 1], [0, 1, 1]]), np.array([[0, 2, 1]])))
    edits = "--erase", tmp_path / "erase.npz", "--proxy", tmp_path / "table.ply"
    command("export", room_folder, "-o", tmp_path / "place.glb", *edits)
    distances = Glb(tmp_path / "place.glb").render(BETWEEN, 64)[1]
    assert not distances[:8].any() and distances[15:].all() and np.allclose(distances[-1], 0.5, 0.01)


def test_the_sky_is_a_dome_or_a_file_with_x_in_the_middle(command, tmp_path):
    views = []
    for view in synthetic.room_cache().views:
        pixels, is_open = view.read(), synthetic.cast(view.pose, 256)[1][..., 2] > 2.79
        sky = (128 + 120 * sphere.rotate(sphere.ray_grid(256), view.pose[:3, :3])).astype(np.uint8)
        photo = np.where(is_open[..., None], sky, pixels.photo)
        views.append(changed(view, photo=photo, distance=np.where(is_open, 0, pixels.distance)))
    glb = exported(Cache(views), tmp_path)
    rays = sphere.rotate(sphere.ray_grid(64), BETWEEN[:3, :3])
    assert glb.names == ["Group 0", "Sky 0"]
    assert np.abs(glb.render(BETWEEN, 64)[0] - (128 + 120 * rays))[:7].max() < 8
    done = command("export", tmp_path / "cache", "-o", tmp_path / "bare.glb", "--sky", tmp_path / "sky.jpg")
    assert Glb(tmp_path / "bare.glb").names == ["Group 0"] and 0.25 < done["sky_share"] < 0.45
    sky = np.asarray(Image.open(tmp_path / "sky.jpg"))
    assert np.allclose(sky[32, [128, 192]], [[213, 128, 213], [128, 43, 213]], atol=6)


def test_each_group_is_a_node_in_its_own_place(tmp_path):
    def far(pose):
        return sphere.make_pose(pose[:3, :3], pose[:3, 3] + [5000, 0, 0])

    other = [replace(view, pose=far(view.pose), group=1) for view in synthetic.room_cache().views]
    glb = exported(Cache(synthetic.room_cache(seed=1).views + other), tmp_path)
    assert glb.names == ["Group 0", "Group 1"] and psnr(glb, far(BETWEEN)) > 30 > psnr(glb)


def test_a_format_1_cache_is_exported(command, tmp_path):
    cache = shutil.copytree(Path(__file__).parents[1] / "fixtures/cache-v1", tmp_path / "cache")
    assert command("export", cache, "-o", tmp_path / "old.glb")["triangles"] == len(Glb(tmp_path / "old.glb").corners)


@pytest.mark.parametrize("name", ["place.glb", "plan.png"])
def test_only_our_own_result_is_replaced_and_only_when_asked(command, room_folder, tmp_path, name):
    export = "export", room_folder, "-o", tmp_path / name
    command(*export)
    assert "--overwrite" in command(*export, code=1)["message"]
    command(*export, "--overwrite")
    (tmp_path / name).write_bytes(b"someone's work")
    assert "not made by" in command(*export, "--overwrite", code=1)["message"]
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"someone's work"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["place.obj"], ".glb"),
        (["place.glb", "--triangles", 5], "at least"),
        (["place.glb", "--texture-size", 99999], "from 256"),
        (["place.glb", "--sky", "sky.exr"], ".jpg"),
        (["plan.png", "--triangles", 5000], "for a .glb"),
    ],
)
def test_a_bad_request_writes_nothing(command, room_folder, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in command("export", room_folder, "-o", *arguments, code=1)["message"]
    assert not list(tmp_path.iterdir())
