"""A commit's files and index, as the person's git would check them out."""

import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from deltabox.git.branches import WorkTree
from deltabox.git.host import HostGit
from deltabox_fs.content import copy_out
from deltabox_fs.git.index import GITLINK
from deltabox_fs.version import Hold, Version

Files = dict[bytes, Version | None]  # None: the commit has no such file


class Checkouts:
    """Checks out commits of the project's repository, with its line endings and filters."""

    def __init__(self, tree: WorkTree, new_path: Callable[[], bytes]) -> None:
        path_map = tree.repo.layout.path_map
        self._tree, self._new_path = tree, new_path
        self._host = HostGit(path_map.project, path_map.absolute(tree.private))
        self._indexes: dict[bytes, bytes] = {}

    @cached_property
    def directory(self) -> Version:
        """A directory as git makes one."""
        os.mkdir(path := self._new_path())
        return _version(path)

    def in_place_of_the_project(self, commit: bytes) -> tuple[Version, Files]:
        """The commit's index, and its version of each path at which the project has another.

        Ignored files, submodules and other repositories are left as they are.
        """

        def ask(*arguments: str | bytes) -> list[bytes]:
            return self._host.run(*arguments, work_tree=self._host.project).split(b"\0")[:-1]

        with ThreadPoolExecutor(2) as pool:
            # With `-M` or a patch, git would read the files, through the project's own scripts.
            tracked = pool.submit(ask, "diff-index", "--ignore-submodules", "-z", commit, "--")
            untracked = pool.submit(ask, "ls-files", "-z", "--others", "--exclude-standard")
            index = self.index(commit)
            paths = {*_files_in(tracked.result()), *untracked.result()}
        return index, self.files(commit, [path for path in paths if not path.endswith(b"/")])

    def index(self, commit: bytes) -> Version:
        """The commit's index. It keeps what the session's base knows of files that are the same."""
        if commit not in self._indexes:
            path, base = self._new_path(), self._tree.repo.base
            if old := base.look(self._tree.private + b"/index"):
                copy_out(old, path)
                os.utime(path, ns=(old.mtime_ns, old.mtime_ns))  # git trusts only older entries
            self._git("read-tree", "--reset", "-i", commit, index=path)
            self._indexes[commit] = path
        return _version(self._indexes[commit])

    def files(self, commit: bytes, paths: Collection[bytes]) -> Files:
        if not paths:
            return {}
        self.index(commit)
        index, into = self._indexes[commit], self._new_path() + b"/"
        listed = self._git("ls-files", "-z", "-t", index=index).split(b"\0")
        wanted = {b"H " + path for path in paths}.intersection(listed)
        # Written apart from the work tree, where a filter would take one for its script.
        asked = b"".join(row[2:] + b"\0" for row in wanted)
        self._git("checkout-index", b"--prefix=" + into, "-z", "--stdin", index=index, text=asked)
        found = {row[2:]: _version(into + row[2:]) for row in wanted}
        return {path: found.get(path) for path in paths}

    def _git(self, *arguments: str | bytes, index: bytes, text: bytes = b"") -> bytes:
        return self._host.run(*arguments, text=text, work_tree=self._new_path(), index=index)


def _files_in(fields: list[bytes]) -> Iterator[bytes]:
    """The paths of a raw diff that are a submodule on neither side."""
    for row, path in zip(fields[::2], fields[1::2], strict=True):
        if GITLINK not in (int(mode, 8) for mode in row[1:].split()[:2]):
            yield path


def _version(path: bytes) -> Version:
    target = os.readlink(path) if os.path.islink(path) else None
    return Version.of(os.lstat(path), path, target)._replace(
        hold=Hold.STABLE, stamp=None, xattrs=()
    )
