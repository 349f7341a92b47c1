import tempfile
from contextlib import closing

import pytest

from tests.fs.rig import Rig
from tests.support import mounts
from tests.support.trees import remove_tree

PRIVATE = ["clone", "clone-reflink", "clone-python"]


@pytest.fixture(scope="module")
def reflinks():
    with mounts.xfs() as path:
        yield path


def rigged(request, monkeypatch):
    kind, _, variant = request.param.partition("-")
    if variant == "python":
        monkeypatch.setenv("DELTABOX_NATIVE_TREE", "0")
    root = tempfile.mkdtemp(
        dir=request.getfixturevalue("reflinks") if variant == "reflink" else None
    )
    try:
        with closing(Rig(root, kind)) as rig:
            yield rig
    finally:
        remove_tree(root)


@pytest.fixture(params=[*PRIVATE, "direct"])
def rig(request, monkeypatch):
    """Every view."""
    yield from rigged(request, monkeypatch)


@pytest.fixture(params=PRIVATE)
def private(request, monkeypatch):
    """The views that keep a session apart from the project, and so can have siblings."""
    yield from rigged(request, monkeypatch)
