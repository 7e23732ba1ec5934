"""The place as photographs: what Blender's own render shows, and how objects sit in it."""

import os
from importlib import import_module

import numpy as np
import pytest
import studio
from studio import Euler, Matrix, Vector, bpy


def parts(addon, role):
    return addon.cache.cache_object.parts(bpy.context.scene.pantheon360.cache, role)


def test_blenders_own_render_shows_the_room_wherever_the_cache_is_put(room, place, addon, tmp_path):
    cache = place.pantheon360.cache
    assert place.view_settings.view_transform == "Standard" and cache.hide_render
    cache.matrix_world = Matrix.LocRotScale((5, 1, 0), Euler((0.3, 0, 1)), (2, 2, 2))
    assert studio.psnr(studio.photograph(cache.matrix_world @ studio.VIEWS[2], tmp_path / "f.png"), room.views[2]) > 25
    place.pantheon360.display = "POINTS"
    assert not cache.hide_render and all(part.hide_render and part.hide_viewport for part in parts(addon, "SURFACE"))


def test_scrubbing_moves_the_camera_and_rebuilds_nothing_of_the_place(place, addon):
    settings, updated = place.pantheon360, set()
    settings.path = addon.camera.rig.new_curve(settings.cache, "Path", np.array([[0, -1, 1], [1, 1, 2]]), closed=False)
    settings.keyframe_insert("heading", frame=1)
    place.frame_set(1)

    def note(_, depsgraph):
        updated.update(update.id.original for update in depsgraph.updates)

    bpy.app.handlers.frame_change_post.append(note)
    place.frame_set(2)
    bpy.app.handlers.frame_change_post.remove(note)
    (surface,) = parts(addon, "SURFACE")
    assert place.camera in updated
    assert not updated & {settings.cache, surface, surface.active_material, place.world, *parts(addon, "EEVEE")}


def colour_at(picture, point):
    """Around where the scene's camera sees `point`."""
    scene, (height, width, _) = bpy.context.scene, picture.shape
    x, y, _ = import_module("bpy_extras.object_utils").world_to_camera_view(scene, scene.camera, Vector(point))
    row, column = int((1 - y) * height), int(x * width)
    return picture[row - 1 : row + 2, column - 1 : column + 2].mean((0, 1))


def test_an_object_is_lit_by_the_room_and_shades_the_floor_in_a_flat_view(place, tmp_path):
    settings, render = place.pantheon360, place.render
    settings.view, render.resolution_x, render.resolution_y, place.cycles.samples = "flat", 96, 64, 32
    place.cycles.use_denoising = False
    camera = studio.keyed_camera([studio.pose(0.2, -0.6, pitch=-20)])
    camera.data.lens, camera.data.shift_y = 16, -0.1
    empty = studio.preview()
    bpy.ops.mesh.primitive_cube_add(size=0.7, location=(1.2, 1.2, 0.35))
    bpy.context.object.data.materials.append(bpy.data.materials.new("Grey"))
    bpy.context.object.active_material.use_nodes = True
    bpy.context.object.active_material.node_tree.nodes["Principled BSDF"].inputs[0].default_value = (0.2, 0.2, 0.2, 1)
    # In a corner, so that depth along the axis instead of the ray would bring it through the wall.
    bpy.ops.mesh.primitive_cube_add(size=0.3, location=(-2.3, 2.2, 1.4))
    settings.with_objects = True

    for picture in (studio.preview(), studio.render(tmp_path / "f12.png", 32)):
        beside, far, top = (1.2, 0.7, 0), (-1.2, 1.2, 0), (1.2, 1.2, 0.7)
        assert 0.5 < colour_at(picture, beside).sum() / colour_at(empty, beside).sum() < 0.97
        assert np.allclose(colour_at(picture, far), colour_at(empty, far), atol=8)
        assert np.allclose(colour_at(picture, (-2.3, 2.2, 1.4)), colour_at(empty, (-2.3, 2.2, 1.4)), atol=8)
        red, _, blue = colour_at(picture, top)
        assert red > blue > 40  # the ceiling's yellow


