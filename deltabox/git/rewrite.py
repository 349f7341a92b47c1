"""Giving a session other git state, and its changes other bases, without publishing anything.

A replay moves the session's branch this way, and makes the project's tip that branch's base. What
is left to publish is then a fast-forward, so a kill at any point leaves nothing to replay twice.
"""

import os
from collections.abc import Callable, Iterator, Sequence

from deltabox.git.branches import WorkTree
from deltabox.git.layout import Layout, Role
from deltabox.git.merge_result import Content, MergeResult
from deltabox.git.pointers import written_version
from deltabox.git.ref_writer import ref_writer
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox_fs.git import refs
from deltabox_fs.git.refs import Value
from deltabox_fs.version import Kind, Stale, Version
from deltabox_fs.view import Edit, Put, Settle, View


class Side:
    """The new git state of the session, or of its base."""

    def __init__(self, tree: WorkTree, reader: TreeReader) -> None:
        self._private, self._common = tree.private, tree.repo.common
        self.out = MergeResult(self._common, reader)
        self._writer = ref_writer(self.out, self._common, tree.repo.new_refs)
        self._refs = Refs(reader, self._common)

    def set(self, name: bytes, value: Value) -> None:
        if self._refs.value(name) != value:
            self._writer.set(name, value)

    def check_out(self, head: bytes, commit: Value, log: Sequence[bytes] = ()) -> None:
        """Put HEAD on the branch that `head` names, or else detach it, at `commit`."""
        if branch := refs.target(head):
            self.set(branch, commit)
            if log:
                self._writer.extend_log(b"%s/logs/%s" % (self._common, branch), log)
        value = head if branch else commit
        assert value is not None
        if log or value != self._refs.head(self._private):
            self._writer.set_head(self._private, value)
        if log:
            self._writer.extend_log(self._private + b"/logs/HEAD", log)

    def end_operations(self) -> None:
        """Drop the state of an unfinished merge, rebase or the like."""
        side, private = self.out.theirs, self._private
        for name in {*side.names(private), *self._refs.state(private)}:
            path = private + b"/" + name
            if Layout.role(self._common, path)[0] is Role.OPERATION:
                self._writer.remove_state(private, name)

    def set_index(self, content: bytes | Version) -> None:
        self.out.writes[self._private + b"/index"] = content


class Rewrite:
    """Collects the changes to `now` and `base`, for one update of the view."""

    def __init__(
        self, tree: WorkTree, new_path: Callable[[], bytes], store: bytes | None = None
    ) -> None:
        """`store` is a scratch repository's, whose new objects the session is to get."""
        self._tree, self._new_path, self._store = tree, new_path, store
        self.now, self.base = Side(tree, tree.repo.ours), Side(tree, tree.repo.base)

    def edits(self, *, running: bool) -> list[Edit]:
        """The edits, which the view refuses if git has written since the changes were listed."""
        repo = self._tree.repo
        listed = {change.path: change for change in repo.ours.changes}
        if running and any(c.now and path.endswith(b".lock") for path, c in listed.items()):
            raise Stale(self._tree.private)
        objects = dict(self._new_objects(self._store)) if self._store else {}
        edits: list[Edit] = [Put(path, version) for path, version in objects.items()]
        for side in self.now, self.base:
            side.out.objects = objects
            side.out.check()
        now, base = self.now.out.writes, self.base.out.writes
        for path in sorted(
            now.keys() | base.keys(), reverse=True
        ):  # entries before their directory
            token = listed[path].token if path in listed else 0
            ours = self._version(now[path] if path in now else repo.ours.read(path))
            if path in base:
                edits += based_on(path, self._version(base[path]), ours, token)
            else:
                edits.append(Put(path, ours, token))
        return edits

    def _new_objects(self, store: bytes) -> Iterator[tuple[bytes, Version]]:
        """The objects that were made in the scratch repository. The session's are links there."""
        for folder in set(os.listdir(store)) - {b"info"}:
            for entry in os.scandir(store + b"/" + folder):
                path = b"%s/objects/%s/%s" % (self._tree.repo.common, folder, entry.name)
                if not entry.is_symlink():
                    yield path, Version(Kind.FILE, 0o444, entry.stat().st_size, source=entry.path)

    def _version(self, content: Content) -> Version | None:
        if isinstance(content, bytes):
            return written_version(self._new_path(), content)
        return content


def based_on(
    path: bytes, base: Version | None, now: Version | None, token: int | None = None
) -> list[Edit]:
    """The edits that make a path, touched or not, a change from `base` to `now`."""
    if now is None and base is not None:  # the view needs to see it go
        return [Put(path, base, token), Settle(path, base), Put(path, None)]
    return [Put(path, now, token), Settle(path, base)]


def missing_objects(view: View, tree: WorkTree) -> Iterator[Edit]:
    """The edits that bring the project's newer objects into a view that is a copy."""
    store = tree.repo.common + b"/objects"
    for folder in (store + b"/" + name for name in tree.project.names(store) if name != b"info"):
        for name in sorted(set(tree.project.names(folder)) - set(view.names(folder))):
            version = tree.project.look(path := folder + b"/" + name)
            if version and version.kind is Kind.FILE and not name.startswith((b"tmp_", b".")):
                yield from based_on(path, version, version)
