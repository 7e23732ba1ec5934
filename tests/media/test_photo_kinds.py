"""Photos in the rarer encodings and layouts, each against the picture that it was made from."""

import struct
from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, PngImagePlugin

import synthetic
from pantheon360 import sphere
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.conceal import concealed
from pantheon360.media.projection import recorded_up
from pantheon360.reconstruct.inputs import gather_inputs

PHOTO = synthetic.render(synthetic.POSES[0], 256).photo
LINEAR = np.where(PHOTO <= 10, PHOTO / 255 / 12.92, ((PHOTO / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)
# BT.2087's matrix from BT.709 to BT.2020, then SMPTE ST 2084 with white at 203 nits.
WIDE = LINEAR @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]).T
POWER = (WIDE * 0.0203) ** (2610 / 16384)
PQ = ((3424 / 4096 + 2413 / 128 * POWER) / (1 + 2392 / 128 * POWER)) ** (2523 / 32)


def colour_of(path):
    return images.read_colour(path)[0]


def write_png(path, signal, bits, chunk, payload):
    """`signal` in 0..1, with one more chunk after the header."""
    levels = (signal[..., ::-1] * (2**bits - 1)).round().astype(f"uint{bits}")
    content = cv2.imencode(".png", levels)[1].tobytes()
    with path.open("wb") as file:
        file.write(content[:33])
        PngImagePlugin.putchunk(file, chunk, payload)
        file.write(content[33:])
    return path


@pytest.mark.parametrize(("bits", "least"), [(8, 38), (16, 55)])
@pytest.mark.parametrize(
    ("signal", "chunk", "payload"),
    [
        (PQ, b"cICP", bytes([9, 16, 0, 1])),
        (LINEAR, b"cICP", bytes([1, 8, 0, 1])),
        (LINEAR, b"gAMA", struct.pack(">I", 100_000)),
        (LINEAR ** (1 / 1.8), b"gAMA", struct.pack(">I", 55_556)),
        (PHOTO / 255, b"gAMA", struct.pack(">I", 45_455)),
    ],
)
def test_a_png_s_own_curve_is_applied(tmp_path, signal, chunk, payload, bits, least):
    assert np.abs(colour_of(write_png(tmp_path / "a.png", signal, bits, chunk, payload)) - PHOTO.astype(int)).mean() < (
        255 / 10 ** (least / 20)
    )


def test_pq_in_heic_and_avif(tmp_path):
    heic = pillow_heif.from_bytes("RGB;16", (256, 128), (PQ * 65535).round().astype(np.uint16).tobytes())
    codes = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9, "full_range_flag": 1}
    heic.save(tmp_path / "a.heic", quality=-1, chroma=444, **codes)
    Image.fromarray((PQ * 255).round().astype(np.uint8)).save(tmp_path / "a.avif", quality=100, subsampling="4:4:4")
    before, marker, after = (tmp_path / "a.avif").read_bytes().partition(b"colrnclx")
    (tmp_path / "a.avif").write_bytes(before + marker + struct.pack(">2H", 9, 16) + after[4:])
    assert synthetic.psnr(colour_of(tmp_path / "a.heic"), PHOTO) > 42
    assert synthetic.psnr(colour_of(tmp_path / "a.avif"), PHOTO) > 33


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("values", [PHOTO, PHOTO * np.uint16(257), LINEAR.astype(np.float16), LINEAR])
def test_every_tiff_layout(tmp_path, values, compression, planar):
    stored = np.moveaxis(values, -1, 0) if planar else values
    layout = {"planarconfig": 1 + planar, "compression": compression, "predictor": bool(compression)}
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **layout)
    assert np.abs(colour_of(tmp_path / "a.tif") - PHOTO.astype(int)).max() <= 1


