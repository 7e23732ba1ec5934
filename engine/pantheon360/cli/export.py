"""The `export` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import pantheon360 as engine
from pantheon360.cli import options
from pantheon360.cli.reporters import Display
from pantheon360.export.settings import DEFAULT_TEXTURE_SIZE, DEFAULT_TRIANGLES, MeshSettings

Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .glb mesh, or a .png floor plan.")]
Triangles = Annotated[int, Option(metavar="N", help="The most that the mesh may have.")]
TextureSize = Annotated[int, Option(metavar="N", help="The most pixels on a side of the texture.")]
Sky = Annotated[Path | None, Option(metavar="FILE.jpg", help="Write the sky as a panorama, not as a dome in the mesh.")]


def export(
    report: Display,
    cache: options.CacheFolder,
    output: Output,
    triangles: Triangles = DEFAULT_TRIANGLES,
    texture_size: TextureSize = DEFAULT_TEXTURE_SIZE,
    sky: Sky = None,
    erase: options.Erase = None,
    proxy: options.Proxy = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a cache as a textured mesh or a floor plan."""
    mesh, edits = MeshSettings(triangles, texture_size, sky), engine.Edits(erase, proxy=proxy)
    exported = engine.export_cache(cache, output, mesh=mesh, edits=edits, overwrite=overwrite, report=report)
    report.done(**asdict(exported))
