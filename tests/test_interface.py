"""The names that `import pantheon360` offers."""

import ast
from pathlib import Path

import pantheon360


def test_editors_are_told_exactly_the_names_that_load():
    package = Path(pantheon360.__file__).parent
    stub = ast.parse((package / "__init__.pyi").read_bytes()).body
    imports = {(node.module, each.name) for node in stub if isinstance(node, ast.ImportFrom) for each in node.names}
    assert imports == {(f"pantheon360.{key}", name) for key, names in pantheon360._MODULES.items() for name in names}
    assert sorted(ast.literal_eval(stub[-1].value)) == sorted(pantheon360.__all__)
    assert (package / "py.typed").exists()
