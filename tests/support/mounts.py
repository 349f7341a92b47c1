"""Filesystems of the test's own. They need root, and are unmounted on the way out."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.facilities import require_program, require_root


@contextmanager
def _mounted(*arguments):
    path = tempfile.mkdtemp(prefix="mount-")
    try:
        subprocess.run(["mount", *arguments, path], check=True)
        try:
            os.chmod(path, 0o1777)
            yield Path(path)
        finally:
            subprocess.run(["umount", "--lazy", path], check=True)
    finally:
        os.rmdir(path)


@contextmanager
def tmpfs(size="1m"):
    """Another filesystem, and a small one: a disk that can fill."""
    require_root()
    with _mounted("-t", "tmpfs", "-o", f"size={size}", "tmpfs") as path:
        yield path


@contextmanager
def xfs(mebibytes=320):
    """A filesystem with reflinks."""
    require_root()
    with tempfile.NamedTemporaryFile(prefix="xfs-") as image:
        image.truncate(mebibytes << 20)
        subprocess.run([require_program("mkfs.xfs"), "-q", image.name], check=True)
        with _mounted("-o", "loop", image.name) as path:
            yield path
