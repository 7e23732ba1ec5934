"""A room with a letter on each wall, photographed by Cycles, and small helpers for the add-on's tests."""

import json
import shlex
import subprocess
import sys
import time
from math import pi

import numpy as np
import pytest
from PIL import Image

bpy = pytest.importorskip("bpy")

from mathutils import Euler, Matrix, Vector  # noqa: E402

WIDTH = 384
LOW, HIGH = np.array([-2.0, -2.5, 0.0]), np.array([2.0, 2.5, 2.7])
# Letter, inward normal and sRGB colour. No letter is its own mirror image.
WALLS = [
    ("F", (0, -1, 0), (30, 200, 60)),
    ("G", (0, 1, 0), (128, 128, 128)),
    ("R", (-1, 0, 0), (210, 120, 70)),
    ("L", (1, 0, 0), (70, 110, 220)),
    ("P", (0, 0, -1), (230, 220, 160)),
    ("J", (0, 0, 1), (150, 90, 170)),
]


def pose(x, y, z=1.5, yaw=0.0, pitch=0.0, roll=0.0):
    """Looks along +Y, turned `yaw` degrees left."""
    turn = Euler((pi / 2 + np.radians(pitch), np.radians(roll), np.radians(yaw)))
    return Matrix.LocRotScale(Vector((x, y, z)), turn, None)


PHOTOS = [pose(-0.5, -0.8, yaw=20), pose(0.5, 0.8, yaw=20)]
# One metre right of the first photo; then turned a quarter; then tipped over.
VIEWS = [pose(0.5, -0.8), pose(0.5, -0.8, yaw=90), pose(0, 0, 1.1, yaw=200, pitch=35, roll=-20)]


def preferences():
    return bpy.context.preferences.addons["bl_ext.user_default.pantheon360"].preferences


def new_scene(folder):
    bpy.ops.wm.read_homefile(use_empty=True)
    scene = bpy.context.scene
    scene.frame_end = 3
    settings = scene.pantheon360
    settings.output, settings.caches, settings.width = str(folder / "takes"), str(folder / "caches"), WIDTH
    settings.generator, settings.display = "reproject", "POINTS"  # most tests need no surface
    return scene


def add(name, data=None, matrix=None):
    item = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(item)
    item.matrix_world = matrix or Matrix()
    return item


def keyed_camera(poses, first_frame=1):
    """An artist's own camera, with one pose on each frame."""
    scene = bpy.context.scene
    scene.camera = add("Hero", bpy.data.cameras.new("Hero"))
    scene.frame_start, scene.frame_end = first_frame, first_frame + len(poses) - 1
    for frame, matrix in enumerate(poses, first_frame):
        scene.camera.matrix_basis = matrix
        for name in ("location", "rotation_euler"):
            scene.camera.keyframe_insert(name, frame=frame)
    return scene.camera


def poses(scene, frames):
    """Those of the scene's camera, as the engine is told them."""
    return sys.modules["bl_ext.user_default.pantheon360.camera.sampling"].sample_camera(scene, frames)[0].poses


def glowing(colour):
    material = bpy.data.materials.new("glow")
    if not material.node_tree:
        material.use_nodes = True
    nodes = material.node_tree.nodes
    emission = nodes.new("ShaderNodeEmission")
    emission.inputs[0].default_value = [*(((value / 255 + 0.055) / 1.055) ** 2.4 for value in colour), 1]
    material.node_tree.links.new(emission.outputs[0], nodes["Material Output"].inputs[0])
    return material


def read(path):
    return np.asarray(Image.open(path).convert("RGB"))


def preview():
    """The picture of Preview Frame, as bytes [H, W, 3]."""
    bpy.ops.pantheon360.preview_frame()
    image = bpy.data.images["360 Preview"]
    return (np.array(image.pixels).reshape(-1, image.size[0], 4)[::-1, :, :3] * 255).round()


def frames(folder):
    return [read(path) for path in sorted(folder.glob("*.png"))]


def psnr(made, truth):
    return 10 * np.log10(255**2 / max(1e-9, np.mean((made.astype(float) - truth) ** 2)))


def launcher(path, *command):
    """A program at `path` that runs `command` with its own arguments."""
    words = [str(word) for word in command]
    if sys.platform == "win32":
        path = path.with_suffix(".cmd")
        path.write_text(f"@{subprocess.list2cmdline(words)} %*\n")
    else:
        path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        path.chmod(0o755)
    return path


