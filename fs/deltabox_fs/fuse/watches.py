"""inotify on each project directory that the kernel knows, so that it can cache for long."""

import ctypes
import os
import struct
import threading
from contextlib import suppress

from deltabox_fs.paths import join, within
from deltabox_fs.walker import ABSENT

_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8
_NAMES = 0x40 | 0x80 | 0x100 | 0x200  # moved from, moved to, created, deleted
_SELF_GONE = 0x400 | 0x800
_OVERFLOW, _IGNORED = 0x4000, 0x8000
_ONLYDIR, _DONT_FOLLOW, _EXCL_UNLINK = 0x1000000, 0x2000000, 0x4000000
MASK = (
    _MODIFY | _ATTRIB | _CLOSE_WRITE | _NAMES | _SELF_GONE | _ONLYDIR | _DONT_FOLLOW | _EXCL_UNLINK
)
_EVENT = struct.Struct("iIII")

# Another machine, or a server of its own, can change these with no event here.
_SILENT_FILESYSTEMS = {
    0x6969: "nfs",
    0x65735546: "fuse, virtiofs",
    0x01021997: "9p",
    0xFF534D42: "cifs",
    0xFE534D42: "smb2",
    0x00C36400: "ceph",
    0x0BD00BD0: "lustre",
    0x786F4256: "vboxsf",
}

_libc = ctypes.CDLL(None, use_errno=True)


class Watches:
    def __init__(self, project: bytes, roots: tuple[bytes, ...]) -> None:
        self._project = project
        self._roots = roots
        self._paths: dict[int, bytes] = {}
        self.blind: set[bytes] = set()  # directories that could not be watched
        self.fd: int = -1
        if not any(_is_silent(root or project) for root in roots):
            self.fd = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: bytes) -> None:
        host = os.path.join(self._project, path) if path else self._project
        descriptor = _libc.inotify_add_watch(self.fd, host, MASK)
        self.note(descriptor if descriptor >= 0 else -ctypes.get_errno(), host)

    def note(self, descriptor: int, host: bytes) -> None:
        """Record a watch on a host directory, or with minus an errno the failure to set one."""
        path = host[len(self._project) + 1 :] if within(host, self._project) else host
        if descriptor >= 0:
            self._paths[descriptor] = path
            self.blind.discard(path)
        elif -descriptor not in ABSENT:
            self.blind.add(path)

    def read(self) -> bytes:
        chunks: list[bytes] = []
        with suppress(BlockingIOError):
            while self.fd >= 0 and len(chunks) < 128:
                chunks.append(os.read(self.fd, 1 << 16))
        return b"".join(chunks)

    def interpret(self, data: bytes) -> tuple[set[bytes], set[bytes]]:
        """The paths that changed, and those that were replaced with whatever lies below them."""
        changed, replaced, offset = set[bytes](), set[bytes](), 0
        while offset < len(data):
            descriptor, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            name = data[offset - length : offset].rstrip(b"\0")
            directory = self._paths.get(descriptor)
            if mask & _OVERFLOW:
                replaced.update(self._roots)
            elif directory is None:
                continue
            elif name:
                (replaced if mask & _NAMES else changed).add(join(directory, name))
            elif mask & _ATTRIB:
                changed.add(directory)
            elif directory in self._roots:
                self.blind.add(directory)  # until something takes its place and is watched
                replaced.add(directory)
            if mask & _IGNORED:
                self._paths.pop(descriptor, None)
        return changed, replaced

    def close(self) -> None:
        if self.fd >= 0:
            # The kernel takes some 15 ms over this, and nothing depends on it.
            threading.Thread(target=os.close, args=[self.fd], daemon=True).start()
            self.fd = -1


def _is_silent(directory: bytes) -> bool:
    statfs = (ctypes.c_long * 32)()
    return _libc.statfs(directory, statfs) == 0 and statfs[0] & 0xFFFFFFFF in _SILENT_FILESYSTEMS
