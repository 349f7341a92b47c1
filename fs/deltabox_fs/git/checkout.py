"""Running `git checkout-index` to write an index's files into another directory.

The person's own git directory and settings apply, since line endings and smudge filters depend on
them. Nothing that a session has pending is in reach. Hooks are off, attributes come from the given
index, and the work tree is an empty directory, so a filter finds none of the project's scripts.
"""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress

TIMEOUT_SECONDS = 300
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.ignoreStat=false")


def search_path(project: bytes) -> bytes:
    """PATH, without the entries in which a commit could have put a program."""
    search = map(os.path.realpath, filter(os.path.isabs, map(os.fsencode, os.get_exec_path())))
    return b":".join(p for p in search if not (p + b"/").startswith(project + b"/"))


def check_out(
    project: bytes, private: bytes, index: bytes, paths: Iterable[bytes], into: bytes
) -> None:
    """Fill the empty directory `into`. A file that git cannot write is left out."""
    # Led there by a `.git` file, git applies `safe.directory`, which it skips for GIT_DIR.
    with open(into + b"/.git", "wb") as file:
        file.write(b"gitdir: %s\n" % private)
    kept = (b"GIT_CONFIG_GLOBAL", b"GIT_CONFIG_SYSTEM", b"GIT_CONFIG_NOSYSTEM")
    environment = {k: v for k, v in os.environb.items() if not k.startswith(b"GIT_") or k in kept}
    environment.pop(b"PYTHONPATH", None)  # a filter would import from it
    environment[b"PATH"] = search_path(project)
    environment |= {b"GIT_INDEX_FILE": index, b"GIT_TERMINAL_PROMPT": b"0"}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    with suppress(FileNotFoundError):  # there is no git
        subprocess.run(
            ["git", *settings, "--work-tree=.", "checkout-index", "-z", "--stdin"],
            cwd=into,
            env=environment,
            input=b"".join(path + b"\0" for path in paths),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
        )
