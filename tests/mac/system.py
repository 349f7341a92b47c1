"""What Python has on macOS and not on Linux. Each process of the stand-in imports it first."""

import errno
import fcntl
import os
import socket
import struct

_fcntl, _getsockopt, _confstr = fcntl.fcntl, socket.socket.getsockopt, os.confstr
_TOP = __file__.partition("/venv/")[0]
errno.ENOATTR = errno.ENODATA


def fpathconf(fd, name):
    """Only whether names are case-sensitive."""
    assert name == 11
    return int(os.fstat(fd).st_dev != os.stat(f"{_TOP}/disk").st_dev)


def confstr(name):
    is_a_user_directory = name in range(65536, 65539)
    return f"{_TOP}/folders/{os.geteuid()}-{name}/" if is_a_user_directory else _confstr(name)


def getsockopt(sock, level, option, *size):
    if level != 0:
        return _getsockopt(sock, level, option, *size)
    pid, user, _ = struct.unpack("3i", _getsockopt(sock, socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return {1: struct.pack("II68x", 0, user), 2: pid}[option]


def with_darwins_flock(fd, command, argument=0):
    if command != fcntl.F_GETLK:
        return _fcntl(fd, command, argument)
    start, length, pid, kind, whence = struct.unpack("qqihh", argument)
    answer = _fcntl(fd, command, struct.pack("hhqqi4x", kind, whence, start, length, pid))
    kind, whence, start, length, pid = struct.unpack("hhqqi4x", answer)
    return struct.pack("qqihh", start, length, pid, kind, whence)


os.fpathconf, os.confstr = fpathconf, confstr
socket.socket.getsockopt, fcntl.fcntl = getsockopt, with_darwins_flock
