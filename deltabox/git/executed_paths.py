"""The paths in a project that the host's git runs, or reads as its config.

This reads words and runs nothing, so it misses a name that is only put together at run time.

Every value in every config file counts, also one that another overrides or that lies behind an
`includeIf`: a switch of branch, which a session can publish, changes which ones hold.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from deltabox.policy.git_config import shared_config_files
from deltabox.policy.host import git_program, read_regular, real_home
from deltabox.text import printable
from deltabox_fs.casefold import fold
from deltabox_fs.git import MAX_CONFIG_BYTES, Unsupported
from deltabox_fs.git.commands import command_in, programs_in
from deltabox_fs.git.config import INCLUDE_KEY, Config
from deltabox_fs.git.directories import MAX_POINTER_BYTES, GitDirs, gitfile_target
from deltabox_fs.paths import ancestors, within

_MAX_LINKS = 40
_MAX_SCRIPT_BYTES = 64 << 10
_MAX_INCLUDE_DEPTH = 10  # as in git
_SHELL_SCRIPT = re.compile(rb"(?!#!)|#!.*\b(ba|da|z|k)?sh\b")
_HOOK_NAMES = b"""applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push
    pre-receive update proc-receive post-receive post-update reference-transaction push-to-checkout
    pre-auto-gc post-rewrite sendemail-validate post-index-change""".split()
# A hook that mentions one of these managers runs the commands that are listed in its files.
_MANAGERS = {
    b"pre_commit": (b".pre-commit-config.yaml",),
    b"lefthook": tuple(
        b"%slefthook%s.%s" % (dot, local, ending)
        for dot in (b"", b".")
        for local in (b"", b"-local")
        for ending in (b"yml", b"yaml", b"toml", b"json")
    ),
}


class Use(NamedTuple):
    """What git does with a path, as the reason to hold a change to it back."""

    reason: str  # "git_hook" or "git_config"
    detail: str


class ExecutedPaths:
    """The paths that git runs or reads as config, for the repositories added so far.

    Its tables are keyed by folded paths in the project, which need not exist.
    """

    def __init__(self, project: bytes) -> None:
        self._project = project
        self.files: dict[bytes, Use] = {}
        self.directories: dict[bytes, Use] = {}  # with all that is below them
        self.ways: dict[bytes, Use] = {}  # the directories that lead to either
        self.existing: set[bytes] = set()  # the paths among them that the project has, unfolded
        self._read: set[tuple[bytes, bytes]] = set()
        self._settings: dict[bytes, list[tuple[bytes, bytes]]] = {}
        self._home = os.fsencode(real_home(os.environ))
        self._search_path = tuple(
            directory or "."
            for directory in os.get_exec_path()
            if not os.path.isabs(directory) or within(os.fsencode(directory), project)
        )

    def add_repository(self, top: bytes, dirs: GitDirs | None) -> None:
        """Add a repository, whose hooks and commands run in the absolute directory `top`."""
        files = [*map(os.fsencode, shared_config_files(self._project))]
        if dirs:
            files += (dirs.common + b"/config", dirs.private + b"/config.worktree")
            self._add_hooks(dirs.common + b"/hooks", top)
            self._add_pointers(top, dirs)
        for file in files:
            self._add_config(file, top, 0)
        count = os.environ.get("GIT_CONFIG_COUNT", "")
        for number in range(min(int(count), len(os.environ)) if count.isdecimal() else 0):
            key = os.environb.get(b"GIT_CONFIG_KEY_%d" % number, b"").lower()
            self._add_setting(key, os.environb.get(b"GIT_CONFIG_VALUE_%d" % number, b""), top, top)

    def _add_pointers(self, top: bytes, dirs: GitDirs) -> None:
        """Add the symlinks on the way to a git directory: they decide whose config counts."""
        use = Use("git_config", "git finds its directory through it")
        gitfile = read_regular(self._follow(top + b"/.git", use), MAX_POINTER_BYTES)
        if target := gitfile_target(gitfile or b""):
            self._follow(os.path.join(top, target), use)
        if shared := read_regular(dirs.private + b"/commondir", MAX_POINTER_BYTES):
            self._follow(os.path.join(dirs.private, shared.rstrip(b"\r\n")), use)

    def _add_config(self, path: bytes, top: bytes, depth: int) -> None:
        real = self._add(self.files, path, Use("git_config", "git reads it as config"))
        if depth <= _MAX_INCLUDE_DEPTH and self._is_unread(path, top):
            if real not in self._settings:
                self._settings[real] = _settings(real, self._project)
            for key, value in self._settings[real]:
                self._add_setting(key, value, top, os.path.dirname(path), depth)

    def _add_setting(
        self, key: bytes, value: bytes, top: bytes, beside: bytes, depth: int = 0
    ) -> None:
        if not value:
            return
        if INCLUDE_KEY.fullmatch(key):
            self._add_config(self._absolute(beside, value), top, depth + 1)
        elif key == b"core.hookspath":
            self._add_hooks(self._absolute(top, value), top)
        elif key == b"init.templatedir":
            use = Use("git_hook", "git copies it into each new repository")
            self._add(self.directories, self._absolute(top, value), use)
        elif command := command_in(key, value):
            use = Use("git_hook", f"git runs it as {printable(key)}")
            # git starts some of these without a shell, so the whole value may be one path.
            whole = [command] if b"/" in command else []
            for program in (*whole, *_programs(command, self._search_path)):
                self._add_program(self._absolute(top, program), top, use)

    def _add_hooks(self, path: bytes, top: bytes) -> None:
        use = Use("git_hook", "git runs it as a hook")
        real = self._follow(path, use)
        if within(top, real):  # it holds much more than hooks
            hooks = [os.path.join(real, name) for name in _HOOK_NAMES]
        else:
            self._add(self.directories, real, use)
            hooks = [os.path.join(real, n) for n in names_in(real) if not n.endswith(b".sample")]
            for directory in filter(os.path.isdir, hooks[:]):  # such as `pre-commit.d`
                self._add(self.directories, directory, use)
                hooks += (os.path.join(directory, name) for name in names_in(directory))
        if os.path.basename(real) == b"_":  # husky's stubs run their namesakes one level up
            hooks += (os.path.join(os.path.dirname(real), name) for name in _HOOK_NAMES)
        for hook in hooks:
            self._add_program(hook, top, use)

    def _add_program(self, path: bytes, top: bytes, use: Use) -> None:
        real = self._add(self.files, path, use)
        script = read_regular(real, _MAX_SCRIPT_BYTES) if self._is_unread(real, top) else None
        if not script or b"\0" in script:
            return
        called = Use("git_hook", f"git runs it through {printable(os.path.basename(path))}")
        for manager, names in _MANAGERS.items():
            for name in names if manager in script else ():
                self._add(self.files, os.path.join(top, name), called)
        if _SHELL_SCRIPT.match(script) and os.path.splitext(real)[1] in (b"", b".sh", b".bash"):
            for program in _programs(script, self._search_path):
                for start in {top, os.path.dirname(path), os.path.dirname(real)}:
                    self._add_program(self._absolute(start, program), top, called)

    def _is_unread(self, path: bytes, top: bytes) -> bool:
        known = (path, top) in self._read
        self._read.add((path, top))
        return not known

    def _absolute(self, start: bytes, written: bytes) -> bytes:
        written = written.removeprefix(b":(optional)")
        if written.startswith(b"~/"):
            return self._home + written[1:]
        return os.path.join(start, os.path.expanduser(written))

    def _add(self, table: dict[bytes, Use], path: bytes, use: Use) -> bytes:
        real = self._follow(path, use)
        self._note(table, real, use)
        return real

    def _follow(self, path: bytes, use: Use) -> bytes:
        """Resolve a path, and add each symlink on the way, which decides where it ends."""
        real, todo, links = b"/", path.split(b"/")[::-1], 0
        while todo and links <= _MAX_LINKS:
            name = todo.pop()
            if name == b"..":
                self._note(self.ways, real, use)
                real = os.path.dirname(real)
            elif name not in (b"", b"."):
                step = real.rstrip(b"/") + b"/" + name
                try:
                    target = os.readlink(step)
                except (OSError, ValueError):
                    real = step
                    continue
                self._note(self.files, step, use)
                links += 1
                todo += target.split(b"/")[::-1]
                real = b"/" if target.startswith(b"/") else real
        return real

    def _note(self, table: dict[bytes, Use], real: bytes, use: Use) -> None:
        if real != self._project and within(fold(real), fold(self._project)):
            path = real.split(b"/", self._project.count(b"/") + 1)[-1]
            table.setdefault(fold(path), use)
            for directory in ancestors(fold(path)):
                self.ways.setdefault(directory, use)
            if table is not self.ways and os.path.lexists(real):
                self.existing.add(path)


def names_in(directory: bytes) -> list[bytes]:
    with suppress(OSError, ValueError):
        return os.listdir(directory)
    return []


def _settings(file: bytes, project: bytes) -> list[tuple[bytes, bytes]]:
    try:
        return list(_parsed(read_regular(file, MAX_CONFIG_BYTES + 1)))
    except Unsupported:
        return _settings_by_git(file, project)


# These two are pure, and a warm worker meets the same texts in every diff and commit.
@lru_cache(16)
def _parsed(content: bytes | None) -> tuple[tuple[bytes, bytes], ...]:
    return tuple((key, value) for key, values in Config(content).values.items() for value in values)


@lru_cache(64)
def _programs(script: bytes, search_path: tuple[str, ...]) -> tuple[bytes, ...]:
    return tuple(programs_in(script, list(search_path)))


def _settings_by_git(file: bytes, project: bytes) -> list[tuple[bytes, bytes]]:
    """Have git list a file that `Config` refuses, so that what it names is still guarded."""
    import subprocess

    listing = b""
    with suppress(OSError):
        command = [os.fsencode(git_program(project)), b"config", b"-lz", b"--file", file]
        listing = subprocess.run(command, cwd="/", env={}, capture_output=True).stdout
    return [setting.partition(b"\n")[::2] for setting in listing.split(b"\0")]
