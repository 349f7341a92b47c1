"""The native fast path as a Python object. `native/fastpath/fastpath.h` describes each call."""

import ctypes
import os
import socket
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from deltabox_fs.casefold import folding_of
from deltabox_fs.delta.fastlog import log_path
from deltabox_fs.delta.name_patterns import compile_patterns
from deltabox_fs.fuse import watches
from deltabox_fs.fuse.nodes import MOUNT_ROOT, Node
from deltabox_fs.paths import split_root
from deltabox_fs.view import ViewConfig

LIBRARY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_native", "libfastpath.so")
_ABI = 5
_MESSAGE_BYTES = 1 << 18  # room on the socket for the largest request, and for the largest answer


class Settings(ctypes.Structure):
    _fields_ = (
        ("data_directory", c_char_p),
        ("log_path", c_char_p),
        ("counter_path", c_char_p),
        ("patterns", c_char_p),
        ("patterns_size", c_size_t),
        ("inotify_fd", c_int),
        ("inotify_mask", c_uint32),
        ("real_owners", c_int),
        ("restricts_writes", c_int),
    )


class Shared(ctypes.Structure):
    _fields_ = (
        ("next_id", c_uint64),
        ("sealed", c_uint64),
        ("counter", c_uint64),
        ("pinned_ns", c_int64),
        ("is_isolated", c_int64),
        ("built_ns", c_int64),
        ("epoch_ns", c_int64),
        ("room", c_int64),
        ("small_bytes", c_int64),
        ("log_size", c_uint64),
        ("reads_size", c_uint64),
        ("rewinds", c_uint64),
        ("answered", c_uint64),
        ("forwarded", c_uint64),
        ("ended", c_uint64),
    )


class Facts(ctypes.Structure):
    _fields_ = (
        ("inode_id", c_uint64),
        ("blob", c_uint64),
        ("size", c_uint64),
        ("mtime", c_int64),
        ("atime", c_int64),
        ("ctime", c_int64),
        ("mode", c_uint32),
        ("nlink", c_int),
        ("uid", c_uint32),
        ("gid", c_uint32),
        ("has_xattrs", c_uint32),
        ("is_shared", c_uint32),
    )


class Description(ctypes.Structure):
    _fields_ = (
        ("ino", c_uint64),
        ("shown_ino", c_uint64),
        ("type_bits", c_uint32),
        ("state", c_uint32),
        ("has_name", c_uint32),
        ("leased", c_uint32),
        ("path", c_char_p),
        ("target", c_char_p),
        ("facts", Facts),
    )


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "create": (c_void_p, c_void_p),
    "add_root": (None, c_void_p, c_char_p),
    "shared": (c_void_p, c_void_p),
    "quiet_fd": (c_int, c_void_p),
    "start": (c_int, c_void_p, c_int, c_int),
    "stop": (None, c_void_p),
    "destroy": (None, c_void_p),
    "enter": (None, c_void_p),
    "leave": (None, c_void_p),
    "log": (c_void_p, c_void_p),
    "clear_log": (None, c_void_p),
    "take_reads": (c_void_p, c_void_p, c_void_p),
    "describe": (c_int, c_void_p, c_uint64, c_void_p),
    "find": (c_uint64, c_void_p, c_uint64, c_char_p, c_int),
    "identify": (None, c_void_p, c_uint64, c_uint64, c_uint32),
    "count": (None, c_void_p, c_uint64, c_int64),
    "move": (None, c_void_p, c_uint64, c_uint64),
    "children": (c_void_p, c_void_p, c_uint64, c_void_p),
    "orphan_blobs": (c_void_p, c_void_p, c_void_p),
    "take_watches": (c_void_p, c_void_p, c_void_p),
    "set_ignorable": (None, c_void_p, c_char_p, c_size_t),
    "set_ignored": (None, c_void_p, c_char_p, c_size_t),
    "doubt": (None, c_void_p, c_uint64, c_char_p),
    "doubt_below": (None, c_void_p, c_uint64),
    "lease": (None, c_void_p, c_uint64, c_char_p, c_uint32),
    "vouch": (None, c_void_p, c_uint64, c_int64, c_int),
    "mark": (None, c_void_p, c_uint64, c_char_p, c_size_t, c_uint32),
    "teach": (None, c_void_p, c_uint64, c_uint32, c_void_p, c_char_p),
}
_MAY_WAIT = ("enter", "stop", "take_watches")


