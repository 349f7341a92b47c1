"""Probe the host's facilities, for `doctor` and the choice of a view. Cheap to import."""

import os
import sys
from contextlib import suppress

from deltabox_isolation.gaps import Facility, Fix

if sys.platform == "linux":
    _MOUNTED = "fuse-mounted-"

    def probe(state: str) -> list[Facility]:
        from deltabox_isolation.linux import probes

        return [probes.namespaces(), _try_fuse(state), probes.landlock(), probes.seccomp()]

    def fixes() -> list[Fix]:
        """What root could do to give this installation user namespaces."""
        from deltabox_isolation.linux import init
        from deltabox_isolation.linux.fixes import namespace_fixes

        return namespace_fixes(init.PROGRAM)

    def fuse_obstacle(state: str) -> str | None:
        """Why FUSE cannot be mounted in the state directory, if so.

        Outside a container, a success is trusted until the next boot or `probe`.
        """
        if os.path.exists(_mounted_mark(state)) and not _is_contained():
            with suppress(OSError):
                os.close(os.open("/dev/fuse", os.O_RDWR))
                return None
        tried = _try_fuse(state)
        return None if tried.available else tried.detail

    def _try_fuse(state: str) -> Facility:
        from deltabox_isolation.linux import probes

        tried, mark = probes.fuse(state), _mounted_mark(state)
        with suppress(OSError):
            directory = os.path.dirname(mark)
            for name in os.listdir(directory):
                if name.startswith(_MOUNTED):
                    os.unlink(os.path.join(directory, name))
            if tried.available and not _is_contained():
                os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))
        return tried

    def _mounted_mark(state: str) -> str:
        boot = ""
        with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
            boot = file.read().strip()
        return os.path.join(state, "servers", _MOUNTED + boot)

    def _is_contained() -> bool:
        """Whether this looks like a container, which can have the device and forbid mounting it."""
        try:
            with open("/proc/self/status", "rb") as status, open("/proc/self/uid_map") as users:
                restrictions = (b"Seccomp:\t2\n", b"NoNewPrivs:\t1\n")
                return any(line in restrictions for line in status) or (
                    users.read().split() != ["0", "0", "4294967295"]
                )
        except OSError:
            return True

else:

    def probe(state: str) -> list[Facility]:
        from deltabox_isolation.darwin.probes import seatbelt

        return [seatbelt()]

    def fixes() -> list[Fix]:
        return []

    def fuse_obstacle(state: str) -> str | None:
        return "the fuse view needs Linux"
