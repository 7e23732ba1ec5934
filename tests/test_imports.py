"""Imports point one way, as the architecture page says."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import from itself and from the rows below it.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"jobs"},
    {"training"},
    {"evaluation"},
    {"diffusion", "export"},
    {"paths"},
    {"reconstruct"},
    {"footage", "surface"},
    {"render", "neural", "geometry"},
    {"cache"},
    {"media"},
    {"depth_edges", "inpaint"},
    {"files", "graphs", "limits", "pixels", "sphere"},
    {"kernels"},
    {"", "arrays", "choices", "errors", "events", "memo", "parent"},
]


def imported(file):
    """The dotted names that `file` imports anywhere, even inside a function."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def graph():
    """Each module of the engine, and those of them that it imports."""
    files = {
        ".".join(file.relative_to(ROOT / "engine").with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "engine").rglob("*.py")
    }
    return {
        module: {name if name in files else name.rpartition(".")[0] for name in imported(file)} & files.keys()
        for module, file in files.items()
    }


def test_no_module_imports_from_its_own_layer_or_a_higher_one(graph):
    depths = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}

    def package(module):
        return [*module.split("."), ""][1]

    crossing = {(package(module), package(other)) for module in graph for other in graph[module]}
    assert [(a, b) for a, b in crossing if a != b and depths[b] <= depths[a]] == []


def test_no_modules_import_each_other_in_a_circle(graph):
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 100


@pytest.mark.parametrize(("folder", "banned"), [("engine", "bpy"), ("blender_addon", "pantheon360")])
def test_the_engine_and_the_add_on_stay_apart(folder, banned):
    files = [file for file in (ROOT / folder).rglob("*.py") if file.parent.name != "scripts"]  # those Blender runs
    packages = {name.partition(".")[0] for file in files for name in imported(file)}
    assert "numpy" in packages and banned not in packages
