"""The names that `import pantheon360` offers."""

import ast
import re
from pathlib import Path

import pytest

import pantheon360


def test_editors_are_told_exactly_the_names_that_load():
    package = Path(pantheon360.__file__).parent
    stub = ast.parse((package / "__init__.pyi").read_bytes()).body
    imports = {(node.module, each.name) for node in stub if isinstance(node, ast.ImportFrom) for each in node.names}
    assert imports == {(f"pantheon360.{key}", name) for key, names in pantheon360._MODULES.items() for name in names}
    assert sorted(ast.literal_eval(stub[-1].value)) == sorted(pantheon360.__all__)
    assert (package / "py.typed").exists()


def test_no_error_names_a_flag_in_python():
    messages = [
        "".join(part.value if isinstance(part, ast.Constant) else "x" for part in getattr(text, "values", [text]))
        for file in Path(pantheon360.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "UserError"
        for text in call.args
    ]
    with_flags = [message for message in messages if "--" in message]
    assert len(with_flags) > 30
    # A whole command line, quoted as such, is for the terminal.
    shown = [re.sub("`pantheon360 [^`]*`", "", str(pantheon360.UserError(message))) for message in with_flags]
    assert [message for message in shown if "--" in message] == []
    with pytest.raises(pantheon360.UserError, match=r"^camera_height is 0"):
        pantheon360.Capture([pantheon360.DEMO_PHOTOS], camera_height=0)
