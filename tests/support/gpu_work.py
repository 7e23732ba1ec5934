"""Small jobs that between them call every kernel that has a twin. Run as a program, it does them on `CudaBackend`."""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import Cache
from pantheon360.cache.points import view_points
from pantheon360.kernels.backend import CudaBackend
from pantheon360.media.camera import Camera
from pantheon360.reconstruct.stereo import patchmatch
from pantheon360.reconstruct.stereo.cube import cut_faces, make_cube
from pantheon360.reconstruct.stereo.edges import snap_edges
from pantheon360.reconstruct.stereo.patchmatch import POLISH, Rig, sweep
from pantheon360.reconstruct.stereo.plane_labelling import Labelling, Site
from pantheon360.reconstruct.stereo.pyramid import State
from pantheon360.reconstruct.stereo.segments import find_segments
from pantheon360.reconstruct.stereo.settings import Settings
from pantheon360.reconstruct.stereo.sweep.matching import Matcher
from pantheon360.reconstruct.stereo.sweep.volume import Volume
from pantheon360.render import backdrop, fetch, levelling
from pantheon360.render.drawing import Drawing
from pantheon360.render.eyes import stereo_pair
from pantheon360.render.frame import Frame
from pantheon360.render.outlines import soften_rows, softening
from pantheon360.render.reproject import Reprojector
from pantheon360.render.scaffold import Scaffold

POSE = synthetic.pose_at(0.3, 0.4, 1.3, yaw=0.7, pitch=0.4)
TOWARDS_HOLE = synthetic.pose_at(0.3, 0.4, 1.3, yaw=-2, pitch=0.3)


def frames(backend, width):
    """Two photos of unlike exposure with a hole that neither saw, loose points of all sizes, and an invented view."""
    first, second, third = synthetic.room_cache(width=width).views
    ceiling = np.indices((width // 2, width))[0] < width // 8
    ceiling[-width // 16 :] = True  # and a tripod
    masked = [
        replace(view.read(), mask=mask) for view, mask in ((first, ~ceiling), (second, ~ceiling), (third, ceiling))
    ]
    masked[2].mask[:, : width // 2] = False
    first, second, third = (
        replace(view, read=lambda pixels=pixels: pixels)
        for view, pixels in zip((first, second, third), masked, strict=True)
    )
    views = [first, replace(second, exposure=np.full((1, 3), 0.8)), replace(third, invented=True)]
    cloud = view_points(first, masked[0], width**2 // 4)
    cloud = replace(cloud, radii=cloud.radii * np.random.default_rng(0).uniform(0.1, 1.2, len(cloud.radii)))
    results = {}
    for name, renderer in (
        ("reprojection", Reprojector(Cache(views), width, backend)),
        ("flat", Reprojector(Cache(views), Camera("flat", width // 2 - 1, width // 2 + 1, 120, (0.1, -0.1)), backend)),
        ("splat", Scaffold(Cache([], cloud), width, backend)),
    ):
        results |= {
            f"{name} {part}": image
            for part, image in vars(renderer.render(TOWARDS_HOLE if name == "flat" else POSE)).items()
        }
    results["outlines"] = outlines(backend, width)
    return results | {f"stereo {part}": image for part, image in vars(eyes(backend, width)).items()}


def outlines(backend, width):
    random, shape = np.random.default_rng(0), (width // 2, width)
    colour, soft = random.integers(0, 256, (*shape, 3), np.uint8), backend.empty((*shape, 3), np.uint8)
    inverse = np.where(random.random(shape) < 0.1, 1, 0.3).astype(np.float32)
    backend.run(soften_rows, len(colour), soft, colour, inverse, softening(3.5, 6, True))
    return backend.get(soft)


def eyes(backend, width):
    """Near enough for things to hide each other, in a few rows, since each takes the simulator a block of threads."""
    pixels, random = synthetic.render(POSE, width // 8 * 2), np.random.default_rng(0)
    seen = random.random(pixels.distance.shape) < 0.9
    frame = Frame(pixels.photo, seen, (seen * random.uniform(0.1, 1, seen.shape)).astype(np.float32))
    return stereo_pair(frame, Camera("stereo", seen.shape[1], seen.shape[1]), backend)


def reuse(gpu):
    """How many arrays each of six frames allocates, and parts of the first and third, which are kept meanwhile."""
    made, kept = [], []
    for name in ("device_array", "to_device", "pinned_array"):
        allocate = getattr(gpu.cuda, name)
        setattr(gpu.cuda, name, lambda *given, name=name, allocate=allocate: made[-1].append(name) or allocate(*given))
    for number in range(6):
        made.append([])
        with gpu.frame():
            drawing = Drawing(np.full((2, 4, 3), number, np.uint8), *np.ones((2, 2, 4), np.float32))
            colour = gpu.get(drawing.over(drawing, gpu).colour)[1:]
        kept += [colour] * (number in (0, 2))
        del colour
    pinned = np.array([each.count("pinned_array") for each in made])
    return {"on the GPU": np.array([*map(len, made)]) - pinned, "pinned": pinned, "kept": np.array(kept)}


def stereo(backend, width):
    own, other = (synthetic.render(pose, width) for pose in synthetic.POSES[:2])
    usable, random = np.ones(own.distance.shape, bool), np.random.default_rng(0)
    cubes = [
        backend.put(make_cube(*cut_faces(each.photo, usable), 0.9 / each.distance, usable / 2)) for each in (own, other)
    ]
    rig = Rig(cubes[0], cubes[1:], sphere.relative(*synthetic.POSES[:2])[None], np.float32([0, 1, 0]), 4.0, backend)
    inverse = (random.uniform(0.9, 1.1, usable.shape) / own.distance).astype(np.float32)
    planes, zero = sphere.ray_grid(width) * inverse[..., None], np.zeros_like(inverse)
    state = State(
        own.photo, usable, planes.copy(), inverse, inverse, zero, zero, zero + 0.3, zero, zero, inverse, zero, zero
    )
    site = Site(sphere.LEVEL.T, np.zeros((1, 2), np.float32), 0.6)
    segments = find_segments(own.photo)
    results = {
        "segment costs": Labelling(rig, state, segments, site, Settings()).costs,
        "window features": Matcher(Volume(segments, site.axes, site.skews, True), own.photo, rig, 1.6).features(
            np.array([1])
        ),
        "snapped": snap_edges(planes, inverse * (np.arange(width) == 3), own.photo, zero, zero + 1, rig, True),
    }
    for turn in (2, 3):
        swept = planes.copy()
        with mock.patch.object(patchmatch, "STRIDING_WIDTH", width + turn % 2):  # one sweep strides
            results |= {f"costs {turn}": sweep(swept, rig, 2.0, POLISH[:3], turn), f"planes {turn}": swept}
    return results


def everything(backend, frame_width=68, stereo_width=24):
    return frames(backend, frame_width) | stereo(backend, stereo_width)


if __name__ == "__main__":
    from pantheon360.render import cuda

    # The simulator starts a Python thread for each of the GPU's.
    backdrop.WIDTH, levelling.WIDTH = int(sys.argv[2]), 2 * int(sys.argv[2])
    cuda.TILE_WIDTH, cuda.TILE_HEIGHT = 2, 1
    fetch.prefetch = lambda *_: None  # seams are levelled on the cores, here without compiling
    np.savez(sys.argv[1], **everything(CudaBackend()))
    np.savez(sys.argv[3], **reuse(CudaBackend()))
