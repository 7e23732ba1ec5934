import numpy as np
import pytest
import studio
from studio import Euler, Matrix, bpy


def select(cache, addon, rule):
    """Enters Edit Mode with the points selected whose positions meet `rule`."""
    cache.data.vertices.foreach_set("select", rule(addon.cache.cache_object.read_mesh(cache)[0]))
    bpy.ops.object.mode_set(mode="EDIT")


def shown():
    """Positions and radii of the spheres in the viewport."""
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        if instance.object.type == "POINTCLOUD":
            points = instance.object.data.points
            return np.array([point.co for point in points]), np.array([point.radius for point in points])


def test_points_deleted_in_edit_mode_are_gone_from_the_video(room, cache, addon, tmp_path):
    view = studio.VIEWS[0]
    studio.keyed_camera([view])
    select(cache, addon, lambda at: (at[:, 1] > 2.4) & (np.abs(at[:, 0]) < 1) & (np.abs(at[:, 2] - 1.35) < 1.1))
    bpy.ops.mesh.delete(type="VERT")
    bpy.ops.pantheon360.preview_frame()
    image = bpy.data.images["360 Preview"]
    frame = (np.array(image.pixels).reshape(-1, studio.WIDTH, 4)[::-1, :, :3] * 255).round()
    (top, left), (bottom, right) = (studio.pixel_of(corner, view) for corner in ((-1, 2.5, 2.3), (1, 2.5, 0.4)))
    letter_before, letter_after = (
        (picture[top:bottom, left:right].max(-1) < 60).sum() for picture in (room.views[0], frame)
    )
    assert letter_before > 50
    assert letter_after == 0
    assert studio.psnr(frame[:, 250:], room.views[0][:, 250:]) > 30
    assert not (tmp_path / "takes").exists()


def test_box_deletes_the_points_inside_it(cache, scene, addon):
    assert not any(vertex.select for vertex in cache.data.vertices[:100])
    before, _ = addon.cache.cache_object.read_mesh(cache)
    cache.location.x = 10
    bpy.ops.pantheon360.add_eraser()
    with pytest.raises(RuntimeError, match="holds no point"):
        bpy.ops.pantheon360.erase()
    bpy.context.active_object.location = (11, 1, 0)
    bpy.context.view_layer.update()
    bpy.ops.pantheon360.erase()
    inside = (np.abs(before - (1, 1, 0)) <= 0.4).all(-1)
    assert inside.sum() > 100
    assert np.array_equal(addon.cache.cache_object.deleted_points(cache)[0], before[inside])


def test_display_settings_thin_the_viewport_and_delete_nothing(cache, addon):
    settings, count = cache.pantheon360, len(cache.data.vertices)
    assert settings.use_cutaway
    settings.use_cutaway, settings.budget = False, 4000
    positions, radii = shown()
    assert len(positions) == pytest.approx(4000, rel=0.1)
    settings.point_size *= 2
    assert np.allclose(shown()[1], 2 * radii)
    settings.use_cutaway = True
    assert 1.6 < shown()[0][:, 2].max() < 2.6

    sure = addon.cache.cache_object.read_mesh(cache)[0][:, 0] > 0
    cache.data.attributes["confidence"].data.foreach_set("value", np.where(sure, 0.9, 0.2))
    settings.confidence = 0.5
    assert shown()[0][:, 0].min() > 0
    assert len(cache.data.vertices) == count
    assert addon.cache.cache_object.deleted_points(cache) is None


