"""Photos as people save them."""

import warnings

import cv2
import numpy as np
import OpenEXR
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms, PngImagePlugin

import synthetic
from pantheon360 import limits, sphere
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.photos import open_photo
from pantheon360.media.projection import find_placement, recorded_up

PHOTO = synthetic.render(synthetic.POSES[0], 256).photo
LINEAR = np.where(PHOTO <= 10, PHOTO / 255 / 12.92, ((PHOTO / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)


def read_photo(path, projection="auto"):
    return open_photo(path, projection).read()


def write_exr(path, channels, **header):
    OpenEXR.File(header, {name: np.ascontiguousarray(values) for name, values in channels.items()}).write(str(path))


def gpano(full, size, offset=(0, 0), elements=False, **more):
    names = ["FullPanoWidth", "FullPanoHeight", "CroppedAreaImageWidth", "CroppedAreaImageHeight"]
    names += ["CroppedAreaLeft", "CroppedAreaTop"]
    tags = {f"{name}Pixels": value for name, value in zip(names, (*full, *size, *offset), strict=True)} | more
    form = "<GPano:{0}>{1}</GPano:{0}>" if elements else ' GPano:{0}="{1}"'
    text = "".join(form.format(*tag) for tag in tags.items())
    return (f"<rdf:Description>{text}</rdf:Description>" if elements else f"<rdf:Description{text}/>").encode()


def saved(path, picture, **options):
    Image.fromarray(picture).save(path, **options)
    return path


@pytest.mark.parametrize("name", ["a.png", "A.JPG", "a.webp", "a.tif", "a.HEIC", "a.avif", "a.bmp", "全景 1.jpeg"])
def test_every_format_gives_the_same_picture(tmp_path, name):
    options = {} if name.endswith(".tif") else {"quality": 98}
    pixels = read_photo(saved(tmp_path / name, PHOTO, **options))
    assert synthetic.psnr(pixels.photo, PHOTO) > 33
    assert pixels.mask is None


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("grey", [False, True])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, name, grey):
    expected = np.dstack([PHOTO[..., 1]] * 3) if grey else PHOTO
    cv2.imwrite(str(tmp_path / name), (expected[..., 0] if grey else expected[..., ::-1]).astype(np.uint16) * 257)
    assert np.array_equal(read_photo(tmp_path / name).photo, expected)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "CMYK"])
def test_other_colour_modes(tmp_path, mode):
    image = Image.fromarray(PHOTO).convert(mode)
    image.save(tmp_path / "a.tif")
    assert np.array_equal(read_photo(tmp_path / "a.tif").photo, image.convert("RGB"))


def test_linear_files_look_as_under_the_standard_view_transform(tmp_path):
    write_exr(tmp_path / "全景.exr", {"RGB": LINEAR.astype(np.float16)})
    cv2.imwrite(str(tmp_path / "a.hdr"), LINEAR[..., ::-1])
    assert np.abs(read_photo(tmp_path / "全景.exr").photo - PHOTO.astype(int)).max() <= 1
    assert synthetic.psnr(read_photo(tmp_path / "a.hdr").photo, PHOTO) > 45


def test_a_colour_profile_is_applied(tmp_path):
    # sRGB's own profile with its red and blue primaries exchanged.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    photo = read_photo(saved(tmp_path / "a.png", PHOTO, icc_profile=swapped)).photo
    assert np.abs(photo - PHOTO[..., ::-1].astype(int)).max() <= 1


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.heic", "a.avif"])
def test_exif_orientation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(tmp_path / name, np.rot90(PHOTO), exif=exif.tobytes())
    assert synthetic.psnr(read_photo(path).photo, PHOTO) > 27


def test_transparency_is_a_mask(tmp_path):
    shown = np.arange(128)[:, None].repeat(256, 1) < 100
    write_exr(tmp_path / "a.exr", {"RGBA": np.dstack([LINEAR, shown.astype(np.float32)])})
    for path in (saved(tmp_path / "a.png", np.dstack([PHOTO, shown * np.uint8(255)])), tmp_path / "a.exr"):
        assert np.array_equal(read_photo(path).mask, shown)


def test_a_16k_photo_opens_without_a_warning(tmp_path):
    Image.new("1", (16384, 8192)).save(tmp_path / "a.png")
    with warnings.catch_warnings(action="error"):
        assert open_photo(tmp_path / "a.png").width == 16384


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "a.hdr").write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 30000 +X 60000\n")
    with pytest.raises(UserError, match="over the limit"):
        read_photo(tmp_path / "a.hdr")


