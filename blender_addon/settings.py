"""Everything that the .blend stores. Scripts reach it as `scene.pantheon360` and `object.pantheon360`."""

from functools import partial
from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)

from .cache import cache_object, edits, photos
from .camera import rig

# Since 4.5 Blender warns about a // path in a property that does not declare it.
_RELATIVE: Any = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()
# Blender lets any property take keyframes. These refuse them, for settings that are read once for the whole shot.
BoolSetting, EnumSetting, FloatSetting, IntSetting = (
    partial(kind, options=set()) for kind in (BoolProperty, EnumProperty, FloatProperty, IntProperty)
)
# A .blend stores an enum as its place in the list, so new items go at the end.
PRESETS = [
    ("auto", "Automatic", "Through the photos, or a loop around a single one"),
    ("through", "Through the Photos", "From the first photo to the last"),
    ("loop", "Loop", "A closed circle"),
    ("forward", "Forward", "A straight move"),
    ("s-curve", "S-Curve", "A forward move that sways to both sides"),
    ("figure-eight", "Figure Eight", "A closed figure of eight"),
    ("rise", "Rise", "Straight up"),
    ("tour", "Guided Tour", "A finished walk through every room. It sets the frame range to the time that it needs"),
]
VIEWS = [
    ("sphere", "360°", "The whole sphere, for YouTube, the web and headsets"),
    ("flat", "Flat", "An ordinary video, with the scene camera's lens and the scene's resolution"),
    ("stereo", "360° Stereo", "The whole sphere in 3D, for headsets"),
    ("vr180", "VR180", "The half in front in 3D, for headsets"),
]
VIDEO_QUALITIES = [("low", "Low", "A small file"), ("standard", "Standard", ""), ("high", "High", "For editing")]
CHECKPOINT_KINDS = [
    ("auto", "Automatic", "As the checkpoint's pantheon360.json says"),
    ("single", "Single", "Trained on one photo"),
    ("dual", "Dual", "Trained between two photos"),
    ("argus", "Argus", ""),
    ("svd", "Stable Video Diffusion", ""),
]
ROLES = ("NONE", "MARKER", "SURFACE", "SUN", "BEADS", "EEVEE", "FIRST_LOOK")
GENERATORS = [
    ("auto", "Automatic", "Reproject, or diffusion if a model trained for this job is installed and can run"),
    ("reproject", "Reproject", "Every pixel from the photos. Needs no download or GPU"),
    ("scaffold", "Scaffold Only", "The bare geometry, black where nothing is known"),
    ("diffusion", "Diffusion", "Invents what no photo saw, and keeps it in the cache. See Neural Models"),
]


def _update_display(settings: Any, _context: bpy.types.Context) -> None:
    if cache_object.is_cache(settings.id_data):
        cache_object.update_display(settings.id_data)


def _follow_path(settings: Any, _context: bpy.types.Context) -> None:
    rig.follow_path(settings.id_data)


def _aim_camera(settings: Any, _context: bpy.types.Context) -> None:
    rig.aim_camera(settings.id_data)


def _set_closed(settings: Any, closed: bool) -> None:
    if settings.path and settings.path.data.splines:
        settings.path.data.splines[0].use_cyclic_u = closed
        rig.follow_path(settings.id_data)


def _set_with_objects(settings: Any, wanted: bool) -> None:
    settings.scaffold = "CYCLES" if wanted else "ENGINE"


class PhotoEntry(bpy.types.PropertyGroup):
    """A row of a cache's list of photos. Its `name` is the photo's."""

    use: BoolSetting(name="Use", description="Untick to leave this photo out, then press Apply Changes", default=True)
    is_in_cache: BoolSetting()
    file: StringProperty()  # of a photo in the cache, from the cache's folder
    path: StringProperty()  # of a photo that is yet to be added
    group: IntSetting()
    strength: FloatSetting(default=-1)  # of its strongest link, from 0 to 1; negative without one
    marker: PointerProperty(type=bpy.types.Object)
    painting: PointerProperty(type=bpy.types.Image)


