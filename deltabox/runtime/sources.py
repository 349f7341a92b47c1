"""Telling whether the code that this process has loaded is still the code on disk."""

import os
import sys
import time

from deltabox import _version

_PACKAGES = ("deltabox", "deltabox_fs", "deltabox_isolation")
_UNKNOWN = -1


class Sources:
    """An installer replaces every file, so one stands for all. In a checkout any may be edited."""

    def __init__(self) -> None:
        self._since = time.time_ns()
        self._in_checkout = "-packages" + os.sep not in _version.__file__
        self._stamps: dict[bytes, int | None] = {}
        self._module_count = 0
        self._add(_version.__file__)
        self._add(sys.executable)

    def note_imports(self) -> None:
        if self._in_checkout and len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            for name, module in sys.modules.items():
                if name.partition(".")[0] in _PACKAGES and module.__file__:
                    self._add(module.__file__)

    def changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    def _add(self, file: str) -> None:
        stamp = _stamp(path := os.fsencode(file))
        # A file that changed after this process began may have been read before or after.
        doubtful = stamp is not None and self._since <= stamp <= time.time_ns()
        self._stamps.setdefault(path, _UNKNOWN if doubtful else stamp)


def _stamp(path: bytes) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
