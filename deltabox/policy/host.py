"""The host's system and home directories, and safe ways to test and read its paths."""

import os
import stat
import sys
from collections.abc import Iterable, Mapping

from deltabox_isolation.system import DARWIN_READ, LINUX_READ

SYSTEM: tuple[str, ...] = LINUX_READ
if sys.platform == "darwin":  # /etc and /var are links into /private
    SYSTEM = tuple(dict.fromkeys((*DARWIN_READ, *map(os.path.realpath, DARWIN_READ))))


def real_home(environ: Mapping[str, str]) -> str:
    home = environ.get("HOME", "")
    if not os.path.isabs(home):
        import pwd

        try:
            home = pwd.getpwuid(os.getuid()).pw_dir
        except KeyError:  # a container's arbitrary uid
            home = "/nonexistent"
    return os.path.normpath(home)


def config_home(environ: Mapping[str, str]) -> str:
    return located(environ, "XDG_CONFIG_HOME", ".config")


def located(environ: Mapping[str, str], variable: str, usual: str) -> str:
    """The absolute path in a variable, else the usual place under the real home."""
    chosen = environ.get(variable, "")
    return os.path.normpath(chosen) if os.path.isabs(chosen) else f"{real_home(environ)}/{usual}"


def expand_home(path: str, environ: Mapping[str, str]) -> str:
    if path == "~" or path.startswith("~/"):
        return real_home(environ) + path[1:]
    return os.path.expanduser(path)


def within(path: str, directory: str) -> bool:
    """Whether a normalised path is `directory` or lies below it."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def within_any(path: str, directories: Iterable[str]) -> bool:
    return any(within(path, directory) for directory in directories)


def leads_through(path: str, *directories: str) -> bool:
    """Whether a path passes through one of `directories`, where a link could redirect it."""
    real = "/"
    for name in filter(None, path.split("/")):
        real = os.path.normpath(os.path.join(real, name))
        if os.path.islink(real):
            real = os.path.realpath(real)
        if within_any(real, directories):
            return True
    return False


def git_program(project: str | bytes, environ: Mapping[str, str] | None = None) -> str:
    return host_program("git", project, environ)


def host_program(name: str, project: str | bytes, environ: Mapping[str, str] | None = None) -> str:
    """The first program on PATH that no commit can have put there, to run outside any session.

    An activated `.venv/bin` and a relative entry of PATH both lead into the project. With no other
    one, the result is a path at which there is none, so that running it fails as usual.
    """
    for directory in filter(os.path.isabs, os.get_exec_path(environ)):
        program = os.path.join(directory, name)
        is_program = os.access(program, os.X_OK) and os.path.isfile(program)
        if is_program and not leads_through(program, os.fsdecode(project)):
            return program
    return f"/nonexistent/{name}"


def listing(directory: str) -> list[str]:
    """A directory's sorted names. Empty if it cannot be read."""
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def stamp(path: str) -> list[int] | None:
    """A file's inode, size and times, which change when it does. None if it is absent."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def read_regular(path: str | bytes, limit: int, *, dir_fd: int | None = None) -> bytes | None:
    """Up to `limit` bytes of a regular file. None for a link, a FIFO or anything unreadable."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    except OSError:
        return None
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            return None
        with open(fd, "rb", closefd=False) as file:
            return file.read(min(limit, status.st_size))
    finally:
        os.close(fd)