class ObjectSettings(bpy.types.PropertyGroup):
    # Of any object.
    role: EnumSetting(items=[(role, role.title(), "") for role in ROLES])
    is_true_surface: BoolSetting(
        name="True Surface",
        description="The place really has this mesh's shape here. The photos are drawn on it, and it does not render",
        update=lambda settings, _: edits.show_as_true_surface(settings.id_data),
    )

    # Of a cache.
    photos: CollectionProperty(type=PhotoEntry)
    active_photo: IntSetting(name="Photo", update=lambda settings, _: photos.select_marker(settings.id_data))
    world: PointerProperty(type=bpy.types.World)
    surface_stamp: StringProperty()  # `edits.stamp` when the surface was made
    folder: StringProperty(name="Folder", description="The cache's files", subtype="DIR_PATH", options=_RELATIVE)
    photo_width: IntProperty(options={"HIDDEN"})
    budget: IntSetting(
        name="Points",
        description="How many points the viewport shows. The video is not affected",
        default=300_000,
        min=1000,
        max=cache_object.MAX_POINTS,
        update=_update_display,
    )
    confidence: FloatSetting(
        name="Confidence",
        description="Hide points whose distance is less certain than this. The video is not affected",
        subtype="FACTOR",
        min=0,
        max=1,
        update=_update_display,
    )
    point_size: FloatSetting(
        name="Size",
        description="Size of the points in the viewport",
        default=0.9,
        min=0.05,
        soft_max=3,
        step=5,
        update=_update_display,
    )
    use_cutaway: BoolSetting(
        name="Cut Away", description="Hide the ceiling in the viewport. The video keeps it", update=_update_display
    )
    cutaway_height: FloatSetting(
        name="Height", description="Points above this are hidden", subtype="DISTANCE", update=_update_display
    )

    # Of a camera.
    follows_view: BoolSetting()  # the add-on made it
    dissolve_to: PointerProperty(
        name="Dissolve To", description="An object from which a second picture is taken", type=bpy.types.Object
    )
    dissolve: FloatProperty(
        name="Dissolve", description="How much of that second picture shows", subtype="FACTOR", min=0, max=1
    )
    level_horizon: BoolProperty(name="Level Horizon", description="Keep this camera's pitch and roll out of the video")
    keyed_span: IntVectorProperty(size=2, options={"HIDDEN"})  # where `rig.follow_path` put its two keys


class InputFile(bpy.types.PropertyGroup):
    path: StringProperty()


