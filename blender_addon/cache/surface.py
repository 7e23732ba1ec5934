"""The photographs on the place's surface: the engine's textured mesh, with its sky and sun, as children of a cache."""

from pathlib import Path
from typing import Any

import addon_utils
import bpy
import numpy as np
from mathutils import Matrix

from ..common import folders, viewport
from ..common.datablocks import remember, settings_of
from ..common.geometry import Array, transform_points
from ..engine.client import run_engine
from ..engine.jobs import Job
from ..engine.status import status
from . import cache_files, cache_object, edits, eevee, lighting

_IMPORTER = "io_scene_gltf2"
_OPEN_SKY = 1 / 8  # share of the sphere; less is a window, whose glare is no sun
_COLOUR_SAMPLES = 50_000


def export_mesh(scene: bpy.types.Scene, file: Path, *options: object) -> Job[dict[str, Any]]:
    """A .glb, or a floor plan if `file` is a .png, with the scene's edits and in the cache's own coordinates."""
    cache = cache_object.require_cache(scene)
    with folders.scratch() as scratch:
        edits.write(scene, cache, scratch)
        arguments = [cache_object.cache_folder(cache), "-o", file, *edits.arguments(scratch), *options]
        done = yield from run_engine("export", *arguments)
    status.result = f"Wrote {file.name}"
    return done


def is_stale(scene: bpy.types.Scene, cache: bpy.types.Object) -> bool:
    """Whether the cache has a surface that was made before the latest edits."""
    return bool(cache_object.parts(cache, "SURFACE")) and settings_of(cache).surface_stamp != edits.stamp(scene, cache)


def build_surface(scene: bpy.types.Scene) -> Job[None]:
    """Makes the surface of the scene's cache, or makes it again. A sun that is there already stays as it is."""
    cache = cache_object.require_cache(scene)
    find_scene, find_cache, stamp = remember(scene, "scenes"), remember(cache, "objects"), edits.stamp(scene, cache)
    with folders.scratch() as scratch:
        done = yield from export_mesh(scene, scratch / "place.glb", "--sky", scratch / "sky.jpg")
        scene, cache = find_scene(), find_cache()
        meshes = _import_meshes(scratch / "place.glb")
        sky = bpy.data.images.load(str(scratch / "sky.jpg"))
        sky.pack()
    sky.name, sky.filepath_raw = f"{cache.name} Sky", "//sky.jpg"
    settings = settings_of(cache)
    earlier, helpers = cache_object.parts(cache, "SURFACE"), eevee.helpers(cache)
    to_object = cache_object.engine_to_object(cache)
    imported = meshes[0][0].materials[0]
    atlas = next(node.image for node in imported.node_tree.nodes if node.type == "TEX_IMAGE")
    outdoors = done["sky_share"] > _OPEN_SKY  # where the world and the sun give the light
    sources = lighting.Sources() if outdoors else lighting.indoor_sources(_some_colours(cache))
    material = lighting.new_material(f"{cache.name} Photos", atlas, sources)
    for mesh, placement in meshes:
        mesh.materials[0] = material
        part = cache_object.add_child(cache, f"{cache.name} Surface", mesh, "SURFACE")
        part.matrix_parent_inverse = Matrix((to_object @ np.array(placement, float)).tolist())
        part.hide_select = True  # it would part from the cache if it were moved by itself
    bpy.data.materials.remove(imported)
    if not earlier and outdoors and (found := lighting.find_sun(sky)):
        lamp: Any = bpy.data.lights.new(f"{cache.name} Sun", "SUN")
        lamp.energy, (towards, lamp.angle) = lighting.SUN_STRENGTH, found
        sun = cache_object.add_child(cache, lamp.name, lamp, "SUN")
        sun.rotation_euler = (part.matrix_parent_inverse.to_3x3() @ towards).to_track_quat("Z", "Y").to_euler()

    old_world, settings.world = settings.world, lighting.new_world(f"{cache.name} Sky", sky, part)
    if not outdoors:  # rays aimed at the sky would nearly all end on the ceiling
        settings.world.cycles.sampling_method = "NONE"
    if old_world:
        old_world.user_remap(settings.world)
    _remove_with_own_data([*earlier, *helpers, *filter(None, [old_world])])
    eevee.add_shadow_lamps(cache, cache_object.parts(cache, "SURFACE"))
    poses = np.array([photo.pose for photo in cache_files.read_photos(cache_object.cache_folder(cache))])
    eevee.add_probes(cache, transform_points(to_object, poses[:, :3, 3]))
    settings.surface_stamp = stamp
    if not earlier and scene.view_settings.view_transform == "AgX":  # Blender's default, which dulls the photos
        scene.view_settings.view_transform = "Standard"
    cache_object.show_chosen(scene)
    viewport.use_scene_lighting()
    status.result = f"{cache.name} shows the photographs"


def _some_colours(cache: bpy.types.Object) -> Array:
    """sRGB bytes [N, 3] of an even sample of the cache's points."""
    points = cache_files.read_points(cache_object.cache_folder(cache))
    return cache_files.colours(points[:: 1 + len(points) // _COLOUR_SAMPLES])


def _import_meshes(file: Path) -> list[tuple[Any, Matrix]]:
    """The meshes of a GLB and their matrices. The importer's objects go, and the artist's selection stays."""
    if not addon_utils.check(_IMPORTER)[1]:
        addon_utils.enable(_IMPORTER)
    before = set(bpy.data.objects)
    with viewport.keeping_selection():
        bpy.ops.import_scene.gltf(filepath=str(file), merge_vertices=True)
        added = sorted(set(bpy.data.objects) - before, key=lambda item: item.name)
        meshes = [(item.data, item.matrix_world.copy()) for item in added if item.type == "MESH"]
        bpy.data.batch_remove(added)
    return meshes


def _remove_with_own_data(blocks: list[Any]) -> None:
    """Also the meshes, lights, materials and packed images that nothing else uses."""
    users = bpy.data.user_map(key_types={"MESH", "MATERIAL", "IMAGE", "LIGHT", "LIGHT_PROBE"})
    doomed = set(blocks)
    for _ in ("meshes", "materials", "images"):
        doomed |= {block for block, own in users.items() if own and own <= doomed}
    bpy.data.batch_remove(list(doomed))
