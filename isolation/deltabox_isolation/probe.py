"""Probe the host's facilities, for `doctor` and the choice of a view. Cheap to import."""

import os
import sys
from contextlib import suppress

from deltabox_isolation.gaps import Facility

if sys.platform == "linux":

    def probe() -> list[Facility]:
        from deltabox_isolation.linux import probes

        return [probes.namespaces(), probes.fuse(), probes.landlock(), probes.seccomp()]

    def fuse_obstacle() -> str | None:
        """Why FUSE cannot be mounted here, if so. It mounts only where there is cause for doubt."""
        if os.path.exists("/usr/bin/fusermount3") and not _is_contained():
            with suppress(OSError):
                os.close(os.open("/dev/fuse", os.O_RDWR))
                return None
        from deltabox_isolation.linux import probes

        tried = probes.fuse()
        return None if tried.available else tried.detail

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

    def probe() -> list[Facility]:
        from deltabox_isolation.darwin.probes import seatbelt

        return [seatbelt()]

    def fuse_obstacle() -> str | None:
        return "the fuse view needs Linux"
