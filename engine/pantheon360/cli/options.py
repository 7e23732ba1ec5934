"""Arguments and options, each described once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pantheon360 import choices
from pantheon360.reconstruct.registry import RECONSTRUCTORS

Inputs = Annotated[
    list[Path], Argument(metavar="INPUT...", help="360° photos, a folder, a 360° video, a transforms.json or a PLY.")
]
Reconstructor = Annotated[str, Option(metavar="NAME", help=f"auto, or one of {', '.join(RECONSTRUCTORS)}.")]
CameraHeight = Annotated[
    float | None, Option(metavar="METRES", help="The lens's height above the floor; sets the scale.  [default: 1.6]")
]
Projection = Annotated[choices.Projection, Option(help="What the photos are, where the files cannot tell.")]
Horizon = Annotated[
    float | None, Option(metavar="SHARE", help="Where the horizon lies in a strip wider than 2:1: 0 is top, 1 bottom.")
]
PlyUp = Annotated[choices.PlyUp, Option(help="A PLY's upward axis. auto is -y, or z for our own and Blender's files.")]

CacheFolder = Annotated[Path, Argument(metavar="CACHE", help="A folder that `reconstruct` made.")]
CameraPath = Annotated[
    str | None,
    Option(
        metavar="FILE|PRESET",
        help=f"A transforms.json, or one of {', '.join(choices.PRESETS)}.  [default: through, or loop for one photo]",
    ),
]
Frames = Annotated[int | None, Option(metavar="N", help="[default: a file's own count, or a calm speed]")]
Facing = Annotated[
    choices.Facing | None, Option(help="Where the picture's centre points.  [default: fixed, or a file's own]")
]
Target = Annotated[tuple[float, float, float] | None, Option(metavar="X Y Z", help="The point to face, in metres.")]

Generator = Annotated[str, Option(metavar="NAME", help="auto, reproject or diffusion.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="DIR", help="Diffusion weights.  [default: the best in the models folder]")
]
CheckpointKind = Annotated[choices.CheckpointKind, Option(help="Which model to run, or what --checkpoint is.")]
Guidance = Annotated[
    float | None, Option(metavar="SCALE", help="Of diffusion; 1 is none.  [default: the checkpoint's]")
]
Seed = Annotated[int, Option(metavar="N", help="Of diffusion's noise.")]
Steps = Annotated[int | None, Option(metavar="N", help="Of denoising.  [default: the checkpoint's]")]
Sampling = Annotated[choices.Sampling, Option(help="How much of diffusion's work may be approximated, for speed.")]
Compile = Annotated[bool, Option("--compile", help="Run torch.compile on the diffusion model. It pays on long jobs.")]
EveryFrame = Annotated[bool, Option("--every-frame", help="Take every frame straight from the diffusion model.")]
Scaffold = Annotated[Path | None, Option(metavar="DIR", help="Diffuse every frame from these numbered PNGs.")]
View = Annotated[
    choices.ViewKind, Option(help="A 360° sphere, an ordinary flat video, 360° stereo, or the front half in stereo.")
]
StatedView = Annotated[choices.ViewKind | None, Option(help="What the frames show.  [default: their own, or sphere]")]
Width = Annotated[
    int | None,
    Option(
        metavar="N",
        help=f"Pixels.  [default: the photos', up to {choices.DEFAULT_WIDTH_LIMIT}; flat: Full HD]",
    ),
]
Height = Annotated[int | None, Option(metavar="N", help="Pixels.  [default: what suits the width; flat, 16:9]")]
Fov = Annotated[
    float | None,
    Option(
        metavar="DEGREES",
        help=f"Across a flat view.  [default: the path's, or {choices.DEFAULT_FOV:g} along the longer side]",
    ),
]
Fps = Annotated[
    float | None, Option(metavar="N", help=f"Frames per second.  [default: the input's, or {choices.DEFAULT_FPS:g}]")
]
Audio = Annotated[Path | None, Option(metavar="FILE", help="Music, cut or looped to the video's length and faded out.")]
Logo = Annotated[Path | None, Option(metavar="IMAGE", help="Shown under the camera, or in a flat view's corner.")]
Quality = Annotated[choices.Quality, Option(help="Of the video: low is small, and high is for editing.")]
Draft = Annotated[bool, Option("--draft", help=f"A quick look, at most {choices.DRAFT_WIDTH_LIMIT} pixels wide.")]
AlsoMp4 = Annotated[Path | None, Option(metavar="FILE", help="Encode this video as well as the folder of frames.")]
FirstNumber = Annotated[int, Option(metavar="N", help="The number of the first PNG.")]
Layers = Annotated[bool, Option("--layers", help="Also write masks/ and depth/.")]
Erase = Annotated[Path | None, Option(metavar="FILE.npz", help="Leave out the surfaces at these deleted points.")]
Proxy = Annotated[Path | None, Option(metavar="MESH.ply", help="Take these faces as the true surface.")]
Overlay = Annotated[Path | None, Option(metavar="DIR", help="Rendered 3D objects to composite by depth.")]
Check = Annotated[
    bool, Option("--check", help="Add each frame's unseen and likely wrong shares, and if it crosses a surface.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result. Other files are never replaced.")]

FramesOut = Annotated[Path, Option("--output", "-o", metavar="OUT", help="A .mp4 file, or else a folder for PNGs.")]
FirstLook = Annotated[Path | None, Option(metavar="DIR", help="Write a rough cache and plan.png here early on.")]
CacheOut = Annotated[Path, Option("--output", "-o", metavar="CACHE", help="The folder to make.")]
VideoOut = Annotated[Path, Option("--output", "-o", metavar="FILE.mp4", help="The video to write.")]
PathOut = Annotated[Path, Option("--output", "-o", metavar="FILE.json", help="The path file to write.")]


# Options that go together. `job` spreads a group out, and its fields are named as the Python interface's are.
@dataclass(frozen=True)
class Solving:
    reconstructor: Reconstructor = "auto"
    camera_height: CameraHeight = None
    projection: Projection = "auto"
    ply_up: PlyUp = "auto"
    horizon: Horizon = None


@dataclass(frozen=True)
class Move:
    path: CameraPath = None
    frames: Frames = None
    facing: Facing = None
    target: Target = None


@dataclass(frozen=True)
class Framing:
    view: View = "sphere"
    width: Width = None
    height: Height = None
    fov: Fov = None
    fps: Fps = None


@dataclass(frozen=True)
class Finishing:
    audio: Audio = None
    logo: Logo = None
    quality: Quality = "standard"


@dataclass(frozen=True)
class Painting:
    checkpoint: Checkpoint = None
    checkpoint_kind: CheckpointKind = "auto"
    seed: Seed = 0
    steps: Steps = None
    sampling: Sampling = "default"
    compile: Compile = False
    every_frame: EveryFrame = False
    guidance: Guidance = None
