import json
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
from pantheon360.cache.store import load_cache, save_cache
from pantheon360.diffusion.every_frame import Shot, WindowStore, paint_path
from pantheon360.diffusion.fill_depth import fill_behind
from pantheon360.diffusion.finishing import Finisher
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.key_views import invent, key_windows
from pantheon360.diffusion.scaffolds import read_guide, scaffold_files
from pantheon360.diffusion.settings import KEY_SPACING, Settings
from pantheon360.diffusion.stage import Stage
from pantheon360.diffusion.windows import plan_windows
from pantheon360.errors import UserError
from pantheon360.events import SILENT
from pantheon360.media.camera import Camera
from pantheon360.paths.doubt import Doubt
from pantheon360.render.reproject import Reprojector

SETTINGS = Settings(width=128, frames=5, steps=2, guidance=(1, 1), anchors=2, repairs=False)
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


def painted(painter, cache, poses, folder, scaffold=()):
    """Each frame's picture, on a path at the model's own rate."""
    shot = Shot(cache, poses, painter.settings, scaffold)
    numbers, pictures = zip(*paint_path(painter, shot, 5, WindowStore(folder, "test"), SILENT), strict=True)
    assert numbers == tuple(range(len(poses)))
    return pictures


def finished(painter, cache, poses, folder, camera, scaffold=()):
    """The frames of a path at 30 frames a second."""
    shot, renderer = Shot(cache, poses, painter.settings, scaffold), Reprojector(cache, camera)
    finisher = Finisher(shot, paint_path(painter, shot, 30, WindowStore(folder, "test"), SILENT))
    return [finisher.finish(renderer.render(pose), number, camera).colour for number, pose in enumerate(poses)]


class Echo:
    """A model that returns its guides, after `change`."""

    def __init__(self, change=lambda pictures: pictures, settings=SETTINGS):
        self.change, self.settings, self.windows = change, settings, []

    def announce(self, ends_on_anchor):
        pass

    def paint(self, guides, ends_on_anchor, number):
        self.windows.append(guides)
        return self.change(np.stack([guide.colour for guide in guides]))


def gap(one, other):
    return np.abs(one.astype(float) - other).mean()


@given(st.integers(0, 299), st.integers(3, 30), st.sets(st.integers(0, 299), max_size=8), st.floats(1, 12))
def test_windows_of_the_trained_length_and_pace_cover_any_path(end, length, anchors, step):
    windows = plan_windows(end, [each for each in anchors if each <= end], step, length)
    assert (windows[0].places[0], windows[-1].places[windows[-1].kept - 1]) == (0, end)
    assert all(one.places[-1] == other.places[0] for one, other in pairwise(windows))
    assert all(len(each.places) == length for each in windows) and all(each.kept == length for each in windows[:-1])
    assert all(each.places[-1] in anchors for each in windows if each.ends_on_anchor)
    paces = np.abs(np.diff([each.places for each in windows])) / step
    assert paces.max() < 1.001 and (end < step * length / 2 or paces.min() > 0.499)


def test_a_path_through_photos_has_a_window_from_each_to_the_next(tmp_path):
    poses = line(7, -1, 1)
    painter = KnowingPainter(SETTINGS, photos(poses))
    made = painted(painter, synthetic.room_cache(poses[::3], 128), poses, tmp_path)
    assert [(len(each.guides), each.ends_on_anchor) for each in painter.windows] == [(5, True)] * 2
    assert max(map(gap, made, photos(poses))) < 1


def test_a_fast_frame_rate_is_painted_at_the_models_and_filled_in_between(tmp_path, cache):
    poses = line(25, 0, 1.2)
    painter = KnowingPainter(SETTINGS.model_copy(update={"width": 256}), photos(poses[::6], 256))
    made = finished(painter, cache, poses, tmp_path, Camera.of(256))
    (window,) = painter.windows
    assert all(map(np.array_equal, (each.colour for each in window.guides), reprojected(cache, poses[::6], 256)))
    plain, truth = Reprojector(cache, 256).render(poses[21]), synthetic.render(poses[21]).photo
    holes = sphere.erode(~plain.seen, 1)
    assert gap(made[21][holes], truth[holes]) < 0.6 * gap(plain.colour[holes], truth[holes])
    assert gap(made[21], truth) < gap(plain.colour, truth) + 0.5 and gap(made[24], photos(poses[24:], 256)[0]) < 1


def reprojected(cache, poses, camera):
    return [frame.colour for frame in map(Reprojector(cache, camera).render, poses)]


