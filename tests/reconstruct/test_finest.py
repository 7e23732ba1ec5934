"""The last pass of stereo, at 2048 pixels."""

from dataclasses import replace

import cv2
import numpy as np

import synthetic
from pantheon360 import sphere
from pantheon360.events import SILENT
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.stereo import finest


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
