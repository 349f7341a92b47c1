"""The `fuse` view's `View`, which calls the server or else loads the delta itself."""

import _socket
import errno
import fcntl
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from deltabox_fs.encoding import decode
from deltabox_fs.fuse import protocol
from deltabox_fs.version import Version
from deltabox_fs.view import Change, Edit, ViewConfig

if TYPE_CHECKING:
    from deltabox_fs.delta.delta import Delta

_PATIENCE_SECONDS = 120


class Client:
    """The view. It holds no lock between calls, so a server can start or die at any time."""

    def __init__(self, config: ViewConfig) -> None:
        self._config = config
        self._lock = protocol.open_lock(config.directory)
        self._socket: _socket.socket | None = None
        self._delta: Delta | None = None
        self._has_sealed = False

    @property
    def baseline(self) -> int:
        return cast(int, self._call("baseline"))

    def changes(self, *, seal: bool = False, outline: bool = False) -> list[Change]:
        self._has_sealed |= seal
        return cast(list[Change], self._call("changes", seal=seal, outline=outline))

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        return cast("Version | None", self._call("look", path=path, base=base))

    def note_read(self, path: bytes, ctime_ns: int) -> None:
        self._call("note_read", path=path, ctime_ns=ctime_ns)

    def names(self, path: bytes, *, base: bool = False) -> list[bytes]:
        return cast(list[bytes], self._call("names", path=path, base=base))

    def frozen(self) -> list[bytes]:
        return cast(list[bytes], self._call("frozen"))

    def update(self, edits: Sequence[Edit], *, baseline: int | None = None) -> list[bytes]:
        call = int.from_bytes(os.urandom(7))
        return cast(list[bytes], self._call("update", edits=edits, baseline=baseline, call=call))

    def renew(self, paths: Sequence[bytes]) -> None:
        self._call("renew", paths=list(paths))

    def renewed(self) -> list[bytes]:
        return cast(list[bytes], self._call("renewed"))

    def checkpoint(self, name: str) -> None:
        self._call("checkpoint", name=name)

    def restore(self, name: str) -> list[bytes]:
        return cast(list[bytes], self._call("restore", name=name))

    def changes_at(self, name: str) -> list[Change]:
        return cast(list[Change], self._call("changes_at", name=name))

    def drop_checkpoints(self, names: Sequence[str]) -> None:
        self._call("drop_checkpoints", names=list(names))

    def fork(self, directory: bytes) -> None:
        self._call("fork", directory=os.path.abspath(directory))

    def close(self) -> None:
        if self._lock < 0:
            return
        self._disconnect()
        if self._delta is not None:
            from deltabox_fs.delta import checksums

            with suppress(OSError):  # the directory may have been moved or removed already
                if self._try_lock() and self._is_loaded():
                    self._delta.store.data.reap()
                    while checksums.record(self._delta.store):
                        pass
            self._delta.close()
        os.close(self._lock)
        self._lock = -1

    def _call(self, method: str, **arguments: Any) -> Any:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        pause = 0.0005
        while time.monotonic() < deadline:
            if self._socket is None and self._try_lock():
                try:
                    return self._call_here(method, arguments)
                finally:
                    fcntl.flock(self._lock, fcntl.LOCK_UN)
            try:
                succeeded, result = self._call_server(method, arguments)
            except (ConnectionError, FileNotFoundError):
                # The owner is another client, or a server that is starting or has just died.
                self._disconnect()
                time.sleep(pause)
                pause = min(pause * 2, 0.02)
                continue
            if not succeeded:
                raise protocol.unpack_error(result)
            return protocol.unpack_result(method, result)
        why = "another process holds the session's view and does not answer"
        raise OSError(errno.EBUSY, why, os.fsdecode(self._config.directory))

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _is_loaded(self) -> bool:
        return self._delta is not None and self._delta.is_current()

    def _call_here(self, method: str, arguments: dict[str, Any]) -> Any:
        from deltabox_fs.delta.delta import Delta

        if self._delta is not None and not self._is_loaded():
            self._delta.close()
            self._delta = None
        if self._delta is None:
            self._delta = Delta(self._config)
        store = self._delta.store
        try:
            return protocol.invoke(self._delta, method, arguments)
        finally:
            store.data.reap(below=store.sealed if self._has_sealed else 0)

    def _call_server(self, method: str, arguments: dict[str, Any]) -> tuple[bool, Any]:
        if self._socket is None:
            self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
            self._socket.connect(protocol.socket_address(self._lock))
        if method == "update":
            arguments = {**arguments, "edits": protocol.pack_edits(arguments["edits"])}
        try:
            self._socket.sendall(protocol.message((method, arguments)), _socket.MSG_NOSIGNAL)
            length = int.from_bytes(self._receive(protocol.LENGTH_BYTES))
            return cast(tuple[bool, Any], decode(self._receive(length)))
        except BaseException:
            self._disconnect()  # or the next call would read this one's answer
            raise

    def _receive(self, size: int) -> bytearray:
        assert self._socket is not None
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            received = self._socket.recv_into(rest)
            if not received:
                raise ConnectionResetError
            rest = rest[received:]
        return data

    def _disconnect(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None
