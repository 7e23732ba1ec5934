"""The last pass of stereo, at 2048 pixels."""

from dataclasses import replace

import cv2
import numpy as np

import synthetic
from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo import finest, patchmatch
from pantheon360.reconstruct.stereo.cube import cut_faces, make_cube
from pantheon360.reconstruct.stereo.orientation import tangent_planes


def test_close_photos_get_outlines_at_the_width_of_their_originals(monkeypatch):
    poses, coarse = synthetic.POSES[:2], []
    shots = [synthetic.render(pose, finest.FINEST) for pose in poses]
    panoramas = [
        Panorama(str(n), shot.photo, None, pose, width=finest.FINEST, read_photo=shot.photo.copy)
        for n, (shot, pose) in enumerate(zip(shots, poses, strict=True))
    ]
    in_parallel = finest.in_parallel
    monkeypatch.setattr(
        finest, "in_parallel", lambda *work: (coarse.extend(map(replace, panoramas)), in_parallel(*work))
    )
    scene = pipeline.Scene(panoramas, 1.6, SILENT)
    for stage in (pipeline.survey, pipeline.place, pipeline.reduce_photos, pipeline.measure):
        stage(scene)

    def misplaced(measured):
        inverses = [sphere.resize(each.inverse, finest.FINEST, cv2.INTER_NEAREST) for each in measured]
        truths = [sphere.inverted(shot.distance) for shot in shots]
        rims = [sphere.dilate(each, 3) > 1.3 * sphere.erode(each, 3) for each in truths]
        return (np.abs(np.divide(inverses, truths) - 1) > 0.1)[np.array(rims)].mean()

    assert all(each.inverse.shape == each.confidence.shape == shots[0].distance.shape for each in panoramas)
    assert misplaced(panoramas) < 0.9 * misplaced(coarse)


def test_a_striding_sweep_searches_little_and_mends_as_much_as_a_full_one(monkeypatch):
    own, other = (synthetic.render(pose, 512) for pose in synthetic.POSES[:2])
    usable, truth = np.ones(own.distance.shape, bool), sphere.inverted(own.distance)
    cubes = [make_cube(*cut_faces(each.photo, usable), 0 * truth) for each in (own, other)]
    rig = patchmatch.Rig(cubes[0], cubes[1:], sphere.relative(*synthetic.POSES[:2])[None], np.float32([0, 1, 0]), 4.0)
    rays, errors, repeats = sphere.ray_grid(512), [], []
    for width in (512, 513):
        monkeypatch.setattr(patchmatch, "STRIDING_WIDTH", width)
        planes = tangent_planes(truth, rays)
        planes[(np.indices(truth.shape) % 30 < 15).all(0)] *= 1.4  # a quarter of the pixels
        for turn in range(4):
            costs = patchmatch.sweep(planes, rig, 4.0, patchmatch.POLISH, turn)[0]
        errors.append((np.abs((planes * rays).sum(-1) / truth - 1) > 0.1).mean())
        repeats.append((np.diff(costs, axis=0) == 0).mean())
    assert errors[0] < min(0.04, errors[1] + 0.005) and repeats[0] > repeats[1] + 0.5
