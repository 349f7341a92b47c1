"""Toolchains: the compilers and interpreters on the caller's PATH, which a session may read.

The aim is each program with its libraries and none of its neighbours: `~/.cargo/bin` without
`~/.cargo/credentials.toml`, `~/.local/bin` without `~/.local/share`. A repository chooses what
its own files say, so a link or a `pyvenv.cfg` in the project opens nothing but a real Python.
"""

import os
from collections.abc import Mapping

from deltabox.policy import tools
from deltabox.policy.host import (
    SYSTEM,
    expand_home,
    leads_through,
    listing,
    located,
    read_regular,
    real_home,
    within,
    within_any,
)
from deltabox.policy.trust import trusted_by_mise
from deltabox.state.layout import ProjectPaths

_PARTS = frozenset(
    {"bin", "lib", "lib64", "libexec", "include", "share", "Frameworks", "pyvenv.cfg"}
)
# A directory with one of these is all toolchain: conda, a JDK, Go.
_WHOLE_INSTALLATION = frozenset({"conda-meta", "jmods", "go.env"})
_PROJECT_VENVS = (".venv", "venv")


class Toolchains:
    """The paths that the caller's environment leads to, and the variables that find them."""

    def __init__(self, project: ProjectPaths, environ: Mapping[str, str]) -> None:
        self.found: list[str] = []
        self.env: dict[str, str] = {}
        self._project, self._environ = project, environ
        self._home = os.path.realpath(real_home(environ))
        self._managers = [(name, located(environ, name, usual)) for name, usual in tools.MANAGERS]
        self._seen: set[str] = set()
        # A home may lie inside a system directory, and is no more readable for that.
        self._system = tuple(f"{path}/" for path in SYSTEM if not within(self._home, path))
        for entry in dict.fromkeys(environ.get("PATH", "").split(":")):
            if os.path.isabs(entry):
                self.path_entry(os.path.normpath(entry))
        for name in _PROJECT_VENVS:
            self.base_interpreter(f"{project.root}/{name}")
        for name in ("VIRTUAL_ENV", "JAVA_HOME", "GOROOT"):
            if os.path.isabs(prefix := environ.get(name, "")):
                self.path_entry(os.path.normpath(f"{prefix}/bin"))
        for value in dict.fromkeys(environ.get(name, "") for name in tools.PATH_VARIABLES):
            for path in (value,) if os.path.exists(value) else value.replace(":", " ").split():
                if os.path.isabs(path):
                    self.add(os.path.normpath(path))
        for path in shared_directories(environ).values():
            self.add(path)
        if trusted := trusted_by_mise(project.root, environ):
            self.env["MISE_TRUSTED_CONFIG_PATHS"] = ":".join(trusted)
        for name, variables in tools.IF_PRESENT.items():
            self.env |= variables if os.path.isfile(f"{project.root}/{name}") else {}
        found = self.found
        self.paths = tuple(path for path in found if not within_any(os.path.dirname(path), found))

    def add(self, path: str) -> None:
        """Make a path readable, unless it is, or holds, a place that must stay closed."""
        if self._covered(path) or not os.path.exists(path):
            return
        real = os.path.realpath(path)
        root, state = self._project.root, self._project.state
        if (
            within_any(real, (root, state))
            or any(within(closed, real) for closed in (root, state, self._home, "/tmp"))
            or (real != path and self._untrusted(path))
        ):
            return
        self.found += [each for each in dict.fromkeys((real, path)) if not self._covered(each)]

    def path_entry(self, directory: str) -> None:
        in_system = f"{directory}/".startswith(self._system)
        if not in_system and self._untrusted(directory):
            self.base_interpreter(os.path.dirname(directory))
            return
        if not os.path.isdir(directory) or self._manager(directory):
            return
        if in_system:
            self.base_interpreter(os.path.dirname(directory))
        else:
            self._programs(directory)
        if not in_system or directory == "/usr/local/bin":
            self._linked_programs(directory)
        if "RUSTUP_HOME" not in self.env and os.path.exists(f"{directory}/rustup"):
            self.env["RUSTUP_HOME"] = rustup = located(self._environ, "RUSTUP_HOME", ".rustup")
            self.add(rustup)

    def base_interpreter(self, venv: str) -> None:
        text = read_regular(f"{venv}/pyvenv.cfg", 1 << 16) or b""
        for line in os.fsdecode(text).splitlines():
            key, _, value = (part.strip() for part in line.partition("="))
            if key == "home" and os.path.isabs(value) and "\0" not in value:
                named = os.path.dirname(os.path.normpath(value))
                linked = os.path.dirname(os.path.dirname(os.path.realpath(f"{venv}/bin/python")))
                for prefix in dict.fromkeys((named, linked)):
                    if not self._covered(prefix) and holds_python(prefix):
                        self._parts(prefix)

    def _untrusted(self, path: str) -> bool:
        """Whether a repository or a session can decide where the path leads."""
        return leads_through(path, self._project.root, self._project.state)

    def _covered(self, path: str) -> bool:
        return f"{path}/".startswith(self._system) or within_any(path, self.found)

    def _manager(self, directory: str) -> bool:
        for variable, root in self._managers:
            if within(directory, root):
                self.env[variable] = root
                self.add(root)
                return True
        return False

    def _programs(self, directory: str) -> None:
        """Add a directory of programs, with the libraries that they load."""
        if directory in self._seen:
            return
        self._seen.add(directory)
        prefix, name = os.path.split(directory)
        if "/node_modules/" in f"{directory}/":
            self.add(f"{directory}/".partition("/node_modules/")[0] + "/node_modules")
        elif name in ("bin", "sbin", "condabin"):
            self._parts(prefix)
            self.base_interpreter(prefix)
        self.add(directory)

    def _parts(self, prefix: str) -> None:
        real = os.path.realpath(prefix)
        if within(self._home, real):
            return
        names = set(listing(prefix))
        if real == os.path.realpath(expand_home("~/.local", self._environ)):
            names -= {"share"}  # every program's data, keyrings included
        elif names & _WHOLE_INSTALLATION:
            self.add(prefix)
        for name in sorted(names & _PARTS):
            part = f"{prefix}/{name}"
            if not os.path.islink(part) or within(os.path.realpath(part), real):
                self.add(part)

    def _linked_programs(self, directory: str) -> None:
        """Add the programs that links on PATH lead to, as pipx, uv and npm install them."""
        try:
            with os.scandir(directory) as entries:
                links = [entry.path for entry in entries if entry.is_symlink()]
            targets = [os.path.join(directory, os.readlink(link)) for link in sorted(links)]
        except OSError:
            return
        for target in dict.fromkeys(map(os.path.normpath, targets)):
            if self._covered(target) or self._untrusted(target):
                continue
            if not os.path.isfile(target) or not os.access(target, os.X_OK):
                continue
            for program in dict.fromkeys((target, os.path.realpath(target))):
                parent = os.path.dirname(program)
                if "/node_modules/" in program or parent.endswith("/bin"):
                    self._programs(parent)
                else:
                    self.add(program)


def shared_directories(environ: Mapping[str, str]) -> dict[str, str]:
    """Where each of `tools.SHARED` is on the host, by its place in the private HOME."""
    home, places = real_home(environ), {}
    for path in tools.SHARED:
        places[path] = f"{home}/{path}"
        for variable, usual in (("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share")):
            if within(path, usual):
                places[path] = located(environ, variable, usual) + path.removeprefix(usual)
    return places


def holds_python(prefix: str) -> bool:
    return any(
        name.startswith(("python", "pypy")) and os.path.isfile(f"{prefix}/lib/{name}/os.py")
        for name in listing(f"{prefix}/lib")
    )
