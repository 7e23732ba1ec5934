import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from pantheon360.events import Reporter

# Hypothesis would also draw constants from the modules that happen to be loaded, which vary with the worker.
providers.is_local_module_file = lambda _path: False
# Seeded and untimed, so that a run fails only for what the code does.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

# Under `pytest -n`, idle OpenMP and BLAS threads would spin on the cores that the other workers need.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.fixture(scope="session", autouse=True)
def no_weights(tmp_path_factory):
    """`auto` must not find the weights of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PANTHEON360_MODELS", str(tmp_path_factory.mktemp("models")))
        yield


@pytest.fixture(scope="session")
def outside_data():
    """A folder of real photos and reference outputs, whose licences keep them out of the repository."""
    if "PANTHEON360_TEST_DATA" not in os.environ:
        pytest.skip("PANTHEON360_TEST_DATA is not set")
    return Path(os.environ["PANTHEON360_TEST_DATA"])


@pytest.fixture(scope="session")
def room_folder(tmp_path_factory):
    """The synthetic room as a saved cache. Tests that change it must copy it first."""
    import synthetic
    from pantheon360.cache.store import save_cache

    folder = tmp_path_factory.mktemp("room") / "cache"
    save_cache(synthetic.room_cache(), folder)
    return folder


@pytest.fixture
def command():
    """Run a command in this process with --json, check its exit code and return its last event."""
    from typer.testing import CliRunner

    from pantheon360.cli.commands import app

    def run(*arguments, code=0):
        result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert result.exit_code == code, result.output
        events = [json.loads(line) for line in result.stdout.splitlines()]
        assert events[-1]["event"] == ("error" if code else "done")
        return events[-1] | {"events": events}

    return run


@pytest.fixture
def heard():
    """A reporter that keeps its messages."""

    class Listener(Reporter):
        def __init__(self):
            self.notes, self.warnings, self.steps = [], [], []
            self.note, self.warning = self.notes.append, self.warnings.append

        def progress(self, stage, done, total):
            self.steps.append((stage, done, total))

    return Listener()
