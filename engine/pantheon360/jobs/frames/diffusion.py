"""Choosing a generator, and running the diffusion one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pantheon360.cache.model import Cache
from pantheon360.choices import GENERATORS, CheckpointKind, Sampling
from pantheon360.diffusion.approximations import SHORTCUTS
from pantheon360.diffusion.checkpoint import Checkpoint, installed_trained, open_checkpoint
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.files import fingerprint
from pantheon360.jobs.frames import generators
from pantheon360.jobs.frames.edits import Edits
from pantheon360.jobs.frames.output import Output, Rendered, render
from pantheon360.media.camera import Camera
from pantheon360.media.fields import check_fields
from pantheon360.paths.camera_path import CameraPath
from pantheon360.render.frame import Frame

if TYPE_CHECKING:
    from pantheon360.diffusion.painter import Painter

MOST_STEPS = 1000
MOST_GUIDANCE = 30


@dataclass(frozen=True)
class Diffusion:
    """The diffusion generator's options."""

    checkpoint: Path | None = None  # None is the best in the models folder
    checkpoint_kind: CheckpointKind = "auto"
    seed: int = 0
    steps: int | None = None  # None is the checkpoint's own
    every_frame: bool = False  # the paper's mode
    scaffold: Path | None = None  # frames rendered elsewhere; implies `every_frame`
    sampling: Sampling = "default"  # how much may be approximated
    compile: bool = False  # with torch.compile
    guidance: float | None = None  # the scale of classifier-free guidance; None is the checkpoint's own

    def __post_init__(self) -> None:
        check_fields(self)
        if self.seed < 0:
            raise UserError(f"--seed is {self.seed}; it cannot be negative.")
        if self.steps is not None and not 2 <= self.steps <= MOST_STEPS:
            raise UserError(f"--steps is {self.steps}; it must lie between 2 and {MOST_STEPS}.")
        if self.guidance is not None and not 1 <= self.guidance <= MOST_GUIDANCE:
            raise UserError(f"--guidance is {self.guidance}; it must lie between 1 (none) and {MOST_GUIDANCE}.")

    @property
    def paints_frames(self) -> bool:
        return self.every_frame or self.scaffold is not None

    @property
    def asked_for(self) -> bool:
        return self.paints_frames or self.checkpoint is not None or self.checkpoint_kind != "auto"


DEFAULT_DIFFUSION: Diffusion = Diffusion()


def choose_painter(generator: str, options: Diffusion, output: Output, report: Reporter) -> "Painter | None":
    """The model to diffuse with, not yet loaded; None to reproject. Only `auto` falls back, and it says why."""
    if generator not in GENERATORS:
        raise UserError(f"There is no generator {generator!r}. Choose from {', '.join(GENERATORS)}.")
    if generator == "reproject" and options.asked_for:
        raise UserError(
            "--checkpoint, --checkpoint-kind, --every-frame and --scaffold are for the diffusion generator, "
            "not reproject."
        )
    if generator == "diffusion" or options.asked_for:
        return open_painter(options, report)
    if generator == "reproject" or output.draft or not installed_trained():
        return None
    try:
        painter = open_painter(options, report)
    except UserError as error:
        report.note(f"Not using diffusion. {error}")
        return None
    if painter.device.kind == "cpu":
        report.note("Not using diffusion, which takes hours without a GPU. `--generator diffusion` runs it anyway.")
        return None
    painter.optional = True
    return painter


def open_painter(options: Diffusion, report: Reporter) -> "Painter":
    checkpoint = open_checkpoint(options.checkpoint, options.checkpoint_kind)
    if options.steps:
        checkpoint = checkpoint.with_settings(steps=options.steps)
    if options.guidance:
        checkpoint = checkpoint.with_settings(guidance=(options.guidance, options.guidance))
    from pantheon360.diffusion.painter import Painter

    return Painter(checkpoint, options.seed, report, SHORTCUTS[options.sampling], options.compile)


def render_every_frame(
    painter: "Painter",
    scaffold: Path | None,
    cache: Cache,
    identity: str,
    path: CameraPath,
    output: Output,
    report: Reporter,
    edits: Edits,
) -> Rendered:
    """As `render`, with each frame's colour from the model."""
    from pantheon360.diffusion.every_frame import Shot, WindowStore, paint_path
    from pantheon360.diffusion.finishing import Finisher
    from pantheon360.diffusion.scaffolds import depth_file, scaffold_files

    files, fps = scaffold_files(scaffold, len(path)) if scaffold else [], output.rate_of(path)
    # A scaffold counts by its content, since it may be rendered anew for each try.
    model = painter.checkpoint, painter.seed, painter.shortcuts, _stamps(painter.checkpoint), fps
    identity = fingerprint(identity, *model, *files, *filter(None, map(depth_file, files)))
    place = output.path.absolute()
    store = WindowStore(place.with_name(f".{place.name}.windows"), fingerprint(identity, edits.identity(), path.poses))

    def diffusion(_: Cache, remaining: CameraPath, camera: Camera, retouch: generators.Retouch) -> Iterator[Frame]:
        shot = Shot(cache, path.poses, painter.settings, files)
        painted = paint_path(painter, shot, fps, store, report)
        finisher = Finisher(shot, painted)

        def finished(frame: Frame, index: int, second: bool) -> Frame:
            if not second:  # the model paints the first pose of a dissolve
                frame = finisher.finish(frame, len(path) - len(remaining) + index, remaining.camera_at(index, camera))
            return retouch(frame, index, second)

        yield from generators.reproject(cache, remaining, camera, finished)
        if len(remaining):
            next(painted, None)  # which reports the last window as done

    rendered = render(cache, identity, path, output, diffusion, report, edits, painter.settings.width)
    store.clear()
    return rendered


def _stamps(checkpoint: Checkpoint) -> list[int]:
    return [file.stat().st_mtime_ns for model in checkpoint.models for file in sorted(model.unet.iterdir())]
