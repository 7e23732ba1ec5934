"""Paths through several rooms and groups, judged against the true walls."""

import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import synthetic
from benchmarks.quality.scenes import make_place
from benchmarks.quality.tracing import compile_scene, trace
from pantheon360 import sphere
from pantheon360.cache.model import Cache, Link, View
from pantheon360.cache.store import save_cache
from pantheon360.media.camera import Camera
from pantheon360.paths import curves
from pantheon360.paths.camera_path import PathRequest
from pantheon360.paths.doubt import Doubt, sphere_share
from pantheon360.paths.resolving import cuts_in, resolve_path
from pantheon360.paths.surfaces import Surfaces
from pantheon360.paths.walking import _short_order, plan_walks
from pantheon360.pixels import Pixels
from synthetic import pose_at


@cache
def building(kind, seed):
    """The scene, and a cache of its photos in a random order, with true depth."""
    place, views = make_place(kind, seed, size=4), []
    scene = compile_scene(place)
    for number in np.random.default_rng(seed).permutation(len(place.spots)):
        pose = pose_at(*place.spots[number], yaw=number)
        hits = trace(scene, pose[:3, 3], sphere.rotate(sphere.ray_grid(256), pose[:3, :3]), 0.02)
        pixels = Pixels((255 * hits.radiance.clip(0, 1)).astype(np.uint8), distance=hits.distance)
        views.append(View(str(number), pose, 256, lambda pixels=pixels: pixels))
    return scene, Cache(views)


def moved(views, metres, group):
    shift = sphere.make_pose(np.eye(3), np.array([metres, 0, 0]))
    return [replace(view, name=f"{group}-{view.name}", pose=shift @ view.pose, group=group) for view in views]


ROOM = synthetic.room_cache(width=128).views
GROUPS = Cache(ROOM + moved(ROOM[:1], 40, 1) + moved(ROOM[1:], 80, 2))


def farthest_photo(path, cache):
    return cdist([view.pose[:3, 3] for view in cache.photos], path.positions).min(1).max()


def turn_speeds(poses):
    return 30 * np.abs(np.degrees(np.diff(np.unwrap([curves.heading_of(pose) for pose in poses]))))


@pytest.mark.parametrize(("kind", "seed", "preset"), [("home", 11, None), ("office", 12, "tour")])
def test_a_walk_visits_every_photo_through_the_doorways(kind, seed, preset):
    scene, cache = building(kind, seed)
    path = resolve_path(PathRequest(preset), cache)
    assert path.blend is None and farthest_photo(path, cache) < 0.02
    around = trace(scene, path.positions[:, None], np.tile(sphere.ray_grid(16).reshape(-1, 3), (len(path), 1, 1)), 0.1)
    assert around.distance[around.solid >= 0].min() > 0.2
    velocities = 30 * np.diff(path.positions, axis=0)
    assert np.linalg.norm(velocities, axis=1).max() < 1.2
    assert 30 * np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() < 2  # m/s², even where it doubles back
    assert np.allclose(path.poses[:, :3, 1], sphere.UP)


def test_the_tour_looks_round_turns_gently_and_faces_no_near_wall():
    scene, cache = building("home", 11)
    path = resolve_path(PathRequest("tour"), cache)
    turning, speeds = turn_speeds(path.poses), 30 * curves.step_lengths(path.positions)
    assert turning.max() < 25 and turning[speeds < 0.05].sum() / 30 > 180
    ahead = trace(scene, path.positions, -path.poses[:, :3, 2], 0.1)
    assert ahead.distance[ahead.solid >= 0].min() > 0.9
    travel = sphere.normalized(np.diff(path.positions, axis=0))
    assert np.median((-path.poses[1:, :3, 2] * travel).sum(1)[speeds > 0.3]) > 0.95
    assert path.camera_at(0, Camera("flat", 16, 9)).shift == (0, -0.1)
    assert turn_speeds(resolve_path(PathRequest("tour"), cache, view="stereo").poses).max() < 1e-6


def test_the_tour_turns_away_before_it_reaches_a_photo_beside_a_wall():
    poses = [pose_at(-1, -1), pose_at(2.4, -1), pose_at(-2.3, 1.9)]
    path = resolve_path(PathRequest("tour"), synthetic.room_cache(poses, 128, pillar=False), fps=5)
    assert min(synthetic.cast(pose, 32, pillar=False)[0][7:9, 15:17].mean() for pose in path.poses) > 1.3


@pytest.mark.parametrize("flaw", ["unseen", "blank"])
def test_the_tour_looks_away_from_a_poor_wall_ahead_and_rests_at_both_ends(flaw):
    def spoilt(view):
        pixels = view.read()
        x = view.pose[0, 3] + sphere.rotate(sphere.ray_grid(128), view.pose[:3, :3])[..., 0] * pixels.distance
        grey = np.where((x > 2)[..., None], np.uint8(128), pixels.photo)
        return replace(view, read=lambda: replace(pixels, **{"mask": x < 2} if flaw == "unseen" else {"photo": grey}))

    def share_facing_the_wall(views):
        poses = resolve_path(PathRequest("tour"), Cache(views)).poses
        assert turn_speeds(poses)[[0, -1]].max() < 2
        return (-poses[:, 0, 2] > np.cos(np.radians(15))).mean()

    views = synthetic.room_cache([pose_at(-2, 0), pose_at(0.5, 0)], 128, pillar=False).views
    assert share_facing_the_wall([*map(spoilt, views)]) < 0.4 * share_facing_the_wall(views)


