from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import Oracle, median_error
from scipy.spatial.transform import Rotation

import synthetic
from pantheon360 import sphere
from pantheon360.cache.model import View
from pantheon360.errors import UserError
from pantheon360.events import SILENT
from pantheon360.geometry.pose_graph import moved
from pantheon360.inpaint import inpaint
from pantheon360.pixels import Pixels
from pantheon360.reconstruct.crops import disparities, pointmaps
from pantheon360.reconstruct.crops.cutting import Crops
from pantheon360.reconstruct.crops.disparities import fuse_disparities
from pantheon360.reconstruct.crops.groups import fuse_in_groups
from pantheon360.reconstruct.crops.multiview import propose_multiview
from pantheon360.reconstruct.crops.pointmaps import find_edges, fuse_point_maps
from pantheon360.reconstruct.crops.singleview import propose_singleview
from pantheon360.reconstruct.pipeline import STAGES, Scene
from pantheon360.reconstruct.scene import Panorama, Proposal

PI3_CROPS, MONOCULAR_CROPS = (Crops(96, each.CROPS.rings) for each in (pointmaps, disparities))


@pytest.fixture(scope="module")
def views():
    return synthetic.room_cache().views


def unposed(views):
    return [Panorama(view.name, view.read().photo, None) for view in views]


def run(panoramas, network, report=SILENT):
    scene = Scene(panoramas, 1.6, report, network)
    for stage in STAGES:
        stage(scene)


def reconstruct_multiview(panoramas, report, network, most):
    run(panoramas, partial(propose_multiview, network=network, crops=PI3_CROPS, most=most), report)


def courtyard(sky_above):
    """The room without its ceiling and pillar, under a blue sky that starts `sky_above` metres up."""
    pose = synthetic.pose_at(0.3, 1.6)
    distance, points, _ = synthetic.cast(pose, 512, pillar=False)
    photo, sky = (
        synthetic.render(pose, 512, pillar=False).photo // 2 + np.uint8([90, 40, 0]),
        points[..., 2] > sky_above,
    )
    photo[sky] = 120, 170, 250
    return View("yard", pose, 512, lambda: Pixels(photo, distance=distance * ~sky))


def test_the_papers_crops_are_eight_yaws_level_and_sixty_degrees_down():
    ahead = pointmaps.CROPS.rotations @ [0, 0, -1]
    assert np.degrees(np.arcsin(ahead[:, 1])) == pytest.approx([0] * 8 + [-60] * 8)
    assert np.degrees(np.arctan2(ahead[:, 0], -ahead[:, 2])).round() % 360 == pytest.approx([*range(0, 360, 45)] * 2)


@settings(max_examples=8)
@given(st.tuples(*[st.floats(-1, 1)] * 3))
def test_cutting_and_blending_returns_any_smooth_map(slope):
    crops = Crops(32, disparities.CROPS.rings)
    inverse = (2 + sphere.ray_grid(crops.width) @ slope).astype(np.float32)
    inverse_depths = crops.cut(inverse) * np.linalg.norm(crops.rays, axis=-1)
    assert crops.blend(inverse_depths, np.ones_like(inverse_depths)) == pytest.approx(inverse, rel=0.02)


@settings(max_examples=20)
@given(st.integers(8, 50), st.integers(-80, 80), st.integers(1, 9))
def test_each_crop_shows_what_its_own_rays_meet(height, pitch, yaws):
    crops, panorama = Crops(12, ((pitch, yaws),)), sphere.ray_grid(2 * height)
    one_by_one = [sphere.sample(panorama, sphere.rotate(crops.rays, rotation)) for rotation in crops.rotations]
    assert crops.cut(panorama) == pytest.approx(np.stack(one_by_one), abs=0.02)


@given(st.integers(2, 40), st.integers(0, 1000))
def test_inpainting_keeps_what_is_known_and_stays_within_it(height, seed):
    random = np.random.default_rng(seed)
    values, known = random.uniform(1, 2, (height, 2 * height)), random.random((height, 2 * height)) < 0.1
    known[0, 0] = True
    filled = inpaint(np.where(known, values, -50), known)
    assert filled[known] == pytest.approx(values[known], rel=1e-5)
    assert values[known].min() - 1e-4 < filled.min() and filled.max() < values[known].max() + 1e-4


