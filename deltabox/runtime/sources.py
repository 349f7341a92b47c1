"""Telling whether the code that this process has loaded is still the code on disk."""

import os
import sys

from deltabox import _version

_PACKAGES = ("deltabox", "deltabox_fs", "deltabox_isolation")


class Sources:
    """An installer replaces every file, so one stands for all. In a checkout any may be edited."""

    def __init__(self, loaded_after_ns: int) -> None:
        paths = [_version.__file__, sys.executable]
        if not any(part.endswith("-packages") for part in _version.__file__.split(os.sep)):
            paths += [
                path
                for name, module in sys.modules.items()
                if name.partition(".")[0] in _PACKAGES and (path := module.__file__)
            ]
        self._paths = [os.fsencode(path) for path in paths]
        # A file that changed while modules were loading may have been read before or after.
        self._stamps = [min(stamp, loaded_after_ns) for stamp in self._look()]

    def changed(self) -> bool:
        return self._look() != self._stamps

    def _look(self) -> list[int]:
        try:
            return [os.stat(path).st_ctime_ns for path in self._paths]
        except OSError:
            return [0]
