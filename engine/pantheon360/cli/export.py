"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pantheon360 as engine
from pantheon360.cli import options
from pantheon360.cli.reporters import Display


def export(
    report: Display,
    cache: options.CacheFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .png floor plan.")],
    erase: options.Erase = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a cache as a floor plan."""
    engine.export_cache(cache, output, edits=engine.Edits(erase), overwrite=overwrite, report=report)
    report.done([output])
