"""Try each facility for real, for `doctor` and for the choice of a view. Cheap to import."""

import os
import sys

from deltabox_isolation.facility import Facility

__all__ = ["Facility", "fuse_obstacle", "probe", "try_namespaces"]

if sys.platform == "linux":

    def probe() -> list[Facility]:
        from deltabox_isolation.linux import trials

        return [trials.namespaces(), trials.fuse(), trials.landlock(), trials.seccomp()]

    def try_namespaces() -> Facility:
        from deltabox_isolation.linux import trials

        return trials.namespaces()

    def fuse_obstacle() -> str | None:
        """Why FUSE cannot be mounted here, if so. It mounts only where there is cause for doubt."""
        try:
            os.close(os.open("/dev/fuse", os.O_RDWR))
        except OSError as error:
            return f"cannot open /dev/fuse: {error.strerror}"
        if os.path.exists("/usr/bin/fusermount3") and not _is_contained():
            return None
        from deltabox_isolation.linux import trials

        tried = trials.fuse()
        return None if tried.available else tried.detail

    def _is_contained() -> bool:
        """In a container, the device can be there and every way to mount it be shut."""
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
        from deltabox_isolation.darwin.trials import seatbelt

        return [seatbelt()]

    def try_namespaces() -> Facility:
        return Facility("namespaces", False, "macOS has none")

    def fuse_obstacle() -> str | None:
        return "the fuse view needs Linux"