@pytest.mark.skipif("PANTHEON360_TEST_EEVEE" not in os.environ, reason="EEVEE needs OpenGL; set PANTHEON360_TEST_EEVEE")
def test_in_eevee_a_mirror_ball_shows_the_room_and_shades_the_floor(place, tmp_path):
    render, place.eevee.taa_render_samples = place.render, 8
    render.resolution_x, render.resolution_y, render.filepath = 96, 64, str(tmp_path / "eevee.png")
    studio.keyed_camera([studio.pose(0, -0.9, pitch=-20)]).data.lens = 16
    bpy.ops.mesh.primitive_uv_sphere_add(radius=0.45, location=(0, 0.9, 1.2))
    bpy.context.object.data.shade_smooth()
    bpy.context.object.data.materials.append(bpy.data.materials.new("Mirror"))
    bpy.context.object.active_material.use_nodes = True
    inputs = bpy.context.object.active_material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Metallic"].default_value, inputs["Roughness"].default_value = 1, 0
    bpy.ops.render.render(write_still=True)
    picture, floor = studio.read(render.filepath), studio.WALLS[5][2]
    assert np.allclose(colour_at(picture, (-1.5, 1, 0)), floor, atol=8)
    left, right = (colour_at(picture, (x, 0.6, 1.25)) for x in (-0.3, 0.3))
    assert left[2] > left[0] + 30 and right[0] > right[2] + 30  # the blue wall and the orange one
    if bpy.app.version >= (4, 3):
        assert 0.5 < colour_at(picture, (-0.35, 0.9, 0)).sum() / sum(floor) < 0.93


@pytest.mark.parametrize("brightest", [170, 255])
def test_the_brightest_parts_restore_the_light_whether_they_are_clipped_or_tone_mapped(addon, brightest):
    walls = np.random.default_rng(0).integers(60, 140, 920)
    levels = np.r_[walls, np.full(80, brightest)]
    linear = ((levels / 255 + 0.055) / 1.055) ** 2.4
    sources = addon.cache.lighting.indoor_sources(np.stack([levels] * 3, -1).astype(np.uint8))
    assert sources.luminance == pytest.approx(linear[-1], abs=1e-4)
    assert linear[:920].sum() + sources.gain * linear[920:].sum() == pytest.approx(2 * linear.sum(), rel=1e-3)


def test_a_noisy_shadow_is_smoothed_and_a_hard_one_stays_hard(addon):
    smooth_shadows = import_module(".output.shadow_filter", addon.__name__).smooth_shadows
    pixels = np.zeros((60, 120, 4), np.float32)
    pixels[:, :60, 3] = np.random.default_rng(0).binomial(16, 0.3, (60, 60)) / 16
    pixels[:, 100:, 3] = 0.8
    pixels[20:30, 20:30] = 0.5, 0.2, 0.1, 1  # an object
    smooth_shadows(pixels, 16, 3)
    assert np.abs(pixels[35:, :50, 3] - 0.3).max() < 0.07  # 0.4 before
    assert np.abs(pixels[10:20, 20:30, 3].mean() - 0.3) < 0.03 and (pixels[20:30, 20:30, 3] == 1).all()
    assert pixels[:, 80:100, 3].max() < 0.04 and pixels[:, 100:, 3].min() > 0.76


def test_a_flat_view_has_the_cameras_lens_shift_and_shape(place, tmp_path):
    place.pantheon360.view, place.render.resolution_x, place.render.resolution_y = "flat", 72, 128
    lens = studio.keyed_camera([studio.pose(0, -0.5, yaw=10, pitch=8, roll=5)]).data
    lens.lens, lens.shift_x, lens.shift_y = 22, 0.1, -0.15
    made, own = studio.preview(), studio.render(tmp_path / "f12.png", 8)
    assert studio.psnr(made, own) > 25
    assert all(studio.psnr(made, own) > studio.psnr(np.roll(made, 2, axis), own) + 2 for axis in (0, 1))
    lens.type = "ORTHO"
    with pytest.raises(RuntimeError, match="needs a perspective camera"):
        studio.preview()


