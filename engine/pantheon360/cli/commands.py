"""The commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import pantheon360 as engine
from pantheon360.choices import DEFAULT_SMOOTHING
from pantheon360.cli import options
from pantheon360.cli.export import export
from pantheon360.cli.job import job
from pantheon360.cli.models import models
from pantheon360.cli.reporters import Display
from pantheon360.cli.training import dataset, evaluate, train
from pantheon360.cli.worker import wait_for_jobs

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"pantheon360 {engine.__version__}")
        raise typer.Exit


@app.callback()
def pantheon360(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Turn a few 360° photos into a 360° video along any camera path."""


@app.command()
@job
def video(
    report: Display,
    inputs: options.Inputs,
    output: options.FramesOut,
    solving: options.Solving,
    move: options.Move,
    framing: options.Framing,
    finishing: options.Finishing,
    painting: options.Painting,
    draft: options.Draft = False,
    generator: options.Generator = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Make a 360° video from photos, all in one."""
    rendered = engine.make_video(
        engine.Capture(inputs, **asdict(solving)),
        engine.PathRequest(**asdict(move)),
        engine.Output(output, draft=draft, overwrite=overwrite, **asdict(framing), **asdict(finishing)),
        generator=generator,
        diffusion=engine.Diffusion(**asdict(painting)),
        report=report,
    )
    report.done(**asdict(rendered))


@app.command()
@job
def reconstruct(
    report: Display,
    inputs: options.Inputs,
    output: options.CacheOut,
    solving: options.Solving,
    first_look: options.FirstLook = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Build a 3D Cache from photos."""
    capture = engine.Capture(inputs, **asdict(solving))
    cache = engine.make_cache(capture, output, first_look=first_look, overwrite=overwrite, report=report)
    report.done([output], photos=len(cache.photos), reconstructor=cache.reconstructor)


@app.command()
@job
def generate(
    report: Display,
    cache: options.CacheFolder,
    output: options.FramesOut,
    move: options.Move,
    framing: options.Framing,
    finishing: options.Finishing,
    painting: options.Painting,
    draft: options.Draft = False,
    generator: options.Generator = "auto",
    scaffold: options.Scaffold = None,
    mp4: options.AlsoMp4 = None,
    first_number: options.FirstNumber = 0,
    layers: options.Layers = False,
    erase: options.Erase = None,
    proxy: options.Proxy = None,
    overlay: options.Overlay = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Render a cache along a camera path."""
    request = engine.PathRequest(**asdict(move))
    form = asdict(framing) | asdict(finishing)
    result = engine.Output(
        output, draft=draft, mp4=mp4, first_number=first_number, layers=layers, overwrite=overwrite, **form
    )
    edits = engine.Edits(erase, overlay, proxy)
    diffusion = engine.Diffusion(**asdict(painting), scaffold=scaffold)
    made = engine.generate(cache, request, result, generator=generator, diffusion=diffusion, edits=edits, report=report)
    report.done(**asdict(made))


@app.command()
@job
def discard(report: Display, cache: options.CacheFolder) -> None:
    """Remove what diffusion invented from a cache."""
    count = engine.discard(cache, report=report)
    report.note(f"Discarded {count} invented views.")
    report.done([], discarded=count)


@app.command()
@job
def scaffold(
    report: Display,
    cache: options.CacheFolder,
    output: options.FramesOut,
    move: options.Move,
    framing: options.Framing,
    first_number: options.FirstNumber = 0,
    erase: options.Erase = None,
    proxy: options.Proxy = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Render only the cache's geometry, with masks and depth."""
    request = engine.PathRequest(**asdict(move))
    result = engine.Output(output, first_number=first_number, overwrite=overwrite, **asdict(framing))
    report.done(
        **asdict(engine.scaffold(cache, request, result, edits=engine.Edits(erase, proxy=proxy), report=report))
    )


@app.command("path")
@job
def write_path(
    report: Display,
    cache: options.CacheFolder,
    output: options.PathOut,
    move: options.Move,
    fps: options.Fps = None,
    view: options.View = "sphere",
    check: options.Check = False,
    erase: options.Erase = None,
    proxy: options.Proxy = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a camera path as a file, or check one."""
    request = engine.PathRequest(**asdict(move))
    made = engine.make_path(
        cache,
        request,
        output,
        fps=fps,
        view=view,
        check=check,
        edits=engine.Edits(erase, proxy=proxy),
        overwrite=overwrite,
        report=report,
    )
    report.done([output], frames=len(made.poses))


@app.command()
@job
def stabilize(
    report: Display,
    source: Annotated[Path, typer.Argument(metavar="VIDEO", help="An equirectangular 360° video.")],
    output: options.FramesOut,
    smoothing: Annotated[
        float, typer.Option(metavar="SECONDS", help="Sway that repeats within this time is removed.")
    ] = DEFAULT_SMOOTHING,
    width: Annotated[int | None, typer.Option(metavar="N", help="Pixels.  [default: the video's]")] = None,
    projection: options.Projection = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Steady a shaky 360° video, in rotation and position."""
    steadied = engine.stabilize(
        source, output, smoothing=smoothing, width=width, projection=projection, overwrite=overwrite, report=report
    )
    report.done(**asdict(steadied))


@app.command()
@job
def encode(
    report: Display,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of numbered PNGs.")],
    output: options.VideoOut,
    fps: options.Fps = None,
    view: options.StatedView = None,
    audio: options.Audio = None,
    quality: options.Quality = "standard",
    overwrite: options.Overwrite = False,
) -> None:
    """Encode numbered frames as a video."""
    engine.encode(folder, output, fps=fps, view=view, audio=audio, quality=quality, overwrite=overwrite, report=report)
    report.done([output])


@app.command()
@job
def tag(
    report: Display,
    source: Annotated[Path, typer.Argument(metavar="VIDEO", help="An equirectangular MP4.")],
    output: options.VideoOut,
    view: options.StatedView = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Mark an MP4 as 360°, without encoding it again."""
    engine.tag(source, output, view=view, overwrite=overwrite, report=report)
    report.done([output])


@app.command()
@job
def demo(
    report: Display,
    output: options.FramesOut = Path("pantheon360-demo.mp4"),
    frames: options.Frames = None,
    width: options.Width = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a video from four built-in photos of two rooms."""
    result = engine.Output(output, width, overwrite=overwrite)
    capture = engine.Capture([engine.DEMO_PHOTOS])
    report.done(**asdict(engine.make_video(capture, engine.PathRequest(frames=frames), result, report=report)))


@app.command("compile")
@job
def compile_kernels(report: Display) -> None:
    """Compile for this computer now, on all cores, so that no later job waits."""
    engine.compile_kernels(report=report)
    report.done([])


@app.command()
@job
def doctor(report: Display) -> None:
    """Show what this machine has and which stages can run."""
    diagnosis = engine.diagnose()
    for line in diagnosis.summary():
        report.note(line)
    report.done([], **asdict(diagnosis))


for command in (export, models, dataset, train, evaluate):
    app.command()(job(command))
app.command("wait", hidden=True)(wait_for_jobs)
