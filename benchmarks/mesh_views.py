"""Score the exported mesh, as Blender renders it, against a scene's true views.

    python -m benchmarks.quality home:1 --keep work
    python -m benchmarks.mesh_views work/home-1

Each scene holds inputs/, truth/ and cache/. The GLB and the renders are written beside those. It needs `bpy`.
"""

import argparse
import multiprocessing
from pathlib import Path

WIDTH = 1024


def render_in_blender(glb: Path, poses: list[list[list[float]]]) -> None:
    """Write mesh-0.png, ... beside `glb`: spheres by Cycles, with the Standard view transform."""
    import bpy
    from mathutils import Matrix

    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(glb))
    scene, lens = bpy.context.scene, bpy.data.cameras.new("Lens")
    lens.type, lens.panorama_type, lens.clip_start, lens.clip_end = "PANO", "EQUIRECTANGULAR", 0.01, 1e4
    scene.camera = bpy.data.objects.new("Camera", lens)
    scene.collection.objects.link(scene.camera)
    scene.render.engine, scene.view_settings.view_transform = "CYCLES", "Standard"
    scene.render.resolution_x, scene.render.resolution_y, scene.render.dither_intensity = WIDTH, WIDTH // 2, 0
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.max_bounces = 8, False, 0
    for number, pose in enumerate(poses):
        scene.camera.matrix_world, scene.render.filepath = Matrix(pose), str(glb.with_name(f"mesh-{number}.png"))
        bpy.ops.render.render(write_still=True)


def main() -> None:
    # Imported here, so that Blender's process loads none of the engine's libraries.
    from pantheon360 import export_cache, load_cache
    from pantheon360.media.images import read_colour

    from .quality import scores
    from .quality.trials import true_views

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="+", metavar="SCENE")
    for scene in parser.parse_args().scenes:
        glb, views = scene.absolute() / "mesh.glb", true_views(scene, scores.largest_group(load_cache(scene / "cache")))
        triangles = export_cache(scene / "cache", glb, overwrite=True).triangles
        with multiprocessing.get_context("spawn").Pool(1) as blender:
            blender.apply(render_in_blender, (glb, [pose.tolist() for pose in views.values()]))
        psnrs = [
            scores.compare(read_colour(scene / f"mesh-{number}.png")[0], read_colour(scene / "truth" / name)[0])[0]
            for number, name in enumerate(views)
        ]
        print(
            f"{scene.name}: {triangles:,} triangles; {sum(psnrs) / len(psnrs):.1f} dB, the worst view {min(psnrs):.1f}"
        )


if __name__ == "__main__":
    main()