@cache
def load_library() -> dict[str, Any] | None:
    try:
        # A call that cannot wait keeps the GIL, which makes it twice as quick.
        waiting, quick = ctypes.CDLL(LIBRARY, use_errno=True), ctypes.PyDLL(LIBRARY, use_errno=True)
        if quick.front_abi() != _ABI:
            return None
    except (OSError, AttributeError):
        return None
    functions = {}
    for name, (result, *arguments) in _SIGNATURES.items():
        function = functions[name] = getattr(
            waiting if name in _MAY_WAIT else quick, "front_" + name
        )
        function.restype, function.argtypes = result, arguments
    return functions


def is_available() -> bool:
    return os.environ.get("DELTABOX_FAST_PATH") != "0" and load_library() is not None


class FastPath:
    def __init__(self, functions: dict[str, Any], handle: int, roots: tuple[bytes, ...]) -> None:
        self._functions = functions
        self._handle = handle
        for root in roots:
            self.call("add_root", root)
        self.shared = Shared.from_address(self.call("shared"))
        self.quiet_fd: int = self.call("quiet_fd")
        self.nodes = NativeNodes(self, roots)

    @staticmethod
    def load(
        config: ViewConfig, roots: tuple[bytes, ...], inotify_fd: int, *, real_owners: bool
    ) -> "FastPath | None":
        """The fast path; None if it is off, is not built, or cannot work on this kernel or disk."""
        functions = load_library() if is_available() else None
        if functions is None or folding_of(config.source):  # it knows a name by its bytes
            return None
        gits = (os.path.basename(root).replace(b"[", b"?") for root in config.inside_roots)
        patterns = compile_patterns((b".git", *gits, *config.rules.names))
        settings = Settings(
            config.directory + b"/data",
            log_path(config.directory),
            os.fsencode(config.publications.counter),
            patterns,
            len(patterns),
            inotify_fd,
            watches.MASK,
            real_owners,
            config.rules.restricts_writes,
        )
        handle = functions["create"](ctypes.byref(settings))
        return FastPath(functions, handle, roots) if handle else None

    def call(self, name: str, *arguments: Any) -> Any:
        return self._functions[name](self._handle, *arguments)

    def fetch(self, name: str, *arguments: Any) -> bytes:
        """The result of a call that returns a buffer and its size."""
        size = c_size_t()
        address = self.call(name, *arguments, ctypes.byref(size))
        return ctypes.string_at(address, size.value) if size.value else b""

    def start(self, fuse_fd: int) -> int:
        """Start answering the kernel. Returns the descriptor on which the rest is passed on."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _MESSAGE_BYTES)
            if number := self.call("start", fuse_fd, theirs.fileno()):
                raise OSError(number, os.strerror(number))
            theirs.detach()
            return ours.detach()


class NativeNodes:
    """The fast path's node table, with the methods of `Nodes`. Use it only during a turn."""

    def __init__(self, fast_path: FastPath, roots: tuple[bytes, ...]) -> None:
        self._fast_path = fast_path
        self._root_ids = {root: i for i, root in enumerate(roots, MOUNT_ROOT + 1)}
        self._outside_roots = tuple(sorted(roots[1:], key=len))
        self._description = Description()
        self._pointer = ctypes.byref(self._description)

    def locate(self, path: bytes) -> tuple[int, bytes]:
        root, inner = split_root(path, self._outside_roots)
        return self._root_ids[root], inner

    def describe(self, node_id: int) -> Description | None:
        """A node's fields, which are good until the next call."""
        return (
            self._description if self._fast_path.call("describe", node_id, self._pointer) else None
        )

    def get(self, node_id: int) -> Node | None:
        it = self.describe(node_id)
        if it is None:
            return None
        return Node(it.path if it.has_name else None, it.ino, it.shown_ino, it.type_bits)

    def find(self, path: bytes) -> int:
        return int(self._fast_path.call("find", *self.locate(path), False))

    def place(self, path: bytes) -> int:
        return int(self._fast_path.call("find", *self.locate(path), True))

    def identify(self, node_id: int, ino: int, type_bits: int) -> None:
        self._fast_path.call("identify", node_id, ino, type_bits)

    def hold(self, node_id: int) -> None:
        self._fast_path.call("count", node_id, 1)

    def forget(self, node_id: int, lookups: int) -> None:
        self._fast_path.call("count", node_id, -lookups)

    def move(self, node_id: int, path: bytes | None) -> None:
        self._fast_path.call("move", node_id, 0 if path is None else self.place(path))

    def children(self, node_id: int) -> list[bytes]:
        return self._fast_path.fetch("children", node_id).split(b"\0")[:-1]
