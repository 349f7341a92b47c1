"""What a test needs of the host. In CI a missing facility is a failure."""

import os
import shutil
import sys

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="tests a Linux mechanism")


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_linux():
    if sys.platform != "linux":
        pytest.skip("tests a Linux mechanism")


def require_program(name):
    path = shutil.which(name)
    require(path, name)
    return path


def require_newest_git():
    """The directory with conda-forge's git and jj, which scripts/setup.sh fills."""
    directory = os.path.join(sys.prefix, "git", "bin")
    require(os.path.isdir(directory), "conda-forge's git and jj in .venv/git")
    return directory


def require_root():
    require_linux()
    require(os.geteuid() == 0, "root")


def require_view(view):
    if view == "fuse":
        require_linux()
        require(os.access("/dev/fuse", os.R_OK | os.W_OK), "access to /dev/fuse")
