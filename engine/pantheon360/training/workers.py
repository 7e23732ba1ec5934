"""A program that answers one JSON line with another. If it crashes, only the task at hand is lost."""

import json
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

ANSWER = "pantheon360-answer "  # which tells an answer from what libraries print


class WorkerDied(Exception):
    pass


class Worker:
    """Started by the first question, and again by the one after a crash. It must end when its input closes."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        self.command, self.environment = command, environment
        self.process: subprocess.Popen[str] | None = None
        self.stopped = False

    def ask(self, task: str) -> Any:
        """`task` is one line of JSON."""
        if self.stopped:
            raise WorkerDied("the job")
        if self.process is None:
            pipe, text = subprocess.PIPE, {"encoding": "utf-8", "errors": "replace"}
            options: dict[str, Any] = {"stdin": pipe, "stdout": pipe, "stderr": subprocess.STDOUT, **text}
            self.process = subprocess.Popen(self.command, env=self.environment, **options)
        process = self.process
        assert process.stdin and process.stdout
        with suppress(OSError):  # it has died, which shows below
            print(task, file=process.stdin, flush=True)
        said: deque[str] = deque(["it said nothing"], maxlen=1)
        for line in process.stdout:
            if line.startswith(ANSWER):
                return json.loads(line.removeprefix(ANSWER))
            said.extend(filter(None, [line.strip()]))
        self.process = None
        process.communicate()
        raise WorkerDied(f"exit code {process.returncode}: {said[0]}")

    def stop(self) -> None:
        """May be called while another thread waits for an answer."""
        self.stopped = True
        if process := self.process:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children():
                    child.kill()
            process.kill()
            process.wait()
