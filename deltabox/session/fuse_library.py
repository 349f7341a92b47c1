"""Whether pyfuse3 and libfuse3 load here.

Loading them takes many times as long as a session's start, and a broken build can crash. So another
process tries, and its success is trusted while the files that it loaded stay as they were.
"""

import json
import os
import sys
from contextlib import suppress
from importlib import import_module
from zlib import crc32

from deltabox.errors import StateError
from deltabox.state.files import load_json, save_json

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


def library_obstacle(state: str, *, cached: bool = True) -> str | None:
    """Why a new helper could not serve FUSE, if so."""
    installation = os.fsencode(f"{sys.executable}:{os.environ.get('LD_LIBRARY_PATH')}")
    name = f"pyfuse3-{crc32(installation):08x}.json"
    path = os.path.join(state, "servers", name)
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
            os.mkdir(os.path.dirname(path), 0o700)
        save_json(path, verdict)
    return None


def _still_loads(path: str) -> bool:
    def hold(stamps: _Stamps | None) -> bool:
        return stamps is not None and all(_stamp(file) == was for file, was in stamps.items())

    with suppress(OSError, StateError):
        return hold(_loaded.get(os.path.basename(path))) or hold(load_json(path))
    return False


def _stamp(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _stamp_loaded_files() -> _Stamps:
    """With their directories, where a new file or link could take their place."""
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
