"""Finds the engine and runs its commands."""

import os
import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from .. import __package__ as addon_name
from ..errors import UserError
from . import worker
from .jobs import Job
from .protocol import Event, run_program

ADDON_FOLDER = Path(__file__).parents[1]
VERSION: str = tomllib.loads((ADDON_FOLDER / "blender_manifest.toml").read_text("utf-8"))["version"]
_ADVICE = "Try again. If it keeps failing, press Install Engine in the add-on's preferences."
# The engine's messages name its own options and commands.
_PLACES = {
    "`neural` extra": "the Neural Models panel",
    "models download": "the Neural Models panel",
    "--projection": "Photos > Options",
    "--reconstructor": "Photos > Options",
    "--checkpoint": "Video > Options",
    "--audio": "Video > Music and Logo",
    "--logo": "Video > Music and Logo",
}


@dataclass(frozen=True)
class Engine:
    program: Path
    is_private: bool  # installed by the add-on

    @property
    def command(self) -> tuple[str, ...]:
        # -I keeps the user's own site-packages, and the working folder, out of the engine.
        return (str(self.program), *(("-I", "-X", "utf8", "-m", "pantheon360") if self.is_private else ()))


# Engines that answered with the right version in this session.
_checked: set[Engine] = set()


def preferences() -> Any:
    return bpy.context.preferences.addons[addon_name].preferences


def private_folder() -> Path:
    """Outside the extension's folders, which Blender deletes on uninstall. One for each of Blender's Pythons."""
    if sys.platform == "win32":
        data = Path(os.environ["LOCALAPPDATA"])
    elif sys.platform == "darwin":
        data = Path.home() / "Library" / "Application Support"
    else:
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data / "Pantheon360" / f"engine-py{sys.version_info.major}.{sys.version_info.minor}"


def private_python() -> Path:
    return private_folder() / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def finished_marker() -> Path:
    """Written last by an install, with its version. Empty during a repair; without it the folder is a leftover."""
    return private_folder() / "installed-version.txt"


def find_engine() -> Engine:
    """The one in the preferences, else the one on PATH, else the one that the add-on installed."""
    if chosen := preferences().engine_path:
        program = Path(bpy.path.abspath(chosen))
        if not program.is_file():
            raise UserError(f"There is no engine at {program}. Correct or clear it in the add-on's preferences.")
        return Engine(program, is_private=False)
    if on_path := shutil.which("pantheon360"):
        return Engine(Path(on_path), is_private=False)
    if not (version := finished_marker().is_file() and finished_marker().read_text("utf-8")):
        raise UserError("The engine is not installed yet. Press Install Engine.")
    if not (private_python().is_file() and _has_base_python()):
        raise UserError("The Blender that installed the engine is gone. Press Install Engine to repair it.")
    engine = Engine(private_python(), is_private=True)
    _require_version(engine, version)
    return engine


def _has_base_python() -> bool:
    """On Windows the environment's python.exe only launches the one that pyvenv.cfg names."""
    config = private_folder() / "pyvenv.cfg"
    lines = config.read_text("utf-8").splitlines() if config.is_file() else []
    return any(Path(line.removeprefix("home = ")).is_dir() for line in lines if line.startswith("home = "))


def _require_version(engine: Engine, version: str) -> None:
    if version != VERSION:
        advice = "Press Install Engine." if engine.is_private else f"Update or remove {engine.program}."
        raise UserError(f"The engine is version {version}, but this add-on needs {VERSION}. {advice}")


def run_engine(*arguments: object, short: bool = False) -> Job[Event]:
    """Returns the engine's `done` event. Paths must be absolute, so that none can be read as an option.

    A job that is not `short` has a process of its own, and with it all the memory that there is.
    """
    engine = find_engine()
    if engine not in _checked:
        lines: list[str] = []
        yield from run_program("The engine", [*engine.command, "--version"], _ADVICE, lines.append)
        versions = [line.split()[-1] for line in lines if line.startswith("pantheon360 ")]
        _require_version(engine, versions[0] if versions else "unknown")
        _checked.add(engine)
    try:
        if short:
            return (yield from worker.run(engine.command, arguments, _ADVICE))
        worker.dismiss()
        command = [*engine.command, *arguments, "--json", "--exit-with-parent"]
        return (yield from run_program("The engine", command, _ADVICE))
    except UserError as error:
        places = dict.fromkeys(place for words, place in _PLACES.items() if words in str(error))
        raise UserError(" ".join([str(error), *(f"In Blender, see {place}." for place in places)])) from error
