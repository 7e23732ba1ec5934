"""Folders, pose files and point clouds as input."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from plyfile import PlyData, PlyElement

import synthetic
from pantheon360.cache.ply import read_ply
from pantheon360.errors import UserError
from pantheon360.paths.camera_path import read_path
from pantheon360.reconstruct.inputs import gather_inputs

POSE = synthetic.POSES[0]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4),
)


def write_photos(folder, *names, width=64):
    for name in names:
        Image.fromarray(synthetic.render(POSE, width).photo).save(folder / name)


def write_path(folder, *matrices, encoding="utf-8"):
    frames = [{"transform_matrix": np.asarray(matrix).tolist()} for matrix in matrices]
    (folder / "path.json").write_text(json.dumps({"frames": frames}), encoding)
    return folder / "path.json"


def test_a_folder_gives_its_photos_in_natural_order(tmp_path, command, room_folder):
    write_photos(tmp_path, "p10.png", "p2.JPG", "P1.webp")
    write_photos(tmp_path, "p3.png", width=128)
    for clutter in (".DS_Store", "._p2.JPG", "p2.xmp", "Thumbs.db", "tour.mp4"):
        (tmp_path / clutter).write_bytes(b"\0\5\26\7")
    command("generate", room_folder, "-o", tmp_path, "--frames", 2, "--width", 64, "--layers")
    shots = gather_inputs([tmp_path]).photos
    assert [(shot.name, shot.width) for shot in shots] == [
        ("P1.webp", 64),
        ("p2.JPG", 64),
        ("p3.png", 128),
        ("p10.png", 64),
    ]


def test_frames_of_an_unfinished_take_are_not_photos(tmp_path, command, room_folder):
    write_photos(tmp_path, "a.png")
    command("generate", room_folder, "-o", tmp_path, "--frames", 2, "--width", 64)
    (tmp_path / "transforms.json").unlink()
    assert [shot.name for shot in gather_inputs([tmp_path]).photos] == ["a.png"]


@pytest.mark.parametrize("name", ["a.mask.png", "a.mask.PNG", "a.jpg.mask.png"])
def test_a_mask_beside_a_photo_belongs_to_it(tmp_path, name):
    write_photos(tmp_path, "a.jpg")
    Image.fromarray(np.arange(16)[:, None].repeat(32, 1) < 12).save(tmp_path / name)
    named = sorted(tmp_path.iterdir())
    posed = {"frames": [{"file_path": "a.jpg", "transform_matrix": POSE.tolist()}]}
    (tmp_path / "posed.json").write_text(json.dumps(posed))
    for inputs in (named, [tmp_path], [tmp_path / "posed.json"]):
        (shot,) = gather_inputs(inputs).photos
        assert np.array_equal(shot.read().mask.all(1), np.arange(32) < 24)


def test_too_many_frames_are_refused_before_any_is_checked(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"frames": [0] * 100_001}))
    with pytest.raises(UserError, match=r"a\.json: 100,001 frames is over the limit"):
        read_path(tmp_path / "a.json")


def test_given_poses_and_depth_are_kept_exactly(tmp_path):
    poses = [pose.round(7) for pose in synthetic.POSES]
    manifest = synthetic.write_room(tmp_path / "Mes vidéos" / "全景 1", poses, 64)
    manifest.write_text(manifest.read_text().replace("depth/", "depth\\\\"))
    for source in (manifest, manifest.parent):
        shots = gather_inputs([source]).photos
        assert np.array_equal([shot.pose for shot in shots], poses)
        assert np.array_equal(shots[1].read().distance, synthetic.render(poses[1], 64).distance)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("EQUIRECTANGULAR", "OPENCV", "camera_model is 'OPENCV'"),
        ("01.png", "gone.png", "names 'gone.png'"),
        ('"file_path"', '"file"', r"frames\[0\].file_path: is missing"),
        ("]]", "]", "cannot be read as JSON"),
    ],
)
def test_a_bad_photo_list_names_the_cause(tmp_path, old, new, message):
    manifest = synthetic.write_room(tmp_path, width=64)
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"transforms.json: .*{message}"):
        gather_inputs([manifest])


def test_inputs_that_cannot_be_used_are_explained(tmp_path, room_folder):
    for paths, message in [
        ([tmp_path], "holds no photos"),
        ([tmp_path / "a.jpg"], "no such file"),
        ([tmp_path / "a.jpg", tmp_path / "b.ply"], "only input"),
        ([room_folder], "is a 3D Cache already"),
        ([tmp_path / f"{number}.jpg" for number in range(2001)], "over the limit"),
    ]:
        with pytest.raises(UserError, match=message):
            gather_inputs(paths)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_one_frame_path_with_a_byte_order_mark(tmp_path, encoding):
    assert np.array_equal(read_path(write_path(tmp_path, POSE, encoding=encoding)).poses, [POSE])


@given(st.lists(st.floats(0.01, 100), min_size=3, max_size=3))
def test_scale_in_a_matrix_is_dropped(tmp_path, scale):
    assert np.allclose(read_path(write_path(tmp_path, POSE * [*scale, 1])).poses[0], POSE, atol=1e-4)


@pytest.mark.parametrize("step", [1, -1])
def test_a_listed_name_may_spell_its_accents_in_either_way(tmp_path, step):
    stored, listed = ["caf\u00e9.png", "cafe\u0301.png"][::step]
    Image.fromarray(synthetic.render(synthetic.POSES[0], 64).photo).save(tmp_path / stored)
    document = {"camera_model": "EQUIRECTANGULAR", "frames": [{"file_path": listed}]}
    (tmp_path / "transforms.json").write_text(json.dumps(document))
    assert [photo.width for photo in gather_inputs([tmp_path]).photos] == [64]


def test_a_nerfstudio_camera_path(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"camera_path": [{"camera_to_world": POSE.ravel().tolist()}]}))
    assert np.array_equal(read_path(tmp_path / "a.json").poses, [POSE])


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(POSE.T, "transpose"), (POSE * [-1, 1, 1, 1], "mirrors"), (POSE * np.nan, "finite"), (POSE[:3, :3], "4 rows")],
)
def test_a_bad_matrix_is_named(tmp_path, matrix, message):
    with pytest.raises(UserError, match=rf"path.json: frames\[1\].transform_matrix: .*{message}"):
        read_path(write_path(tmp_path, POSE, matrix))


@given(JSON_VALUES, st.integers(0, 3))
def test_any_json_gives_a_rigid_path_or_a_message(tmp_path, value, depth):
    matrix = POSE.tolist()
    matrix[1][2] = value
    documents = [value, {"frames": value}, *({"frames": [{"transform_matrix": given}]} for given in (value, matrix))]
    (tmp_path / "a.json").write_text(json.dumps(documents[depth]))
    try:
        rotation = read_path(tmp_path / "a.json").poses[0, :3, :3]
    except UserError:
        return
    assert np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3)


def write_cloud(path, positions, colour=None, text=False):
    columns, names = [*positions.T], ["x", "y", "z"]
    if colour is not None:
        columns, names = [*columns, *np.tile(colour, (len(positions), 1)).T], [*names, "red", "green", "blue"]
    PlyData([PlyElement.describe(np.rec.fromarrays(columns, names=names), "vertex")], text=text).write(str(path))
    return path


# A floor 1.5 m below a camera in OpenCV's axes, with a point every 0.1 m.
FLOOR = np.stack(np.broadcast_arrays(np.arange(20)[:, None] / 10, 1.5, 2 + np.arange(20) / 10), -1).reshape(-1, 3)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    "colour", [np.uint8([30, 200, 60]), np.float32([30, 200, 60]) / 255, np.float32([30, 200, 60]), None]
)
def test_a_cloud_in_opencv_axes_arrives_upright_and_coloured(tmp_path, text, colour):
    points = read_ply(write_cloud(tmp_path / "a.ply", FLOOR, colour, text))
    assert np.allclose(points.positions, FLOOR[:, [0, 2, 1]] * [1, 1, -1])
    assert (points.colours == ([180] * 3 if colour is None else [30, 200, 60])).all()
    assert np.median(points.radii) == pytest.approx(0.075, rel=0.01)


def test_nans_copies_and_strays_do_not_spoil_a_cloud(tmp_path):
    cloud = np.vstack([*[FLOOR] * 6, [[np.nan, 0, 0], [np.inf, 0, 0], [50, 50, 50]]])
    points = read_ply(write_cloud(tmp_path / "a.ply", cloud), "z")
    assert np.allclose(points.positions[:-1], cloud[:-3])
    assert 0.07 < points.radii.min() <= points.radii.max() < 0.3


@pytest.mark.parametrize("text", [False, True])
def test_a_cut_or_oversized_cloud_is_refused(tmp_path, text):
    path = write_cloud(tmp_path / "a.ply", FLOOR, text=text)
    content = path.read_bytes()
    for damaged, message in [
        (content[:-999], "cannot be read"),
        (content.replace(b"400", b"9" * 12, 1), "over the limit"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(UserError, match=f"a.ply: .*{message}"):
            read_ply(path)


def write_posed(folder, depth_name="a.npy", frame=None, **keys):
    write_photos(folder, "a.png")
    entry = {"file_path": "a.png", "depth_file_path": depth_name, "transform_matrix": POSE.tolist(), **(frame or {})}
    (folder / "transforms.json").write_text(json.dumps({"frames": [entry], **keys}))
    return [folder]


@pytest.mark.parametrize(
    ("name", "stored", "keys"),
    [
        ("d.png", np.uint16(10_000), {"depth_unit_scale_factor": 0.00025}),
        ("d.png", np.uint16(10_000), {"integer_depth_scale": 0.00025}),
        ("d.npy", np.int32(250), {"depth_unit_scale_factor": 0.01}),
        ("d.npy", np.float32(2500), {"depth_unit_scale_factor": 0.001}),
        ("d.npy", np.float32(2.5), {"integer_depth_scale": 0.001}),
        ("d.tif", np.float32(2.5), {}),
    ],
)
def test_a_stated_depth_unit_is_used(tmp_path, name, stored, keys):
    depth = np.full((32, 64), stored)
    np.save(tmp_path / name, depth) if name.endswith(".npy") else Image.fromarray(depth).save(tmp_path / name)
    assert np.allclose(gather_inputs(write_posed(tmp_path, name, **keys)).photos[0].read().distance, 2.5)


def test_depth_that_cannot_be_used_is_refused_and_not_dropped(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((32, 64)))
    with pytest.raises(UserError, match="has depth but no transform_matrix"):
        gather_inputs(write_posed(tmp_path, frame={"transform_matrix": None}))
    with pytest.raises(UserError, match="disagree"):
        gather_inputs(write_posed(tmp_path, depth_unit_scale_factor=1, integer_depth_scale=0.001))


def test_a_cache_s_frame_can_be_given_again(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((32, 64)))
    np.save(tmp_path / "c.npy", np.full((32, 64), 0.5))
    frame = {"name": "hall.jpg", "group": 2, "confidence_file_path": "c.npy", "approximate": True}
    (shot,) = gather_inputs(write_posed(tmp_path, frame=frame)).photos
    assert (shot.name, shot.group, shot.approximate) == ("hall.jpg", 2, True) and (shot.read().confidence == 0.5).all()


def test_a_photo_that_the_list_leaves_out_is_named(tmp_path):
    Image.fromarray(np.full((32, 64), 2000, np.uint16)).save(tmp_path / "d.png")
    write_photos(tmp_path, "b.jpg", "b.mask.png")
    report = Mock()
    gather_inputs(write_posed(tmp_path, "d.png"), report)
    assert "does not list b.jpg, which" in report.warning.call_args[0][0]


def test_another_tool_s_pose_file_is_explained(tmp_path):
    (tmp_path / "cameras.xml").write_text("<document><chunk/></document>")
    with pytest.raises(UserError, match=r"photos alone.*transforms\.json"):
        gather_inputs([tmp_path / "cameras.xml"])


@pytest.mark.parametrize("by_alpha", [False, True])
def test_masked_pixels_are_in_no_file_of_the_cache(tmp_path, command, by_alpha):
    """Two inputs that differ only under the mask give the same bytes."""
    pixels, shown = synthetic.render(POSE, 64), np.ones((32, 64), bool)
    shown[10:20, 20:40] = False
    for secret in (1, 200):
        (folder := tmp_path / f"in{secret}").mkdir()
        write_posed(folder)
        photo = np.where(shown[..., None], pixels.photo, np.uint8(secret))
        Image.fromarray(np.dstack([photo, shown * np.uint8(255)]) if by_alpha else photo).save(folder / "a.png")
        if not by_alpha:
            Image.fromarray(shown).save(folder / "a.mask.png")
        np.save(folder / "a.npy", np.where(shown, pixels.distance, secret))
        command("reconstruct", folder, "-o", tmp_path / f"cache{secret}")
    first, second = ([file.read_bytes() for file in sorted(each.rglob("*.*"))] for each in tmp_path.glob("cache*"))
    assert len(first) >= 5 and first == second


def write_vertices(path, **columns):
    PlyData([PlyElement.describe(np.rec.fromarrays(columns.values(), names=[*columns]), "vertex")]).write(str(path))
    return path


def test_a_gaussian_splat_has_its_colours_and_not_its_invisible_points(tmp_path):
    x, y, z = np.random.default_rng(0).random((3, 100), np.float32)
    colour = {f"f_dc_{n}": np.full(100, (level / 255 - 0.5) / 0.2820948) for n, level in enumerate((200, 100, 30))}
    points = read_ply(write_vertices(tmp_path / "a.ply", x=x, y=y, z=z, **colour, opacity=np.repeat([2.0, -9], 50)))
    assert points.colours.tolist() == [[200, 100, 30]] * 50


def test_a_cloud_s_comments_may_hold_any_text(tmp_path):
    x, y, z = np.random.default_rng(0).random((3, 20), np.float32)
    path = write_vertices(tmp_path / "a.ply", x=x, y=y, z=z)
    path.write_bytes(path.read_bytes().replace(b"element", "comment 全景 café.png\nelement".encode(), 1))
    assert np.array_equal(read_ply(path, "z").positions, np.column_stack([x, y, z]))
