"""Score Blender's own render of a place that the add-on has imported, and time a change of frame in it.

    python -m benchmarks.quality street:1 --keep work
    python -m benchmarks.blender_place work/street-1

Each scene holds cache/, and for a score also inputs/ and truth/. The renders are written beside those. It needs `bpy`.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path
from statistics import mean

from .mesh_views import WIDTH
from .timing.workers.blender import start

SAMPLES = 2


def measure_in_blender(scene_folder: Path, poses: list[list[list[float]]], scratch: str) -> tuple[int, float]:
    """Write own-0.png, ... by Cycles. Returns the place's triangles, and the processor seconds to change frame."""
    bpy = start(scratch)
    from mathutils import Matrix

    scene = bpy.context.scene
    scene.pantheon360.display = "SURFACE"
    bpy.ops.pantheon360.import_cache(filepath=str(scene_folder / "cache" / "transforms.json"))
    bpy.ops.pantheon360.add_camera_path()
    frames, began = range(scene.frame_start, scene.frame_end + 1), time.process_time()
    for frame in frames:
        scene.frame_set(frame)
    seconds = (time.process_time() - began) / len(frames)

    scene.camera = bpy.data.objects.new("Camera", scene.camera.data)
    scene.collection.objects.link(scene.camera)
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", SAMPLES, False
    scene.render.resolution_x, scene.render.resolution_y, scene.render.use_persistent_data = WIDTH, WIDTH // 2, True
    for number, pose in enumerate(poses):
        scene.camera.matrix_world, scene.render.filepath = Matrix(pose), str(scene_folder / f"own-{number}.png")
        bpy.ops.render.render(write_still=True)
    return sum(len(item.data.polygons) for item in scene.objects if item.pantheon360.role == "SURFACE"), seconds


def main() -> None:
    # Imported here, so that Blender's process loads none of the engine's libraries.
    from pantheon360 import load_cache
    from pantheon360.media.images import read_colour

    from .quality import scores
    from .quality.trials import true_views

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="+", metavar="SCENE")
    for scene in map(Path.absolute, parser.parse_args().scenes):
        group = scores.largest_group(load_cache(scene / "cache"))
        views = true_views(scene, group) if (scene / "truth").is_dir() else {}
        with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as blender:
            poses = [pose.tolist() for pose in views.values()]
            triangles, seconds = blender.apply(measure_in_blender, (scene, poses, scratch))
        psnrs = [
            scores.compare(read_colour(scene / f"own-{number}.png")[0], read_colour(scene / "truth" / name)[0])[0]
            for number, name in enumerate(views)
        ]
        score = f"; {mean(psnrs):.1f} dB, the worst view {min(psnrs):.1f}" if psnrs else ""
        print(f"{scene.name}: {triangles:,} triangles; {1000 * seconds:.2f} ms to change frame{score}")


if __name__ == "__main__":
    main()
