import subprocess
import sys

import pytest

import synthetic
from pantheon360.neural import catalogue


def test_auto_without_weights_never_imports_torch(tmp_path):
    synthetic.write_room(tmp_path, synthetic.POSES[:1], depth=False)
    script = f"""
import sys
from pathlib import Path
from pantheon360 import Capture, Output, PathRequest, generate, make_cache
folder = Path({str(tmp_path)!r})
make_cache(Capture([folder / "00.png"]), folder / "cache")
generate(folder / "cache", PathRequest(frames=2), Output(folder / "frames", width=64))
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
    assert len(list((tmp_path / "frames").glob("*.png"))) == 2


@pytest.mark.parametrize("option", ["--reconstructor=pi3", "--reconstructor=monocular", "--generator=diffusion"])
def test_naming_a_neural_stage_without_the_extra_is_an_error(tmp_path, command, monkeypatch, option):
    monkeypatch.setattr(catalogue, "find_spec", lambda name: None)
    synthetic.write_room(tmp_path, synthetic.POSES[:1], depth=False)
    assert (
        "`neural` extra" in command("video", tmp_path / "00.png", option, "-o", tmp_path / "a.mp4", code=1)["message"]
    )
