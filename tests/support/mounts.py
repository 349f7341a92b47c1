"""Filesystems of the test's own. They need root, and are unmounted on the way out."""

import fcntl
import os
import shutil
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.facilities import require_program, require_root

_SHUTDOWN, _FLUSHING_THE_JOURNAL = 0x8004587D, 1


@contextmanager
def _mounted(*arguments, program="mount"):
    path = tempfile.mkdtemp(prefix="mount-")
    try:
        subprocess.run([program, *arguments, path], check=True)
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


@contextmanager
def ext4(mebibytes=32):
    """Yields its path, and a function that cuts its power and mounts it again."""
    require_root()
    with tempfile.NamedTemporaryFile(prefix="ext4-") as image:
        image.truncate(mebibytes << 20)
        subprocess.run([require_program("mkfs.ext4"), "-qm0", "-b4096", image.name], check=True)
        with _mounted("-o", "loop", image.name) as path:

            def cut_power(stop_users):
                """Names and sizes reach the disk, as they do every 5 s. Unsynced bytes do not."""
                fd = os.open(path, os.O_RDONLY)
                fcntl.ioctl(fd, _SHUTDOWN, struct.pack("I", _FLUSHING_THE_JOURNAL))
                os.close(fd)
                stop_users()
                subprocess.run(["umount", "--lazy", path], check=True)
                shutil.copyfile(image.name, again.name)  # a process may still hold the first
                subprocess.run(["mount", "-o", "loop", again.name, path], check=True)

            with tempfile.NamedTemporaryFile(prefix="ext4-") as again:
                yield path, cut_power


@contextmanager
def ignoring_case(mebibytes=64):
    """NTFS that ignores case but not normalisation, and lists every name in lower case."""
    require_root()
    with tempfile.NamedTemporaryFile(prefix="ntfs-") as image:
        image.truncate(mebibytes << 20)
        make = [require_program("mkntfs"), "-FQq", image.name]
        subprocess.run(make, check=True, capture_output=True)
        driver = require_program("lowntfs-3g")
        with _mounted("-o", "ignore_case,permissions", image.name, program=driver) as path:
            yield path
