"""A GPU is used only if it can run a kernel."""

import logging
import os
import subprocess
import sys

from pantheon360.kernels import backend, cuda


def test_a_gpu_that_cannot_run_a_kernel_leads_to_the_cpu_with_one_note(monkeypatch, caplog):
    def broken_compiler(_):
        raise AttributeError("module 'numpy' has no attribute 'row_stack'")

    monkeypatch.setattr(backend, "find_spec", lambda _: True)
    monkeypatch.setattr(cuda.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda.cuda, "to_device", lambda array: array)
    monkeypatch.setattr(cuda.cuda, "jit", broken_compiler)
    backend._gpu_runs_kernels.cache_clear()
    try:
        with caplog.at_level(logging.INFO, "pantheon360"):
            assert backend.best_backend() is backend.best_backend(1024) is backend.CPU
    finally:
        backend._gpu_runs_kernels.cache_clear()
    (note,) = caplog.messages
    assert note.startswith("Using the CPU") and "row_stack" in note


def test_the_trial_passes_under_the_simulator():
    program = "from pantheon360.kernels.cuda import run_trial; run_trial()"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)
