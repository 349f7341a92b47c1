"""Writing refs, HEADs and reflogs into a merge's result, in the repository's own format."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from deltabox.git.merge_result import Content, MergeResult
from deltabox.git.tree_reader import Refs
from deltabox_fs.git import refs
from deltabox_fs.git.refs import Value

if TYPE_CHECKING:
    from deltabox_fs.git.reftable import ReftableGit

_LOG_LINE = re.compile(rb"\S+ (\S+) (.*?) ?<([^<>]*)> (\d+ [-+]\d{4})\t?(.*)\n", re.DOTALL)
_MAX_REPLAYED = 200  # of one reflog's new entries, the last: each takes a run of git
_STEP = b"refs/deltabox-step/"


def ref_writer(out: MergeResult, common: bytes, session: Refs | None = None) -> "RefWriter":
    """The writer of one repository's refs. `out.check()` completes what it has been given.

    `session` supplies objects that the project lacks, and the format of a new repository.
    """
    writer = out.writers.get(common)
    if not isinstance(writer, RefWriter):
        theirs = Refs(out.theirs, common)
        like = session if session and out.theirs.look(common + b"/HEAD") is None else theirs
        kind = _TableWriter if like.is_reftable else RefWriter
        writer = out.writers[common] = kind(out, theirs, session or theirs)
    return writer


class RefWriter:
    """Writes the files format. A reflog is named by the path that it has in that format."""

    def __init__(self, out: MergeResult, theirs: Refs, session: Refs) -> None:
        self._out, self._theirs, self._session = out, theirs, session
        self._common = theirs.common
        self._values: dict[bytes, Value] = {}

    def lock(self, name: bytes) -> None:
        """Make the transaction fail if this ref has moved."""
        self._out.locked |= {self._path(name), self._path(b"packed-refs")}

    def lock_head(self, private: bytes) -> None:
        self._out.locked.add(private + b"/HEAD")

    def set(self, name: bytes, value: Value) -> None:
        """Move a ref. None deletes it, with its reflog."""
        self.lock(name)
        self._values[name] = value
        if value is not None:
            self._out.write(self._path(name), value + b"\n")
            return
        for path in self._path(name), self._path(b"logs/" + name):
            if not self._out.theirs.is_directory(path):
                self._out.write(path, None)

    def keep(self, name: bytes, value: Value) -> None:
        """Give a ref this value in the session alone."""
        self._out.kept[self._path(name)] = value and value + b"\n"

    def set_head(self, private: bytes, value: bytes) -> None:
        self._out.write(private + b"/HEAD", value + b"\n", lock=True)

    def remove_state(self, private: bytes, name: bytes) -> None:
        """Remove a part of an operation's state, such as CHERRY_PICK_HEAD, be it ref or file."""
        self._out.write(private + b"/" + name, None)

    def extend_log(self, path: bytes, lines: Sequence[bytes]) -> None:
        self._out.write(path, (self._out.theirs.read(path) or b"") + b"".join(lines))

    def replace_log(self, path: bytes, lines: Sequence[bytes]) -> None:
        self._out.write(path, b"".join(lines) or None)

    def rewrite_head(self, private: bytes) -> None:
        """Write HEAD and its branch, even if they stay the same."""
        side, writes = self._out.theirs, self._out.writes
        if (head := self._theirs.head(private)) is None:
            return
        writes.setdefault(private + b"/HEAD", head + b"\n")
        if (branch := refs.target(head)) is None:
            return
        if branch not in self._values and (value := self._theirs.value(branch)):
            writes[self._path(branch)] = value + b"\n"
        if side.look(self._path(branch)) is None:  # then packed-refs has its old value
            packed = self._path(b"packed-refs")
            writes.setdefault(packed, side.read(packed) or b"")

    def finish(self) -> None:
        deleted = {name for name, value in self._values.items() if value is None}
        if deleted and not deleted.isdisjoint(self._theirs.packed):
            packed = self._path(b"packed-refs")
            content = self._out.theirs.read(packed) or b""
            self._out.write(packed, refs.packed_without(content, deleted))

    def _path(self, name: bytes) -> bytes:
        return self._common + b"/" + name


