"""A session's files as git would store them, without the person's uncommitted work that it saw."""

import os
from collections.abc import Collection, Container, Iterable, Mapping

from deltabox.changes import git_filters
from deltabox.changes.changeset import ChangeSet
from deltabox.changes.survey import Surveyor
from deltabox.git.branches import WorkTree
from deltabox.git.ignore import IgnoredDirectories
from deltabox.git.trees import Blobs, Trees, blobs_in
from deltabox.results import HeldBack
from deltabox_fs.content import copy_out
from deltabox_fs.git.index import checked_out
from deltabox_fs.paths import above_all, ancestors, join, parent, within
from deltabox_fs.version import Version, is_file, is_hollow, is_leaf

_NO_FILTER = (b"unspecified", b"unset", b"set")


class OwnWork:
    """Makes blobs of the files in one work tree. Paths are relative to its top."""

    def __init__(
        self, surveyor: Surveyor, changes: ChangeSet, tree: WorkTree, trees: Trees
    ) -> None:
        self._surveyor, self._changes, self._tree, self._trees = surveyor, changes, tree, trees
        self._view = surveyor.workspace.view
        self._listed = {tree.inner(c.path): c for c in changes.changes if within(c.path, tree.top)}
        self.held_back: list[HeldBack] = []  # what `uncommitted` has left out, and why

    def uncommitted(self, clean: bytes | None, tree: bytes, committed: Iterable[bytes]) -> Blobs:
        """The edits that put the rest of the session's work in `tree`, which has its commits.

        `clean` is the commit that the files' bases come from, and `committed` what differs from it.
        """
        paths = self._committable({*self._listed, *committed})
        had = self._trees.listing(tree, paths)
        whole = self.stored(tree, {path: self._sides(path)[1] for path in paths})
        whole = {
            path: blob
            for path, blob in whole.items()
            if blob != (old := had[path]) and not (old and old.is_submodule)
        }
        return self.without_others(clean, whole, had)

    def files(self, clean: bytes, paths: Collection[bytes]) -> Blobs:
        """What the session has made of these paths."""
        whole = self.stored(clean, {path: self._sides(path)[1] for path in paths})
        return self.without_others(clean, whole, {})

    def without_others(self, clean: bytes | None, whole: Blobs, had: Blobs) -> Blobs:
        """Take out what the bases have that `clean` has not, unless a commit `had` it already."""
        trees = self._trees
        pure = trees.listing(clean, whole)
        bases = {path: self._sides(path)[0] for path in whole}
        known = {path: base for path, base in bases.items() if not is_hollow(base)}
        seen = pure | self.stored(clean, known)
        own = dict(whole)
        for path, blob in whole.items():
            old = had.get(path, pure[path])
            if trees.merge_file((seen[path], old, pure[path]), prefer_first=True) == old:
                own[path] = trees.merge_file((seen[path], blob, pure[path]), prefer_first=True)
        return own

    def stored(self, tree: bytes | None, files: Mapping[bytes, Version | None]) -> Blobs:
        """What the person's `git add` makes of these files, in a checkout of `tree`."""
        leaves = {path: v for path, v in files.items() if v and (v.target or is_file(v))}
        if not leaves:
            return dict.fromkeys(files)
        top, index = self._tree_of_rules(b".gitattributes", leaves), self._trees.new_path()

        def git(*arguments: str | bytes, paths: Iterable[bytes] = ()) -> bytes:
            return self._git(top, arguments, paths, index)

        git("read-tree", tree or "--empty")
        filters = git("check-attr", "-z", "--stdin", "filter", paths=leaves).split(b"\0")[2::3]
        # A filter runs in the work tree, so each of its files is there alone.
        alone = [p for p, name in zip(leaves, filters, strict=True) if name not in _NO_FILTER]
        for group in (*([path] for path in alone), leaves.keys() - {*alone}):
            for path in sorted(group, key=lambda path: bool(leaves[path].target)):
                _write(os.path.join(top, path), leaves[path])  # none through a link
            git("update-index", "--add", "--replace", "-z", "--stdin", paths=group)
            for path in group:
                os.unlink(os.path.join(top, path))
        return dict.fromkeys(files) | blobs_in(git("ls-files", "-sz"), leaves, id_field=1)

    def _sides(self, path: bytes) -> tuple[Version | None, Version | None]:
        """A file's base, and the session's version."""
        if change := self._listed.get(path):
            return change.base, change.now
        return (now := self._view.look(join(self._tree.top, path))), now

    def _committable(self, paths: Collection[bytes]) -> set[bytes]:
        """The files that `git add -A` would look at, and that may be published."""
        surveyor, tree, workspace = self._surveyor, self._tree, self._surveyor.workspace
        entries = tree.index.entries
        rows = [(path, entries[path][0]) for path in paths if path in entries]
        absent = dict(rows).keys() - checked_out(rows, tree.repo.object_format).keys()
        hidden = {path for path in paths if workspace.rules.absent(join(tree.top, path), False)}
        paths = {p for p in paths if p not in self._listed or any(map(is_leaf, self._sides(p)))}
        paths -= absent | (hidden - self._listed.keys())
        added = {p for p in paths if p not in entries and is_leaf(self._sides(p)[1])}
        self._leave_out(self._not_for_git(added))
        changes = [self._listed[path] for path in sorted(paths) if path in self._listed]
        if workspace.rules.restricts_writes:
            surveyor.without_read_only(changes, self.held_back)
        self.held_back += git_filters.held_back(
            workspace, surveyor.tree, self._changes.git, changes, surveyor.scratch.name
        )
        held = {tree.inner(os.fsencode(each.path)) for each in self.held_back}
        return {path for path in paths if held.isdisjoint((path, *ancestors(path)))}

    def _leave_out(self, tops: Mapping[bytes, str]) -> None:
        self.held_back += [
            HeldBack(os.fsdecode(join(self._tree.top, path)), "git_untracked", why)
            for path, why in sorted(tops.items())
        ]

    def _not_for_git(self, added: set[bytes]) -> dict[bytes, str]:
        """The ignored paths, and the other repositories, in which these new files lie."""
        tree, workspace = self._tree, self._surveyor.workspace
        ignored = IgnoredDirectories(workspace.view, workspace.source)
        tops = {path: ignored.of_directory(parent(join(tree.top, path))) for path in added}
        found = {tree.inner(top): "git ignores it" for top in tops.values() if top}
        rest = [path for path, top in tops.items() if not top]
        for directory in above_all(rest):
            if self._view.look(join(tree.top, directory + b"/.git")):
                found[directory] = "it is a repository of its own"
        if rest := [path for path in rest if found.keys().isdisjoint(ancestors(path))]:
            top = self._tree_of_rules(b".gitignore", rest)
            asked = ("check-ignore", "--no-index", "-z", "--stdin")
            named = self._git(top, asked, (b"./" + path for path in rest), succeeds=(0, 1))
            found |= {path[2:]: "git ignores it" for path in named.split(b"\0")[:-1]}
        return found

    def _tree_of_rules(self, name: bytes, paths: Iterable[bytes]) -> bytes:
        """A new work tree with the session's files of this name that can apply to the paths."""
        top = self._trees.new_path()
        for directory in {b"", *above_all(paths)}:
            version = self._view.look(join(self._tree.top, path := join(directory, name)))
            if version and is_file(version):
                _write(os.path.join(top, path), version)
        return top

    def _git(
        self,
        top: bytes,
        arguments: Iterable[str | bytes],
        paths: Iterable[bytes],
        index: bytes | None = None,
        succeeds: Container[int] = (0,),
    ) -> bytes:
        return self._trees.host.run(
            *arguments,
            text=b"".join(path + b"\0" for path in paths),
            work_tree=top,
            index=index,
            objects=self._trees.git.objects,
            settings=[b"core.sparseCheckout=false"],
            succeeds=succeeds,
        )


def _write(path: bytes, version: Version) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    if os.path.lexists(path):
        os.unlink(path)
    if version.target:
        os.symlink(version.target, path)
    else:
        copy_out(version, path)
        os.chmod(path, version.mode & 0o100 | 0o600)
