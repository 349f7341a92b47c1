"""Without FUSE the person gets the session's own tree, so its hooks and config are moved aside."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote_from_bytes, unquote_to_bytes

from deltabox.mirror.git_files import CONFIGS, GitFiles
from deltabox.mirror.trees import Trees
from deltabox.policy.host import listing, read_regular
from deltabox.state.files import save
from deltabox_fs.git import MAX_CONFIG_BYTES, Unsupported
from deltabox_fs.git.config import Config
from deltabox_fs.paths import join

_MOST_DIRECTORIES = 1000  # of submodules and work trees, in one look


class SetAside:
    """`store` is a directory on the trees' filesystem."""

    def __init__(self, project: bytes, trees: Trees, git: GitFiles, store: str) -> None:
        self._project, self._trees, self._git, self._store = project, trees, git, store
        os.makedirs(store, 0o700, exist_ok=True)

    @property
    def paths(self) -> list[bytes]:
        return [unquote_to_bytes(name) for name in listing(self._store)]

    def disarm(self, git_directories: Iterable[bytes]) -> None:
        """Move aside what is held back in these, and in the git directories that they hold."""
        pending = list(git_directories)
        for _ in range(_MOST_DIRECTORIES):
            if not pending:
                return
            with suppress(OSError, Unsupported):
                pending += self._disarm(pending.pop())

    def put_back(self) -> None:
        for path in self.paths:
            with suppress(OSError), self._trees.locate(path) as (at, name):
                if name in CONFIGS and not os.path.islink(self._stored(path)):
                    with suppress(Unsupported):  # then the whole file went aside
                        present = Config(self._trees.read(path))
                        save(self._stored(path), present.with_values(self._held(path).values))
                os.rename(self._stored(path), name, dst_dir_fd=at)

    def _disarm(self, git: bytes) -> Iterator[bytes]:
        """Yields the directories below it that are still to do."""
        if not self._is_plain_directory(git):
            return
        for path in (join(git, name) for name in CONFIGS if self._trees.lstat(join(git, name))):
            self._disarm_config(path)
        self._is_plain_directory(join(git, b"commondir"))
        hooks = join(git, b"hooks")
        for name in self._trees.names(hooks) if self._is_plain_directory(hooks) else ():
            self._disarm_hook(join(hooks, name))
        for kind in (join(git, b"modules"), join(git, b"worktrees")):
            if self._is_plain_directory(kind):
                yield from self._repositories_in(kind)

    def _repositories_in(self, directory: bytes, depth: int = 8) -> Iterator[bytes]:
        for path in (join(directory, name) for name in self._trees.names(directory)):
            if self._trees.lstat(join(path, b"HEAD")):
                yield path
            elif depth and self._is_plain_directory(path):  # a submodule's name may have slashes
                yield from self._repositories_in(path, depth - 1)

    def _is_plain_directory(self, path: bytes) -> bool:
        """A link or a pointer there that could lead git elsewhere is moved aside."""
        status = self._trees.lstat(path)
        if status is None or stat.S_ISDIR(status.st_mode):
            return status is not None
        if stat.S_ISLNK(status.st_mode):
            strays = self._git.hides_link(path)
        else:
            is_pointer = path.endswith((b".git", b"commondir"))
            is_own = self._trees.read(path) != self._real(path)
            strays = is_pointer and is_own and self._git.pointer(path) is None
        if strays:
            self._move(path, None, 0)
        return False

    def _disarm_config(self, path: bytes) -> None:
        """Only the settings that are held back go aside, to join those that are there."""
        own = self._trees.read(path)
        if (safe := self._git.config(path)) == own:
            return
        try:
            kept = Config(safe)
            held = {key: it for key, it in Config(own).values.items() if it != kept.get(key)}
            own = self._held(path).with_values(held) if own is not None else None
        except Unsupported:
            own = None
        if own is None:
            return self._move(path, safe, 0o644)
        save(self._stored(path), own)
        with self._trees.locate(path) as (at, name):
            _create(
                at, new := b"%s.deltabox-%s" % (name, os.urandom(4).hex().encode()), safe, 0o644
            )
            os.rename(new, name, src_dir_fd=at, dst_dir_fd=at)

    def _held(self, path: bytes) -> Config:
        return Config(read_regular(self._stored(path), MAX_CONFIG_BYTES + 1))

    def _disarm_hook(self, path: bytes) -> None:
        status = self._trees.lstat(path)
        if status is None or path.endswith(b".sample") or stat.S_ISDIR(status.st_mode):
            return
        if stat.S_ISLNK(status.st_mode):
            self._is_plain_directory(path)
        elif (real := self._real(path)) is None:
            self._move(path, None, 0)
        else:
            mode = os.stat(os.path.join(self._project, path)).st_mode
            if real != self._trees.read(path) or status.st_mode & ~mode & 0o111:
                self._move(path, real, stat.S_IMODE(mode))

    def _real(self, path: bytes) -> bytes | None:
        return read_regular(os.path.join(self._project, path), MAX_CONFIG_BYTES + 1)

    def _stored(self, path: bytes) -> str:
        return os.path.join(self._store, quote_from_bytes(path, "").replace(".", "%2E"))

    def _move(self, path: bytes, replacement: bytes | None, mode: int) -> None:
        with self._trees.locate(path) as (at, name):
            os.rename(name, self._stored(path), src_dir_fd=at)
            if replacement is not None:
                _create(at, name, replacement, mode)


def _create(at: int, name: bytes, content: bytes, mode: int) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=at), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
