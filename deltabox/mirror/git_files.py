"""What the person's git may see of a session's git directories, so that it runs nothing of theirs.

It is an allowlist, as in a commit: the project's own settings, and the session's harmless ones.
"""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from deltabox.git.harmless_config import is_harmless
from deltabox.git.pointers import PathMap
from deltabox.mirror.trees import Trees
from deltabox.policy.host import read_regular
from deltabox_fs.git import MAX_CONFIG_BYTES, Unsupported
from deltabox_fs.git.commands import command_in, programs_in
from deltabox_fs.git.config import INCLUDE_KEY, Config, Values
from deltabox_fs.git.directories import gitfile_target, inside_roots, is_git_path
from deltabox_fs.paths import join, parent, within

CONFIGS = (b"config", b"config.worktree")
# No hook runs, not even the project's: most run files of the work tree.
NO_HOOKS = {b"core.hookspath": (b"/dev/null",), b"core.fsmonitor": (b"false",)}
_FORMAT_KEYS = (b"core.bare", b"extensions.objectformat", b"extensions.refstorage")


class GitFiles:
    """`seen` says where commands find each root, and `shown` where the person does."""

    def __init__(
        self,
        project: bytes,
        trees: Trees,
        seen: Mapping[bytes, bytes],
        shown: Mapping[bytes, bytes],
    ) -> None:
        self._project, self._trees, self._inside = project, trees, inside_roots(project)
        self._seen, self._shown = PathMap(project, seen, self._inside), PathMap(project, shown)

    def stand_in(self, path: bytes) -> bytes | None:
        """What to show in place of a file by which git could be made to run something."""
        name = os.path.basename(path)
        if name in CONFIGS and self._is_repository(parent(path)):
            # Written anew, in case git would read some text otherwise than this parser does.
            return Config(None).with_values(
                Config(self.config(path)).values | self._overrides(path)
            )
        if name == b".git" or (name == b"commondir" and self._is_repository(parent(path))):
            target = self.pointer(path)
            line = (b"gitdir: " if name == b".git" else b"") + self._shown.as_seen(target or b"")
            return b"held back\n" if target is None else line + b"\n"
        return None

    def hides_link(self, path: bytes) -> bool:
        """Whether a symlink is the session's own, and could lead git to a directory elsewhere."""
        if not self._is_git(path):
            return False
        with suppress(OSError):
            return os.readlink(self._seen.absolute(path)) != self._trees.readlink(path)
        return True

    def link_outwards(self, target: bytes) -> bytes:
        """A symlink's target for the person. One into the project means the session's copy."""
        return _translated(target, self._seen, self._shown)

    def link_inwards(self, target: bytes) -> bytes:
        is_ours = self._shown.on_host(target) != target
        return _translated(target, self._shown, self._seen) if is_ours else target

    def config(self, path: bytes) -> bytes:
        """A config file of the session's, with each setting that is held back as in the project."""
        own, real = self._trees.read(path), self._real_config(path)
        try:
            new = Config(own)
        except Unsupported:
            return real.with_values({})
        reach = self._seen.out_of_reach
        held = {
            key: real.get(key)
            for key in new.values.keys() | real.values.keys()
            if new.get(key) != real.get(key) and not is_harmless(key, real, new, reach)
            if real.values or key not in _FORMAT_KEYS
        }
        return new.with_values(held) if held else own or b""

    def pointer(self, path: bytes) -> bytes | None:
        """The git directory of the view that a `.git` file or a `commondir` leads to, if any."""
        content = self._trees.read(path) or b""
        written = gitfile_target(content) if path.endswith(b".git") else content.rstrip(b"\r\n")
        target = self._seen.follow(parent(path), written or b"")
        if target is None or not self._is_git(target):
            return None
        if target.startswith(b"/") and not any(r and within(target, r) for r in self._trees.roots):
            return None
        found = self._trees.lstat(target)
        return target if found and stat.S_ISDIR(found.st_mode) else None

    def _overrides(self, path: bytes) -> dict[bytes, Values]:
        """New values for those of the project's own settings that lead into the work tree."""
        changes = {}
        for key, values in self._real_config(path).values.items():
            if INCLUDE_KEY.fullmatch(key):
                beside = self._seen.absolute(parent(path))
                changes[key] = tuple(
                    v if v[:1] == b"~" else os.path.join(beside, v) for v in values
                )
            elif key == b"core.worktree":
                changes[key] = tuple(map(self.link_outwards, values))
            elif any(self._runs_a_file(command_in(key, value)) for value in values):
                changes[key] = (b"!false" if values[-1].startswith(b"!") else b"false",)
        return changes | NO_HOOKS

    def _runs_a_file(self, command: bytes | None) -> bool:
        return any(not path.startswith((b"/", b"~")) for path in programs_in(command or b"", []))

    def _real_config(self, path: bytes) -> Config:
        with suppress(Unsupported):
            real = os.path.realpath(self._seen.absolute(path))
            return Config(read_regular(real, MAX_CONFIG_BYTES) if self._is_git(path) else None)
        return Config(None)

    def _is_git(self, path: bytes) -> bool:
        return is_git_path(path, self._inside)

    def _is_repository(self, directory: bytes) -> bool:
        """Whether git may take a directory for one, as it does with a bare one of any name."""
        if not self._is_git(directory):
            return self._trees.lstat(join(directory, b"HEAD")) is not None
        holds_refs = {b"refs", b"logs"} & set(directory.rpartition(b".git/")[2].split(b"/"))
        marks = (self._trees.lstat(join(directory, name)) for name in (b"HEAD", b"objects"))
        return not holds_refs or any(marks)  # a branch may be called `config`


def _translated(target: bytes, source: PathMap, goal: PathMap) -> bytes:
    real = source.on_host(target)
    return goal.as_seen(goal.in_view(real)) if real.startswith(b"/") else target
