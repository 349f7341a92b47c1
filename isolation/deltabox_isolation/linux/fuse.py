"""FUSE mounts that the host sees, made by fusermount3. With namespaces, the init mounts instead."""

import fcntl
import os
import socket
import time

from deltabox_isolation.confinement import FuseMount
from deltabox_isolation.errors import FuseUnavailableError

GET_DEVICE = "Load the fuse module; give a container `--device /dev/fuse`. Or use `--view clone`."
GET_FUSERMOUNT = "Install fuse3, or allow unprivileged user namespaces. Or use `--view clone`."
_GET_A_PLACE = (
    "Ubuntu 25.04 and later let it mount only in your home, /mnt, /media and /tmp: set "
    "DELTABOX_STATE_DIR, run `deltabox doctor --fix` to do without it, or use `--view clone`."
)

_UNMOUNT_PATIENCE = 5.0  # seconds

# Unmounts when its input closes, however the helper ended. fusermount3's own auto_unmount
# gives up, in widely shipped versions, on a mount that root may not enter.
_WATCHER = 'trap "" HUP INT TERM; read _; exec "$0" -u -z -q -- "$1"'


def clear_mountpoint(mountpoint: str) -> None:
    """Make the mount point a plain directory, even if a killed helper left its mount behind."""
    try:
        os.makedirs(mountpoint, 0o700, exist_ok=True)
        os.statvfs(mountpoint)  # never answered from a cache, as stat may be
    except OSError:
        import subprocess

        unmount = [find_fusermount(), "-u", "-z", "-q", "--", mountpoint]
        subprocess.run(unmount, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        os.makedirs(mountpoint, 0o700, exist_ok=True)


def find_fusermount() -> str:
    # Not by PATH, which may lead into a project.
    for directory in ("/run/wrappers/bin", "/usr/local/bin", "/usr/bin", "/bin"):
        if os.access(program := f"{directory}/fusermount3", os.X_OK):
            return program
    raise FuseUnavailableError("fusermount3 is not installed", GET_FUSERMOUNT)


class HostMount:
    """A mount in the host's namespace, which goes away when it is closed or its owner dies."""

    def __init__(self, wanted: FuseMount, lock_path: str) -> None:
        import subprocess

        program = find_fusermount()
        # The watcher holds the lock until it has unmounted, so it never takes a successor's mount.
        with open(lock_path, "wb") as lock:
            _wait_for(lock.fileno(), wanted.mountpoint)
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHER, program, wanted.mountpoint],
                stdin=subprocess.PIPE,
                stdout=lock,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
            )
        try:
            self.fd = _fusermount(program, wanted)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        assert self._watcher.stdin
        self._watcher.stdin.close()
        self._watcher.wait()  # a lazy unmount does not wait for the mount's users


def _wait_for(lock: int, mountpoint: str) -> None:
    deadline = time.monotonic() + _UNMOUNT_PATIENCE
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise FuseUnavailableError(
                    f"another helper still has {mountpoint!r} mounted", "Try again."
                ) from None
            time.sleep(0.005)


def _fusermount(program: str, wanted: FuseMount) -> int:
    import subprocess

    # allow_other needs a line in /etc/fuse.conf, and would open the view to every user.
    options = [option for option in wanted.options if option != "allow_other"]
    options += ["noatime", "fsname=deltabox", "subtype=deltabox"]
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            done = subprocess.run(
                [program, "-o", ",".join(options), "--", wanted.mountpoint],
                env={"_FUSE_COMMFD": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        fds = socket.recv_fds(ours, 1, 1)[1]
    if not fds:
        reason = done.stderr.decode(errors="replace").strip() or "fusermount3 failed"
        remedy = _GET_A_PLACE if "Permission denied" in reason else GET_FUSERMOUNT
        raise FuseUnavailableError(f"cannot mount FUSE: {reason}", remedy)
    os.set_inheritable(fds[0], False)
    return fds[0]
