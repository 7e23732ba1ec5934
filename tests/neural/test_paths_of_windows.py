from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from knowing import KnowingPainter
from PIL import Image

import synthetic
from pantheon360 import sphere
from pantheon360.diffusion.every_frame import Shelf, paint_path
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.guides import Guide, read_guide, scaffold_files
from pantheon360.diffusion.key_views import KEY_SPACING, invent, key_poses
from pantheon360.diffusion.settings import Settings
from pantheon360.diffusion.windows import Stage, plan_windows
from pantheon360.errors import UserError
from pantheon360.events import SILENT
from pantheon360.render.reproject import Reprojector

SETTINGS = Settings(width=128, frames=5, steps=2, guidance=(1, 1), anchors=2)
START = synthetic.pose_at(0.0, 0.3)


@pytest.fixture(scope="module")
def cache():
    return synthetic.room_cache([START], 256)


def circle(count):
    return np.array(
        [synthetic.pose_at(0.6 * np.sin(t), -0.3 + 0.6 * np.cos(t)) for t in np.linspace(0, 2 * np.pi, count)]
    )


def line(count, start=0.0, stop=1.6):
    return np.array([synthetic.pose_at(x, 0.3) for x in np.linspace(start, stop, count)])


def photos(poses, width=SETTINGS.width):
    return [synthetic.render(pose, width).photo for pose in poses]


def painted(painter, cache, poses, folder):
    return list(paint_path(painter, cache, poses, [], Shelf(folder, "test"), SILENT))


def gap(one, other):
    return np.abs(one.astype(float) - other).mean()


