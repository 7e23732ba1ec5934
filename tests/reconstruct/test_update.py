"""Building again after a change, and the first look."""

import json

import numpy as np
import pytest
from PIL import Image

import pantheon360 as engine
import synthetic
from pantheon360.cache.store import save_cache
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.reconstruct import pipeline
from pantheon360.reconstruct.scene import Panorama
from pantheon360.reconstruct.update import find_settled, stages_for_update


@pytest.fixture
def frames(tmp_path):
    """Of a cache in tmp_path/cache whose first photo has a floater, which the others contradict."""
    cache = synthetic.room_cache(width=128)
    cache.views[0].read().distance[24:40, 50:70] /= 3
    save_cache(cache, tmp_path / "cache")
    stored = json.loads((tmp_path / "cache/transforms.json").read_text())["frames"]
    return [each | {key: f"cache/{name}" for key, name in each.items() if key.endswith("_path")} for each in stored]


def written(folder, frames):
    (folder / "transforms.json").write_text(json.dumps({"frames": frames}))
    return folder / "transforms.json"


def test_only_a_caches_own_depth_at_its_own_pose_is_settled(tmp_path, frames):
    assert find_settled([written(tmp_path, frames)]) == find_settled([tmp_path]) == {0, 1, 2}
    frames[0]["transform_matrix"][0][3] += 0.01
    frames[1]["approximate"] = True
    np.save(tmp_path / "own.npy", np.ones((64, 128), np.float32))
    frames.append(frames[2] | {"depth_file_path": "own.npy"})
    assert find_settled([written(tmp_path, frames)]) == {2}


def test_masking_a_photo_leaves_the_others_depth_exactly_as_it_was(tmp_path, frames):
    Image.fromarray(np.indices((64, 128))[1] > 20).save(tmp_path / "mask.png")
    frames[1]["mask_path"] = "mask.png"
    engine.make_cache(engine.Capture([written(tmp_path, frames)]), tmp_path / "new")
    old, new = (engine.load_cache(tmp_path / name) for name in ("cache", "new"))
    assert np.array_equal(old.views[0].read().distance, new.views[0].read().distance)
    assert not new.views[1].read().mask[:, :20].any() and len(new.read_surface().triangles) > 100


@pytest.mark.parametrize("placed_already", [True, False])
def test_only_the_photos_near_a_change_are_worked_on(placed_already):
    row = [Panorama(str(x), np.zeros((1, 2, 3), np.uint8), None, synthetic.pose_at(x**1.1, 0)) for x in range(12)]
    pose, scene, present = row[2].pose, pipeline.Scene(list(row), 1.6, SILENT), {}
    row[2].pose, row[11].group = pose if placed_already else None, 1
    for stage in stages_for_update(row, set(row) - {row[2]}):
        if stage not in pipeline.STAGES:
            stage(scene)
        present[stage] = list(scene.panoramas)
        if stage is pipeline.place:
            row[2].pose, row[2].linked = pose, set() if placed_already else {row[9]}
    assert present[pipeline.survey] == (row[:5] if placed_already else row)
    assert present[pipeline.measure] == row[:4] + ([] if placed_already else [row[9]])
    assert present[pipeline.arrange] == row and 1 in scene.given_groups


def test_a_first_look_is_a_whole_cache_before_the_real_one_is_begun(tmp_path):
    synthetic.write_room(tmp_path, synthetic.POSES[:1], 256, depth=False)
    capture, seen = engine.Capture([tmp_path / "00.png"], "layout"), []

    class Watcher(Reporter):
        def preview(self, image):
            seen.append((Image.open(image).width, engine.load_cache(image.parent), (tmp_path / "cache").exists()))

    final = engine.make_cache(capture, tmp_path / "cache", first_look=tmp_path / "look", report=Watcher())
    [(plan_width, rough, begun)] = seen
    assert plan_width > 500 and not begun and len(rough.read_surface().triangles) > 100
    assert np.allclose(rough.views[0].pose, final.views[0].pose, atol=0.03)
    for taken in ("look", "00.png", "other"):
        with pytest.raises(UserError, match="new or empty"):
            engine.make_cache(capture, tmp_path / "other", first_look=tmp_path / taken)