class _TableWriter(RefWriter):
    """Has git update a copy of the project's stacks, whose files then replace the project's.

    git writes a reflog entry only as it moves a ref, so each ref is led through its entries.
    """

    def __init__(self, out: MergeResult, theirs: Refs, session: Refs) -> None:
        super().__init__(out, theirs, session)
        self._heads: dict[bytes, bytes] = {}
        self._kept: dict[bytes, Value] = {}
        self._logs: dict[bytes, list[bytes]] = {}
        self._restarted: list[bytes] = []  # the refs whose reflogs begin again
        self._ended: list[tuple[bytes, bytes]] = []

    def lock(self, name: bytes) -> None:
        self.lock_head(self._common)

    def lock_head(self, private: bytes) -> None:
        self._out.locked.add(private + b"/reftable/tables.list")

    def set(self, name: bytes, value: Value) -> None:
        self.lock(name)
        self._values[name] = value

    def keep(self, name: bytes, value: Value) -> None:
        self._kept[name] = value

    def set_head(self, private: bytes, value: bytes) -> None:
        self.lock_head(private)
        self._heads[private] = value

    def remove_state(self, private: bytes, name: bytes) -> None:
        super().remove_state(private, name)
        if name in self._theirs.state(private):
            self._ended.append((private, name))

    def extend_log(self, path: bytes, lines: Sequence[bytes]) -> None:
        self._logs[path] = list(lines[-_MAX_REPLAYED:])

    def replace_log(self, path: bytes, lines: Sequence[bytes]) -> None:
        old = self._theirs.log(path)
        if refs.entries_not_in(old, list(lines[: len(old)])):
            self._restarted.append(path.removeprefix(self._path(b"logs/")))
            old = []
        self._logs[path] = list(lines[len(old) :])

    def rewrite_head(self, private: bytes) -> None:
        """Nothing: a view pins whole stacks, so its HEAD cannot get ahead of its index."""

    def finish(self) -> None:
        out, theirs = self._out, self._theirs
        heads = {
            private: head
            for private, head in self._heads.items()
            if head != theirs.head(private) or self._logs.get(private + b"/logs/HEAD")
        }
        if not (heads or self._values or self._kept or self._ended):
            return
        privates = {self._common, *heads, *(private for private, _ in self._ended)}
        files = (*self._session.changed, *out.objects.items(), *out.writes.items())
        stacks = theirs.stacks(*privates, like=self._session).with_objects(files)
        with stacks.opened() as git:
            self._update(git, heads)
            for private in privates:
                for path, content in self._files(git, private).items():
                    out.write(path, content, lock=path.endswith(b"/tables.list"))
            if self._kept:
                self._set_all(git, self._kept)
                folder = self._path(b"reftable/")
                out.kept |= {path: None for path in out.writes if path.startswith(folder)}
                out.kept |= self._files(git, self._common)

    def _update(self, git: "ReftableGit", heads: dict[bytes, bytes]) -> None:
        theirs = self._theirs
        logs = {private: self._logs.get(private + b"/logs/HEAD", []) for private in heads}
        # git logs a move of HEAD to the commit that it is at only if it names another ref then.
        steps = {refs.logged_ids(line)[1] for log in logs.values() for line in log[:-1]}
        self._set_all(git, {_STEP + commit: commit for commit in steps})
        for private, log in logs.items():
            for line in log[:-1]:
                step = refs.SYMBOLIC + _STEP + refs.logged_ids(line)[1]
                _move(git, theirs.tree_of(private), b"HEAD", step, line)
        self._set_branches(git, next((p for p in heads if p != self._common), self._common))
        for private, head in heads.items():
            # Moving the branch that HEAD names has made HEAD's entry already.
            has_followed = head == theirs.head(private) and refs.target(head) in self._values
            if len(logs[private]) > 1 or not has_followed:
                _move(git, theirs.tree_of(private), b"HEAD", head, *logs[private][-1:])
        self._set_all(git, {_STEP + commit: None for commit in steps})
        for private, name in self._ended:
            git.run(theirs.tree_of(private), "update-ref", "--no-deref", "-d", name)

    def _set_branches(self, git: "ReftableGit", private: bytes) -> None:
        """Write all refs but the HEADs, as git would in the work tree of `private`."""
        gone = [name for name, value in self._values.items() if value is None]
        self._set_all(git, dict.fromkeys((*gone, *self._restarted)))
        rest: dict[bytes, Value] = {}
        for name, value in self._values.items():
            log = self._logs.get(self._path(b"logs/" + name), []) if value else []
            for line in log:
                _move(git, self._theirs.tree_of(private), name, refs.logged_ids(line)[1], line)
            if value and not (log and refs.logged_ids(log[-1])[1] == value):
                rest[name] = value
        self._set_all(git, rest)

    @staticmethod
    def _set_all(git: "ReftableGit", values: dict[bytes, Value]) -> None:
        orders = []
        for name, value in values.items():
            if value and refs.target(value):
                _move(git, b"", name, value)
            else:
                orders.append(b"update %s %s\n" % (name, value) if value else b"delete %s\n" % name)
        if orders:
            command = "update-ref", "--no-deref", "-m", "deltabox", "--stdin"
            git.run(b"", *command, text=b"".join(orders), environment=_committer())

    def _files(self, git: "ReftableGit", private: bytes) -> dict[bytes, Content]:
        """The files that turn the project's stack into git's copy of it.

        All tables become one. So the log keeps every old one, and an older snapshot still has its
        whole stack after the person's git has compacted the project's.
        """
        from deltabox_fs.git.reftable import HEAD_STUB

        tree = self._theirs.tree_of(private)
        git.run(tree, "pack-refs")
        files: dict[bytes, Content] = {
            private + b"/reftable/" + name: None for name, _ in self._theirs.stack(private)
        }
        for entry in os.scandir(git.stack(tree)):
            with open(entry, "rb") as file:
                files[private + b"/reftable/" + entry.name] = file.read()
        if self._out.theirs.look(private + b"/HEAD") is None:
            files[private + b"/HEAD"] = HEAD_STUB
            files[private + b"/refs/heads"] = b"this repository uses the reftable format\n"
        return files


def _move(git: "ReftableGit", tree: bytes, name: bytes, value: bytes, line: bytes = b"") -> None:
    """Set one ref, with the author, time and message of a reflog's line."""
    entry = _LOG_LINE.fullmatch(line)
    message = ["-m", entry[5]] if entry and entry[5] else []
    command: list[str | bytes]
    if target := refs.target(value):
        command = ["symbolic-ref", *message, name, target]
    else:
        command = ["update-ref", "--no-deref", *message, name, value]
    environment = _committer(*entry.group(2, 3, 4)) if entry else _committer()
    if entry:
        environment[b"GIT_CONFIG_PARAMETERS"] = b"'core.logAllRefUpdates=always'"
    git.run(tree, *command, environment=environment)


def _committer(
    name: bytes = b"deltabox", mail: bytes = b"", time: bytes = b""
) -> dict[bytes, bytes]:
    date = {b"GIT_COMMITTER_DATE": b"@" + time} if time else {}
    return {b"GIT_COMMITTER_NAME": name, b"GIT_COMMITTER_EMAIL": mail, **date}
