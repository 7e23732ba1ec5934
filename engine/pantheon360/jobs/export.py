"""A cache as a textured mesh or a floor plan."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PIL import Image, PngImagePlugin

from pantheon360.cache.model import Cache
from pantheon360.cache.store import load_cache
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.export.glb import encode_glb
from pantheon360.export.plan import draw_plan
from pantheon360.export.settings import MeshSettings
from pantheon360.export.sky import gather_sky
from pantheon360.export.textured import encode_jpeg, textured
from pantheon360.files import check_replaceable, locked, replacing, write_whole
from pantheon360.jobs.frames.edits import UNEDITED, Edits
from pantheon360.surface.fusion import surface_of

MAKER = "Pantheon360 export"  # near the start of each file, so that only our own results are ever replaced
DEFAULT_MESH = MeshSettings()


@dataclass(frozen=True)
class Exported:
    outputs: list[Path]
    triangles: int = 0
    sky_share: float = 0.0  # of the sphere, in which a photo saw sky


def export_cache(
    cache: Path,
    output: Path,
    *,
    mesh: MeshSettings = DEFAULT_MESH,
    edits: Edits = UNEDITED,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> Exported:
    """Write the cache folder `cache` as a textured mesh (.glb) or a floor plan (.png)."""
    cache, output = Path(cache), Path(output)
    kind = output.suffix.lower()
    if kind not in (".glb", ".png"):
        raise UserError(f"{output}: the name must end in .glb, for a mesh, or in .png, for a floor plan.")
    if kind == ".png" and mesh != DEFAULT_MESH:
        raise UserError(f"{output}: --triangles, --texture-size and --sky are for a .glb, not for a floor plan.")
    with ExitStack() as locks:
        for file in filter(None, (output, mesh.sky)):
            locks.enter_context(locked(file))
            check_replaceable(file, overwrite, _is_ours)
        stored = load_cache(cache)
        if kind == ".png":
            return _write_plan(edits.applied_to(stored), output, report)
        if not stored.photos:
            raise UserError(f"{cache}: holds points but no photos, and a mesh is built from photos.")
        # Erasing cuts the mesh, so even a cache without one is fused whole first.
        stored = replace(stored, read_surface=partial(surface_of, stored, report))
        return _write_mesh(edits.applied_to(stored), output, mesh, report)


def _write_plan(cache: Cache, output: Path, report: Reporter) -> Exported:
    plan, metadata = draw_plan(cache, report), PngImagePlugin.PngInfo()
    metadata.add_text("Software", MAKER)
    with replacing(output) as unfinished:
        Image.fromarray(plan).save(unfinished, "PNG", pnginfo=metadata, compress_level=3)
    return Exported([output])


def _write_mesh(cache: Cache, output: Path, settings: MeshSettings, report: Reporter) -> Exported:
    surface = surface_of(cache)
    if not len(surface.triangles):
        raise UserError(f"{output}: there is no surface to write. The photos show only sky, or all of it is erased.")
    groups = report.track("Gathering the sky", sorted({view.group for view in cache.photos}))
    skies = {group: gather_sky([view for view in cache.photos if view.group == group]) for group in groups}
    widest = max(skies.values(), key=lambda sky: sky.share)
    made = textured(cache, surface, {} if settings.sky else skies, settings.triangles, settings.texture_size, report)
    with replacing(output) as unfinished:  # neither file is replaced until there is room for both
        unfinished.write_bytes(encode_glb(made.parts, made.textures, MAKER))
        if settings.sky:
            write_whole(settings.sky, encode_jpeg(widest.picture, MAKER))
    triangles = sum(len(part.mesh.triangles) for part in made.parts)
    return Exported([*filter(None, (output, settings.sky))], triangles, widest.share)


def _is_ours(file: Path) -> bool:
    with file.open("rb") as opened:
        return MAKER.encode() in opened.read(256)
