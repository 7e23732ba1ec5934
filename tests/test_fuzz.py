"""Every mutation of a sound file gives a result or a UserError, quickly and within a cap on memory.

PANTHEON360_FUZZ_RUNS sets the mutations for each parser.
"""

import json
import os
import random
import re
import shutil
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin
from plyfile import PlyData

import clips
import synthetic
from pantheon360.cache.erase import erase
from pantheon360.cache.mesh_ply import read_mesh, write_mesh
from pantheon360.cache.model import Mesh
from pantheon360.cache.ply import read_ply
from pantheon360.cache.store import check_cache_output, load_cache
from pantheon360.errors import UserError
from pantheon360.media import images
from pantheon360.media.frame_folder import RECORD, Take, earlier_take
from pantheon360.media.photos import open_photo
from pantheon360.media.projection import find_placement, recorded_up
from pantheon360.media.video import spherical_tags as tags
from pantheon360.media.video.read import open_video
from pantheon360.paths.camera_path import read_path
from pantheon360.reconstruct.inputs import gather_inputs
from pantheon360.surface.proxy import with_proxy

RUNS = int(os.environ.get("PANTHEON360_FUZZ_RUNS", "60"))
# Hundreds of times what a reader takes, since a mutation may make a library load another decoder.
MOST_SECONDS, MOST_BYTES = 30, 256 << 20  # of processor time and of Python's and NumPy's memory, for one input
FIXTURES = Path(__file__).parent / "fixtures"
PHOTO = synthetic.render(synthetic.POSES[0], 64).photo
NUMBERS = [b"0", b"-1", b"1", b"7", b"1e99", b"1e-99", b"nan", b"0.5", b"99999999", b"9" * 30, b""]
WORDS = [b"\0\0\0\0", b"\0\0\0\1", b"\0\0\0\7", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"moov", b"trak", b"sv3d"]
VALUES = [None, True, -1, 0, 2.5, 1e308, 10**400, float("nan"), "", "..", "/", "\0", "\ud800", "a" * 5000, [], {}, [[]]]


