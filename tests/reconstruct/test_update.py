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
from pantheon360.reconstruct import pipeline, update
from pantheon360.reconstruct.alike import most_alike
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


class Messages(Reporter):
    def __init__(self):
        self.said = []

    def note(self, message):
        self.said.append(message)

    warning = note


@pytest.mark.parametrize(
    ("moved", "belongs_by", "placed_among", "measured_among"),
    [
        (True, 3, [0, 1, 2, 3, 4], [0, 1, 2, 3]),
        (False, 3, [1, 2, 3, 7, 8], [1, 2, 3, 7]),
        (False, 9, list(range(12)), [0, 1, 2, 3, 9]),
    ],
    ids=["moved", "new, beside one of the most alike", "new, elsewhere"],
)
def test_only_the_photos_near_a_change_are_worked_on(monkeypatch, moved, belongs_by, placed_among, measured_among):
    row = [Panorama(str(x), np.zeros((1, 2, 3), np.uint8), None, synthetic.pose_at(x**1.1, 0)) for x in range(12)]
    changed, pose, scene = row[2], row[2].pose, pipeline.Scene(list(row), 1.6, Messages())
    changed.pose, row[11].group = pose if moved else None, 1
    stages, surveyed, present = stages_for_update(row, set(row) - {changed}), [], {}

    def survey(scene):
        surveyed.extend(map(row.index, scene.panoramas))

    def place(scene):
        assert (changed.pose is not None) == moved and not changed.linked
        present["place"], changed.pose, scene.links = list(map(row.index, scene.panoramas)), pose, ["found"]
        scene.report.note("placed")
        changed.linked.add(row[belongs_by] if row[belongs_by] in scene.panoramas else row[8])
        if row[belongs_by] not in scene.panoramas:
            scene.report.warning("the link is weak")

    monkeypatch.setattr(update, "survey", survey)
    monkeypatch.setattr(update, "place", place)
    monkeypatch.setattr(update, "most_alike", lambda new, *_: {row[x] for x in (1, 3, 7, 8) if new})
    for stage in stages:
        if stage not in pipeline.STAGES:
            stage(scene)
        elif stage is pipeline.survey:
            survey(scene)
        present[stage] = list(map(row.index, scene.panoramas))
    assert sorted(surveyed) == present["place"] == placed_among
    assert present[pipeline.measure] == measured_among
    assert present[pipeline.arrange] == list(range(12)) and 1 in scene.given_groups
    assert scene.report.said == ["placed"] and scene.links == ["found"]


def test_a_new_photo_is_most_like_the_one_in_its_own_room():
    def photo(pose, seed):
        return synthetic.render(pose, 512, seed).photo

    placed = [Panorama(str(seed), photo(synthetic.POSES[0], seed), None, synthetic.POSES[0]) for seed in range(3)]
    new = Panorama("new", photo(synthetic.POSES[1], 1), None)
    assert most_alike([new], placed, 1, SILENT) == {placed[1]}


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
