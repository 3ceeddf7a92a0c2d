"""Enforces the layout in docs/architecture.md."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gepkit

PACKAGE = Path(gepkit.__file__).parent
LAYERS = ["utils", "functions", "core", "operators", "formula", "export", "data", "model"]
LAYERS += ["parallel", "cluster", "engine", "search", "toolbox", "algorithms"]
LAYERS += ["neural", "report", "proposers", "estimators", "cli", "__init__", "__main__"]
LOWEST_USER = {"pint": "formula", "sympy": "formula", "graphviz": "export", "markupsafe": "export"}
LOWEST_USER |= {"pandas": "data", "distributed": "parallel", "numba": "engine", "deap": "toolbox"}
LOWEST_USER |= {"rich": "toolbox", "torch": "neural", "safetensors": "neural"}
LOWEST_USER |= {
    "matplotlib": "report",
    "jinja2": "report",
    "PIL": "report",
    "sklearn": "estimators",
}
PATHS = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def walk_module(module):
    return ast.walk(ast.parse(PATHS[module].read_text(encoding="utf-8")))


def list_imports(module):
    """Include the imports inside functions and under TYPE_CHECKING, and those by a string."""
    for node in walk_module(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in PATHS else node.module for name in names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (arg.value for arg in node.args if isinstance(arg, ast.Constant))


def get_layer(module):
    return module.split(".")[1] if "." in module else "__init__"


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    modules = [module for module in PATHS if get_layer(module) == layer]
    assert modules
    for module in modules:
        for name in set(list_imports(module)) - {"gepkit"}:
            library = name.split(".")[0]
            source = get_layer(name) if library == "gepkit" else LOWEST_USER.get(library, layer)
            assert LAYERS.index(source) <= LAYERS.index(layer), f"{module} imports {name}"
            assert library not in ("numba", "llvmlite") or layer == "engine"
            assert "pyplot" not in name, "pyplot's global state belongs to the user"


def test_every_module_has_a_layer():
    assert set(map(get_layer, PATHS)) == set(LAYERS)


def test_import_graph_is_acyclic():
    graph = {module: set(list_imports(module)) & PATHS.keys() - {"gepkit"} for module in PATHS}
    assert set(TopologicalSorter(graph).static_order()) == PATHS.keys()


def test_guides_use_only_the_narrow_search_interface():
    names = {
        name for module in PATHS if get_layer(module) == "neural" for name in list_imports(module)
    }
    actual = {name.removeprefix("gepkit.") for name in names if name.startswith("gepkit.search")}
    assert actual == {"search.guide_protocol", "search.guide_fitting", "search.problem.budget"}


def test_no_package_has_over_fifteen_modules():
    counts = Counter(path.parent for path in PATHS.values() if path.name != "__init__.py")
    assert {directory: count for directory, count in counts.items() if count > 15} == {}


def test_class_names_are_unique():
    nodes = (node for module in PATHS for node in walk_module(module))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_public_name_loads():
    assert [name for name in gepkit.__all__ if not hasattr(gepkit, name)] == []


def test_importing_the_package_loads_no_library():
    program = "import gepkit, sys; sys.exit(bool({'numpy', 'deap'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)
