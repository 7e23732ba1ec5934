import numpy as np
import pytest
import studio
from studio import Euler, Matrix, bpy

MAGENTA = (250, 20, 250)


def ball(location, radius=0.25):
    bpy.ops.mesh.primitive_uv_sphere_add(radius=radius, location=location)
    bpy.context.object.data.materials.append(studio.glowing(MAGENTA))
    return bpy.context.object


def state(scene):
    groups = (scene, scene.render, scene.render.image_settings, scene.cycles, scene.view_settings)
    plain = ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM")
    values = [
        (item.identifier, getattr(group, item.identifier))
        for group in groups
        for item in group.bl_rna.properties
        if item.type in plain
        and not (item.is_readonly or getattr(item, "is_array", 0) or item.identifier == "use_nodes")
    ]
    return values, scene.camera, bpy.context.selected_objects, bpy.context.active_object, bpy.data.filepath


@pytest.fixture
def agx_scene(scene):
    """With settings that would spoil a plain render."""
    scene.view_settings.view_transform, scene.view_settings.exposure = "AgX", 2
    scene.render.resolution_percentage, scene.render.image_settings.file_format = 25, "JPEG"
    scene.cycles.samples, scene.cycles.use_denoising = 2, False
    return scene


def test_objects_show_before_the_photos_and_hide_behind_them(room, cache, agx_scene, tmp_path):
    view = studio.VIEWS[1]
    inside, outside = (0.5, 1.0, 1.5), (3.0, -0.8, 1.5)
    mover = ball((0.5, 4, 1.5))
    mover.keyframe_insert("location", frame=7)
    mover.location = inside
    mover.keyframe_insert("location", frame=8)
    for item in (mover, ball(outside), studio.keyed_camera([view, view], first_frame=7)):
        item.parent = cache
    # At this scale, depth left in Blender's units would bring the hidden balls into the room.
    cache.matrix_world = Matrix.LocRotScale((5, 1, 0), Euler((0.3, 0, 1)), (0.25, 0.25, 0.25))
    agx_scene.pantheon360.scaffold = "CYCLES"
    agx_scene.frame_set(3)
    before = state(agx_scene)
    bpy.ops.pantheon360.generate()

    hidden, shown = studio.frames(tmp_path / "takes" / "take_001")
    assert studio.psnr(hidden, room.views[1]) > 30
    assert tuple(shown[studio.pixel_of(inside, view)]) == MAGENTA
    expected_area = np.pi * (np.arcsin(0.25 / 1.8) * studio.WIDTH / 2 / np.pi) ** 2
    assert (np.abs(shown.astype(int) - hidden).max(-1) > 100).sum() == pytest.approx(expected_area, rel=0.15)
    assert state(agx_scene) == before
    assert [path.name for path in (tmp_path / "takes").iterdir()] == ["take_001"]


def test_both_scaffolds_agree_to_a_pixel_in_exact_colour_after_a_save_and_reopen(room, agx_scene, addon, tmp_path):
    """With a cloud imported from a PLY, so that both draw the same points."""
    bpy.ops.pantheon360.import_cache(filepath=str(room.cache / "points.ply"))
    bpy.context.active_object.pantheon360.budget = 1000
    studio.keyed_camera(studio.VIEWS[2:])
    agx_scene.pantheon360.generator = "scaffold"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    for renderer in ("ENGINE", "CYCLES"):
        bpy.context.scene.pantheon360.scaffold = renderer
        bpy.ops.pantheon360.generate()
    engine, cycles = (studio.frames(take)[0] for take in sorted((tmp_path / "takes").iterdir()))
    neighbours = [np.roll(engine, (down, right), (0, 1)) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    within_a_pixel = np.any([(cycles == each).all(-1) for each in neighbours], 0)
    assert within_a_pixel.mean() > 0.99
    points = addon.cache.cache_files.read_points(room.cache)
    colours = set(zip(points["red"], points["green"], points["blue"], strict=True))
    assert set(map(tuple, cycles.reshape(-1, 3))) <= colours | {(0, 0, 0)}
    assert (tmp_path / "takes" / "take_002" / "take_002.mp4").is_file()


def test_cancel_and_error_leave_the_scene_and_the_output_as_they_were(cache, agx_scene, addon, advance_until, tmp_path):
    studio.keyed_camera(studio.VIEWS)
    ball((0, 1, 1))
    agx_scene.pantheon360.scaffold = agx_scene.render.engine = "CYCLES"
    agx_scene.cycles.samples = agx_scene.cycles.adaptive_min_samples = 4096  # no frame ends before the cancel
    agx_scene.frame_set(2)
    before = state(agx_scene)
    bpy.ops.pantheon360.generate(in_background=True)
    advance_until(lambda: addon.engine.status.status.stage == "Cycles")
    assert addon.engine.jobs.is_running()
    bpy.ops.pantheon360.cancel()
    cache.scale.z = 2
    with pytest.raises(RuntimeError, match="stretched"):
        bpy.ops.pantheon360.generate()
    assert state(agx_scene) == before
    assert not list((tmp_path / "takes").iterdir())


def test_the_worker_has_the_scenes_bakes_drivers_and_unsaved_paint(cache, agx_scene, tmp_path):
    """Each moves or colours one ball, which a plain copy of the file would lose."""
    view = studio.VIEWS[0]
    studio.keyed_camera([view], first_frame=12)
    agx_scene.pantheon360.scaffold = "CYCLES"
    driven, painted, _ = ball((0.5, 1, 1.5)), ball((-1, -0.8, 1.5)), ball((1.5, -0.8, 2))
    driven.driver_add("location", 0).driver.expression = "len(str(bpy.app.version[:1])) * 0 - 0.5"
    image = bpy.data.images.new("Painted", 2, 2)
    image.pixels = [1, 1, 0, 1] * 4
    tree = painted.active_material.node_tree
    tree.nodes.new("ShaderNodeTexImage").image = image
    tree.links.new(tree.nodes["Image Texture"].outputs[0], tree.nodes["Emission"].inputs[0])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "my shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "my shot.blend"), use_scripts=True)
    bpy.data.images["Painted"].pixels = [0, 1, 1, 1] * 4
    falling = bpy.context.active_object
    bake = falling.modifiers.new("Cloth", "CLOTH").point_cache
    bake.use_disk_cache, bake.frame_end = True, 12
    bpy.ops.ptcache.bake_all()
    bpy.context.scene.frame_set(12)
    vertices = falling.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices
    fallen = np.mean([falling.matrix_world @ vertex.co for vertex in vertices], 0)
    assert fallen[2] < 1.6

    frame = studio.preview()
    assert tuple(frame[studio.pixel_of((-0.5, 1, 1.5), view)]) == MAGENTA
    assert tuple(frame[studio.pixel_of((-1, -0.8, 1.5), view)]) == (0, 255, 255)
    assert tuple(frame[studio.pixel_of(fallen, view)]) == MAGENTA


def test_a_file_whose_scripts_are_refused_does_not_run_them_in_the_worker(scene, addon, tmp_path):
    studio.add("Driven").driver_add("location", 0).driver.expression = "len(str(bpy))"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    for allowed in (True, False):
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"), use_scripts=allowed)
        assert addon.output.cycles_layers._runs_scripts() is allowed
