"""Imports point one way. Those in functions and those under TYPE_CHECKING count too."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"_version", "errors", "failures", "faults", "lines", "progress", "results", "text", "state"},
    {"policy", "claims"},
    {"store", "images"},
    {"git"},
    {"changes", "mirror"},
    {"review"},
    {"history"},
    {"client"},
    {"session"},
    {"helper", "inside", "sdk"},
    {"__init__"},
    {"aio", "rpc", "console", "integrations"},
    {"cli"},
    {"warm", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def modules(package):
    for path in (ROOT / package).rglob("*.py"):
        parts = path.relative_to((ROOT / package).parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), path


PACKAGES = "deltabox", "fs/deltabox_fs", "isolation/deltabox_isolation"
MODULES = {name: path for package in PACKAGES for name, path in modules(package)}


def imports(source):
    """The modules of the three packages that some source text imports, anywhere in it."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{ast.unparse(node)} is a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return {name for name in found if name.startswith("deltabox")}


@pytest.fixture(scope="module")
def graph():
    return {name: imports(path.read_bytes()) - {name} for name, path in MODULES.items()}


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return None


def package_of(module):
    return module.partition(".")[0]


def layer_of(module):
    return [*module.split("."), "__init__"][1]


def test_late_and_type_only_imports_count():
    source = "if TYPE_CHECKING: from deltabox.text import encoded\n"
    source += "def late(): from deltabox import errors"
    assert imports(source) == {"deltabox.text", "deltabox.errors"}


def test_a_circle_is_named():
    assert circle_in({"a": {"b"}, "b": {"c"}, "c": {"a"}}) == "a imports b imports c imports a"


def test_every_imported_module_exists(graph):
    assert [(name, used) for name in graph for used in graph[name] - MODULES.keys()] == []


def test_no_modules_import_each_other_in_a_circle(graph):
    assert circle_in(graph) is None


def test_no_layer_imports_one_above_it(graph):
    upward = [
        (name, used)
        for name in graph
        for used in graph[name]
        if package_of(name) == package_of(used) == "deltabox"
        and RANK[layer_of(used)] > RANK[layer_of(name)]
    ]
    assert upward == []


@pytest.mark.parametrize("package", ["deltabox_fs", "deltabox_isolation"])
def test_the_views_and_the_isolation_stand_alone(graph, package):
    used = {each for name in graph if package_of(name) == package for each in graph[name]}
    assert set(map(package_of, used)) == {package}


FRONT_ENDS = {"cli", "console", "integrations", "rpc"}
OPEN_TO_FRONT_ENDS = {"__init__", "sdk", "aio", "_version", "errors", "progress", "results", "text"}
ENTRY_POINTS = {"deltabox.console.server", "deltabox.integrations.mcp", "deltabox.rpc.server"}
ENTRY_POINTS |= {"deltabox.rpc.schema"}


def is_front_end(module):
    return package_of(module) == "deltabox" and layer_of(module) in FRONT_ENDS


def private_attributes(source):
    """Those of any object but `self` that some source text uses. A named tuple's are public."""
    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_asdict", "_field_defaults", "_fields", "_replace")
        and ast.unparse(node.value) != "self"
    ]


def test_the_front_ends_import_the_sdk_alone(graph):
    below = [
        (name, used)
        for name in filter(is_front_end, graph)
        for used in graph[name] - ENTRY_POINTS
        if package_of(used) != "deltabox"
        or layer_of(used) not in {*OPEN_TO_FRONT_ENDS, layer_of(name)}
    ]
    assert below == []


def test_a_private_attribute_is_found():
    assert private_attributes("self._own, self._session._handle") == ["self._session._handle"]


def test_the_front_ends_use_no_private_attribute_of_the_sdk_or_a_library():
    sources = {name: MODULES[name].read_bytes() for name in filter(is_front_end, MODULES)}
    assert [(name, used) for name in sources for used in private_attributes(sources[name])] == []
