import json

import av
import numpy as np
import pytest
import studio
from studio import Euler, Matrix, bpy


def test_frames_match_cycles_and_no_letter_is_mirrored(room, cache, tmp_path):
    studio.keyed_camera(studio.VIEWS)
    bpy.ops.pantheon360.generate()
    for made, truth in zip(studio.frames(tmp_path / "takes" / "take_001"), room.views, strict=True):
        assert studio.psnr(made, truth) > 30
        for axis in (0, 1):
            for shift in (-1, 1):
                assert studio.psnr(made, truth) > studio.psnr(np.roll(made, shift, axis), truth) + 3


def test_path_from_photo_to_photo_gives_a_tagged_video_and_a_take(room, cache, scene, addon, tmp_path):
    scene.frame_start, scene.frame_end = 101, 104
    scene.render.fps, scene.render.fps_base = 30, 1.001
    scene.pantheon360.width = studio.WIDTH - 2
    bpy.ops.pantheon360.add_camera_path()
    assert (scene.camera.data.type, scene.camera.data.panorama_type) == ("PANO", "EQUIRECTANGULAR")
    scene.frame_set(102)
    (tmp_path / "takes" / "take_007").mkdir(parents=True)
    bpy.ops.pantheon360.generate()

    take = tmp_path / "takes" / "take_008"
    assert sorted(path.stem for path in take.glob("*.png")) == ["00101", "00102", "00103", "00104"]
    frames = studio.frames(take)
    assert studio.psnr(frames[0], room.photos[0]) > 40
    assert studio.psnr(frames[-1], room.photos[1]) > 40
    with av.open(take / "take_008.mp4") as video:
        assert float(video.streams.video[0].average_rate) == pytest.approx(29.97, abs=0.001)
        decoded = list(video.decode(video=0))
    assert len(decoded) == 4
    assert all(map(studio.is_spherical, decoded))
    assert all(mark in (take / "take_008.mp4").read_bytes() for mark in (b"GSpherical:Spherical", b"sv3d"))
    record = json.loads((take / "take.json").read_text("utf-8"))
    assert (record["width"], record["frames"], record["finished"]) == (studio.WIDTH, [101, 104], True)
    assert sorted(path.name for path in take.parent.iterdir()) == ["take_007", "take_008"]
    assert (scene.frame_current, scene.render.resolution_x, bpy.context.scene) == (102, 1920, scene)

    # The strip and the world both show the right frame, in the photos' colours.
    playback = addon.output.playback.playback_scene(scene)
    playback.frame_set(103)
    playback.render.filepath = str(tmp_path / "strip.png")
    with bpy.context.temp_override(scene=playback):
        bpy.ops.render.render(write_still=True)
        assert np.array_equal(studio.read(tmp_path / "strip.png"), frames[2])
        playback.render.use_sequencer = False
        assert studio.psnr(studio.photograph(studio.pose(0, 0), tmp_path / "world.png", 1), frames[2]) > 40


def test_any_rig_is_sampled_as_blender_evaluates_it(cache, scene, addon):
    bpy.ops.curve.primitive_bezier_circle_add(location=(0, 0, 1.5))
    circle, target = bpy.context.object, studio.add("Target", matrix=Matrix.Translation((0.2, 0.1, 0.5)))
    dolly = studio.add("Dolly", matrix=Matrix.Scale(3, 4))
    follow = dolly.constraints.new("FOLLOW_PATH")
    follow.target, follow.use_fixed_location = circle, True
    for frame, offset in ((101, 0), (149, 0.8)):
        follow.offset_factor = offset
        follow.keyframe_insert("offset_factor", frame=frame)
    scene.camera = studio.add("Anything", bpy.data.cameras.new("Anything"))
    scene.camera.parent = dolly
    scene.camera.constraints.new("TRACK_TO").target = target

    poses = studio.poses(scene, range(101, 150))
    positions, towards = poses[:, :3, 3], np.array(target.location) - poses[:, :3, 3]
    assert np.allclose(np.linalg.norm(positions - (0, 0, 1.5), axis=-1), 1, atol=0.01)
    assert np.ptp(positions[:, :2], axis=0).min() > 1.5
    assert np.allclose(-poses[:, :3, 2], towards / np.linalg.norm(towards, axis=-1, keepdims=True), atol=1e-4)
    assert scene.frame_current == 1


@pytest.mark.parametrize("facing", ["FIXED", "PATH", "TARGET"])
def test_moving_turning_and_scaling_the_cache_with_its_camera_changes_nothing(cache, scene, addon, facing):
    knots = np.array([[-1, -1, 1], [0, 0.5, 1.5], [1, -1, 2]])
    scene.pantheon360.path = addon.camera.rig.new_curve(cache, "Path", knots, closed=False)
    scene.pantheon360.facing = facing
    before = studio.poses(scene, range(1, 4))
    cache.matrix_world = Matrix.LocRotScale((30, -4, 2), Euler((0.5, -1, 2)), (7, 7, 7))
    assert np.allclose(studio.poses(scene, range(1, 4)), before, atol=1e-4)


def test_applied_transform_and_disabled_cache_change_nothing(cache, scene, addon, tmp_path):
    scene.camera = studio.add("Camera", bpy.data.cameras.new("Camera"), studio.VIEWS[2])
    scene.camera.parent = cache
    cache.matrix_world = Matrix.LocRotScale((3, -4, 2), Euler((0.5, -1, 2)), (2, 2, 2))
    bpy.ops.object.transform_apply()
    cache.data.vertices[0].co.z += 50
    cache.location.x = 5
    cache.hide_viewport = True
    poses = studio.poses(scene, [1])
    assert np.allclose(poses[0], studio.VIEWS[2], atol=1e-4)
    assert cache.hide_viewport
    assert len(cache.users_collection) == 1


def test_generate_explains_a_missing_camera_and_a_mirrored_cache(cache, tmp_path):
    with pytest.raises(RuntimeError, match="Add Camera Path"):
        bpy.ops.pantheon360.generate()
    studio.keyed_camera(studio.VIEWS)
    cache.scale.x = -1
    with pytest.raises(RuntimeError, match="mirrored"):
        bpy.ops.pantheon360.generate()
    assert not list((tmp_path / "takes").iterdir())
