"""What other systems need, as far as it can be checked on any."""

import ast
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("extra", "system", "package", "refused", "allowed"),
    [
        ("cuda12", "linux", "numpy", "2.5.0", "2.4.1"),
        ("cuda13", "win32", "numpy", "2.5.0", "2.4.1"),
        ("neural", "darwin", "torch", "2.12.0", "2.13.0"),
    ],
)
def test_an_extra_keeps_out_the_versions_that_break_it(extra, system, package, refused, allowed):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"][extra]
    pins = [
        each.specifier
        for each in map(Requirement, listed)
        if each.name == package and (not each.marker or each.marker.evaluate({"sys_platform": system}))
    ]
    assert all(allowed in pin for pin in pins) and not all(refused in pin for pin in pins)


@pytest.mark.parametrize(
    ("file", "watcher"),
    [("blender_addon/output/cycles_worker.py", "exit_with_parent"), ("engine/pantheon360/parent.py", "watch_parent")],
)
def test_watching_the_parent_leaves_standard_input_free_for_libraries(file, watcher):
    """On Windows, whatever touches a pipe waits behind a pending read of it."""
    functions = [node for node in ast.parse((ROOT / file).read_bytes()).body if isinstance(node, ast.FunctionDef)]
    source = "\n".join(
        ["from __future__ import annotations", "import os, sys, threading", *map(ast.unparse, functions)]
    )
    script = f"{source}\n{watcher}()\nprint(os.read(0, 1), flush=True)\nthreading.Event().wait()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        assert child.stdout.readline().strip() == b"b''"
        child.stdin.close()
        assert child.wait() == 1
        watchdog.cancel()
