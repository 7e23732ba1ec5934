"""Builds the private engine: a Python environment of its own, filled by uv from the source inside the add-on."""

import json
import platform
import shutil
import string
import sys
from pathlib import Path

import bpy

from ..common import folders
from ..errors import UserError
from . import downloads, hardware, worker
from .client import ADDON_FOLDER, VERSION, Engine, find_engine, finished_marker, private_folder, private_python
from .jobs import Job
from .protocol import Event, run_program
from .status import status

# The environment, and uv's copy of each download.
_BYTES_NEEDED = 2 * 10**9
# Microsoft's C++ runtime: what Numba needs of it, and what PyTorch needs besides.
RUNTIME = ["msvcp140.dll", "msvcp140_atomic_wait.dll"] if sys.platform == "win32" else []
_RUNTIME_ADVICE = (
    "Install the Microsoft Visual C++ runtime from https://aka.ms/vs/17/release/vc_redist.x64.exe, and try again."
)
_EXTRAS_RECORD = "installed-extras.json"

Extras = dict[str, list[str]]  # the engine's extras, each with the options that uv needs for it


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


def require_runtime(libraries: list[str]) -> Job[None]:
    """Asks the engine's Python. Blender has a private copy of the runtime, which the engine cannot use."""
    for library in libraries:
        load = [private_python(), "-I", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library]
        try:
            yield from run_program("Python", load, "", lambda _line: None)
        except UserError as error:
            raise UserError(f"Windows lacks {library}. {_RUNTIME_ADVICE}") from error


def install_engine() -> Job[None]:
    """Installs, repairs or upgrades. Libraries that were added to an earlier engine stay."""
    engine_source()
    require_supported_system()
    require_online()
    require_space(_BYTES_NEEDED)
    worker.dismiss()
    status.progress("Preparing")
    yield from _make_environment()
    yield from require_runtime(RUNTIME[:1])
    yield from downloads.fetch_installer()
    yield from install_extras({}, "--reinstall-package", "pantheon360")
    try:
        yield from _check_engine()
    except UserError:  # a library may be damaged, or half installed
        yield from install_extras({}, "--reinstall")
        yield from _check_engine()
    finished_marker().write_text(VERSION, "utf-8")
    yield from _compile()  # after the marker: if this is cancelled, the engine still works
    status.result = "The engine is ready"


def installed_extras() -> Extras:
    record = private_folder() / _EXTRAS_RECORD
    return json.loads(record.read_bytes()) if record.is_file() else {}


def install_extras(added: Extras, *options: str) -> Job[None]:
    """Resolves the engine with all its extras at once, so that none breaks another's pins."""
    replaced = [name.rstrip(string.digits) for name in added]  # cuda13 takes the place of cuda12
    extras = {name: own for name, own in installed_extras().items() if name.rstrip(string.digits) not in replaced}
    extras |= added
    requirement = f"pantheon360[{','.join(extras)}] @ {engine_source().as_uri()}"
    yield from downloads.install_packages(requirement, *options, *(word for own in extras.values() for word in own))
    with folders.scratch(private_folder()) as scratch:
        (scratch / _EXTRAS_RECORD).write_text(json.dumps(extras), "utf-8")
        folders.rename(scratch / _EXTRAS_RECORD, private_folder() / _EXTRAS_RECORD)


def require_private_engine(extra: str) -> None:
    if not (engine := find_engine()).is_private:
        raise UserError(f"{engine.program} is your own engine. Add its `{extra}` extra with pip or uv.")


def install_cuda() -> Job[None]:
    """The libraries with which the engine's own kernels run on an NVIDIA GPU."""
    verdict = yield from hardware.judge_computer()
    if not verdict.cuda_extra:
        raise UserError("The engine needs an NVIDIA GPU of compute capability 5.0 or later for this.")
    require_private_engine(verdict.cuda_extra)
    require_online()
    require_space(_BYTES_NEEDED)
    yield from install_extras({verdict.cuda_extra: []})
    diagnosis = yield from _check_engine()
    yield from _compile()
    status.result = f"The engine now runs on: {diagnosis['device']}"


def has_cuda() -> bool:
    return any(extra.startswith("cuda") for extra in installed_extras())


def _make_environment() -> Job[None]:
    """An environment that was never whole is cleared. Any other is pointed at this Blender's Python."""
    was_whole = finished_marker().is_file()
    if was_whole:
        finished_marker().write_text("", "utf-8")
        # venv keeps links that exist, even those to a Blender that is gone.
        for link in private_python().parent.glob("python*"):
            folders.remove(link)
    venv = [sys.executable, "-I", "-m", "venv", *([] if was_whole else ["--clear"]), private_folder()]
    try:
        yield from run_program("Python", venv, "On Debian and Ubuntu, install python3-venv.")
    except UserError as error:
        raise UserError(downloads.explain(str(error)) or str(error)) from error


def _run_new_engine(stage: str, name: str) -> Job[Event]:
    status.progress(stage)
    command = [*Engine(private_python(), is_private=True).command, name, "--json", "--exit-with-parent"]
    return (yield from run_program("The new engine", command, "Press Install Engine again."))


def _compile() -> Job[None]:
    yield from _run_new_engine("Compiling", "compile")


def _check_engine() -> Job[Event]:
    diagnosis = yield from _run_new_engine("Checking the engine", "doctor")
    status.notes.clear()  # the diagnosis again, as text
    if not diagnosis["stages"]["reproject"]:
        problem = diagnosis["problems"]["reproject"]
        advice = _RUNTIME_ADVICE if "DLL load failed" in problem else ""
        raise UserError(f"The engine cannot run on this computer. {problem} {advice}")
    return diagnosis
