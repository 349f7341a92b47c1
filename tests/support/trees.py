"""Writing and reading whole trees."""

import os
import shutil
import stat
from contextlib import suppress


def write_files(root, files):
    """Write `{relative path: str or bytes}` under `root`."""
    for name, data in files.items():
        path = os.path.join(root, os.fsdecode(name))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)


def tree(root, skip=(".git",)):
    """`{relative path: (kind, mode, content or target)}` for all below `root`."""
    found = {}
    for directory, dirs, files in os.walk(root):
        dirs[:] = [name for name in dirs if name not in skip]
        for name in dirs + [name for name in files if name not in skip]:
            path = os.path.join(directory, name)
            found[os.path.relpath(path, root)] = _describe(path)
    return found


def _describe(path):
    st = os.lstat(path)
    mode = stat.S_IMODE(st.st_mode)
    if stat.S_ISLNK(st.st_mode):
        return ("symlink", None, os.readlink(path))
    if stat.S_ISREG(st.st_mode):
        with open(path, "rb") as file:
            return ("file", mode, file.read())
    kinds = {stat.S_IFDIR: "directory", stat.S_IFIFO: "fifo", stat.S_IFSOCK: "socket"}
    return (kinds[stat.S_IFMT(st.st_mode)], mode, None)


def remove_tree(root):
    for directory, dirs, _ in os.walk(root):
        for name in dirs:
            path = os.path.join(directory, name)
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                with suppress(FileNotFoundError):  # deltabox may be emptying its trash
                    os.chmod(path, 0o700)
    shutil.rmtree(root, ignore_errors=True)
