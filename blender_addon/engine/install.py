"""Builds the private engine: a Python environment of its own, filled by uv from the source inside the add-on."""

import platform
import shutil
import sys
from pathlib import Path

import bpy

from ..errors import UserError
from . import worker
from .client import ADDON_FOLDER, VERSION, Engine, finished_marker, private_folder, private_python
from .jobs import Job
from .protocol import run_program
from .status import status

# The environment, and uv's copy of each download.
_BYTES_NEEDED = 2 * 10**9
_ADVICE = "Check the connection and press the button again. What has been downloaded is kept."


def engine_source() -> Path:
    source = ADDON_FOLDER / "engine.tar.gz"
    if not source.is_file():
        raise UserError(
            f"This copy of the add-on has no engine inside. Install pantheon360-{VERSION}.zip, "
            "which `python build_addon.py` makes, instead of a zip of the source code."
        )
    return source


def require_supported_system() -> None:
    """The engine's libraries have wheels for no others, and the installer would blame the connection."""
    machine = platform.machine().lower()
    if platform.system() == "Darwin":
        supported = machine == "arm64" and int(platform.mac_ver()[0].partition(".")[0]) >= 14
    else:
        supported = machine in ("x86_64", "amd64")
    if not supported:
        raise UserError("The engine needs Windows or Linux on x86-64, or macOS 14 or later on Apple silicon.")


def require_online() -> None:
    if not bpy.app.online_access:
        raise UserError("This needs a download. Turn on Allow Online Access in Preferences > System > Network.")


def require_space(needed: int) -> None:
    private_folder().parent.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(private_folder().parent).free
    if free < needed:
        raise UserError(
            f"This needs {needed / 1e9:.0f} GB, and only {free / 1e9:.1f} GB are free at {private_folder().parent}. "
            "Make room and try again."
        )


def install_engine() -> Job[None]:
    """Starts afresh each time, so whatever an interrupted install left cannot get in the way."""
    source = engine_source()
    require_supported_system()
    require_online()
    require_space(_BYTES_NEEDED)
    worker.dismiss()
    finished_marker().unlink(missing_ok=True)
    status.progress("Preparing")
    venv = [sys.executable, "-I", "-m", "venv", "--clear", private_folder()]
    yield from run_program("Python", venv, "On Debian and Ubuntu, install python3-venv.")
    status.progress("Fetching the installer")
    pip = [private_python(), "-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    yield from run_program("The download", [*pip, "uv>=0.14"], _ADVICE)
    yield from install_packages("--reinstall-package", "pantheon360", f"pantheon360 @ {source.as_uri()}")

    status.progress("Checking the engine")
    doctor = [*Engine(private_python(), is_private=True).command, "doctor", "--json", "--exit-with-parent"]
    diagnosis = yield from run_program("The new engine", doctor, "Press Install Engine again.")
    if not diagnosis["stages"]["reproject"]:
        raise UserError(f"The engine cannot run on this computer. {diagnosis['problems']['reproject']}")
    finished_marker().write_text(VERSION, "utf-8")
    status.result = "The engine is ready"


def install_packages(*arguments: object) -> Job[None]:
    downloads = {"Downloading": 0, "Downloaded": 0}

    def count(line: str) -> None:
        print(line)
        if (word := line.split()[0]) in downloads:
            downloads[word] += 1
            status.progress("Downloading", downloads["Downloaded"], downloads["Downloading"])
        elif word == "Prepared":
            status.progress("Installing")

    worker.dismiss()  # on Windows its libraries could not be replaced
    status.progress("Finding libraries")
    # A studio's proxy is usually trusted by the system's certificates only.
    uv = [private_python(), "-I", "-m", "uv", "pip", "install", "--system-certs", "--python", private_python()]
    yield from run_program("The download", [*uv, *arguments], _ADVICE, count)
