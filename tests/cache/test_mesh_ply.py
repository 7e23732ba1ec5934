import codecs
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

from pantheon360.cache.mesh_ply import read_mesh, write_mesh
from pantheon360.cache.model import Mesh
from pantheon360.errors import UserError
from pantheon360.surface.meshes import area_normals

L_SHAPE = np.array([[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]], float)


def save(path, vertices, faces, text=False, order="<", name="vertex_indices", index="u4"):
    """With normals and a colour for each face, as other programs write them."""
    points = np.rec.fromarrays([*vertices.T, *vertices.T], [(axis, "f4") for axis in ["x", "y", "z", "nx", "ny", "nz"]])
    rows = np.array([(np.array(face, index), 7) for face in faces], [(name, object), ("red", "u1")])
    elements = [PlyElement.describe(points, "vertex"), PlyElement.describe(rows, "face", val_types={name: index})]
    PlyData(elements, text, order, ["Created in Blender"]).write(str(path))
    return path


@pytest.mark.parametrize("count", [0, 1, 50])
def test_a_mesh_comes_back_exactly(tmp_path, count):
    random = np.random.default_rng(0)
    mesh = Mesh(5e6 + random.normal(size=(count, 3)), random.integers(max(count, 1), size=(count, 3), dtype=np.int32))
    write_mesh(tmp_path / "mesh.ply", mesh)
    read = read_mesh(tmp_path / "mesh.ply")
    assert np.array_equal(read.vertices, mesh.vertices) and np.array_equal(read.triangles, mesh.triangles)


@pytest.mark.parametrize(
    "style", [{}, {"text": True}, {"order": ">"}, {"name": "vertex_index"}, {"index": "i2"}], ids=str
)
@pytest.mark.parametrize(
    ("faces", "area"), [([[3, 4, 5]], 2), ([[1, 2, 3, 4]], 1.5), ([[3, 4, 5], [0, 1], [1, 2, 3, 4], range(6)], 6.5)]
)
def test_faces_are_read_as_programs_save_them(tmp_path, style, faces, area):
    normals = area_normals(read_mesh(save(tmp_path / "mesh.ply", L_SHAPE, faces, **style)))
    assert normals[:, 2].sum() == np.abs(normals).sum() == area


def test_windows_line_ends_and_comments_in_any_language_are_read(tmp_path):
    file = save(tmp_path / "mesh.ply", L_SHAPE, [range(6)], text=True)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n").replace(b"Blender", "Küche".encode()))
    assert area_normals(read_mesh(file))[:, 2].sum() == 3


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(("ending", "count"), [(b"  \n", 99), (b"\r\n", 3)])
def test_a_header_that_was_edited_by_hand_is_read(tmp_path, text, ending, count):
    file = save(tmp_path / "mesh.ply", L_SHAPE, [range(6)], text=text)
    header, end, body = file.read_bytes().partition(b"end_header\n")
    file.write_bytes(codecs.BOM_UTF8 + (header + end).replace(b"\n", ending, count) + body)
    assert area_normals(read_mesh(file))[:, 2].sum() == 3


@given(seed=st.integers(0, 999), corners=st.integers(4, 30))
def test_any_simple_polygon_is_covered_once_and_keeps_its_side(tmp_path, seed, corners):
    random = np.random.default_rng(seed)
    star = random.uniform(0.2, 2, corners) * np.exp(2j * np.pi * np.arange(corners) / corners)
    turn = Rotation.random(rng=random)
    vertices = turn.apply(np.column_stack([star.real, star.imag, 0 * star.real]))
    areas = area_normals(read_mesh(save(tmp_path / "star.ply", vertices, [range(corners)]))) @ turn.apply([0, 0, 1])
    assert areas.min() > -1e-6
    assert areas.sum() == pytest.approx((star.conj() * np.roll(star, -1)).imag.sum() / 2, 1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"element face 1", b"element face 999999999999", "over the limit"),
        (b"element face 1", b"element face 9999999", "end-of-file"),
        (b"element face", b"element edge", "no faces"),
        (b"3 3 4 5", b"3 3 4 6", "not in the file"),
        (b"2 1 0 2", b"nan 1 0 2", "finite"),
        (b"end_header", b"", "no PLY header"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, old, new, message):
    file = save(tmp_path / "bad.ply", L_SHAPE, [[3, 4, 5]], text=True)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=rf"bad\.ply.*{message}"):
        read_mesh(file)


WORDS = [b"list uchar int", b"float", b"-1", b"0", b"255", b"vertex", b"face", b"x", b"\n", b"\xff\xff\xff\x7f", b""]


@settings(max_examples=300)
@given(
    text=st.booleans(),
    faces=st.sampled_from([[[3, 4, 5], [0, 1, 2]], [range(6), [0, 1, 2]]]),
    edits=st.lists(st.tuples(st.integers(0, 999), st.sampled_from(WORDS) | st.binary(max_size=4)), max_size=3),
)
def test_a_damaged_file_gives_a_sound_mesh_or_a_message(tmp_path, text, faces, edits):
    file = save(tmp_path / "fuzzed.ply", L_SHAPE, faces, text=text)
    words = file.read_bytes().replace(b"\n", b" \n ").split(b" ")
    for at, word in edits:
        words[at % len(words)] = word
    file.write_bytes(b" ".join(words).replace(b" \n ", b"\n"))
    try:
        with warnings.catch_warnings(action="ignore"):
            mesh = read_mesh(file)
    except UserError as error:
        assert "fuzzed.ply" in str(error)
    else:
        assert np.isfinite(mesh.vertices[mesh.triangles]).all() and (mesh.triangles >= 0).all()
