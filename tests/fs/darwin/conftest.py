import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

from deltabox_fs.darwin import fsevents, libsystem
from tests.support.facilities import require_linux, require_program

_WIDE = ("uuid", "current_id", "since")


class StandIn:
    """The controls of stand_in.c, as attributes."""

    def __init__(self, path):
        vars(self)["library"] = ctypes.CDLL(path)

    def _variable(self, name):
        kind = ctypes.c_uint64 if name in _WIDE else ctypes.c_int
        return (ctypes.c_char * 4096 if name == "path" else kind).in_dll(
            self.library, f"stand_in_{name}"
        )

    def __getattr__(self, name):
        return self._variable(name).value

    def __setattr__(self, name, value):
        self._variable(name).value = value

    def emit(self, path, flags=0):
        self.library.stand_in_emit(bytes(path), flags)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    require_linux()
    library = tmp_path_factory.mktemp("darwin") / "stand_in.so"
    source = Path(__file__).with_name("stand_in.c")
    flags = ["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([require_program("cc"), *flags, source, "-o", library], check=True)
    return library


@pytest.fixture
def darwin(built, tmp_path_factory, monkeypatch):
    """A fresh copy of the stand-in, in place of Apple's libraries."""
    path = str(shutil.copy(built, tmp_path_factory.mktemp("darwin")))
    monkeypatch.setattr(libsystem, "LIBRARY", path)
    monkeypatch.setattr(fsevents, "LIBRARY", path)
    return StandIn(path)


@pytest.fixture
def calls(request):
    """The real calls on a Mac, and the stand-in elsewhere."""
    if not Path("/System/Library/Frameworks").exists():
        request.getfixturevalue("darwin")