def test_floor_and_distance_fix_a_tipped_and_tiny_cloud(room, scene, addon, tmp_path):
    points = np.array(addon.cache.cache_files.read_points(room.cache)[::4])
    wrong = np.array(Matrix.LocRotScale((0.1, 0.2, 0.3), Euler((2.2, 0.4, 1)), (0.1, 0.1, 0.1)))
    rows = addon.common.geometry.transform_points(wrong, addon.cache.cache_files.positions(points))
    properties = "".join(f"property float {name}\n" for name in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(rows)}\n{properties}end_header\n"
    (tmp_path / "scan.ply").write_bytes(header.encode() + rows.astype("<f4").tobytes())
    scene.pantheon360.ply_up = "z"
    bpy.ops.pantheon360.import_cache(filepath=str(tmp_path / "scan.ply"))
    cache = bpy.context.active_object
    true = addon.common.geometry.transform_points(np.linalg.inv(wrong), addon.cache.cache_object.read_mesh(cache)[0])

    select(cache, addon, lambda _: np.zeros(len(true), bool))
    with pytest.raises(RuntimeError, match="three or more"):
        bpy.ops.pantheon360.set_floor()
    bpy.ops.mesh.select_all(action="SELECT")
    with pytest.raises(RuntimeError, match="do not form a plane"):
        bpy.ops.pantheon360.set_floor()
    bpy.ops.object.mode_set(mode="OBJECT")
    select(cache, addon, lambda _: true[:, 2] < 0.005)
    bpy.ops.pantheon360.set_floor()
    assert cache.mode == "EDIT"
    bpy.ops.object.mode_set(mode="OBJECT")
    ends = [true[:, 0].argmin(), true[:, 0].argmax()]
    select(cache, addon, lambda _: np.isin(np.arange(len(true)), ends))
    scene.pantheon360.known_distance = np.linalg.norm(true[ends[0]] - true[ends[1]])
    bpy.ops.pantheon360.set_distance()
    bpy.ops.object.mode_set(mode="OBJECT")
    world = addon.common.geometry.transform_points(
        np.array(cache.matrix_world), addon.cache.cache_object.read_mesh(cache)[0]
    )
    assert np.allclose(world[:, 2], true[:, 2], atol=0.01)

    # A path added now is level with the true floor, and so is the camera that the engine is told about.
    scene.frame_end = 8
    addon.engine.jobs.run("Test", addon.camera.paths.add_preset(scene))
    poses = addon.common.geometry.rigid(np.linalg.inv(wrong) @ studio.poses(scene, range(1, 9)))
    assert np.allclose(poses[:, :3, 1], (0, 0, 1), atol=0.01)
    assert np.ptp(poses[:, 2, 3]) < 0.01 < np.ptp(poses[:, 0, 3])


def test_set_floor_takes_markers_and_path_along(cache, scene, addon):
    scene.pantheon360.path = addon.camera.rig.new_curve(cache, "Path", np.array([[0, 0, 1], [1, 1, 1]]), closed=False)
    before = studio.poses(scene, [1, 3])
    select(cache, addon, lambda at: at[:, 0] < -1.995)  # a wall, which becomes the floor
    bpy.ops.pantheon360.set_floor()
    after = studio.poses(scene, [1, 3])
    assert np.allclose(after[:, :3, 3], before[:, :3, 3], atol=1e-3)
    assert np.allclose(after[:, :3, 1], (1, 0, 0), atol=1e-2)
    assert scene.objects["photo 0.png"].matrix_world.translation.z == pytest.approx(1.5, abs=0.01)


def test_cloud_too_large_for_the_mesh_is_sampled_and_still_editable(room, scene, addon, monkeypatch):
    monkeypatch.setattr(addon.cache.cache_object, "MAX_POINTS", 1000)
    cache = addon.cache.cache_object.load_cache(scene, room.cache)
    positions, _ = addon.cache.cache_object.read_mesh(cache)
    assert 900 < len(positions) <= 1000
    addon.common.viewport.make_active(cache)
    select(cache, addon, lambda at: at[:, 0] > 1)
    bpy.ops.mesh.delete(type="VERT")
    deleted, kept = addon.cache.cache_object.deleted_points(cache)
    assert np.array_equal(deleted, positions[positions[:, 0] > 1])
    assert len(deleted) + len(kept) == len(positions)