@pytest.mark.parametrize("camera", [Camera.of(256), Camera("flat", 96, 54, 100)], ids=["sphere", "flat"])
def test_frames_take_the_photos_detail_only_where_the_model_agrees(tmp_path, cache, camera):
    def with_a_patch(pictures):
        pictures[:, 26:38, 58:70] = 255, 0, 255  # straight ahead
        return pictures

    poses = line(8, 0, 0.1)
    plain = reprojected(cache, poses, camera)
    assert np.array_equal(finished(Echo(), cache, poses, tmp_path / "same", camera), plain)
    made = finished(Echo(with_a_patch), cache, poses, tmp_path / "patched", camera)[2].astype(float)
    middle = made[camera.height // 2 - 3 :, camera.width // 2 - 3 :][:6, :6]
    assert np.ptp(middle, axis=(0, 1)).max() < 3 and middle[..., 1].max() < 60
    assert np.corrcoef(*(np.diff(each[:, :20, 1], axis=1).ravel() for each in (made, 1.0 * plain[2])))[0, 1] > 0.99


def test_anchors_are_the_photographs_with_the_artists_objects_whatever_the_scaffold_shows(tmp_path):
    poses = line(13, 0, 0.5)
    cache = synthetic.room_cache(poses[::12], 128)
    (tmp_path / "depth").mkdir()
    for number, pose in enumerate(poses):
        picture, distance = np.full((64, 128, 3), (200, 0, 0), np.uint8), synthetic.render(pose, 128).distance
        cube = np.s_[28:36, 10 + 3 * number : 18 + 3 * number]
        picture[cube], distance[cube] = (0, 0, 250), 0.8
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
        np.save(tmp_path / f"depth/{number}.npy", distance)
    painter, files = Echo(), scaffold_files(tmp_path, 13)
    finished(painter, cache, poses, tmp_path / "windows", Camera.of(128), files)
    ((first, _, middle, _, last),) = painter.windows
    for anchor, photo, left in zip((first, last), photos(poses[::12]), (10, 46), strict=True):
        photo[28:36, left : left + 8] = 0, 0, 250
        assert gap(anchor.colour, photo) < 0.05 and anchor.known.all()
    assert (middle.colour[:20] == (200, 0, 0)).all()


def test_no_window_spans_a_cut_or_two_groups_and_inventions_join_their_own(tmp_path, cache):
    apart = sphere.make_pose(np.eye(3), np.array([50.0, 0, 0]))
    other = replace(cache.views[0], name="other.png", pose=apart @ START, group=1)
    both, poses = replace(cache, views=[*cache.views, other]), np.concatenate([line(5), line(5), apart @ line(5)])
    assert Stage(both, 128).runs(poses[5:]) == [range(5), range(5, 10)]
    assert Stage(both, 128).runs(np.concatenate([line(30), line(30)])) == [range(30), range(30, 60)]
    assert len(painted(Echo(), both, poses[5:], tmp_path)) == 10
    views = invent(Echo(lambda pictures: 255 - pictures), both, poses[5:], None, SILENT).views[2:]
    assert {(view.group, view.pose[0, 3] > 25, view.sources) for view in views} == {
        (0, False, ("00.png",)),
        (1, True, ("other.png",)),
    }


def test_taking_a_photo_out_of_a_cache_takes_out_what_was_painted_from_it(tmp_path):
    def magenta(cache):
        colour = Reprojector(cache, 128).render(synthetic.pose_at(1.6, 0.3)).colour.astype(int)
        return (colour[..., ::2].min(-1) - colour[..., 1] > 100).sum()

    cache = synthetic.room_cache([START, synthetic.pose_at(-0.5, 0.3)], 128)
    cache.views[0].read().photo[:] = 255, 0, 255
    richer = invent(
        Echo(lambda pictures: np.broadcast_to(pictures[0, :, ::-1], pictures.shape) // 10 * 9),
        cache,
        line(5),
        None,
        SILENT,
    )
    save_cache(richer, tmp_path)
    assert len(load_cache(tmp_path).views) == len(richer.views) > 2
    assert magenta(replace(richer, views=richer.views[1:])) > 20
    manifest = json.loads((tmp_path / "transforms.json").read_text())
    (tmp_path / "transforms.json").write_text(json.dumps(manifest | {"frames": manifest["frames"][1:]}))
    assert magenta(load_cache(tmp_path)) == 0


def test_a_model_is_shown_the_reprojection_and_costs_nothing_if_it_returns_that(cache):
    painter, end = Echo(), sphere.make_pose(sphere.LEVEL, line(9)[-1:, :3, 3])
    visited = invent(painter, cache, line(9), None, SILENT)
    assert np.array_equal(reprojected(visited, line(9), 256), reprojected(cache, line(9), 256))
    (plain,) = reprojected(cache, end, 128)
    assert any(np.array_equal(guide.colour, plain) for guide in painter.windows[-1])


def test_a_residual_models_correction_is_kept_where_another_models_drift_is_undone(cache):
    def brightening(settings):
        painter = Echo(lambda pictures: pictures.clip(0, 235) + 20, settings)
        before, after = (
            Reprojector(each, 256).render(line(9)[-1])
            for each in (cache, invent(painter, cache, line(9), None, SILENT))
        )
        return (after.colour.astype(float) - before.colour)[sphere.erode(~before.seen, 2)].mean()

    settings = SETTINGS.model_copy(update={"width": 256, "frames": 25})
    assert abs(brightening(settings)) < 3 and brightening(settings.model_copy(update={"scaffold": "filled"})) > 15


def test_a_loop_of_four_windows_has_the_exact_count_and_no_jump_though_the_model_drifts(tmp_path, cache):
    def drifting(pictures):
        more = np.linspace(0, 1, len(pictures))[:, None, None, None]
        return ((pictures - 128.0) * (1 + 0.1 * more) + 128 + more * [12, 0, -8]).round().clip(0, 255).astype(np.uint8)

    poses, truths = circle(17), photos(circle(17))
    painter = KnowingPainter(SETTINGS, truths, drifting)
    made = painted(painter, cache, poses, tmp_path)
    assert len(made) == 17 and [each.ends_on_anchor for each in painter.windows] == [False, False, False, True]
    assert max(map(gap, made, truths)) < 1.5 < 4 < min(map(gap, truths, truths[1:]))
    assert np.array_equal(made[-1], made[0]) and gap(painter.windows[-1].guides[-1].colour, truths[0]) < 1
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


@given(st.integers(3, 30), st.integers(0, 99))
def test_key_poses_lead_from_a_photo_along_the_whole_path_in_whole_windows(cache, count, seed):
    corners = START[:3, 3] + np.random.default_rng(seed).uniform(-0.8, 0.8, (count, 3))
    stage, poses = Stage(cache, 128), sphere.make_pose(sphere.LEVEL, corners)
    windows = key_windows(stage, poses, Settings())
    keys = np.concatenate([each.poses[: each.kept, :3, 3] for each in windows])
    assert {len(each.poses) for each in windows} == {25}
    assert keys[0] == pytest.approx(START[:3, 3]) and keys[-1] == pytest.approx(corners[-1])
    assert np.linalg.norm(np.diff(keys, axis=0), axis=1).max() <= 1.001 * KEY_SPACING * stage.depth_at(poses[0])


def with_a_wall_too_near():
    """A cache whose two photos take the wall ahead for half as far, and a path between them."""
    cache = synthetic.room_cache(line(2, -0.8, 0.8), 256, pillar=False)
    for number, view in enumerate(cache.views):
        pixels = replace(view.read(), confidence=np.ones((128, 256), np.float32))
        pixels.distance[30:90, 90:166] *= 0.5
        pixels.confidence[30:90, 90:166] = 0.2
        cache.views[number] = replace(view, read=lambda pixels=pixels: pixels)
    return cache, line(17, -0.8, 0.8)


@pytest.mark.parametrize("repairs", [False, True], ids=["holes", "doubts"])
def test_key_views_that_the_model_left_as_they_were_are_not_painted_again(tmp_path, cache, repairs):
    cache, path = with_a_wall_too_near() if repairs else (cache, line(9))
    first, second = (Echo(settings=SETTINGS.model_copy(update={"repairs": repairs})) for _ in range(2))
    save_cache(invent(first, cache, path, None, SILENT), tmp_path / "visited")
    save_cache(cache, tmp_path / "plain")
    visited, plain = load_cache(tmp_path / "visited"), load_cache(tmp_path / "plain")
    assert first.windows and any(view.repairs for view in visited.views) == repairs
    assert invent(second, visited, path, None, SILENT) is visited and not second.windows
    assert np.array_equal(reprojected(visited, path[::4], 256), reprojected(plain, path[::4], 256))


def test_a_trained_model_repaints_what_wrong_depth_doubles_and_leaves_the_photos_alone(tmp_path, heard):
    cache, path = with_a_wall_too_near()
    settings = SETTINGS.model_copy(update={"width": 256, "repairs": True})
    keys = [pose for each in key_windows(Stage(cache, 256), path, SETTINGS) for pose in each.poses]
    truths = [synthetic.render(pose, pillar=False).photo for pose in [*keys, path[9]]]
    save_cache(invent(KnowingPainter(settings, truths[:-1]), cache, path, None, SILENT), tmp_path)
    mended = load_cache(tmp_path)
    filled = replace(mended, views=[view for view in mended.views if not view.repairs])
    (before, photo), (after, same_photo) = (reprojected(each, path[[9, 0]], 256) for each in (filled, mended))
    wall = np.s_[40:80, 110:146]
    assert gap(after[wall], truths[-1][wall]) < 0.5 * gap(before[wall], truths[-1][wall])
    assert np.array_equal(same_photo, photo) and np.array_equal(after[:, :40], before[:, :40])
    assert np.array_equal(*(Doubt(each).at(path[9])[1] for each in (mended, replace(mended, views=mended.photos))))
    assert invent(Echo(settings=settings), mended, path, None, heard) is mended and "nothing to" in heard.notes[0]
    untrained = KnowingPainter(settings.model_copy(update={"repairs": False}), truths)
    assert not any(view.repairs for view in invent(untrained, cache, path, None, SILENT).views)


class TestKeyViews:
    SETTINGS = SETTINGS.model_copy(update={"width": 256})

    @pytest.fixture(scope="class")
    @classmethod
    def invented(cls, cache):
        """From a model that paints the truth, but too bright."""
        poses = line(60)
        truths = photos([pose for each in key_windows(Stage(cache, 256), poses, SETTINGS) for pose in each.poses], 256)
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