@given(st.integers(1, 300), st.integers(3, 30), st.sets(st.integers(0, 299), max_size=8))
def test_windows_cover_any_path_and_share_their_ends(count, length, anchors):
    windows = plan_windows(count, length, sorted(each for each in anchors if each < count))
    assert (windows[0].first, windows[-1].last) == (0, count - 1)
    assert all(one.last == other.first for one, other in pairwise(windows))
    assert all(min(count, length // 2) <= len(each.frames) <= length for each in windows)
    assert all(each.last in anchors for each in windows if each.ends_on_anchor)


def test_a_path_through_photos_has_a_window_from_each_to_the_next(tmp_path):
    poses = line(7, -1, 1)
    painter = KnowingPainter(SETTINGS, photos(poses))
    made = painted(painter, synthetic.room_cache(poses[::3], 128), poses, tmp_path)
    assert [(len(each.guides), each.ends_on_anchor) for each in painter.windows] == [(4, True)] * 2
    assert max(map(gap, made, photos(poses))) < 1


def test_a_loop_of_four_windows_has_the_exact_count_and_no_jump_though_the_model_drifts(tmp_path, cache):
    def drifting(pictures):
        more = np.linspace(0, 1, len(pictures))[:, None, None, None]
        return ((pictures - 128.0) * (1 + 0.1 * more) + 128 + more * [12, 0, -8]).round().clip(0, 255).astype(np.uint8)

    poses, truths = circle(17), photos(circle(17))
    painter = KnowingPainter(SETTINGS, truths, drifting)
    made = painted(painter, cache, poses, tmp_path)
    assert len(made) == 17 and [each.ends_on_anchor for each in painter.windows] == [False, False, False, True]
    assert max(map(gap, made, truths)) < 1.5 < 4 < min(map(gap, truths, truths[1:]))
    assert np.array_equal(made[-1], made[0]) and np.array_equal(painter.windows[-1].guides[-1].colour, made[0])
    for window in painter.windows[1:]:
        assert np.array_equal(window.guides[0].colour, made[4 * window.number]) and window.guides[0].known.all()


def test_a_path_that_starts_away_from_the_photos_is_approached_from_one(tmp_path, cache):
    poses = line(5, 0.8, 1.6)
    painter = KnowingPainter(SETTINGS, photos(line(9)))
    made = painted(painter, cache, poses, tmp_path)
    assert len(made) == 5 and max(map(gap, made, photos(poses))) < 1.5
    assert painter.windows[0].guides[0].known.all() and gap(painter.windows[0].guides[0].colour, photos([START])[0]) < 2


def test_a_short_loop_away_from_the_photos_closes_on_its_own_first_picture(tmp_path, cache):
    poses = line(9)[[4, 5, 4]]
    painter = KnowingPainter(SETTINGS, photos(line(9)))
    made = painted(painter, cache, poses, tmp_path)
    assert len(made) == 3 and np.array_equal(painter.windows[-1].guides[-1].colour, made[0])
    assert len(painted(painter, cache, poses[:1], tmp_path / "still")) == 1


@given(st.integers(0, 127), st.integers(4, 30))
def test_a_hole_beside_a_near_thing_continues_the_wall_behind_it_at_any_heading(turn, breadth):
    wall = np.tile(np.linspace(0.3, 0.4, 128, dtype=np.float32), (64, 1))
    inverse, known = wall.copy(), np.ones((64, 128), bool)
    inverse[:, 20:40], inverse[:, 40 : 40 + breadth], known[:, 40 : 40 + breadth] = 1, 0, False
    filled = np.roll(fill_behind(np.roll(inverse, turn, 1), np.roll(known, turn, 1)), -turn, 1)
    assert filled[~known] == pytest.approx(wall[~known], rel=0.01) and np.array_equal(filled[known], inverse[known])


def test_the_hole_under_a_tripod_becomes_floor():
    floor = sphere.inverted(synthetic.render(START).distance)
    known = np.repeat(np.arange(128)[:, None] < 110, 256, 1)
    assert fill_behind(floor * known, known) == pytest.approx(floor, rel=0.12)


def test_a_scaffolds_holes_are_its_alpha_its_masks_or_its_black_and_the_sky_is_the_caches(tmp_path):
    picture, known = np.full((32, 64, 3), 90, np.uint8), np.ones((32, 64), bool)
    known[:16] = False
    sky = np.zeros((16, 32), bool)
    sky[:4] = True
    cached = Guide(np.full((16, 32, 3), 200, np.uint8), np.ones_like(sky), ~sky)
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.dstack([picture, known * np.uint8(255)])).save(tmp_path / "0.png")
    Image.fromarray(picture).save(tmp_path / "1.png")
    Image.fromarray(known).save(tmp_path / "masks/1.png")
    Image.fromarray(picture * known[..., None]).save(tmp_path / "2.png")
    for file in scaffold_files(tmp_path, 3):
        guide = read_guide(file, cached)
        assert np.array_equal(guide.solid, known[::2, ::2]) and np.array_equal(guide.known, guide.solid | sky)
        assert (guide.colour[:4] == 200).all() and (guide.colour[8:] == 90).all()
    with pytest.raises(UserError, match="holds 3 frames, but the path has 4"):
        scaffold_files(tmp_path, 4)
    Image.new("RGB", (40, 40)).save(tmp_path / "3.png")
    with pytest.raises(UserError, match=r"3\.png: is 40x40"):
        scaffold_files(tmp_path, 4)


@given(st.integers(1, 30), st.integers(0, 99), st.floats(0.05, 2), st.booleans())
def test_key_poses_lead_from_a_photo_along_the_whole_path_in_whole_windows(count, seed, spacing, from_photo):
    corners = np.random.default_rng(seed).normal(size=(count + 1, 3))
    poses = sphere.make_pose(sphere.LEVEL, corners[1:])
    keys, first = key_poses(corners[int(from_photo)], poses, spacing, 25)
    assert len(keys) % 24 == 1
    assert keys[first] == pytest.approx(poses[0]) and keys[-1] == pytest.approx(poses[-1])
    assert np.linalg.norm(np.diff(keys[:, :3, 3], axis=0), axis=1).max() <= 1.5 * spacing


class TestKeyViews:
    SETTINGS = SETTINGS.model_copy(update={"width": 256})

    @pytest.fixture(scope="class")
    @classmethod
    def invented(cls, cache):
        """From a model that paints the truth, but too bright."""
        poses = line(60)
        spacing = KEY_SPACING * Stage(cache, 256).depth_at(poses[0])
        truths = photos(key_poses(START[:3, 3], poses, spacing, 5)[0], 256)
        painter = KnowingPainter(cls.SETTINGS, truths, lambda pictures: (0.9 * pictures + 25).astype(np.uint8))
        return invent(painter, cache, poses, None, SILENT), painter

    def test_holes_get_what_the_model_painted_and_seen_pixels_stay_the_photos(self, cache, invented):
        pose = line(60)[50]
        before, after = (Reprojector(each, 256).render(pose) for each in (cache, invented[0]))
        truth, holes = synthetic.render(pose, 256), sphere.erode(~before.seen, 1)
        assert np.array_equal(after.seen, before.seen) and holes.mean() > 0.01
        inside = Stage(cache, 256).draw(pose)[1] == 1
        assert np.array_equal(after.colour[inside], before.colour[inside])
        assert gap(after.colour[holes], truth.photo[holes]) < 0.4 * gap(before.colour[holes], truth.photo[holes])
        assert np.median(np.abs(after.distance[holes] / truth.distance[holes] - 1)) < 0.03

    def test_only_key_views_are_painted_and_a_second_shot_reuses_them(self, cache, invented, heard):
        richer, painter = invented
        assert sum(len(each.guides) for each in painter.windows) < 20
        assert richer.photos == cache.views and len(richer.views) > 1
        again = KnowingPainter(self.SETTINGS, photos([START], 256))
        for poses in (line(60), line(25, 1.5, 0.2)):
            assert invent(again, richer, poses, None, heard) is richer
        assert not again.windows and "nothing to invent" in heard.notes[0]

    def test_a_place_keeps_its_first_invention_whatever_is_painted_later(self, cache, invented):
        richer, pose = invented[0], line(60)[-1]
        negative = KnowingPainter(self.SETTINGS, photos([START], 256), lambda pictures: 255 - pictures)
        round_the_pillar = np.array([pose, synthetic.pose_at(1.8, 2.1), synthetic.pose_at(0.2, 2.1)])
        later = invent(negative, richer, round_the_pillar, None, SILENT)
        assert len(later.views) > len(richer.views)
        before, after = (Reprojector(each, 256).render(pose) for each in (richer, later))
        assert gap(after.colour[~before.seen], before.colour[~before.seen]) < 3

    def test_each_window_is_kept_before_the_next_is_painted(self, cache):
        kept = []

        def keep(views):
            kept.extend(views)
            return replace(cache, views=cache.views + kept)

        def failing(pictures):
            if kept:
                raise UserError("out of memory")
            return pictures

        with pytest.raises(UserError):
            invent(KnowingPainter(self.SETTINGS, photos([START], 256), failing), cache, line(9), keep, SILENT)
        assert kept and all(view.invented for view in kept)
