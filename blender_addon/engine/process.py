"""A child process whose output is collected without ever blocking Blender."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

# Blender's own Python must not leak into the engine's.
_HIDDEN_VARIABLES = {"PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP"}
_NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_SECONDS_TO_DIE = 2


def _environment() -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in _HIDDEN_VARIABLES}
    # Blender names its own list of certificates here, which would shut out the system's, and with them a proxy's.
    bundle = Path(environment.get("SSL_CERT_FILE", ""))
    if bundle.parent.name == "certifi" and bundle.resolve().is_relative_to(Path(sys.prefix).resolve()):
        del environment["SSL_CERT_FILE"]
    return environment | {"PYTHONUTF8": "1"}


class Process:
    """The child's stdin stays open for as long as Blender lives, so a child that watches it dies with Blender."""

    def __init__(self, command: Sequence[object]) -> None:
        self._child = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=_environment(),
            creationflags=_NO_CONSOLE,
            start_new_session=True,
        )
        self._lines: deque[str] = deque()
        self._readers = [
            threading.Thread(target=self._read, args=(pipe,), daemon=True)
            for pipe in (self._child.stdout, self._child.stderr)
        ]
        for reader in self._readers:
            reader.start()

    def _read(self, pipe: IO[str]) -> None:
        with pipe:
            for line in pipe:
                if line.strip():
                    self._lines.append(line.strip())

    def send(self, line: str) -> None:
        with suppress(OSError):  # it has ended, which `exit_code` will tell
            print(line, file=self._child.stdin, flush=True)

    def new_lines(self) -> Iterator[str]:
        """What the child printed, on either stream, since the last call."""
        while self._lines:
            yield self._lines.popleft()

    def exit_code(self) -> int | None:
        """None until the child has ended and all its output has arrived."""
        return None if any(reader.is_alive() for reader in self._readers) else self._child.poll()

    def stop(self) -> None:
        """Ends the child's own children too: the installers have some."""
        if self._child.poll() is None:
            if sys.platform == "win32":
                command = ["taskkill", "/F", "/T", "/PID", str(self._child.pid)]
                subprocess.run(command, capture_output=True, creationflags=_NO_CONSOLE)
            else:
                with suppress(ProcessLookupError, PermissionError):  # it ended just now
                    os.killpg(self._child.pid, signal.SIGKILL)
        with suppress(OSError):  # a line that it never took
            self._child.stdin.close()
        self._child.wait()
        # On Windows that was only the launcher. The pipes close once its children have let go of their files too.
        for reader in self._readers:
            reader.join(_SECONDS_TO_DIE)
