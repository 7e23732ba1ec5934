"""The cache folder: what it keeps, and that it stays whole."""

import errno
import json
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData, PlyElement

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import load_cache, save_cache, update_cache
from pantheon360.errors import UserError
from pantheon360.files import locked_folder
from pantheon360.media.conceal import concealed
from pantheon360.paths.camera_path import read_path
from pantheon360.pixels import Pixels

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD = synthetic.room_cache(width=64)
NEW = synthetic.room_cache(synthetic.POSES[1:], width=64, seed=1)


def same(loaded, cache):
    return len(loaded.views) == len(cache.views) and all(
        (a.name, a.width, a.invented) == (b.name, b.width, b.invented)
        and np.array_equal(a.pose, b.pose)
        and np.array_equal(a.exposure, b.exposure)
        and all(map(np.array_equal, vars(a.read()).values(), vars(b.read()).values()))
        for a, b in zip(loaded.views, cache.views, strict=True)
    )


def edit_manifest(folder, old, new):
    manifest = folder / "transforms.json"
    manifest.write_text(manifest.read_text().replace(old, new))


@pytest.fixture
def folder(tmp_path):
    save_cache(OLD, tmp_path / "cache")
    return tmp_path / "cache"


def test_everything_survives_saving_moving_and_saving_in_place(tmp_path):
    pixels = OLD.views[0].read()
    mask = pixels.photo[..., 0] > 99
    full = Pixels(concealed(pixels.photo, mask), mask, pixels.distance, np.float32(pixels.distance < 2) / 2)
    cache = Cache(
        [*OLD.views, replace(OLD.views[0], read=lambda: full, exposure=np.array([[1.1, 1, 0.9]]), invented=True)]
    )
    save_cache(cache, tmp_path / "a")
    moved = (tmp_path / "a").rename(tmp_path / "全景 1")
    save_cache(load_cache(moved), moved, overwrite=True)
    assert same(load_cache(moved / "transforms.json"), cache)


def test_display_points_lie_on_the_surfaces_in_a_fair_order(room_folder):
    vertices = PlyData.read(str(room_folder / "points.ply"))["vertex"].data
    assert vertices.dtype.names == ("x", "y", "z", "red", "green", "blue", "point_radius", "confidence")
    positions = read_ply(room_folder / "points.ply").positions
    planes = np.vstack([synthetic.ROOM, synthetic.PILLAR])
    assert np.abs(positions[:, None] - planes).min((1, 2)).max() < 1e-4
    assert np.allclose(positions[:2000].mean(0), positions.mean(0), atol=0.15)


def test_loose_points_are_all_kept(tmp_path, folder):
    points = read_ply(folder / "points.ply")
    save_cache(Cache([], points), tmp_path / "loose")
    loaded = load_cache(tmp_path / "loose").loose_points
    assert sorted(np.column_stack([*vars(loaded).values()]).tolist()) == sorted(
        np.column_stack([*vars(points).values()]).tolist()
    )


def test_replacing_needs_the_flag_and_spares_other_files(folder):
    (folder / "photos/mine.png").write_text("mine")
    with pytest.raises(UserError, match="overwrite=True"):
        save_cache(NEW, folder)
    save_cache(NEW, folder, overwrite=True)
    assert same(load_cache(folder), NEW)
    assert sorted(path.name for path in (folder / "photos").iterdir()) == ["000.png", "001.png", "mine.png"]


