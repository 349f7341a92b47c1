"""The files that are open for writing on macOS. The layouts are those of <sys/proc_info.h>."""

import ctypes
import os
import struct
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from functools import cache

from deltabox_fs.darwin import libsystem

PROC_UID_ONLY = 4
PROC_PIDLISTFDS = 1
PROC_PIDFDVNODEINFO = 1
PROX_FDTYPE_VNODE = 1
FWRITE = 0x2

_PID = struct.Struct("=i")
_FD_INFO = struct.Struct("=iI")  # proc_fdinfo: the descriptor and its type
_VNODE_FD_INFO = struct.Struct("=I20xi4xQ136x")  # vnode_fdinfo: open flags, device and inode
_LIST_BYTES = 1 << 20


@cache
def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.proc_listpids.argtypes = (c_uint32, c_uint32, c_void_p, c_int)
    library.proc_pidinfo.argtypes = (c_int, c_int, c_uint64, c_void_p, c_int)
    library.proc_pidfdinfo.argtypes = (c_int, c_int, c_int, c_void_p, c_int)
    return library


def files_being_written() -> set[tuple[int, int]]:
    """The device and inode of each file that one of this user's processes has open for writing."""
    library, found = _load(libsystem.LIBRARY), set()
    buffer = ctypes.create_string_buffer(_LIST_BYTES)
    size = library.proc_listpids(PROC_UID_ONLY, os.geteuid(), buffer, len(buffer))
    for (pid,) in _PID.iter_unpack(ctypes.string_at(buffer, max(size, 0))):
        size = library.proc_pidinfo(pid, PROC_PIDLISTFDS, 0, buffer, len(buffer))
        for fd, kind in _FD_INFO.iter_unpack(ctypes.string_at(buffer, max(size, 0))):
            wanted = _VNODE_FD_INFO.size
            if kind != PROX_FDTYPE_VNODE:
                continue
            if library.proc_pidfdinfo(pid, fd, PROC_PIDFDVNODEINFO, buffer, wanted) == wanted:
                flags, device, inode = _VNODE_FD_INFO.unpack_from(buffer)
                if flags & FWRITE:
                    found.add((device, inode))
    return found
