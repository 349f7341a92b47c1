"""Each way that the real command can give a session its view."""

import copy
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tests.support import mounts
from tests.support.box import Box
from tests.support.facilities import require_view

VARIANTS = [*(["fuse", "fuse-python"] if sys.platform == "linux" else []), "clone", "direct"]


@contextmanager
def box_for(variant):
    """`fuse-python` has the fast path off, and `clone-reflink` lies on XFS."""
    view, _, manner = variant.partition("-")
    require_view(view)
    with mounts.xfs() if manner == "reflink" else nullcontext() as under, Box(under) as box:
        box.view = view
        box.env["DELTABOX_FAST_PATH"] = "0" if manner == "python" else "1"
        yield box


def with_new_project(box):
    """Projects that share a state directory share its warm server, which halves a short test."""
    fresh = copy.copy(box)
    fresh.root = Path(tempfile.mkdtemp(dir=box.root))
    fresh.project = fresh.root / "project"
    fresh.project.mkdir()
    return fresh