@pytest.mark.parametrize(("tag", "value"), [("ImageLength", 60_000), ("ImageLength", 0), ("ImageWidth", (256, 1))])
def test_a_float_tiff_with_a_wrong_size_is_refused_and_not_padded(tmp_path, tag, value):
    tifffile.imwrite(tmp_path / "a.tif", LINEAR, photometric="rgb", compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags[tag].overwrite(value)
    with pytest.raises(UserError, match="cannot be read"):
        images.read_colour(tmp_path / "a.tif")


def test_a_png_chunk_that_is_longer_than_the_file_is_refused_unread(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:-12] + b"\xff\xff\xff\xffeXIf1234")
    with pytest.raises(UserError, match="it is cut short"):
        images.read_header(tmp_path / "a.png")


@pytest.mark.parametrize("gain", [1e-3, 16, 3e4])
def test_a_linear_file_that_would_be_white_or_black_is_exposed_to_fit(tmp_path, gain):
    OpenEXR.File({}, {"RGB": LINEAR * np.float32(gain)}).write(str(tmp_path / "a.exr"))
    colour = colour_of(tmp_path / "a.exr")
    assert (colour == 255).any(-1).mean() < 0.06 and 100 < np.median(colour.max(-1)) < 220
    assert np.corrcoef(colour.ravel(), PHOTO.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("layer", ["", "ViewLayer.Combined."])
def test_passes_in_separate_parts_of_an_exr(tmp_path, layer):
    colour = {layer + name: LINEAR[..., channel].copy() for channel, name in enumerate("RGB")}
    depth = {"ViewLayer.Depth.Z": np.full((128, 256), 3, np.float32)}
    parts = [OpenEXR.Part({}, colour, "colour"), OpenEXR.Part({}, depth, "depth")]
    OpenEXR.File(parts).write(str(tmp_path / "a.exr"))
    assert (images.read_distance(tmp_path / "a.exr") == 3).all()
    assert np.abs(colour_of(tmp_path / "a.exr") - PHOTO.astype(int)).max() <= 1


def test_a_multilayer_exr_of_blender_5():
    """Cycles' view of a glowing sphere 3 m away, with parts for the depth, mist, position and normal."""
    file = Path(__file__).parents[1] / "fixtures/blender-5-passes.exr"
    assert images.read_distance(file) == pytest.approx(3, abs=0.01)
    assert (colour_of(file) == [137, 188, 99]).all()


@pytest.mark.parametrize(
    ("space", "stored"),
    [
        ("lin_ap1_scene", (0.329, 0.477, 0.169)),
        ("lin_rec2020_scene", (0.327, 0.479, 0.16)),
        ("lin_p3d65_scene", (0.294, 0.492, 0.154)),
    ],
)
def test_a_working_space_that_an_exr_only_names_is_converted(tmp_path, space, stored):
    """`stored` is what Blender 5 writes for that sphere."""
    light = np.full((2, 4, 3), stored, np.float32)
    OpenEXR.File({"colorInteropID": space}, {"RGB": light}).write(str(tmp_path / "a.exr"))
    assert np.abs(colour_of(tmp_path / "a.exr") - np.array([137, 188, 99])).max() <= 1


def test_neither_red_nor_mist_is_taken_as_metres(tmp_path):
    OpenEXR.File({}, {"RGB": LINEAR, "ViewLayer.Mist.Z": LINEAR[..., 0].copy()}).write(str(tmp_path / "a.exr"))
    with pytest.raises(UserError, match="colours but no depth"):
        images.read_distance(tmp_path / "a.exr")


def test_a_jpeg_may_lack_its_end_marker_or_have_a_broken_profile_but_not_lack_pixels(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.jpg")
    Image.fromarray(PHOTO).save(tmp_path / "profile.jpg", icc_profile=bytes(200))
    (tmp_path / "open.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-2])
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-60])
    for name in ("profile.jpg", "open.jpg"):
        assert np.array_equal(colour_of(tmp_path / name), colour_of(tmp_path / "a.jpg"))
    with pytest.raises(UserError, match="truncated"):
        colour_of(tmp_path / "cut.jpg")


@pytest.mark.parametrize(("pitch", "roll"), [("17.0", "-121.0"), ("+1.7e1", "-121,0")])
def test_a_large_recorded_tilt_in_any_spelling(pitch, roll):
    header = images.Header(256, 128, f'GPano:PosePitchDegrees="{pitch}" GPano:PoseRollDegrees="{roll}"'.encode())
    cos, sin = np.cos(np.radians(-121)), np.sin(np.radians(-121))
    rotation = sphere.LEVEL @ sphere.look(2.0, np.radians(17)) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    assert np.allclose(rotation @ recorded_up(header), sphere.UP)


def write_cube(folder, names, turns=(0, 0), photo=PHOTO):
    """`names` are those of the front, right, back, left, top and bottom."""
    looks = [(quarter * np.pi / 2, 0) for quarter in range(4)] + [(0, np.pi / 2), (0, -np.pi / 2)]
    for name, look, turn in zip(names, looks, (0, 0, 0, 0, *turns), strict=True):
        face = sphere.sample(photo, sphere.rotate(sphere.perspective_rays(64, np.pi / 2), sphere.look(*look)))
        Image.fromarray(np.rot90(face, turn)).save(folder / f"{name}.png")


@pytest.mark.parametrize(
    ("names", "turns"),
    [([f"face{n}" for n in range(6)], (0, 0)), (["pz", "px", "nz", "nx", "py", "ny"], (2, 2)), ("frblud", (1, 3))],
)
def test_six_cube_faces_are_one_photo(tmp_path, names, turns):
    write_cube(tmp_path, names, turns)
    (shot,) = gather_inputs([tmp_path]).photos
    assert shot.width == 256 and synthetic.psnr(shot.read().photo, PHOTO) > 29


def test_several_cubes_mix_with_spheres_and_keep_their_masks(tmp_path):
    write_cube(tmp_path, [f"a_{face}" for face in "frblud"])
    write_cube(tmp_path, [f"c_{face}" for face in "frblud"], photo=synthetic.render(synthetic.POSES[1], 256).photo)
    Image.fromarray(PHOTO).save(tmp_path / "b.png")
    Image.new("L", (8, 8)).save(tmp_path / "a_d.mask.png")
    shots = gather_inputs([tmp_path]).photos
    assert [shot.name for shot in shots] == ["a_f.png", "b.png", "c_f.png"]
    mask = shots[0].read().mask
    assert mask[:85].all() and not mask[98:].any()


def test_six_stereo_photos_are_not_a_cube(tmp_path):
    for number in range(6):
        eye = synthetic.render(synthetic.pose_at(0.1 * number - 1, 0), 64).photo
        Image.fromarray(np.vstack([eye, eye])).save(tmp_path / f"{number}.png")
    assert len(gather_inputs([tmp_path]).photos) == 6


def test_a_strip_is_placed_by_its_horizon(tmp_path):
    Image.fromarray(PHOTO[38:]).save(tmp_path / "a.png")
    with pytest.raises(UserError, match=r"horizon.*0\.289 if it reaches straight down"):
        gather_inputs([tmp_path])
    with pytest.raises(UserError, match=r"between 0\.289 and 0\.711"):
        gather_inputs([tmp_path], horizon=0.1)
    pixels = gather_inputs([tmp_path], horizon=0.289).photos[0].read()
    assert np.array_equal(pixels.photo[38:], PHOTO[38:]) and pixels.mask[38:].all() and not pixels.mask[:38].any()


@given(arrays(bool, (8, 16)), st.sampled_from([16, 48, 256]), st.booleans())
def test_what_is_concealed_leaves_no_trace(shown, width, as_depth):
    picture = sphere.resize(LINEAR[..., 0] if as_depth else PHOTO, width)
    kept = sphere.resize(shown.view(np.uint8), width, cv2.INTER_NEAREST) > 0
    other = picture.copy()
    other[~kept] = 7
    assert np.array_equal(concealed(picture, kept), concealed(other, kept))
    assert np.array_equal(concealed(picture, kept)[kept], picture[kept])
