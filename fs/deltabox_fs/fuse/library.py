"""The check that pyfuse3 and libfuse3 load on this host.

Loading them takes many times as long as a session's start, and a broken build can crash. So another
process tries, and its success is trusted while the files that it loaded stay as they were.
"""

import json
import os
import sys
from contextlib import suppress
from importlib import import_module
from zlib import crc32

REMEDY = "Install libfuse3 (package fuse3), then reinstall pyfuse3."

_Stamps = dict[str, int | None]
_loaded: dict[str, _Stamps] = {}  # by the name of the file that keeps them for other processes


def import_server() -> str | None:
    """Import the FUSE server into this process. Returns why that failed, if it did."""
    try:
        import_module("deltabox_fs.fuse.server")
    except Exception as error:  # a mismatched build may raise anything
        return f"pyfuse3 does not load: {error}"
    return None


def obstacle(cache: str, *, cached: bool = True) -> str | None:
    """Why a new helper could not serve FUSE, if so. A success is noted in directory `cache`."""
    installation = os.fsencode(f"{sys.executable}:{os.environ.get('LD_LIBRARY_PATH')}")
    name = f"pyfuse3-{crc32(installation):08x}.json"
    path = os.path.join(cache, name)
    if cached and _still_loads(path):
        return None
    import subprocess

    argv = [sys.executable, "-E", "-P", "-m", __name__]  # as a helper is started
    trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, cwd="/")
    if trial.returncode != 0:
        return f"pyfuse3 does not load: trying it ended Python with status {trial.returncode}"
    verdict = json.loads(trial.stdout.splitlines()[-1])
    if isinstance(verdict, str):
        return verdict
    _loaded[name] = verdict
    with suppress(OSError):
        with suppress(FileExistsError):
            os.mkdir(cache, 0o700)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(verdict, file)  # half of it only costs its reader another trial
    return None


def _still_loads(path: str) -> bool:
    def hold(stamps: object) -> bool:
        return isinstance(stamps, dict) and all(_stamp(p) == was for p, was in stamps.items())

    if hold(_loaded.get(os.path.basename(path))):
        return True
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return hold(json.load(file))
    return False


def _stamp(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _stamp_loaded_files() -> _Stamps:
    """The ctimes of the loaded files, and of the directories where others could replace them."""
    names = [name for name in sys.modules if name.partition(".")[0] == "pyfuse3"]
    files = {file for name in names if (file := sys.modules[name].__file__)}
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        files |= {line[line.index("/") : -1] for line in maps if "/libfuse3" in line}
    directories = {*map(os.path.dirname, files), *sys.path}
    directories.update(os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return {path: _stamp(path) for path in files | directories}


if __name__ == "__main__":
    print(json.dumps(import_server() or _stamp_loaded_files()), flush=True)
    os._exit(0)
