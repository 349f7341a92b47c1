"""A commit's files and index, as the person's git would check them out."""

import os
from collections.abc import Callable, Collection
from functools import cached_property

from deltabox.git.branches import WorkTree
from deltabox.git.host import HostGit
from deltabox.git.objects import Blob
from deltabox.git.pointers import written_version
from deltabox.git.tree_reader import TreeReader
from deltabox_fs.git.index import GITLINK, Entry, checked_out, new_entry
from deltabox_fs.version import Hold, Version

Files = dict[bytes, Version | None]  # None: the commit has no such file
_PLAIN_INDEX = b"DIRC\0\0\0\2"


class Checkouts:
    """Checks out commits of the project's repository, with its line endings and filters."""

    def __init__(self, tree: WorkTree, new_path: Callable[[], bytes]) -> None:
        path_map = tree.repo.layout.path_map
        self._tree, self._new_path = tree, new_path
        self._host = HostGit(path_map.project, path_map.absolute(tree.private))
        self._empty = new_path()
        self._indexes: dict[bytes, bytes] = {}

    @cached_property
    def directory(self) -> Version:
        """A directory as git makes one."""
        os.mkdir(path := self._new_path())
        return _version(path)

    def in_place_of_the_project(self, commit: bytes) -> Files:
        """The commit's version of each path at which the project has another.

        Ignored files, submodules and other repositories are left as they are.
        """

        from concurrent.futures import ThreadPoolExecutor

        def ask(*arguments: str | bytes) -> bytes:
            return self._host.run(*arguments, work_tree=self._host.project)

        def is_module(path: bytes) -> bool:
            return os.path.lexists(b"%s/%s/.git" % (self._host.project, path))

        # git reads no file for these, so it runs none of the project's scripts as a filter.
        with ThreadPoolExecutor(2) as pool:
            untracked = pool.submit(ask, "ls-files", "-z", "--others", "--exclude-standard")
            tracked = pool.submit(ask, "diff-index", "--ignore-submodules", "-z", commit, "--")
            self.index(commit)
            files = self.files(
                commit, [p for p in _old_sides(tracked.result()) if not is_module(p)]
            )
            others = [path for path in untracked.result().split(b"\0")[:-1] if path not in files]
        return files | self.files(commit, [path for path in others if not path.endswith(b"/")])

    def index(self, commit: bytes) -> Version:
        """The commit's index. It keeps what the session's base knows of files that are the same."""
        if commit not in self._indexes:
            self._indexes[commit] = self._write_index(commit)
        return _version(self._indexes[commit])

    def files(self, commit: bytes, paths: Collection[bytes]) -> Files:
        """The files at these paths, but for submodules, and those that a sparse checkout lacks."""
        if not paths:
            return {}
        index, object_format = self.index(commit), self._tree.repo.object_format
        entries = TreeReader(lambda _: index, lambda _: ()).index(b"", object_format).entries
        rows = [(path, entries[path][0]) for path in paths if path in entries]
        modules = {path for path, raw in rows if Entry.of(raw, object_format).mode == GITLINK}
        wanted, into = checked_out(rows, object_format).keys() - modules, self._new_path() + b"/"
        if wanted:  # written apart from the work tree, where a filter would take one for its script
            asked = b"".join(path + b"\0" for path in sorted(wanted))
            prefix = b"--prefix=" + into
            self._git(
                "checkout-index", prefix, "-z", "--stdin", index=self._indexes[commit], text=asked
            )
        return {
            path: _version(into + path) if path in wanted else None
            for path in paths
            if path not in modules
        }

    def _write_index(self, commit: bytes) -> bytes:
        tree, path = self._tree, self._new_path()
        old = tree.repo.base.index(tree.private, tree.repo.object_format)
        content = tree.repo.base.read(tree.private + b"/index") or b""
        if content.startswith(_PLAIN_INDEX):
            written_version(path, content)
            listing = self._git("diff-index", "--cached", "-z", commit, "--", index=path)
            if b" U\0" not in listing:
                staged = {
                    name: (new_entry(name, *blob, ()),) if blob else ()
                    for name, blob in _old_sides(listing).items()
                }
                written_version(path, old.with_staged(staged))
                return path
        # git's own way takes several times as long, but knows sparse and unmerged entries too.
        written_version(path, old.with_staged({}))
        self._git("read-tree", "--reset", "-i", commit, index=path)
        return path

    def _git(self, *arguments: str | bytes, index: bytes, text: bytes = b"") -> bytes:
        return self._host.run(*arguments, text=text, work_tree=self._empty, index=index)


def _old_sides(listing: bytes) -> dict[bytes, Blob | None]:
    """What the commit has at each path of a raw diff from it."""
    fields, found = listing.split(b"\0"), {}
    for row, path in zip(fields[::2], fields[1::2], strict=False):
        mode, _, name, *_ = row[1:].split()
        found[path] = Blob(int(mode, 8), name) if int(mode, 8) else None
    return found


def _version(path: bytes) -> Version:
    target = os.readlink(path) if os.path.islink(path) else None
    return Version.of(os.lstat(path), path, target)._replace(
        hold=Hold.STABLE, stamp=None, xattrs=()
    )
