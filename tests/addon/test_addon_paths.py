import json
import shutil

import numpy as np
import pytest
import studio
from studio import bpy

KNOTS = np.array([[-1, -1, 1], [0, 0.5, 1.5], [1, -1, 2]])


@pytest.fixture
def sample(cache, scene, addon):
    scene.frame_end = 21
    return lambda: studio.poses(scene, addon.camera.sampling.frame_range(scene))


def steps(poses):
    return np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=-1)


def test_every_preset_becomes_a_bezier_curve_inside_the_room(sample, scene, addon):
    for preset, *_ in addon.settings.PRESETS[1:-1]:
        scene.pantheon360.preset = preset
        addon.engine.jobs.run("Test", addon.camera.paths.add_preset(scene))
        assert scene.pantheon360.path.data.splines[0].type == "BEZIER"
        assert scene.pantheon360.closed == (preset in ("loop", "figure-eight"))
        poses = sample()
        assert ((poses[:, :3, 3] > studio.LOW) & (poses[:, :3, 3] < studio.HIGH)).all()
        assert steps(poses).sum() > 0.3
    assert len(bpy.data.cameras) == 1


def test_own_curve_with_ease_and_loop(sample, scene):
    own = studio.keyed_camera(studio.VIEWS * 7)
    bpy.ops.curve.primitive_bezier_curve_add(location=(0, 0, 1.5))
    curve, settings = bpy.context.object, scene.pantheon360
    curve.data.resolution_u = 64
    settings.path = curve
    assert scene.camera != own
    assert not own.constraints
    eased = steps(sample())
    assert max(eased[0], eased[-1]) < 0.2 * eased[10]
    settings.ease = False
    assert np.ptp(steps(sample())) < 0.005
    curve.data.splines[0].bezier_points[1].co.z = 0.5
    assert np.allclose(sample()[-1, :3, 3], (1, 0, 2), atol=1e-4)
    settings.closed = True
    poses = sample()
    assert steps(poses[[-1, 0]])[0] == pytest.approx(np.median(steps(poses)), rel=0.1)


def test_facing_modes_and_level_horizon(sample, cache, scene, addon):
    settings = scene.pantheon360
    settings.path = addon.camera.rig.new_curve(cache, "Path", KNOTS, closed=False)
    settings.heading = np.pi / 2
    assert np.allclose(sample()[:, :3, 2], (1, 0, 0), atol=1e-5)

    settings.facing = "PATH"
    level = sample()
    assert np.allclose(level[:, :3, 1], (0, 0, 1), atol=1e-6)
    scene.camera.pantheon360.level_horizon = False
    pitched = sample()
    ahead = pitched[2:, :3, 3] - pitched[:-2, :3, 3]
    assert ((-pitched[1:-1, :3, 2] * ahead).sum(-1) / np.linalg.norm(ahead, axis=-1)).min() > 0.98
    assert np.allclose(level[:, :3, 0], pitched[:, :3, 0], atol=1e-3)

    settings.facing = "TARGET"
    settings.target.location = (0, 2, 0.5)
    poses = sample()
    assert np.allclose(np.cross(poses[:, :3, 2], poses[:, :3, 3] - (0, 2, 0.5)), 0, atol=1e-4)


def test_check_colours_the_way_and_marks_the_wall(cache, scene, addon):
    studio.keyed_camera([studio.pose(x, 0.8) for x in (0.5, 1.0, 1.5, 2.5, 6.0)], first_frame=11)
    cache.location.z = scene.camera.delta_location.z = 10
    bpy.ops.pantheon360.check_path()
    beads = scene.objects["360 Path Check"]
    colours = [tuple(round(255 * part) for part in item.color_srgb[:3]) for item in beads.data.attributes["Col"].data]
    assert colours[0] == (40, 200, 90)
    assert [colour == (255, 0, 255) for colour in colours] == [False, False, False, True, False]
    assert colours[4] == (240, 50, 30)
    assert np.allclose(beads.data.vertices[1].co, (1, 0.8, 1.5), atol=1e-5)
    assert beads.hide_render
    discs = beads.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.polygons
    assert len(discs) == 5 and all(disc.center.z > 1.5 and disc.normal.z > 0.99 for disc in discs)
    assert "through a surface at frame 14" in addon.engine.status.status.warnings[0]


@pytest.mark.parametrize("kind", ["TRANSFORMS", "CAMERA_PATH", "CAMERA_PATH_METRES"])
def test_path_files_round_trip(cache, scene, addon, tmp_path, kind):
    poses = [studio.pose(0.01 * turn, 0, yaw=turn, pitch=20) for turn in range(0, 400, 40)]
    studio.keyed_camera(poses)
    file = tmp_path / "path.json"
    bpy.ops.pantheon360.export_path(filepath=str(file), kind=kind)
    content = json.loads(file.read_text())
    if kind != "TRANSFORMS":
        assert (content["camera_type"], content["seconds"]) == ("equirectangular", 10 / 24)
        # The photos stand around the origin at this height, and at most 0.8 m from it along an axis.
        place = [0.5, 0, 0] if kind == "CAMERA_PATH" else poses[1].translation
        assert content["camera_path"][1]["camera_to_world"][3:12:4] == pytest.approx(list(place), abs=1e-5)
    else:
        assert np.allclose(content["frames"][1]["transform_matrix"], poses[1], atol=1e-6)

    cache.location, cache.scale, scene.frame_end = (4, 5, 6), (2, 2, 2), 3
    bpy.ops.pantheon360.import_path(filepath=str(file))
    assert np.allclose(studio.poses(scene, addon.camera.sampling.frame_range(scene)), poses, atol=1e-5)
    for frame in range(1, 10):
        scene.frame_set(frame, subframe=0.5)
        assert scene.camera.rotation_quaternion.magnitude > 0.9  # no key turns the long way round