def render(path, samples=1):
    """As F12 does with Cycles."""
    scene = bpy.context.scene
    scene.render.engine, scene.render.filepath, scene.render.dither_intensity = "CYCLES", str(path), 0
    scene.cycles.samples, scene.cycles.use_denoising = samples, False
    bpy.ops.render.render(write_still=True)
    return read(path)


def photograph(matrix, path, samples=8):
    """The scene through Cycles' own equirectangular camera."""
    scene = bpy.context.scene
    scene.camera = add("Photographer", bpy.data.cameras.new("Photographer"), matrix)
    scene.camera.data.type, scene.camera.data.panorama_type = "PANO", "EQUIRECTANGULAR"
    scene.render.resolution_x, scene.render.resolution_y, scene.cycles.max_bounces = WIDTH, WIDTH // 2, 0
    scene.view_settings.view_transform = "Standard"
    return render(path, samples)


def pixel_of(point, matrix):
    """(row, column) at which a camera sees `point`."""
    x, y, z = matrix.inverted() @ Vector(point)
    return int((0.5 - np.arctan2(y, np.hypot(x, z)) / pi) * WIDTH / 2), int((np.arctan2(x, -z) / 2 / pi + 0.5) * WIDTH)


def wall_distances(matrix):
    """Metres [H, W] from a camera to the walls."""
    steps = (np.arange(WIDTH) + 0.5) / WIDTH * 2 * pi
    lon, lat = np.meshgrid(steps - pi, pi / 2 - steps[: WIDTH // 2])
    matrix = np.array(matrix)
    rays = np.stack([np.cos(lat) * np.sin(lon), np.sin(lat), -np.cos(lat) * np.cos(lon)], -1) @ matrix[:3, :3].T
    return np.maximum((LOW - matrix[:3, 3]) / rays, (HIGH - matrix[:3, 3]) / rays).min(-1).astype(np.float32)


class Room:
    """4 x 5 x 2.7 m. `photos` and `views` are Cycles' pictures at PHOTOS and VIEWS; `cache` is made from the first."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        scene = new_scene(folder)
        for letter, normal, colour in WALLS:
            centre = (LOW + HIGH) / 2 - np.array(normal) * (HIGH - LOW) / 2
            facing = Matrix.LocRotScale(Vector(centre), Vector(normal).to_track_quat("Z", "Y"), None)
            bpy.ops.mesh.primitive_plane_add(size=6)
            bpy.context.object.matrix_world = facing
            bpy.context.object.data.materials.append(glowing(colour))
            text = bpy.data.curves.new(letter, "FONT")
            text.body, text.size, text.align_x, text.align_y = letter, 2.5, "CENTER", "CENTER"
            text.materials.append(glowing((20, 20, 20)))
            add(letter, text, facing @ Matrix.Translation((0, 0, 0.001)))
        self.photos = [photograph(matrix, folder / f"photo {index}.png") for index, matrix in enumerate(PHOTOS)]
        self.views = [photograph(matrix, folder / "view.png") for matrix in VIEWS]
        entries = []
        for index, matrix in enumerate(PHOTOS):
            np.save(folder / f"{index}.npy", wall_distances(matrix))
            files = {"file_path": f"photo {index}.png", "depth_file_path": f"{index}.npy"}
            entries.append({**files, "transform_matrix": np.array(matrix).tolist()})
        self.inputs = folder / "transforms.json"
        self.inputs.write_text(json.dumps({"camera_model": "EQUIRECTANGULAR", "frames": entries}))
        bpy.ops.pantheon360.pick_inputs(filepath=str(self.inputs))
        bpy.ops.pantheon360.build_cache()
        self.cache = next((folder / "caches").iterdir())
        assert scene.pantheon360.cache


def is_spherical(video_frame):
    return "SPHERICAL" in [kind.name for kind in video_frame.side_data.keys()]  # noqa: SIM118


def run_python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def script_with_addon(addon_zip, user_folder):
    """The first lines of a script that runs in a Blender of its own."""
    return (
        f"import os; os.environ['BLENDER_USER_RESOURCES'] = {str(user_folder)!r}\nimport bpy\n"
        f"bpy.ops.extensions.package_install_files(filepath={str(addon_zip)!r}, repo='user_default')\n"
    )


def result(job):
    """What a job returns."""
    try:
        while True:
            next(job)
            time.sleep(0.01)
    except StopIteration as end:
        return end.value
