"""A cache as a floor plan."""

from pathlib import Path

from PIL import Image, PngImagePlugin

from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.export.plan import draw_plan
from pantheon360.files import check_replaceable, locked, replacing
from pantheon360.jobs.frames.edits import UNEDITED, Edits

MAKER = "Pantheon360 export"  # stored in each file, so that only our own results are ever replaced


def export_cache(
    cache: Path, output: Path, *, edits: Edits = UNEDITED, overwrite: bool = False, report: Reporter = SILENT
) -> None:
    """Write the cache folder `cache` as a floor plan (.png)."""
    if output.suffix.lower() != ".png":
        raise UserError(f"{output}: the name must end in .png, for a floor plan.")
    with locked(output):
        check_replaceable(output, overwrite, _is_ours)
        plan = draw_plan(edits.load(cache), report)
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text("Software", MAKER)
        with replacing(output) as partial:
            Image.fromarray(plan).save(partial, "PNG", pnginfo=metadata, compress_level=3)


def _is_ours(file: Path) -> bool:
    with file.open("rb") as opened:
        return MAKER.encode() in opened.read(256)
