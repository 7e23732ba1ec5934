"""The script that Blender runs for `dataset --scenes`. The engine starts it, and never imports it.

Each line of standard input is a layout to render. Frames go into its folder as EXRs of colour and distance.
"""

import json
import os
import sys
from typing import Any

import bpy
from mathutils import Matrix, Vector

ANSWER = "pantheon360-answer "  # as in workers.py


def make_meshes() -> dict[str, Any]:
    """Each fills the cube from -1 to 1."""
    add, meshes = bpy.ops.mesh, {}
    makers: dict[str, Any] = {
        "box": add.primitive_cube_add,
        "ball": add.primitive_uv_sphere_add,
        "cylinder": add.primitive_cylinder_add,
        "cone": add.primitive_cone_add,
    }
    for form, make in makers.items():
        make()
        made: Any = bpy.context.object
        meshes[form] = made.data
        made.data.materials.append(None)
    return meshes


def node(tree: Any, kind: str, inputs: dict[str | int, Any]) -> Any:
    """A new shader node, whose `inputs` are values or other nodes' outputs."""
    made = tree.nodes.new(f"ShaderNode{kind}")
    for name, value in inputs.items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, made.inputs[name])
        else:
            made.inputs[name].default_value = value
    return made


def mixed(tree: Any, share: Any, *colours: Any) -> Any:
    first, second = ((*each, 1) if isinstance(each, list) else each for each in colours)
    return node(tree, "MixRGB", {0: share, 1: first, 2: second}).outputs[0]


def cleared_tree(owner: Any) -> Any:
    if owner.node_tree is None:
        owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree


def make_material(surface: dict[str, Any], ambient: float) -> Any:
    material: Any = bpy.data.materials.new("Surface")
    tree, pattern = cleared_tree(material), surface["pattern"]
    # Off the round numbers, at which a checker's cells would meet in the plane of a floor.
    place = node(tree, "Mapping", {0: node(tree, "NewGeometry", {}).outputs["Position"], 1: (0.137, 0.251, 0.073)})
    scale = {"Wave": 0.3, "Brick": 0.5}.get(pattern, 1) / surface["period"]
    texture = node(tree, f"Tex{pattern}", {"Vector": place.outputs[0], "Scale": scale})
    colour = mixed(tree, texture.outputs[0], *surface["colours"])
    lit, unlit = node(tree, "BsdfDiffuse", {0: colour}), node(tree, "Emission", {0: colour, 1: ambient})
    node(tree, "OutputMaterial", {0: node(tree, "AddShader", {0: lit.outputs[0], 1: unlit.outputs[0]}).outputs[0]})
    material.cycles.emission_sampling = "NONE"
    return material


def paint_sky(world: Any, layout: dict[str, Any]) -> None:
    tree, (horizon, zenith, clouds) = cleared_tree(world), layout["sky"]
    direction = node(tree, "TexCoord", {}).outputs["Generated"]
    clear = mixed(tree, node(tree, "SeparateXYZ", {0: direction}).outputs["Z"], horizon, zenith)
    shifted = node(tree, "Mapping", {0: direction, 1: [100 * each for each in horizon], 3: (1, 1, 3)})
    noise = node(tree, "TexNoise", {"Vector": shifted.outputs[0], "Scale": 2, "Detail": 5})
    edge = 0.7 - 0.3 * layout["cloudiness"]
    cover = node(tree, "MapRange", {0: noise.outputs[0], 1: edge, 2: edge + 0.2})
    sky = node(tree, "Background", {0: mixed(tree, cover.outputs[0], clear, clouds)})
    node(tree, "OutputWorld", {0: sky.outputs[0]})


def set_up(scene: Any) -> None:
    render, cycles = scene.render, scene.cycles
    render.engine, render.use_persistent_data, render.resolution_percentage = "CYCLES", True, 100
    render.use_compositing = render.use_sequencer = cycles.use_denoising = cycles.use_adaptive_sampling = False
    cycles.max_bounces, cycles.use_light_tree = 0, False
    scene.view_layers[0].use_pass_z = True
    if hasattr(render.image_settings, "media_type"):
        render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    render.image_settings.file_format, render.image_settings.color_depth = "OPEN_EXR_MULTILAYER", "32"
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.cycles.sampling_method, scene.world.cycles_visibility.diffuse = "NONE", False


def build(scene: Any, layout: dict[str, Any], meshes: dict[str, Any]) -> None:
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.materials, *bpy.data.lights, *bpy.data.cameras])

    def place(data: Any) -> Any:
        made = bpy.data.objects.new(data.name, data)
        scene.collection.objects.link(made)
        return made

    for solid in layout["solids"]:
        made = place(meshes[solid["form"]])
        made.location, made.scale, made.rotation_euler.z = solid["centre"], solid["half_size"], solid["turn"]
        made.material_slots[0].link = "OBJECT"
        made.material_slots[0].material = make_material(solid["surface"], layout["ambient"])
        made.visible_diffuse = False  # or its ambient glow would light its neighbours, with noise
    light = layout["light"]
    lamp = place(bpy.data.lights.new("Light", light["kind"]))
    lamp.data.color, lamp.data.energy, lamp.location = light["colour"], light["power"], light["position"]
    lamp.rotation_euler = Vector(light["position"]).to_track_quat("Z", "Y").to_euler()
    paint_sky(scene.world, layout)
    lens = bpy.data.cameras.new("Camera")
    lens.type, lens.panorama_type = "PANO", "EQUIRECTANGULAR"
    scene.camera = place(lens)


def main() -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene: Any = bpy.context.scene
    meshes = make_meshes()
    set_up(scene)
    for line in sys.stdin:
        task = json.loads(line)
        build(scene, task["layout"], meshes)
        scene.render.resolution_x, scene.render.resolution_y = task["width"], task["width"] // 2
        scene.cycles.samples = task["samples"]
        for pose, file in zip(task["layout"]["poses"], task["files"], strict=True):
            scene.camera.matrix_world = Matrix(pose)
            bpy.ops.render.render()
            # Unlike the scene's output path, this one takes a # or a brace as it is.
            bpy.data.images["Render Result"].save_render(file, scene=scene)
        print(f"\n{ANSWER}{{}}", flush=True)


if __name__ == "__main__":
    main()
    os._exit(0)  # the bpy wheel may crash while shutting down
