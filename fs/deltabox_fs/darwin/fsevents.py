"""An FSEvents stream, by ctypes. It only collects: the watcher decides what events mean."""

import ctypes
import errno
import os
from collections import deque
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_long, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

# Its symbols include those of CoreFoundation and libdispatch, which it links to.
LIBRARY = "/System/Library/Frameworks/CoreServices.framework/CoreServices"

NO_DEFER = 0x2
WATCH_ROOT = 0x4
FILE_EVENTS = 0x10
LATENCY_SECONDS = 0.05
MAX_QUEUED = 10_000

MUST_SCAN_SUBDIRS = 0x1
USER_DROPPED = 0x2
KERNEL_DROPPED = 0x4
IDS_WRAPPED = 0x8
HISTORY_DONE = 0x10
ROOT_CHANGED = 0x20
LOST_TRACK = USER_DROPPED | KERNEL_DROPPED | IDS_WRAPPED | ROOT_CHANGED

_Callback = ctypes.CFUNCTYPE(
    None, c_void_p, c_void_p, c_size_t, POINTER(c_char_p), POINTER(c_uint32), POINTER(c_uint64)
)


class Event(NamedTuple):
    path: bytes  # on the host
    flags: int = 0


class Position(NamedTuple):
    """Where to resume: an event id, and the event database in which it means something."""

    database: bytes  # empty if the volume keeps no history
    event_id: int


class _UUIDBytes(ctypes.Structure):
    _fields_ = (("low", c_uint64), ("high", c_uint64))


_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "CFStringCreateWithFileSystemRepresentation": (c_void_p, c_void_p, c_char_p),
    "CFArrayCreate": (c_void_p, c_void_p, POINTER(c_void_p), c_long, c_void_p),
    "CFUUIDGetUUIDBytes": (_UUIDBytes, c_void_p),
    "CFRelease": (None, c_void_p),
    "FSEventsCopyUUIDForDevice": (c_void_p, ctypes.c_int32),
    "FSEventsGetCurrentEventId": (c_uint64,),
    "FSEventStreamCreate": (
        *(c_void_p, c_void_p, _Callback, c_void_p),
        *(c_void_p, c_uint64, ctypes.c_double, c_uint32),
    ),
    "FSEventStreamSetDispatchQueue": (None, c_void_p, c_void_p),
    "FSEventStreamStart": (ctypes.c_ubyte, c_void_p),
    "FSEventStreamFlushSync": (None, c_void_p),
    "FSEventStreamStop": (None, c_void_p),
    "FSEventStreamInvalidate": (None, c_void_p),
    "FSEventStreamRelease": (None, c_void_p),
    "dispatch_queue_create": (c_void_p, c_char_p, c_void_p),
    "dispatch_release": (None, c_void_p),
}


@cache
def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class Stream:
    """The watcher's `Events` on macOS. Raises OSError if the system gives no stream."""

    def __init__(self, directories: Sequence[bytes], since: Position | None) -> None:
        self._library = library = _load(LIBRARY)
        self._database = self._database_of(directories[0])
        current: int = library.FSEventsGetCurrentEventId()
        self.resumed = False
        self._last_id = current
        if since and since.database and since.database == self._database:
            self.resumed = since.event_id <= current
            self._last_id = min(since.event_id, current)
        self._queued: deque[tuple[Event, int]] = deque()
        self._callback = _Callback(self._receive)  # must outlive the stream
        self._stream = self._create(directories)
        self._queue = library.dispatch_queue_create(b"deltabox.fsevents", None)
        library.FSEventStreamSetDispatchQueue(self._stream, self._queue)
        if not library.FSEventStreamStart(self._stream):
            self._release()
            raise OSError(errno.EIO, "FSEvents did not start")

    def _database_of(self, directory: bytes) -> bytes:
        uuid = self._library.FSEventsCopyUUIDForDevice(os.stat(directory).st_dev)
        if not uuid:
            return b""
        database = bytes(self._library.CFUUIDGetUUIDBytes(uuid))
        self._library.CFRelease(uuid)
        return database

    def _create(self, directories: Sequence[bytes]) -> int:
        library = self._library
        strings = [library.CFStringCreateWithFileSystemRepresentation(None, d) for d in directories]
        stream = array = None
        if all(strings):
            retaining = ctypes.addressof(ctypes.c_char.in_dll(library, "kCFTypeArrayCallBacks"))
            values = (c_void_p * len(strings))(*strings)
            array = library.CFArrayCreate(None, values, len(strings), retaining)
        if array:
            flags = NO_DEFER | WATCH_ROOT | FILE_EVENTS
            stream = library.FSEventStreamCreate(
                None, self._callback, None, array, self._last_id, LATENCY_SECONDS, flags
            )
        for made in filter(None, (array, *strings)):
            library.CFRelease(made)
        if not stream:
            raise OSError(errno.EIO, "FSEvents gave no stream")
        return int(stream)

    def _receive(self, _: int, __: int, count: int, paths: Any, flags: Any, ids: Any) -> None:
        """Runs on the dispatch queue's thread."""
        if len(self._queued) + count <= MAX_QUEUED:
            self._queued.extend((Event(paths[i], flags[i]), ids[i]) for i in range(count))
        elif len(self._queued) <= MAX_QUEUED:
            self._queued.append((Event(b"", USER_DROPPED), 0))

    def drain(self) -> tuple[list[Event], Position]:
        self._library.FSEventStreamFlushSync(self._stream)
        events = []
        while self._queued:
            event, event_id = self._queued.popleft()
            events.append(event)
            self._last_id = event_id or self._last_id  # a change to the root has no id
        return events, Position(self._database, self._last_id)

    def close(self) -> None:
        self._library.FSEventStreamStop(self._stream)
        self._release()

    def _release(self) -> None:
        self._library.FSEventStreamInvalidate(self._stream)
        self._library.FSEventStreamRelease(self._stream)
        self._library.dispatch_release(self._queue)