@pytest.mark.parametrize("elements", [False, True])
@pytest.mark.parametrize("stale", [1, 15.625])
def test_a_crop_that_is_itself_two_to_one_is_placed_and_masked(tmp_path, elements, stale):
    xmp = gpano(*(np.array([[256, 128], [128, 64], [64, 32]]) * stale).astype(int), elements=elements)
    pixels = read_photo(saved(tmp_path / "a.webp", PHOTO[32:96, 64:192], xmp=xmp, lossless=True))
    assert np.array_equal(pixels.photo[32:96, 64:192], PHOTO[32:96, 64:192])
    assert pixels.mask[32:96, 64:192].all()
    assert pixels.mask.sum() == 128 * 64


@pytest.mark.parametrize("elements", [False, True])
def test_a_resized_sphere_ignores_its_old_size(tmp_path, elements):
    pixels = read_photo(saved(tmp_path / "a.jpg", PHOTO, xmp=gpano((18814, 9407), (18814, 9407), elements=elements)))
    assert pixels.photo.shape == PHOTO.shape
    assert pixels.mask is None


def test_a_photo_cropped_after_tagging_is_refused(tmp_path):
    with pytest.raises(UserError, match="GPano tags describe"):
        read_photo(saved(tmp_path / "a.jpg", PHOTO[30:90], xmp=gpano((256, 128), (256, 128))))


@given(st.lists(st.integers(-50, 3000), min_size=6, max_size=6), st.integers(1, 300), st.booleans())
def test_any_gpano_numbers_give_a_sphere_or_a_message(numbers, width, consistent):
    height = max(1, round(width * abs(numbers[3]) / max(1, abs(numbers[2])))) % 500 + 1 if consistent else 100
    header = images.Header(width, height, gpano(numbers[:2], numbers[2:4], numbers[4:]))
    try:
        placement = find_placement("a.jpg", header)
    except UserError:
        return
    placed = placement.place(np.ones((height, width), np.uint8))
    assert placed.shape[1] == 2 * placed.shape[0] <= limits.PHOTO_WIDTH
    assert placed.any()


def test_recorded_tilt_points_to_world_up():
    header = images.Header(256, 128, gpano((2, 1), (2, 1), PosePitchDegrees=-24.5, PoseRollDegrees="9.0"))
    # The camera looks down by 24.5 degrees, and its right side then dips by 9.
    cos, sin = np.cos(np.radians(9)), np.sin(np.radians(9))
    rotation = sphere.LEVEL @ sphere.look(1.0, np.radians(-24.5)) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    assert np.allclose(rotation @ recorded_up(header), sphere.UP)
    assert recorded_up(images.Header(256, 128)) is None


def test_top_bottom_stereo_gives_the_upper_eye(tmp_path):
    other_eye = synthetic.render(synthetic.pose_at(-0.99, -0.2, yaw=0.3), 256).photo
    assert np.array_equal(read_photo(saved(tmp_path / "a.png", np.vstack([PHOTO, other_eye]))).photo, PHOTO)


def test_a_squeezed_sphere_needs_the_flag_but_a_rounded_one_does_not(tmp_path):
    path = saved(tmp_path / "a.png", cv2.resize(PHOTO, (256, 144), interpolation=cv2.INTER_CUBIC))
    with pytest.raises(UserError, match='projection="sphere"'):
        read_photo(path)
    assert synthetic.psnr(read_photo(path, "sphere").photo, PHOTO) > 33
    assert read_photo(saved(tmp_path / "b.png", cv2.resize(PHOTO, (640, 322)))).photo.shape == (320, 640, 3)


def test_what_is_not_a_sphere_is_explained(tmp_path):
    view = sphere.sample(PHOTO, sphere.perspective_rays(256, 1.5))
    steps = np.linspace(-1, 1, 128)
    disc = PHOTO[:, :128] * (np.hypot(steps, steps[:, None]) < 1)[..., None]
    for picture, cause in [
        (view[:192], "ordinary photo"),
        (view[:128], "ordinary photo"),
        (view, "square"),
        (PHOTO[40:82], "strip"),
        (np.hstack([disc, disc]), "fisheye"),
    ]:
        with pytest.raises(UserError, match=rf"a\.png: .*{cause}"):
            read_photo(saved(tmp_path / "a.png", picture))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic", ".exr", ".hdr"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
@pytest.mark.filterwarnings("ignore:Truncated File Read")
def test_cut_files_are_errors(tmp_path, suffix, share):
    path = tmp_path / f"a{suffix}"
    if suffix == ".exr":
        write_exr(path, {"RGB": LINEAR})
    elif suffix == ".hdr":
        cv2.imwrite(str(path), LINEAR)
    else:
        saved(path, PHOTO)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=rf"a\{suffix}: (the file is empty|cannot be read)"):
        read_photo(path)