def test_what_one_photo_guessed_and_two_see_through_is_not_in_the_way():
    pixels = replace(ROOM[0].read(), distance=ROOM[0].read().distance.clip(max=0.5))
    way = np.linspace(ROOM[0].pose[:3, 3], ROOM[1].pose[:3, 3], 30)
    views = [replace(ROOM[0], read=lambda: pixels), *ROOM[1:]]
    assert Surfaces(Cache(views[:2])).crossings(way).any() and not Surfaces(Cache(views)).crossings(way).any()


def test_rooms_with_no_known_way_between_them_are_joined_by_a_dissolve():
    cache = Cache(ROOM + moved(ROOM, 6.1, 0))
    surfaces = Surfaces(cache)
    path = resolve_path(PathRequest(), cache, surfaces=surfaces)
    cuts = cuts_in(path, cache)
    assert cuts.sum() == 1 and farthest_photo(path, cache) < 0.02
    assert np.abs(path.positions[:, 0] - 3.05).min() > 1
    assert not surfaces.crossings(path.positions, cuts).any()


@pytest.mark.parametrize("preset", [None, "tour"])
def test_every_group_is_visited_and_dissolves_into_the_next(preset):
    path = resolve_path(PathRequest(preset), GROUPS)
    shown = np.array([[pose[0, 3] for pose, _ in path.weighted_poses(frame)][-1] for frame in range(len(path))])
    assert np.array_equal(np.unique((shown / 40).round()), [0, 1, 2])
    mean_group = (1 - path.blend) * (path.positions[:, 0] / 40).round() + path.blend * (shown / 40).round()
    assert np.diff(mean_group).min() > -1e-9 and np.diff(mean_group).max() < 0.06
    # A photo at either end of a shot is shown whole, and not only as a dissolve begins or ends.
    assert farthest_photo(path[path.blend == 0], GROUPS) < 0.02


def test_a_file_with_dissolves_is_retimed_and_checked_without_flying_between_groups(tmp_path, command):
    save_cache(GROUPS, tmp_path / "cache")
    command("path", tmp_path / "cache", "--fps", 4, "-o", tmp_path / "a.json")
    path = resolve_path(PathRequest(tmp_path / "a.json", frames=701, facing="path"), GROUPS)
    dissolving = path.blend > 0
    for poses in (path.poses, path.second_poses[dissolving]):
        assert cdist(poses[:, :3, 3], [view.pose[:3, 3] for view in GROUPS.photos]).min(1).max() < 1
    assert len(np.unique(path.blend)) > 30
    for cut in np.flatnonzero(cuts_in(path, GROUPS)):
        assert turn_speeds([path.second_poses[cut - 1], path.poses[cut]])[0] / 30 < 20
    retimed = "--path", tmp_path / "a.json", "--frames", 25
    command("path", tmp_path / "cache", *retimed, "--check", "-o", tmp_path / "b.json")
    frames = json.loads((tmp_path / "b.json").read_text())["frames"]
    assert any(frame.get("blend") for frame in frames) and not any(frame["crosses_surface"] for frame in frames)


@given(st.lists(st.integers(-99, 99), min_size=3, max_size=12, unique=True))
def test_places_on_a_line_are_put_in_order(places):
    order = _short_order(cdist(*[np.c_[places]] * 2), int(np.argmin(places)))
    assert np.take(places, order).tolist() == sorted(places)


def test_wrong_depth_is_doubted_although_the_photos_saw_everything():
    def with_depth(change):
        rendered = [synthetic.render(pose, pillar=False) for pose in synthetic.POSES]
        views = [
            View(str(number), pose, 256, lambda pixels=pixels: change(pixels))
            for number, (pose, pixels) in enumerate(zip(synthetic.POSES, rendered, strict=True))
        ]
        frame, chances = Doubt(Cache(views)).at(pose_at(-0.5, 0.5))
        assert frame.seen.mean() > 0.99
        return sphere_share(chances)

    true = with_depth(lambda pixels: pixels)
    wrong = with_depth(lambda pixels: replace(pixels, distance=np.full_like(pixels.distance, 8)))
    guessed = with_depth(lambda pixels: replace(pixels, confidence=np.full_like(pixels.distance, 0.2)))
    assert true < 0.03 and wrong > 1.5 * true and guessed > 5 * true


@pytest.mark.parametrize(("linked", "stops"), [(True, [0, 10, 20]), (False, [0, 20, 10])])
def test_a_speck_between_two_linked_photos_of_a_street_makes_no_zigzag(linked, stops):
    photos = [View(str(x), pose_at(x, 0, 1.6), 8, None) for x in (0, 10, 20)]
    sights = {"0": [True, True, True], "10": [False, True, True], "20": [True, True, True]}
    surfaces = SimpleNamespace(seen_by=lambda photo, _: sights[photo.name])
    (walk,) = plan_walks(photos, (Link("0", "10", 1),) * linked, surfaces, 0.3)
    assert [stop.position[0] for stop in walk] == stops