class SceneSettings(bpy.types.PropertyGroup):
    inputs: CollectionProperty(type=InputFile)
    camera_height: FloatSetting(
        name="Camera Height",
        description="How far the lens was above the floor. It gives the cache its size",
        subtype="DISTANCE",
        default=1.6,
        min=0.01,
    )
    reconstructor: EnumSetting(
        name="Method",
        description="How distances are found",
        items=[
            ("auto", "Automatic", "The best method that is installed and fits the photos"),
            ("stereo", "Stereo", "Compare two or more photos. Needs no download"),
            ("layout", "Layout", "Floor, walls and sky from one photo. Needs no download"),
            ("monocular", "Monocular", "Depth from one photo by Depth Anything. See Neural Models"),
            ("pi3", "Pi3 (non-commercial)", "The paper's reconstructor, under CC BY-NC 4.0. See Neural Models"),
        ],
    )
    projection: EnumSetting(
        name="Projection",
        description="What the photos are, where the files cannot tell",
        items=[
            ("auto", "Automatic", "Refuse pictures that do not look equirectangular"),
            ("sphere", "Full Sphere", "Equirectangular, whatever it looks like"),
            ("top-bottom", "Top-Bottom Stereo", "One eye above the other"),
        ],
    )
    ply_up: EnumSetting(
        name="PLY Up",
        description="The upward axis of a PLY point cloud",
        items=[
            ("auto", "Automatic", "Z for Blender's files, otherwise -Y"),
            ("-y", "-Y", "As Pi3, VGGT and COLMAP write it"),
            ("y", "Y", ""),
            ("z", "Z", ""),
        ],
    )
    known_distance: FloatSetting(
        name="Distance", description="Between the two selected points", subtype="DISTANCE", default=1, min=0.001
    )
    caches: StringProperty(
        name="Caches", description="Where new caches go", subtype="DIR_PATH", default="//360_caches", options=_RELATIVE
    )
    cache: PointerProperty(
        name="Cache",
        description="The 3D Cache that the video shows",
        type=bpy.types.Object,
        poll=lambda _, candidate: cache_object.is_cache(candidate),
        update=lambda settings, _: cache_object.choose_cache(settings.id_data),
    )
    display: EnumSetting(
        name="Show",
        description="How the place shows in the viewport and in Blender's own renders",
        items=[
            ("SURFACE", "Photographs", "The photos on the place's surface, under its sky"),
            ("POINTS", "Points", "The measured points, which you can select and delete"),
        ],
        update=lambda settings, _: cache_object.show_chosen(settings.id_data),
    )

    preset: EnumSetting(
        name="Shape",
        description="The shape of the next camera path",
        items=PRESETS,
    )
    path: PointerProperty(
        name="Curve",
        description="The curve that the 360° camera follows. Any curve will do",
        type=bpy.types.Object,
        poll=lambda _, candidate: candidate.type == "CURVE",
        update=_follow_path,
    )
    closed: BoolSetting(
        name="Closed Loop",
        description="Come back to the start, so that the video loops",
        get=lambda settings: rig.is_closed(settings.path),
        set=_set_closed,
    )
    ease: BoolSetting(name="Ease In and Out", description="Start and stop gently", default=True, update=_follow_path)
    facing: EnumSetting(
        name="Facing",
        description="What stays in the middle of the picture",
        items=[
            ("FIXED", "Fixed", "One direction throughout: the most comfortable in a headset"),
            ("PATH", "Along the Path", "The way ahead"),
            ("TARGET", "Target", "An object"),
        ],
        update=_aim_camera,
    )
    heading: FloatProperty(name="Heading", description="The direction to face", subtype="ANGLE", update=_aim_camera)
    target: PointerProperty(name="Target", description="The object to face", type=bpy.types.Object, update=_aim_camera)

    output: StringProperty(
        name="Output",
        description="The folder that gets a new take for each run",
        subtype="DIR_PATH",
        default="//360_takes",
        options=_RELATIVE,
    )
    view: EnumSetting(
        name="View",
        description="The kind of video",
        items=VIEWS,
        update=lambda settings, _: rig.match_view(settings.id_data),
    )
    audio: StringProperty(
        name="Music", description="Cut or looped to length, and faded out", subtype="FILE_PATH", options=_RELATIVE
    )
    logo: StringProperty(
        name="Logo",
        description="Underfoot in a sphere, in a corner of a flat video",
        subtype="FILE_PATH",
        options=_RELATIVE,
    )
    video_quality: EnumSetting(
        name="MP4 Quality", description="How hard the MP4 is compressed", items=VIDEO_QUALITIES, default="standard"
    )
    width: IntSetting(
        name="Width",
        description="Of a 360° or VR180 video. 0 is the photos' width, up to 4096",
        subtype="PIXEL",
        min=0,
        max=16384,
    )
    quality: EnumSetting(
        name="Quality",
        items=[
            ("DRAFT", "Draft", "At most 1024 pixels wide, to judge the move"),
            ("FINAL", "Final", "At the full width"),
        ],
        default="FINAL",
    )
    generator: EnumSetting(
        name="Generator",
        description="What makes the frames",
        items=GENERATORS,
    )
    scaffold: EnumSetting(
        name="Scaffold",
        description="What renders the geometry",
        items=[
            ("ENGINE", "Engine", "The cache alone. Fast"),
            ("CYCLES", "Cycles", "The scene's 3D objects enter the shot, hidden behind what is nearer in the photos"),
        ],
    )
    with_objects: BoolSetting(
        name="Include My Objects",
        description="Cycles renders the scene's objects into the video, lit by the photos and with their shadows",
        get=lambda settings: settings.scaffold == "CYCLES",
        set=_set_with_objects,
    )
    checkpoint_kind: EnumSetting(name="Kind", description="What the checkpoint was trained as", items=CHECKPOINT_KINDS)
    guidance: FloatSetting(
        name="Guidance", description="How closely diffusion follows the photos. 0 is the model's own", min=0, max=30
    )
    every_frame: BoolSetting(
        name="Every Frame", description="Diffuse each whole frame, as the paper does, and not only what no photo saw"
    )
    checkpoint: StringProperty(
        name="Checkpoint",
        description="A folder with a trained diffusion model. Empty is Stable Video Diffusion as downloaded",
        subtype="DIR_PATH",
        options=_RELATIVE,
    )
    sampling: EnumSetting(
        name="Sampling",
        description="How much of diffusion's work may be approximated",
        items=[
            ("exact", "Exact", "No approximation"),
            ("default", "Default", "About half the work of Exact"),
            ("draft", "Draft", "About a third of the work of Exact, and less true to it"),
        ],
        default="default",
    )
    seed: IntSetting(name="Seed", description="Another seed invents other things where no photo saw", min=0)

    shot: PointerProperty(description="In a playback scene, the scene whose takes it shows", type=bpy.types.Scene)
    last_video: StringProperty(description="In a playback scene, the newest take's MP4")


_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (PhotoEntry, ObjectSettings, InputFile, SceneSettings)
)
_OWNERS: dict[Any, type] = {bpy.types.Object: ObjectSettings, bpy.types.Scene: SceneSettings}


def register() -> None:
    _register_classes()
    for owner, group in _OWNERS.items():
        owner.pantheon360 = PointerProperty(type=group)


def unregister() -> None:
    for owner in _OWNERS:
        del owner.pantheon360
    _unregister_classes()
