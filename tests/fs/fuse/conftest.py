import sys
from contextlib import closing

import pytest

from tests.support.facilities import require, require_root, require_view

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


def _served(tmp_path, monkeypatch, fast):
    from deltabox_fs.fuse import fast_path
    from tests.fs.fuse.served import ServedRig

    require_root()
    require_view("fuse")
    monkeypatch.setenv("DELTABOX_FAST_PATH", str(int(fast)))
    require(not fast or fast_path.is_available(), "the fast path (make -C native)")
    return closing(ServedRig(tmp_path, "fuse"))


@pytest.fixture(params=["native", "python"])
def rig(request, tmp_path, monkeypatch):
    with _served(tmp_path, monkeypatch, request.param == "native") as rig:
        yield rig


@pytest.fixture
def fast(tmp_path, monkeypatch):
    with _served(tmp_path, monkeypatch, True) as rig:
        yield rig