def test_the_edge_filter_drops_a_step_but_not_grazing_ground():
    rays = sphere.perspective_rays(64, np.pi / 2) @ sphere.OPENCV_AXES
    ground = rays[34:] / rays[34:, :, 1:2]
    assert not find_edges(ground, np.ones(ground.shape[:2], bool))[1:-1, 1:-1].any()
    step = rays * np.where(np.arange(64) < 30, 2.0, 3.0)[:, None]
    assert np.flatnonzero(find_edges(step, np.ones((64, 64), bool)).all(0)).tolist() == [29, 30]


def test_points_count_from_a_confidence_of_a_quarter_and_a_stray_crop_does_not_turn_the_pose(views):
    oracle = Oracle(views, PI3_CROPS)
    (maps,) = oracle.point_maps(oracle.pictures[:1])
    sound = fuse_point_maps(PI3_CROPS, maps)
    maps.poses[3, :3, :3] = np.eye(3)
    maps.logits[:8], maps.logits[8:] = np.log(0.24 / 0.76), np.log(0.26 / 0.74)
    maps.logits[11], maps.poses[11] = 2, np.eye(4)
    fused = fuse_point_maps(PI3_CROPS, maps)
    assert fused.kept[-40:].all() and not fused.inverse[:96].any()
    assert Rotation.from_matrix(fused.pose[:3, :3].T @ sound.pose[:3, :3]).magnitude() < np.radians(0.2)


def test_unposed_photos_in_groups_come_out_level_in_metres_with_a_ceiling(views):
    oracle, panoramas = Oracle(views, PI3_CROPS), unposed(views)
    reconstruct_multiview(panoramas, SILENT, oracle.point_maps, 2)
    assert oracle.calls == [0, 1, 1, 2]
    for panorama, view in zip(panoramas, views, strict=True):
        true, solved = sphere.relative(view.pose, views[0].pose), sphere.relative(panorama.pose, panoramas[0].pose)
        assert np.abs(solved[:3, 3] - true[:3, 3]).max() < 0.04
        assert Rotation.from_matrix(solved[:3, :3].T @ true[:3, :3]).magnitude() < np.radians(0.2)
        assert panorama.pose[2, 3] == pytest.approx(1.6, abs=0.03) and panorama.pose[2, 1] > np.cos(np.radians(1))
        assert median_error(panorama.inverse, view.read().distance) < 0.02


def test_one_photo_keeps_its_given_pose_and_gets_the_ceiling_that_no_crop_saw(views):
    (panorama,), truth = unposed(views[:1]), views[0].read().distance
    panorama.pose = views[0].pose
    reconstruct_multiview([panorama], SILENT, Oracle(views, PI3_CROPS).point_maps, 1)
    assert panorama.pose is views[0].pose
    assert median_error(panorama.inverse, truth * (np.arange(128) < 28)[:, None]) < 0.02


def test_outdoors_a_near_wall_goes_on_up_to_the_skyline():
    view = courtyard(2.79)
    (panorama,), truth = unposed([view]), view.read().distance
    reconstruct_multiview([panorama], SILENT, Oracle([view], PI3_CROPS).point_maps, 1)
    assert (sphere.resize(panorama.inverse, 512) > 0)[truth == 0].mean() < 0.02
    overhead = truth * (np.arange(256) < 63)[:, None]
    assert overhead.any() and median_error(panorama.inverse, overhead) < 0.03


def test_a_photo_whose_crops_disagree_is_placed_without_the_network(views, heard):
    oracle = Oracle(views, PI3_CROPS)

    def network(crops):
        maps = oracle.point_maps(crops)
        maps[-1].poses[:, :3, :3] = Rotation.random(16, rng=0).as_matrix()
        return maps

    panoramas = unposed(views[:2])
    reconstruct_multiview(panoramas, heard, network, 2)
    assert panoramas[0].proposal and not panoramas[1].proposal
    assert [each.group for each in panoramas] == [0, 0] and any("01.png" in each for each in heard.notes)
    with pytest.raises(UserError, match=r"00\.png: Pi3 found no consistent geometry"):
        reconstruct_multiview(unposed(views[:1]), SILENT, network, 1)


