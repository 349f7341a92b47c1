"""Imports point one way."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"_version", "errors", "failures", "faults", "progress", "results", "text", "state"},
    {"policy", "claims"},
    {"store"},
    {"git"},
    {"changes"},
    {"review"},
    {"history"},
    {"client"},
    {"session"},
    {"helper", "sdk"},
    {"__init__"},
    {"aio", "rpc", "console", "integrations"},
    {"cli"},
    {"warm", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    """The modules that a file imports when it runs, at any depth."""
    pending = [ast.parse(path.read_bytes())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            pending += ast.iter_child_nodes(node)


def test_no_layer_imports_one_above_it():
    upward = set()
    for path in (ROOT / "deltabox").rglob("*.py"):
        inner = path.relative_to(ROOT / "deltabox")
        for module in imports(path):
            package, part, *_ = [*module.split("."), "__init__"]
            own = RANK[inner.parts[0].removesuffix(".py")]
            if package == "deltabox" and RANK.get(part, RANK["__init__"]) > own:
                upward.add((str(inner), part))
    assert not upward


@pytest.mark.parametrize("package", ["fs/deltabox_fs", "isolation/deltabox_isolation"])
def test_the_views_and_the_isolation_stand_alone(package):
    used = {m.split(".")[0] for path in (ROOT / package).rglob("*.py") for m in imports(path)}
    assert {name for name in used if name.startswith("deltabox")} == {Path(package).name}