@pytest.mark.parametrize("name", ["transforms.json", "points.ply", "photos/000.png"])
def test_files_of_others_are_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="not made by Pantheon360"):
        save_cache(OLD, tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_save_stopped_at_any_step_leaves_the_old_cache_or_the_new(tmp_path, folder, monkeypatch, failure):
    rename, outcomes = Path.replace, []
    for last_step in count():
        steps, copy = count(), shutil.copytree(folder, tmp_path / str(last_step))

        def failing(source, target, steps=steps, last_step=last_step):
            if next(steps) >= last_step:
                raise failure
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                save_cache(NEW, copy, overwrite=True)
                break
            except (UserError, type(failure)):
                pass
        outcomes.append(same(load_cache(copy), NEW))
        assert outcomes[-1] or same(load_cache(copy), OLD)
    assert set(outcomes) == {False, True}


def test_two_jobs_on_one_cache(folder):
    with locked_folder(folder), pytest.raises(UserError, match="another job"):
        save_cache(NEW, folder, overwrite=True)
    reader = load_cache(folder)
    save_cache(NEW, folder, overwrite=True)
    for view in reader.views:
        with pytest.raises(UserError, match="rebuilt while"):
            view.read()


def test_a_newer_format_is_refused(folder):
    edit_manifest(folder, '"pantheon360_cache": 2', '"pantheon360_cache": 3')
    with pytest.raises(UserError, match=r"format 3.*Update"):
        load_cache(folder)


def test_a_cache_cannot_name_files_outside_its_folder(tmp_path, folder):
    outside = shutil.copy(folder / "photos/000.png", tmp_path / "outside.png")
    edit_manifest(folder, "photos/002.png", "../outside.png")
    with pytest.raises(UserError, match="outside the folder"):
        load_cache(folder)
    save_cache(NEW, folder, overwrite=True)
    assert outside.exists()


def test_a_cache_cannot_link_out_of_its_folder(tmp_path, folder):
    outside = (folder / "photos").rename(tmp_path / "outside")
    (folder / "photos").symlink_to(outside, target_is_directory=True)
    before = {path: path.read_bytes() for path in outside.iterdir()}
    for attempt in (lambda: save_cache(NEW, folder, overwrite=True), lambda: load_cache(folder)):
        with pytest.raises(UserError, match="outside the folder"):
            attempt()
    assert {path: path.read_bytes() for path in outside.iterdir()} == before


@pytest.mark.parametrize("depth", [np.array([{}]), np.ones((8, 8))], ids=["pickle", "wrong shape"])
def test_bad_depth_never_reaches_the_renderer(folder, depth):
    np.save(folder / "depth/000.npy", depth)
    with pytest.raises(UserError, match="000"):
        load_cache(folder).views[0].read()


def test_outputs_carry_neither_position_nor_folder_of_the_inputs(tmp_path, command):
    manifest = synthetic.write_room(tmp_path / "home-of-ada", width=128)
    exif = Image.Exif()
    exif[0x8825] = {18: "home-of-ada"}  # a text field of the GPS block
    for photo in manifest.parent.glob("*.png"):
        Image.open(photo).copy().save(photo, exif=exif)
        assert b"home-of-ada" in photo.read_bytes()
    out = tmp_path / "home-of-ada" / "out"
    command("reconstruct", manifest, "-o", out / "cache")
    command("generate", out / "cache", "-o", out / "frames", "--frames", 1, "--mp4", out / "a.mp4")
    assert not any(b"home-of-ada" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_version_one_files_still_open(tmp_path, command):
    cache, path = load_cache(FIXTURES / "cache-v1"), read_path(FIXTURES / "path-v1.json")
    assert np.allclose([view.pose for view in cache.photos], synthetic.POSES[:2])
    assert np.allclose(cache.views[1].read().distance, synthetic.render(synthetic.POSES[1], 32).distance, atol=1e-4)
    assert cache.views[0].read().mask.mean() == 14 / 16
    assert (len(path.poses), path.closed) == (4, True)
    command("generate", FIXTURES / "cache-v1", "--path", FIXTURES / "path-v1.json", "-o", tmp_path)
    assert len(json.loads((tmp_path / "transforms.json").read_text())["frames"]) == 4


def test_writing_back_never_undoes_another_job_s_save(tmp_path, folder):
    cloud = Cache([], read_ply(folder / "points.ply"))
    save_cache(cloud, folder, overwrite=True)
    loaded = load_cache(folder)
    save_cache(NEW, folder, overwrite=True)
    with pytest.raises(UserError, match="rebuilt while"):
        update_cache(loaded, folder)
    assert same(load_cache(folder), NEW)


def test_a_photo_s_name_need_not_be_utf8(tmp_path):
    save_cache(Cache([replace(OLD.views[0], name="caf\udce9.jpg")]), tmp_path)
    assert load_cache(tmp_path).views[0].name == "caf?.jpg"


def test_an_output_that_cannot_be_written_is_refused_before_the_inputs_are_read(tmp_path, folder, command):
    below_a_file = folder / "points.ply" / "a"
    edit_manifest(folder, '"pantheon360_cache": 2', '"pantheon360_cache": 3')
    for name, output, cause in [
        ("reconstruct", below_a_file, "is a file"),
        ("video", below_a_file.with_suffix(".mp4"), "is a file"),
        ("reconstruct", folder, "format 3"),
    ]:
        assert cause in command(name, tmp_path / "absent.jpg", "-o", output, "--overwrite", code=1)["message"]


UTM = np.array([500_000.0, 5_400_000.0, 300.0])


def test_map_coordinates_keep_their_precision(tmp_path, folder):
    moved = [replace(view, pose=sphere.make_pose(view.pose[:3, :3], view.pose[:3, 3] + UTM)) for view in OLD.views]
    save_cache(Cache(moved), tmp_path / "far")
    near, far = (read_ply(each / "points.ply") for each in (folder, tmp_path / "far"))
    assert near.positions.dtype == np.float32 and np.abs(far.positions - UTM - near.positions).max() < 1e-5
    # The same as a cloud from elsewhere, whose points have no size yet.
    for name, points in (("near.ply", near), ("far.ply", far)):
        vertices = PlyElement.describe(np.rec.fromarrays(points.positions.T, names="x,y,z"), "vertex")
        PlyData([vertices]).write(tmp_path / name)
    save_cache(Cache([], read_ply(tmp_path / "far.ply", "z")), tmp_path / "cloud")
    cloud = load_cache(tmp_path / "cloud").loose_points
    assert np.array_equal(np.sort(cloud.positions, 0), np.sort(far.positions, 0))
    assert np.allclose(np.sort(cloud.radii), np.sort(read_ply(tmp_path / "near.ply", "z").radii), atol=1e-4)


def test_what_a_view_s_own_mask_hides_is_not_saved(tmp_path):
    pixels = OLD.views[0].read()
    photo, mask = pixels.photo.copy(), np.arange(32)[:, None].repeat(64, 1) < 26
    photo[~mask] = (255, 0, 255)
    save_cache(Cache([replace(OLD.views[0], read=lambda: replace(pixels, photo=photo, mask=mask))]), tmp_path)
    saved = np.asarray(Image.open(tmp_path / "photos/000.png"))
    assert np.array_equal(saved[mask], photo[mask]) and saved[~mask][:, 1].min() > 20


@pytest.mark.parametrize("value", [np.nan, -1])
def test_damaged_depth_is_an_error_and_not_sky(folder, value):
    depth = np.load(folder / "depth/000.npy")
    depth[3, 4] = value
    np.save(folder / "depth/000.npy", depth)
    with pytest.raises(UserError, match=r"000\.npy: holds NaN or negative"):
        load_cache(folder).views[0].read()


@pytest.mark.parametrize("damage", [lambda text: text[:300], lambda _: "", lambda text: text.replace('"w"', '"x"')])
def test_a_cache_with_a_damaged_manifest_can_be_rebuilt(folder, damage):
    (folder / "transforms.json").write_text(damage((folder / "transforms.json").read_text()))
    (folder / "photos/777.png").write_text("mine")
    with pytest.raises(UserError, match=r"transforms\.json"):
        load_cache(folder)
    save_cache(NEW, folder, overwrite=True)
    assert same(load_cache(folder), NEW)
    assert sorted(file.stem for file in folder.glob("photos/*")) == ["000", "001", "777"]


def test_a_cache_can_be_saved_again_after_a_frame_was_taken_out(folder):
    document = json.loads((folder / "transforms.json").read_text())
    del document["frames"][0]
    (folder / "transforms.json").write_text(json.dumps(document))
    update_cache(load_cache(folder), folder)
    assert same(load_cache(folder), Cache(OLD.views[1:])) and len([*folder.glob("photos/*")]) == len(OLD.views) - 1


def test_a_cache_of_format_2_opens_and_saves_whole(tmp_path):
    save_cache(load_cache(FIXTURES / "cache-v2"), tmp_path)
    for cache in (load_cache(str(FIXTURES / "cache-v2")), load_cache(tmp_path)):
        assert [(view.name, view.group) for view in cache.photos] == [("00.png", 0), ("01.png", 0), ("02.png", 1)]
        assert [(view.sources, view.repairs) for view in cache.views[3:]] == [(("00.png", "01.png"), True)]
        assert [(link.first, link.second, link.strength) for link in cache.links] == [("00.png", "01.png", 0.75)]
        surface, pixels = cache.read_surface(), cache.views[0].read()
        assert surface.vertices[surface.triangles[1]].tolist() == [[-1, -1, 0], [1, 1, 0], [-1, 1, 0]]
        assert pixels.photo[4, 8].tolist() == [90, 102, 103]
        assert pixels.distance[4, 8] == pytest.approx(3.1307, abs=1e-4)
        assert pixels.mask.sum() == 7 * 16 and (pixels.confidence == 0.5).all()
