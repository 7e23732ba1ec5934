"""A GPU gives the CPU's results: under Numba's simulator everywhere, and on a real GPU where there is one."""

import os
import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import gpu_work
from pantheon360.kernels.backend import CPU, Backend, best_backend
from pantheon360.kernels.cuda import BLOCK, Twin
from pantheon360.render import backdrop, levelling
from pantheon360.render.fetch import SPAN

PACKAGES = ("pantheon360.render", "pantheon360.reconstruct.stereo")


def assert_equal_but_for_rounding(made, expected):
    """A last bit may tip a choice between two surfaces, so one value in two hundred is let off."""
    assert made.keys() == expected.keys()
    for name, values in expected.items():
        assert np.ptp(values.astype(float)) > 0, name
        close = np.isclose(made[name], values, rtol=2e-3, atol=1 if values.dtype == np.uint8 else 2e-3)
        assert close.mean() > 0.995, name


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    # The simulator's threads call the shared steps as plain Python.
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1"}
    program = [
        sys.executable,
        "-W",
        "ignore::RuntimeWarning",
        gpu_work.__file__,
        folder / "made",
        "16",
        folder / "reuse",
    ]
    subprocess.run(program, env=environment, check=True)
    return folder


def test_the_simulator_gives_the_cores_results(simulated, monkeypatch):
    monkeypatch.setattr(backdrop, "WIDTH", 16)
    monkeypatch.setattr(levelling, "WIDTH", 32)
    assert_equal_but_for_rounding(dict(np.load(simulated / "made.npz")), gpu_work.everything(CPU))


def test_frames_take_over_memory_but_not_that_of_a_frame_still_in_use(simulated):
    made = np.load(simulated / "reuse.npz")
    assert made["on the GPU"].tolist() == [9, 0, 0, 0, 0, 0]
    assert made["pinned"].tolist() == [1, 1, 0, 1, 0, 0]
    assert [np.unique(colour).tolist() for colour in made["kept"]] == [[0], [2]]


def test_a_real_gpu_gives_the_cores_results():
    if best_backend() is CPU:
        pytest.skip("there is no CUDA GPU, or no CUDA extra is installed")
    assert_equal_but_for_rounding(gpu_work.everything(best_backend(), 1000, 512), gpu_work.everything(CPU, 1000, 512))


def test_every_twin_compiles_for_a_gpu(monkeypatch):
    pytest.importorskip("numba_cuda")
    # NVIDIA's compiler needs no GPU, but Numba asks which one there is.
    gpu = SimpleNamespace(compute_capability=(7, 5))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    calls = {}

    class Recorder(Backend):
        def run(self, loop, count, *arguments, **options):
            calls[loop.__name__] = tuple(map(numba.typeof, (count, *arguments)))
            super().run(loop, count, *arguments, **options)

    gpu_work.everything(Recorder())
    modules = [import_module(f"{package}.cuda") for package in PACKAGES]
    twins = {name: each for module in modules for name, each in vars(module).items() if isinstance(each, Twin)}
    assert twins.keys() == calls.keys()
    for name, each in twins.items():
        assembly, _ = numba.cuda.compile_ptx(
            each.body, calls[name], device=False, abi="numba", fastmath=True, cc=(7, 5)
        )
        assert ".visible .entry" in assembly, name


def test_a_block_of_threads_is_one_span():
    assert BLOCK == SPAN
