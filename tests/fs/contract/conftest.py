import tempfile
from contextlib import closing

import pytest

from tests.fs.rig import Rig
from tests.support import mounts
from tests.support.facilities import require_root, require_view
from tests.support.trees import remove_tree

PRIVATE = ["fuse", "fuse-python", "clone", "clone-reflink", "clone-python"]


@pytest.fixture(scope="module")
def reflinks():
    with mounts.xfs() as path:
        yield path


def rigged(request, monkeypatch):
    kind, _, variant = request.param.partition("-")
    make = Rig
    if kind == "fuse":
        require_root()
        require_view(kind)
        from tests.fs.fuse.served import ServedRig as make
    if variant == "python":
        monkeypatch.setenv("DELTABOX_FAST_PATH", "0")
        monkeypatch.setenv("DELTABOX_NATIVE_TREE", "0")
    root = tempfile.mkdtemp(
        dir=request.getfixturevalue("reflinks") if variant == "reflink" else None
    )
    try:
        with closing(make(root, kind)) as rig:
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
