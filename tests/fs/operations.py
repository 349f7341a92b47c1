"""Applies the file operations on stdin to the current directory, and prints what came of them.

It runs as a script, both in a session and in a plain directory.
"""

import marshal
import mmap
import os
import stat
import sys


def write(path, flags, offset, data):
    fd = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | flags, 0o644)
    os.lseek(fd, offset, os.SEEK_SET)
    os.write(fd, data)
    os.close(fd)


def scribble(path, data):
    with mmap.mmap(os.open(path, os.O_RDWR | os.O_NOFOLLOW), 0) as mapped:
        mapped[:1] = data[:1] or b"!"


def disguise(path):
    """A same-size edit, with the times put back."""
    st = os.lstat(path)
    if stat.S_ISREG(st.st_mode):
        write(path, 0, 0, b"?"[: st.st_size])
        os.utime(path, ns=(st.st_atime_ns, st.st_mtime_ns))


def chmod(path, mode):
    kind = os.lstat(path).st_mode
    if not stat.S_ISLNK(kind):
        os.chmod(path, mode | 0o100 * stat.S_ISDIR(kind))


def remove(path):
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        return os.unlink(path)
    for name in os.listdir(path):
        remove(f"{path}/{name}")
    return os.rmdir(path)


OPERATIONS = {
    "create": lambda path, data: write(path, os.O_CREAT | os.O_TRUNC, 0, data),
    "append": lambda path, data: write(path, os.O_APPEND, 0, data),
    "overwrite": lambda path, offset, data: write(path, 0, offset, data),
    "link": lambda old, new: os.link(old, new, follow_symlinks=False),
    **{each.__name__: each for each in (scribble, disguise, chmod, remove)},
    **{name: getattr(os, name) for name in ("truncate", "rename", "symlink", "mkdir", "rmdir")},
}


def attempt(name, *arguments):
    try:
        OPERATIONS[name](*arguments)
    except OSError as error:
        return error.strerror
    except ValueError:
        return "an empty file cannot be mapped"
    return "done"


def describe(directory, found):
    for name in os.listdir(directory or "."):
        path = os.path.join(directory, name)
        st = os.lstat(path)
        if stat.S_ISLNK(st.st_mode):
            found[path] = ("symlink", None, os.readlink(path))
        elif stat.S_ISDIR(st.st_mode):
            found[path] = ("directory", stat.S_IMODE(st.st_mode), None)
            describe(path, found)
        else:
            with open(path, "rb") as file:
                found[path] = ("file", stat.S_IMODE(st.st_mode), file.read())
            assert len(found[path][2]) == st.st_size, path
    return found


if __name__ == "__main__":
    os.umask(0o022)
    outcomes = [attempt(*operation) for operation in marshal.load(sys.stdin.buffer)]
    marshal.dump((outcomes, describe("", {})), sys.stdout.buffer)