def test_a_path_from_nerfstudio_s_viewer_lands_among_the_photos(cache, scene, addon, tmp_path):
    photos = np.array([studio.pose(x, y, z, pitch=15) for x, y, z in ((7, 1, 1.5), (9, 2, 1.6), (8, 4, 1.4))], float)
    normalised = addon.camera.path_files._normalised(photos, photos)
    assert np.allclose(normalised[:, :3, 3].mean(0), 0) and np.abs(normalised[:, :3, 3]).max() == pytest.approx(1)
    assert np.allclose(normalised[:, :3, 1], [0, 0, 1], atol=1e-6)

    frames = [{"camera_to_world": np.ravel(studio.pose(x / 0.8, -1, 0)).tolist()} for x in (-0.5, 0.5)]
    (tmp_path / "viewer.json").write_text(json.dumps({"camera_path": frames}))
    bpy.ops.pantheon360.import_path(filepath=str(tmp_path / "viewer.json"))
    assert np.allclose(studio.poses(scene, [1, 2]), [studio.pose(x, -0.8) for x in (-0.5, 0.5)], atol=1e-5)


def test_bad_path_files_are_refused(room, cache, tmp_path):
    (tmp_path / "path.json").write_text('{"frames": [{"transform_matrix": [1, 2]}]}')
    with pytest.raises(RuntimeError, match="no list of 4x4 poses"):
        bpy.ops.pantheon360.import_path(filepath=str(tmp_path / "path.json"))
    studio.keyed_camera(studio.VIEWS)
    with pytest.raises(RuntimeError, match="Cache's own"):
        bpy.ops.pantheon360.export_path(filepath=str(room.cache / "transforms.json"))


def progress_keys(scene, addon):
    curve = addon.common.animation.find_curve(scene.camera.constraints[0], "offset_factor")
    return [tuple(round(number, 3) for number in key.co) for key in curve.keyframe_points]


def test_keys_set_by_hand_survive_and_fit_rescales_them(sample, cache, scene, addon):
    settings = scene.pantheon360
    settings.path = addon.camera.rig.new_curve(cache, "Path", KNOTS, closed=False)
    scene.frame_end = 41
    bpy.ops.pantheon360.fit_path()
    follow = scene.camera.constraints[0]
    for frame in (11, 21):
        follow.offset_factor = 0.5
        follow.keyframe_insert("offset_factor", frame=frame)
    settings.ease, settings.closed = False, True
    settings.closed, settings.path = False, settings.path
    assert progress_keys(scene, addon) == [(1, 0), (11, 0.5), (21, 0.5), (41, 1)]
    scene.frame_start, scene.frame_end = 101, 121
    bpy.ops.pantheon360.fit_path()
    assert progress_keys(scene, addon) == [(101, 0), (106, 0.5), (111, 0.5), (121, 1)]
    assert steps(sample())[5:10].max() < 1e-5 < steps(sample())[10:].min()


def test_a_late_start_counts_as_keyed_by_hand(sample, cache, scene, addon):
    scene.pantheon360.path = addon.camera.rig.new_curve(cache, "Path", KNOTS, closed=False)
    addon.common.animation.find_curve(scene.camera.constraints[0], "offset_factor").keyframe_points[0].co.x = 8
    scene.pantheon360.ease = False
    assert progress_keys(scene, addon) == [(8, 0), (21, 1)]


def test_the_settings_that_take_keys_animate(sample, cache, scene, addon):
    settings = scene.pantheon360
    settings.path = addon.camera.rig.new_curve(cache, "Path", KNOTS, closed=False)
    for frame, heading in ((1, 0), (21, np.pi / 2)):
        settings.heading = heading
        settings.keyframe_insert("heading", frame=frame)
    assert np.allclose(np.degrees(addon.common.geometry.headings(sample()))[[0, 10, 20]], [0, 45, 90], atol=0.01)

    camera = studio.keyed_camera([studio.pose(0, 0, pitch=30)] * 2)
    for frame, level in ((1, False), (2, True)):
        camera.pantheon360.level_horizon = level
        camera.pantheon360.keyframe_insert("level_horizon", frame=frame)
    assert np.allclose(sample()[:, 2, 2], [-0.5, 0], atol=1e-5)

    every = [item for owner in (scene, camera) for item in owner.pantheon360.bl_rna.properties]
    keyable = {item.identifier for item in every if item.is_animatable and item.type not in ("POINTER", "COLLECTION")}
    assert keyable - {"name"} == {"heading", "level_horizon", "dissolve"}


def test_a_path_across_two_groups_carries_its_dissolve(room, scene, addon, tmp_path):
    folder = shutil.copytree(room.cache, tmp_path / "cache")
    index = json.loads((folder / "transforms.json").read_bytes())
    index["frames"][1]["group"], index["frames"][1]["transform_matrix"][0][3] = 1, 20
    (folder / "transforms.json").write_text(json.dumps(index))
    bpy.ops.pantheon360.import_cache(filepath=str(folder / "transforms.json"))
    addon.engine.jobs.run("Test", addon.camera.paths.add_preset(scene))
    path, _ = addon.camera.sampling.sample_camera(scene, addon.camera.sampling.frame_range(scene))
    dissolving = (path.blends > 0) & (path.blends < 1)
    assert dissolving.any() and path.poses[0, 0, 3] < 5 and path.poses[-1, 0, 3] > 15
    assert (np.abs(path.poses - path.second_poses)[dissolving, 0, 3] > 10).all()

    bpy.ops.pantheon360.export_path(filepath=str(tmp_path / "path.json"))
    assert np.allclose(addon.camera.path_files.read_path(tmp_path / "path.json").blends, path.blends)
