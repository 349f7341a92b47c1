"""Relocation: where a view has another path, the project's own files are made to name that one.

A venv's scripts, a CMake build and an absolute link would lead a command to the real project, which
it cannot read. `relocate` rewrites them in the view, as changes like any other. `RelocatedView`
then shows them to the rest of deltabox with the project's path, so they are not listed, merged or
published. `view_paths` does the rewriting, and deals at a commit with the session's own files.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from blake3 import blake3

from deltabox.changes.aliases import Substitution, as_bytes, due_marker, load_record, with_escaped
from deltabox.changes.mentions import MAX_BYTES, find_mentions, holds_the_path
from deltabox.git.pointers import vouch_for_links
from deltabox.policy import tools
from deltabox.state.layout import SessionPaths
from deltabox.store.tree import Tree
from deltabox_fs.content import with_xattrs
from deltabox_fs.git.directories import is_git_path
from deltabox_fs.paths import above_all, basename, parent, within
from deltabox_fs.version import Kind, Stale, Version, check_unchanged, is_directory, open_version
from deltabox_fs.view import Change, Edit, Put, Revert, Settle, View

_EARLIER_NS = 2_000_000_000  # enough for any clock


class RelocatedView:
    """Stands in for a view, and gives its relocated files with the project's paths in them.

    `aliases` maps each path at which commands now see something to its real one.
    """

    def __init__(self, view: View, session: SessionPaths, aliases: Mapping[bytes, bytes]) -> None:
        self._view, self._session, self._aliases = view, session, aliases
        self._root = os.fsencode(session.project.root)
        self._record = load_record(session)
        self._all_aliases = with_escaped({**as_bytes(self._record.aliases), **aliases})
        self._back = Substitution(self._all_aliases)
        self._scratch: bytes | None = None
        self._shown: dict[tuple[bytes, int], Change] = {}  # by path and token
        self._only_relocated: dict[bytes, Change] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)

    def close(self) -> None:
        self._view.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def changes(self, *, seal: bool = False, outline: bool = False) -> list[Change]:
        outline = outline and not self._record.originals  # it could hide work beside those
        listed = self._listed(self._view.changes(seal=seal, outline=outline))
        idle = self._unread() if seal else ()
        return [
            c._replace(now=c.now._replace(source=None)) if c.now and c.path in idle else c
            for c in listed
        ]

    def _unread(self) -> set[bytes]:
        """The relocated files that a commit need not copy: all but those in git directories."""
        above = above_all(self._only_relocated)
        gits = [each for each in above if os.path.lexists(os.path.join(self._root, each, b"HEAD"))]
        return {path for path in self._only_relocated if not is_git_path(path, gits)}

    def changes_at(self, name: str) -> list[Change]:
        self._shown.clear()
        try:
            return self._listed(self._view.changes_at(name))
        finally:
            self._shown, self._only_relocated = {}, {}

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        found = self._view.look(path, base=base)
        if base or not found or os.fsdecode(path) not in self._record.originals:
            return found
        return self._restored(Change(path, self._view.look(path, base=True), found, 0)).now

    def update(self, edits: Sequence[Edit], *, baseline: int | None = None) -> list[bytes]:
        self._note_due()
        needed = [edit for edit in edits if not self._would_only_undo(edit)]
        return self._view.update(needed, baseline=baseline)

    def restore(self, name: str) -> list[bytes]:
        self._note_due()
        return self._view.restore(name)

    def _note_due(self) -> None:
        self._shown.clear()
        with suppress(OSError):  # an abort must work on a full disk
            os.close(os.open(due_marker(self._session), os.O_WRONLY | os.O_CREAT, 0o600))

    def _would_only_undo(self, edit: Edit) -> bool:
        """Whether an edit settles a relocated file on the base that it has. A command may run."""
        change = self._only_relocated.get(edit.path)
        if not (isinstance(edit, Settle) and edit.base and change and change.base):
            return False
        return edit.token == change.token and _key(edit.base) == _key(change.base)

    def _listed(self, changes: list[Change]) -> list[Change]:
        if not self._record.originals:
            return changes
        listed, self._only_relocated = [], {}
        for change in changes:
            if os.fsdecode(change.path) in self._record.originals:
                if (key := (change.path, change.token)) not in self._shown:
                    self._shown[key] = self._restored(change)
                change = self._shown[key]
                if _is_unchanged(change):
                    self._only_relocated[change.path] = change
            listed.append(change)
        # A directory that the project has lost counts as added if a change lies in it.
        lost = above_all(self._only_relocated)
        lost &= {change.path for change in listed if not change.base and is_directory(change.now)}
        if lost:
            work = (c.path for c in listed if c.path not in lost and not _is_unchanged(c))
            lost -= above_all(work)
        return [change for change in listed if change.path not in lost]

    def _restored(self, change: Change) -> Change:
        """The change with the project's paths in the session's version."""
        path, base, now = change[:3]
        originals = self._record.originals[os.fsdecode(path)]
        if now and now.target is not None:
            original = originals.get(os.fsdecode(now.target))
            if base and original and base.target == os.fsencode(original):
                return change._replace(now=base)
            return change._replace(now=now._replace(target=self._back(now.target)))
        if not now or (text := _text(now)) is None:
            return change
        text = self._back(text)
        digest = blake3(text).hexdigest()
        if not (base and digest in (base.digest, originals.get(_key(base)))):
            return change._replace(now=self._written(text, now))
        base = base._replace(digest=digest)
        if base.source and now.mode == base.mode:
            return change._replace(base=base, now=base)
        return change._replace(base=base, now=self._written(text, now, base.mtime_ns))

    def _written(self, text: bytes, like: Version, mtime_ns: int = 0) -> Version:
        if self._scratch is None:
            self._scratch = os.fsencode(tempfile.mkdtemp("", "relocated-", self._session.directory))
        digest = blake3(text).hexdigest()
        if not os.path.exists(source := self._scratch + b"/" + digest.encode()):
            with open(source, "wb") as file:
                file.write(text)
        facts = like.mode, len(text), mtime_ns or like.mtime_ns, digest
        return Version(Kind.FILE, *facts, source=source, xattrs=with_xattrs(like).xattrs)

    def mentions(self) -> list[bytes]:
        return find_mentions(self._session.project, self._aliases).paths

    def relocate(self, mentions: Sequence[bytes], *, live: bool, inherited: bool = False) -> None:
        """Make these files, and those relocated before, name the paths that commands see.

        `live` says that outside edits show in this view. With `inherited`, any pending file may
        name a former alias. The caller holds the operation lock.
        """
        paths = {*mentions, *map(os.fsencode, self._record.originals)}
        for _ in range(3):  # after that, the next command tries again
            with suppress(Stale):
                self._relocate(paths, live, inherited)
                links = {p: c.base for p, c in self._only_relocated.items() if _is_link(c.base)}
                if links:
                    vouch_for_links(self._view, self._root, self._aliases, links, self._written)
                with suppress(FileNotFoundError):
                    os.unlink(due_marker(self._session))
                return

    def _relocate(self, paths: set[bytes], live: bool, inherited: bool) -> None:
        view, changes = self._view, self._view.changes()
        self._listed(changes)
        if outdated := list(self._outdated(live)):
            view.update(outdated)
            changes = view.changes()
        touched = {change.path: change for change in changes}
        present = {real: alias for alias, real in with_escaped(self._aliases).items()}
        forward = Substitution(present, whole=True)
        onward = Substitution({old: present.get(r, r) for old, r in self._all_aliases.items()})
        puts: list[Edit] = []
        before = repr(self._record)
        for path in sorted(paths.union(touched) if inherited else paths):
            change = touched.get(path)
            if not (now := change.now if change else view.look(path)):
                continue
            base = change.base if change else now
            originals: dict[str, str] = {}
            if now.target is not None:
                target = onward(now.target)
                if present and path in paths and base and base.target == self._back(target):
                    target = self._link_target(path, base.target)
                    originals[os.fsdecode(target)] = os.fsdecode(base.target)
                # git reads a link again if it is as new as the index.
                new = now._replace(target=target, mtime_ns=now.mtime_ns - _EARLIER_NS)
                is_new = target != now.target
            elif (text := _text(now)) is None:
                continue
            else:
                moved = onward(forward(text) if path in paths else text)
                if not change:
                    if self._back(moved) != text:
                        continue  # it named the view already, and could not be told from an edit
                    originals[_key(now)] = blake3(text).hexdigest()
                if is_new := moved != text:
                    new = self._written(moved, now, _time_of(path, now, moved))
            if is_new:
                puts.append(Put(path, new, change.token if change else 0, keeps_time=True))
                if not change and now.stamp:  # so an outside edit is not taken for one it has seen
                    view.note_read(path, now.stamp.ctime_ns)
                # Having read two versions would make a conflict of the next edit. Tools make
                # these files anew, so theirs starts from this one.
                if live and not change and (now.target or holds_the_path(basename(path))):
                    puts.append(Settle(path, now))
            if path in paths and (is_new or change):
                self._record.originals.setdefault(os.fsdecode(path), {}).update(originals)
        if repr(self._record) != before:  # first, or a crash would leave them as changes
            self._record.save(self._session)
        if puts:
            view.update(puts)
            changes = view.changes()
        self._listed(changes)

    def _outdated(self, live: bool) -> Iterator[Edit]:
        """Edits that drop the relocated copies which the project has moved past, or none needs."""
        with closing(Tree(self._session.project.root)) as tree:
            for path, change in self._only_relocated.items():
                theirs = tree.look(path) if live else change.base
                is_current = theirs and change.base and _key(theirs) == _key(change.base)
                if not (is_current and self._aliases):
                    yield from (Put(path, None, change.token), Revert(path))

    def _link_target(self, path: bytes, target: bytes) -> bytes:
        """A target that means the same in any view, so that it does no harm in a git commit."""
        directory = os.path.join(self._root, parent(path))
        absolute = os.path.normpath(os.path.join(directory, target))
        return os.path.relpath(absolute, directory) if within(absolute, self._root) else absolute


def _time_of(path: bytes, old: Version, text: bytes) -> int:
    """The mtime of a relocated file. It is the original's, so that builds stay as fresh."""
    if basename(path) == tools.RELINK_FILE and tools.RELINK_IF in text:
        return time.time_ns()
    # Python trusts a .pyc whose source has the same size and time.
    return old.mtime_ns - _EARLIER_NS * (path.endswith(b".py") and len(text) == old.size)


def _key(version: Version) -> str:
    return f"{version.mode:o} {version.size} {version.mtime_ns}"


def _is_link(version: Version | None) -> bool:
    return version is not None and version.target is not None


def _is_unchanged(change: Change) -> bool:
    base, now = change.base, change.now
    if not base or not now or not (now.digest or now.target):
        return False
    return (base.mode, base.digest, base.target) == (now.mode, now.digest, now.target)


def _text(version: Version) -> bytes | None:
    """A text file's content. None for anything else, or if it is being written."""
    if version.kind is Kind.FILE and version.size <= MAX_BYTES:
        with suppress(Stale, PermissionError), open_version(version) as file:
            text = file.read(4096)
            text += b"" if b"\0" in text else file.read()
            check_unchanged(version, file.fileno())
            return None if b"\0" in text else text
    return None
