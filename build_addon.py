"""Writes the Blender extension, with the engine's source inside, to dist/. Needs nothing but Python."""

import argparse
import io
import tarfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ADDON = ROOT / "blender_addon"


def files_under(folder: Path) -> list[Path]:
    """Without hidden files and what Python and Numba compiled."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
    )


def engine_archive(version: str) -> bytes:
    """The engine as a source package that pip and uv can install."""

    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path in (ROOT / "pyproject.toml", ROOT / "README.md", ROOT / "LICENSE", *files_under(ROOT / "engine")):
            archive.add(path, f"pantheon360-{version}/{path.relative_to(ROOT).as_posix()}", filter=without_owner)
    return content.getvalue()


def build(folder: Path) -> Path:
    version = tomllib.loads((ADDON / "blender_manifest.toml").read_text("utf-8"))["version"]
    target = folder / f"pantheon360-{version}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in files_under(ADDON):
            archive.write(path, path.relative_to(ADDON))
        archive.write(ROOT / "LICENSE", "LICENSE")
        archive.writestr("engine.tar.gz", engine_archive(version))
    return target


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", help="the folder to write to")
    print(build(parser.parse_args().output))
