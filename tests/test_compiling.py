"""When kernels are compiled again, and compiling them in other processes."""

import pytest

from pantheon360.jobs import compiling, rehearsals
from pantheon360.kernels.compiled import is_on_disk, sources_of
from pantheon360.kernels.jit import kernel
from pantheon360.render.eyes import draw_eyes


def test_a_kernel_depends_on_what_its_file_imports_from_its_package(tmp_path):
    texts = {
        "loop": "from pantheon360.here import (\n    other,\n    steps,\n)\nunrelated = 1",
        "steps": "from pantheon360.here.constants import ONE\nfrom pantheon360.here import loop",
        "constants": "",
        "unrelated": "from pantheon360.here import loop",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    assert {file.stem for file in sources_of(tmp_path / "loop.py")} == {"loop", "steps", "constants"}


def test_other_processes_compile_and_say_why_they_failed(monkeypatch):
    assert set(compiling.ORDER) == rehearsals.REHEARSALS.keys()
    monkeypatch.setattr(compiling, "CORES", 1)
    monkeypatch.setattr(compiling, "ORDER", ("fills", "nonsense"))
    with pytest.raises(RuntimeError, match=r"nonsense ended with code 1\. KeyError"):
        compiling.compile_kernels()
    assert is_on_disk(draw_eyes) and not is_on_disk(kernel(lambda: None))