def test_depth_in_each_form(tmp_path):
    metres = np.float32([[1.5, 0, np.inf, np.nan], [-1, 1e10, 60, 0.25]])
    expected = np.float32([[1.5, 0, 0, 0], [0, 0, 60, 0.25]])
    np.save(tmp_path / "a.npy", metres[..., None].astype(float))
    write_exr(tmp_path / "a.exr", {"Z": metres})
    cv2.imwrite(str(tmp_path / "a.png"), (expected * 1000).astype(np.uint16))
    for name in ("a.npy", "a.exr", "a.png"):
        assert np.array_equal(images.read_distance(tmp_path / name), expected)


def test_depth_of_unknown_unit_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((4, 8), int))
    for path in (tmp_path / "a.npy", saved(tmp_path / "a.png", PHOTO[..., 0])):
        with pytest.raises(UserError, match="metres"):
            images.read_distance(path)


@given(arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))))
def test_our_pngs_read_back_exactly(tmp_path, colour):
    for image in (colour[::-1], colour[..., 0] > 100):
        images.write_png(tmp_path / "a.png", image)
        with Image.open(tmp_path / "a.png") as stored:
            stored.verify()
        assert np.array_equal(Image.open(tmp_path / "a.png"), image if image.ndim == 3 else image * 255)


@pytest.mark.parametrize(
    ("name", "width", "covered"),
    [
        ("snow.jpg", 4542, 1545 / 2271),
        ("cerro-toco-0.jpg", 4096, 1),
        ("walrus.jpg", 4096, 1),
        ("apartment.hdr", 1024, 1),
        ("KernerEnvLatLong.exr", 1024, 1),
    ],
)
def test_real_panoramas(outside_data, name, width, covered):
    pixels = read_photo(outside_data / "specimens" / name)
    assert pixels.photo.shape == (width // 2, width, 3)
    assert (1 if pixels.mask is None else pixels.mask.mean()) == pytest.approx(covered)


@pytest.mark.parametrize(("name", "cause"), [("charles-street.jpg", "strip"), ("insta360-still-001.png", "fisheye")])
def test_real_impostors(outside_data, name, cause):
    with pytest.raises(UserError, match=cause):
        read_photo(outside_data / "specimens" / name)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.heic", "a.avif", "a.png", "plain.png", "late.png"])
def test_gpano_tags_are_found_in_every_format(tmp_path, name):
    xmp, chunks = gpano((256, 128), (128, 64), (64, 32)), PngImagePlugin.PngInfo()
    (chunks.add_text if name == "plain.png" else chunks.add_itxt)("XML:com.adobe.xmp", xmp.decode())
    path = saved(tmp_path / name, PHOTO[32:96, 64:192], xmp=xmp, tiffinfo={700: xmp}, pnginfo=chunks)
    if name == "late.png":  # after the picture
        content = path.read_bytes()
        start, stop = content.index(b"iTXt") - 4, content.index(b"IDAT") - 4
        path.write_bytes(content[:start] + content[stop:-12] + content[start:stop] + content[-12:])
    assert read_photo(path).mask.mean() == 0.25


def test_an_aces_exr_gives_the_same_picture(tmp_path):
    # The Academy's matrix from linear sRGB to ACEScg, and that space's primaries and white.
    to_aces = np.float32([[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0134], [0.0206, 0.1096, 0.8698]])
    aces = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)
    write_exr(tmp_path / "a.exr", {"RGB": LINEAR @ to_aces.T}, chromaticities=aces)
    assert np.abs(read_photo(tmp_path / "a.exr").photo - PHOTO.astype(int)).max() <= 1


@pytest.mark.parametrize("name", ["Z", "ViewLayer.Depth.Z"])
def test_depth_beside_colour_is_taken_from_its_own_channel(tmp_path, name):
    others = {f"ViewLayer.Normal.{axis}": LINEAR[..., 0] for axis in "XYZ"}
    others["ViewLayer.Denoising Depth.Z"] = LINEAR[..., 0]
    write_exr(tmp_path / "a.exr", {"RGB": LINEAR, **others, name: np.full((128, 256), 7, np.float32)})
    assert (images.read_distance(tmp_path / "a.exr") == 7).all()


def test_a_camera_s_own_format_is_explained(tmp_path):
    (tmp_path / "a.insv").write_bytes(b"\0\0\0\x18ftypavc1" + bytes(99))
    with pytest.raises(UserError, match=r"a\.insv: .*camera's app"):
        read_photo(tmp_path / "a.insv")


def test_only_a_decoder_s_failure_is_blamed_on_the_file(tmp_path, monkeypatch):
    def confused(*_, **__):
        raise TypeError("a tag of the wrong type")

    def exhausted(*_, **__):
        raise cv2.error("(-4:Insufficient memory) Failed to allocate 9 bytes")

    path = saved(tmp_path / "a.png", PHOTO)
    for opener, expected in [(confused, UserError), (exhausted, cv2.error), (lambda: None, TypeError)]:
        monkeypatch.setattr(Image, "open", opener)
        with pytest.raises(expected):
            read_photo(path)