def test_a_true_surface_reshapes_the_preview_and_then_the_photographs(place, addon):
    view, cache = studio.VIEWS[0], place.pantheon360.cache
    studio.keyed_camera([view])
    before = studio.preview()
    bpy.ops.pantheon360.add_true_surface()
    box = bpy.context.active_object
    box.location, box.scale = (0, 2.1, 1.2), (2, 0.8, 2.4)
    bpy.context.view_layer.update()
    assert box.hide_render and addon.cache.surface.is_stale(place, cache)
    changed = np.abs(studio.preview() - before).max(-1) > 60
    assert changed[:, 140:220].sum() > 30 and not changed[:, 260:].any()

    kinds = ("objects", "collections", "meshes", "materials", "images", "worlds", "lights", "lightprobes")
    counts = [len(getattr(bpy.data, kind)) for kind in kinds]
    bpy.ops.pantheon360.show_photos()
    (surface,) = parts(addon, "SURFACE")
    assert surface.ray_cast((0, 0, 1.2), (0, 1, 0))[1].y == pytest.approx(1.7, abs=0.05)
    assert not addon.cache.surface.is_stale(place, cache) and bpy.context.selected_objects == [box]
    assert [len(getattr(bpy.data, kind)) for kind in kinds] == counts


def test_a_second_cache_takes_over_the_shot_and_the_first_stops_rendering(room, place, addon):
    settings, first = place.pantheon360, place.pantheon360.cache
    first.location.x = 3
    settings.path = addon.camera.rig.new_curve(first, "Path", np.array([[0, -1, 1], [1, 1, 2]]), closed=False)
    before, (surface,) = studio.poses(place, [1, 3]), parts(addon, "SURFACE")
    settings.display = "POINTS"
    bpy.ops.pantheon360.import_cache(filepath=str(room.cache / "transforms.json"))
    settings.display = "SURFACE"
    assert settings.path.parent == settings.cache != first
    assert first.hide_render and surface.hide_render and not settings.cache.hide_render
    assert np.allclose(studio.poses(place, [1, 3]), before, atol=1e-5)
    settings.cache = first
    assert settings.path.parent == first and not surface.hide_render


@pytest.mark.parametrize("overcast", [False, True])
def test_the_sun_is_where_the_turned_world_shows_it(scene, addon, tmp_path, overcast):
    pixels = np.full((128, 256, 4), 0.5, np.float32)
    pixels[90:95, 40:46] = 1
    if overcast:
        pixels[100:110] = 1
    sky = addon.common.images.new_image("Sky", pixels)
    sky.pack()
    found = addon.cache.lighting.find_sun(sky)
    assert (found is None) == overcast
    if found:
        towards, angle = found
        assert angle < 0.01
        surface = studio.add("Surface", matrix=Euler((0.3, -0.2, 1)).to_matrix().to_4x4())
        scene.world = addon.cache.lighting.new_world("World", sky, surface)
        picture = studio.photograph(studio.pose(0, 0, 0), tmp_path / "sky.png", 1)
        assert picture[studio.pixel_of(surface.matrix_world @ towards, studio.pose(0, 0, 0))].min() > 240


def test_a_stereo_dissolve_with_an_object_resumes_in_the_middle_of_cycles(place, addon, advance_until, tmp_path):
    settings, place.cycles.samples, place.cycles.use_denoising = place.pantheon360, 2, False
    settings.view, settings.width, settings.with_objects = "stereo", 128, True
    camera = studio.keyed_camera(studio.VIEWS[:1] * 2).pantheon360
    camera.dissolve_to, camera.dissolve = studio.add("Second", matrix=studio.VIEWS[1]), 0.5
    bpy.ops.mesh.primitive_uv_sphere_add(radius=0.4, location=(0.5, 1, 1.5))
    bpy.context.object.data.materials.append(studio.glowing((255, 20, 255)))
    bpy.ops.pantheon360.generate(in_background=True)
    advance_until(lambda: addon.engine.status.status.latest_frame)
    bpy.ops.pantheon360.cancel()
    bpy.data.objects.remove(bpy.context.object)
    bpy.ops.pantheon360.resume_take()
    frames = np.array(studio.frames(tmp_path / "takes" / "take_001"))
    assert frames.shape == (2, 128, 128, 3)
    # In each frame and eye, half of the ball is ahead, before the green wall, and half a quarter turn to the right.
    assert (frames[:, [32, 96], 64, 0] > 120).all() and (frames[:, [32, 96], 96, 2] > 140).all()
    assert (frames[:, [32, 96], 64, 0] < 245).all()