@given(st.integers(1, 20), st.integers(2, 6))
def test_any_number_of_panoramas_is_joined_into_one_world(count, most):
    random, everywhere = np.random.default_rng(count), np.ones((2, 4), bool)
    poses = sphere.make_pose(Rotation.random(count, rng=random).as_matrix(), random.normal(size=(count, 3)))

    def fuse(indices):
        assert len(indices) <= most
        world = Rotation.random(rng=random).as_matrix(), np.exp(random.normal()), random.normal(size=3)
        return [pointmaps.Fused(poses[index], 1.0 * everywhere, everywhere, 0).moved(*world) for index in indices]

    placed = fuse_in_groups(count, most, fuse, SILENT)
    assert list(placed) == list(range(count))
    for index, fused in placed.items():
        solved = sphere.relative(fused.pose, placed[0].pose)
        solved[:3, 3] *= fused.inverse[0, 0]
        assert solved == pytest.approx(sphere.relative(poses[index], poses[0]), abs=1e-3)


@pytest.mark.parametrize("outdoors", [False, True])
def test_crops_of_any_scale_and_shift_become_one_seamless_map_in_metres(views, outdoors):
    view = courtyard(2.2) if outdoors else views[0]
    (panorama,), truth = unposed([view]), view.read().distance
    panorama.pose = view.pose
    run(
        [panorama],
        partial(propose_singleview, network=Oracle([view], MONOCULAR_CROPS).disparities, crops=MONOCULAR_CROPS),
    )
    assert median_error(panorama.inverse, truth) < 0.02
    assert ((sphere.resize(panorama.inverse, truth.shape[1]) > 0) != (truth > 0)).mean() < 0.02
    errors = (panorama.inverse * synthetic.cast(view.pose, MONOCULAR_CROPS.width, pillar=not outdoors)[0])[-60:]
    assert np.quantile(np.abs(np.roll(errors, 1, 1) - errors), 0.999) < 0.007  # the crops differ by twice that


def test_crops_with_no_surface_give_no_map():
    nothing = np.zeros((16, 96, 96), np.float32)
    assert fuse_disparities(MONOCULAR_CROPS, nothing, nothing == 0, np.array([0, 1, 0])) is None


def test_a_networks_rough_poses_are_refined_and_its_rubbish_depth_is_ignored():
    views, random = synthetic.room_cache(width=512).views, np.random.default_rng(0)

    def network(panoramas, report):
        for panorama, view in zip(panoramas, views, strict=True):
            error = np.append(np.radians(1) * sphere.normalized(random.normal(size=3)), random.normal(0, 0.05, 3))
            rubbish = np.exp(sphere.resize(random.normal(0, 0.5, (8, 16)).astype(np.float32), 512, cv2.INTER_CUBIC))
            panorama.proposal = Proposal(rubbish / 2, moved(view.pose[None], error)[0])

    panoramas = unposed(views)
    run(panoramas, network)
    solved, true = (sphere.relative(each[2].pose, each[0].pose) for each in (panoramas, views))
    assert Rotation.from_matrix(solved[:3, :3].T @ true[:3, :3]).magnitude() < np.radians(0.1)
    assert np.quantile(np.abs(panoramas[0].inverse * views[0].read().distance - 1), 0.9) < 0.03


def test_a_network_joins_photos_that_features_cannot_and_gives_them_their_walls():
    poses = synthetic.POSES[::2]
    truths = [sphere.inverted(synthetic.cast(pose, 256)[0]) for pose in poses]

    def network(panoramas, report):
        for panorama, pose, truth in zip(panoramas, poses, truths, strict=True):
            panorama.proposal = Proposal(truth / 3, sphere.make_pose(pose[:3, :3], 3 * pose[:3, 3]))

    panoramas = [Panorama(name, np.full((128, 256, 3), 120, np.uint8), None) for name in "ab"]
    alone = [replace(each) for each in panoramas]
    run(alone, None)
    assert [each.group for each in alone] == [0, 1]
    run(panoramas, network)
    assert [each.group for each in panoramas] == [0, 0]
    assert sphere.relative(panoramas[0].pose, panoramas[1].pose) == pytest.approx(sphere.relative(*poses), abs=0.06)
    assert median_error(panoramas[0].inverse, 1 / truths[0]) < 0.03