def mutated_bytes(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        start, kind = chance.randrange(min(len(content), chance.choice([300, 2500, 10**6])) or 1), chance.randrange(8)
        if kind < 3 and (numbers := list(re.finditer(rb"\d+", content[:2500]))):
            content[slice(*chance.choice(numbers).span())] = chance.choice(NUMBERS)
        elif kind < 5:
            content[start : start + 4] = chance.choice(WORDS)
        elif kind < 7:
            content[start : start + 1] = chance.randbytes(1)
        else:
            del content[start : start + chance.choice([1, 8, len(content)])]
    return bytes(content)


def mutated_json(content, chance):
    if chance.random() < 0.2:
        return mutated_bytes(content, chance)
    document = holder = json.loads(content)
    while True:
        key = chance.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
        key = "frames" if "frames" in holder and chance.random() < 0.5 else key
        if not (holder[key] and isinstance(holder[key], dict | list)) or chance.random() < 0.15:
            break
        holder = holder[key]
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = chance.choice(VALUES)
    return json.dumps(document).encode()


def mp4(folder):
    plain = clips.write_clip(folder / "plain.mp4", [PHOTO] * 2, sound="aac", options={"movflags": "faststart"})
    marks = replace(tags.equirectangular(pose=(9, 9, 9)), sounds=(((b"SA3D", bytes(16)),),))
    tags.write_tagged(plain, folder / "a.mp4", marks)
    return folder / "a.mp4"


def mp4_boxes(folder):
    def retag(path):
        marks = tags.read_picture_marks(path) or tags.VIEW_MARKS["stereo"]
        tags.write_tagged(path, folder / "b.mp4", replace(marks, sounds=tuple(tags.read_sound_marks(path).values())))
        assert tags.is_tagged_by_us(folder / "b.mp4")

    return mp4(folder), retag


def video(folder):
    def read(path):
        opened = open_video(path)
        for frame in opened.frames():
            assert opened.colour(frame).shape == (opened.width // 2, opened.width, 3)

    return mp4(folder), read


def xmp(folder):
    sizes = {"FullPanoWidth": 128, "FullPanoHeight": 64, "CroppedAreaImageWidth": 64, "CroppedAreaImageHeight": 20}
    sizes |= {"CroppedAreaLeft": 9, "CroppedAreaTop": 9}
    text = "".join(f' GPano:{name}Pixels="{pixels}"' for name, pixels in sizes.items())
    (folder / "a.xmp").write_text(text + "<GPano:PosePitchDegrees>3.5</GPano:PosePitchDegrees>")

    def read(path):
        header = images.Header(64, 20, path.read_bytes())
        assert find_placement(path, header).place(PHOTO[:20]).any()
        assert (up := recorded_up(header)) is None or np.isclose(np.linalg.norm(up), 1)

    return folder / "a.xmp", read


def cache_manifest(folder):
    def read(_):
        check_cache_output(folder / "cache", overwrite=True)
        for view in load_cache(folder / "cache").views:
            assert np.isfinite(view.pose).all() and np.isfinite(view.exposure).all() and view.read().distance.min() >= 0

    return shutil.copytree(max(FIXTURES.glob("cache-v*")), folder / "cache") / "transforms.json", read


def posed_photos(folder):
    Image.fromarray(PHOTO).save(folder / "a.png")
    np.save(folder / "a.npy", np.ones((32, 64)))
    frame = {"file_path": "a.png", "depth_file_path": "a.npy", "confidence_file_path": "a.npy", "mask_path": None}
    frame |= {"name": "a", "group": 0, "approximate": True, "transform_matrix": synthetic.POSES[0].tolist()}
    document = {"camera_model": "EQUIRECTANGULAR", "depth_unit_scale_factor": 1, "frames": [frame]}
    (folder / "transforms.json").write_text(json.dumps(document))
    return folder / "transforms.json", lambda path: [shot.read() for shot in gather_inputs([path]).photos]


def camera_path(folder):
    pose = synthetic.POSES[0].tolist()
    frame = {"transform_matrix": pose, "second_transform_matrix": pose, "blend": 0.5, "fov": 70, "shift": [0, 0]}
    (folder / "a.json").write_text(json.dumps({"fps": 24, "closed": True, "frames": [frame] * 3}))

    def read(path):
        assert np.allclose(np.linalg.det(read_path(path).shown_poses), 1, atol=1e-3)

    return folder / "a.json", read


def take_record(folder):
    Take(fingerprint="a", first_number=0, count=3, layers=True).record(folder, [0.5])
    return folder / RECORD, lambda _: earlier_take(folder).files()


def point_cloud(folder):
    cloud = PlyData.read(FIXTURES / "cache-v1/points.ply")
    PlyData(cloud.elements, text=True).write(folder / "a.ply")
    (folder / "a.ply").write_bytes((folder / "a.ply").read_bytes().replace(b"point_radius", b"other"))
    return folder / "a.ply", read_ply


def mesh(folder):
    def read(path):
        read = read_mesh(path)
        assert np.isfinite(read.vertices[read.triangles]).all() and read.triangles.min(initial=0) >= 0

    write_mesh(folder / "a.ply", Mesh(np.eye(4)[:, :3], np.array([[0, 1, 2], [1, 2, 3]])))
    return folder / "a.ply", read


def binary_cloud(folder):
    return Path(shutil.copy(FIXTURES / "cache-v1/points.ply", folder)), read_ply


def proxy(folder):
    header = "ply\nformat ascii 1.0\nelement vertex 6\nproperty float x\nproperty float y\nproperty float z\n"
    header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    (folder / "a.ply").write_text(header + "0 2 0\n2 2 0\n2 2 1\n1 2 1\n1 2 2\n0 2 2\n6 2 3 4 5 0 1\n3 0 1 2\n")
    cache = synthetic.room_cache(synthetic.POSES[:1], 32)

    def read(path):
        assert np.isfinite(with_proxy(cache, path).views[0].read().distance).all()

    return folder / "a.ply", read


def erased_points(folder):
    np.savez(folder / "a.npz", deleted=synthetic.PILLAR, kept=synthetic.ROOM)
    cache = synthetic.room_cache(synthetic.POSES[:1], 32)
    return folder / "a.npz", lambda path: erase(cache, path).views[0].read()


def read_photo(path):
    pixels = open_photo(path, "sphere").read()
    assert pixels.photo.dtype == np.uint8 and pixels.photo.shape[1:] == (2 * len(pixels.photo), 3)


def png_chunks(folder):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    chunks.add_itxt("XML:com.adobe.xmp", 'GPano:PosePitchDegrees="3"')
    Image.fromarray(PHOTO[:16, :32]).save(folder / "a.png", pnginfo=chunks)
    return folder / "a.png", read_photo


def exif(folder):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 1
    tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2020:01:02 03:04:05"
    tags.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (1.0, 2.0, 3.0), 3: "E", 4: (4.0, 5.0, 6.0), 17: 90.0})
    Image.fromarray(PHOTO[:16, :32]).save(folder / "a.jpg", exif=tags)
    return folder / "a.jpg", lambda path: gather_inputs([path], projection="sphere").photos[0].read()


def float_tiff(folder):
    tifffile.imwrite(folder / "a.tif", PHOTO[:16, :32] / np.float32(255), photometric="rgb", compression="zlib")
    return folder / "a.tif", read_photo


def exr(folder):
    OpenEXR.File({}, {"RGB": PHOTO[:16, :32] / np.float16(255)}).write(str(folder / "a.exr"))
    return folder / "a.exr", read_photo


SAMPLES = [mp4_boxes, video, xmp, cache_manifest, posed_photos, camera_path, take_record, point_cloud, binary_cloud]
SAMPLES += [mesh, proxy, erased_points, png_chunks, exif, float_tiff, exr]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_mutated_file_gives_a_result_or_a_message(tmp_path, sample):
    path, read = sample(tmp_path)
    read(path)
    sound, mutated, refusals = path.read_bytes(), mutated_json if path.suffix == ".json" else mutated_bytes, 0
    tracemalloc.start()
    try:
        for seed in range(RUNS):
            path.write_bytes(mutated(sound, random.Random(seed)))
            started = time.process_time()
            try:
                read(path)
            except UserError:
                refusals += 1
            assert time.process_time() - started < MOST_SECONDS, seed
            assert tracemalloc.get_traced_memory()[1] < MOST_BYTES, seed
    finally:
        tracemalloc.stop()
    assert refusals
