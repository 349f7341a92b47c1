"""Files that the person's git has moved since the baseline, which the snapshot shows unmoved.

git creates or removes each file that it moves. So only a directory whose ctime is at or after the
pin can hold one, and nothing is read or parsed until the session looks into such a directory.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from deltabox_fs.delta.host import Host
from deltabox_fs.delta.seen_versions import SeenVersions
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Pin, made_up_ino
from deltabox_fs.git import frozen
from deltabox_fs.git.state import busy_since
from deltabox_fs.paths import ancestors, join, parent, within
from deltabox_fs.syscalls import birth_time_ns
from deltabox_fs.version import Kind, Stamp, Version
from deltabox_fs.view import ViewConfig

if TYPE_CHECKING:
    from deltabox_fs.delta.worktree import WorkTree
    from deltabox_fs.git.index import Entry

NEVER = (1 << 63) - 1


class GitMoves:
    """Decides which paths are *held*: shown as they were pinned, whatever git has made of them.

    `look` and `names` give the project's entries, under what publications have replaced.
    """

    def __init__(
        self,
        config: ViewConfig,
        store: Store,
        host: Host,
        seen_versions: SeenVersions,
        look: Callable[[bytes], Version | None],
        names: Callable[[bytes], set[bytes]],
    ) -> None:
        self.held: dict[bytes, Version | None] = {}
        self.provisional: set[bytes] = set()  # held only because git was at work
        self.since_ns = NEVER  # of the oldest pin
        self._project, self._git_roots = config.source, config.git_roots
        self._store, self._host, self._seen_versions = store, host, seen_versions
        self._look, self._names = look, names
        self._is_ignored = config.ignored_in_source or (lambda _: False)
        self._pins: tuple[Pin, ...] = ()
        self._trees: dict[Pin, WorkTree] = {}
        self._judged: dict[bytes, Stamp | None] = {}  # a verdict lasts while the entry does
        self._changed: dict[bytes, int] = {}

    def catch_up(self) -> None:
        """Follow the delta's pins, and forget which directories were found unchanged."""
        self._changed.clear()
        pins = self._store.tables.meta.pins
        if pins == self._pins:
            return
        self._pins, self._trees = pins, {}
        self.held, self.provisional, self._judged = {}, set(), {}
        self.since_ns = min((pin.since_ns for pin in pins), default=NEVER)

    def holds(self, path: bytes, live: Version | None) -> bool:
        """Whether `held[path]` shows in place of `live`, the project's version."""
        stamp = live and live.stamp
        if live is not None and (stamp is None or stamp.ctime_ns < self.since_ns):
            return False
        if path in self._judged and self._judged[path] == stamp and path not in self.provisional:
            return path in self.held
        self.held.pop(path, None)
        self._judged.pop(path, None)
        self.provisional.discard(path)
        isolated = self._isolated_tree(path) if live else None
        if path and (place := isolated or self._stirred_tree(parent(path), path)):
            with suppress(PermissionError):
                self._judge(path, live, *place)
                # A git that has ended since the look has left no sign of what that look found.
                if path not in self.held and not place[0].is_at_rest():
                    now = self._look(path)
                    if (now and now.stamp) != stamp:
                        self._judge(path, now, *place)
            if path in self.held or (live is not None and live.kind is not Kind.DIRECTORY):
                self._judged[path] = stamp
        return path in self.held

    def covers(self, directory: bytes) -> bool:
        """Whether a directory lies in a pinned work tree."""
        return bool(self._pins) and frozen.git_directory(directory, self._git_roots) is None

    def buries(self, directory: bytes) -> bool:
        """Whether something other than a directory is held at or above this path."""
        found = (self.held[p] for p in (directory, *ancestors(directory, ())) if p in self.held)
        return any(version is None or version.kind is not Kind.DIRECTORY for version in found)

    def suspects(self, directory: bytes) -> set[bytes]:
        """The names in a directory that may be held."""
        place = self._stirred_tree(directory, join(directory, b"-"))
        if place is None:
            return set()
        tree, inner = place[0], place[1][:-2]
        if self._isolates(tree) and not self.is_untracked(directory):
            return tree.old.names(inner) | self._names(directory)
        if tree.is_at_rest():
            return self._names(directory) if not inner or tree.old.may_track(inner) else set()
        if busy_since(tree.pin.private) or tree.has_lost_its_stash():
            return tree.old.names(inner) | self._names(directory)
        return tree.old.names(inner) | tree.new.names(inner)

    def is_untracked(self, directory: bytes) -> bool:
        """Whether git has had nothing to do with anything below a directory, so far."""
        if any(within(pin.top, directory) for pin in self._pins):
            return False
        if (place := self._tree_of(directory)) is None:
            return True
        tree, inner = place
        is_idle = not busy_since(tree.pin.private) and not tree.has_lost_its_stash()
        return is_idle and not tree.old.may_track(inner) and not tree.new.may_track(inner)

    def was_removed(self, path: bytes) -> bool:
        """Whether a path that the snapshot lacks is a tracked file that went after the pin."""
        place = self._stirred_tree(parent(path), path)
        old = place and place[0].old.get(place[1])
        if place is None or old is None:
            return False
        return not 0 < self._missed_ns(path, old) < self.since_ns

    def differences(self) -> set[bytes]:
        """The paths that git has staged otherwise since the pins, and their directories."""
        paths = {join(pin.top, p) for pin in self._pins for p in self._tree(pin).differences()}
        return paths.union(*(ancestors(path, ()) for path in paths))

    def outdated(self) -> list[bytes]:
        """The held paths at which the project has something else by now."""
        self.catch_up()
        paths = []
        for path in sorted(self.held):
            live, place = self._look(path), self._tree_of(path)
            is_back = live and place and place[0].is_as_pinned(place[1], live)
            if self.holds(path, live) and not is_back:
                paths.append(path)
        return paths

    def finished(self) -> set[bytes]:
        """Take out the provisional paths, once no git is at work."""
        if not self.provisional or any(busy_since(pin.private) for pin in self._pins):
            return set()
        paths, self.provisional = self.provisional, set()
        for path in paths:
            del self.held[path], self._judged[path]
        return paths

    def changed_ns(self, directory: bytes) -> int:
        """The ctime of a project directory, or of the nearest one above it that is left."""
        if directory not in self._changed:
            st = self._host.nearest(self._project, directory)
            self._changed[directory] = st.st_ctime_ns if st else 0
        return self._changed[directory]

    def _judge(self, path: bytes, live: Version | None, tree: "WorkTree", inner: bytes) -> None:
        busy = busy_since(tree.pin.private)  # before the index is read, which git replaces last
        is_directory = live is not None and live.kind is Kind.DIRECTORY
        if self._isolates(tree):
            taken = tree.old.get(inner) is not None or self._is_new_work(path, live, tree)
            if taken and is_directory and tree.old.get(inner) is None:
                self.held[path] = None
                return
        elif is_directory and tree.is_at_rest():
            return
        elif live is None or is_directory:
            taken = self._is_taken(path, tree, inner, busy)
        elif (born := self._born_ns(path, live)) < tree.pin.since_ns:
            taken = self._is_renamed_by_git(path, tree, inner)  # or else it was saved in place
        else:
            taken = bool(busy and born >= busy) or tree.written_by_git(inner, live)
        if taken and tree.old.get(inner) is not None:
            if (version := tree.pinned_version(inner, live, busy=bool(busy))) is None:
                return
            if version.stamp and self._seen_versions.saw_other_version(
                path, version.stamp.ctime_ns
            ):
                # The file goes back from a save that showed, and make must notice that.
                went_back = self.changed_ns(parent(path))
                version = version._replace(mtime_ns=max(went_back, live.mtime_ns if live else 0))
        elif not is_directory and (taken or live is None) and self._has_held_entries(path):
            when = tree.pin.since_ns - 1
            stamp = Stamp(made_up_ino(path), 0, when, when)
            version = Version(Kind.DIRECTORY, tree.directory_mode, 0, when, stamp=stamp)
        elif live is not None and (taken or self._is_made_by_git(path, live, tree, inner, busy)):
            version = None
        else:
            return
        self.held[path] = version
        if busy:
            self.provisional.add(path)

    def _isolates(self, tree: "WorkTree") -> bool:
        return self._store.tables.meta.is_isolated and not tree.pin.top

    def _isolated_tree(self, path: bytes) -> tuple["WorkTree", bytes] | None:
        """As `_stirred_tree`, where a save in place counts, which does not stir its directory."""
        place = self._tree_of(path) if self._store.tables.meta.is_isolated else None
        return place if place and self._isolates(place[0]) else None

    def _is_new_work(self, path: bytes, live: Version | None, tree: "WorkTree") -> bool:
        """Whether this has appeared beside tracked files since the pin, and is not ignored."""
        if (
            live is None
            or tree.old.names(path)
            or not (parent(path) == b"" or tree.old.names(parent(path)))
        ):
            return False
        if self._born_ns(path, live) < tree.pin.since_ns:
            return False
        return not self._is_ignored(path)

    def _is_taken(self, path: bytes, tree: "WorkTree", inner: bytes, busy: int | None) -> bool:
        """Whether git removed a tracked file. A person's `rm` leaves it in the index."""
        old = tree.old.get(inner)
        if old is None or self._missed_ns(path, old):
            return False
        if busy and self.changed_ns(parent(path)) >= busy:
            return True
        if tree.new.get(inner) is None or tree.has_lost_its_stash():
            return True
        if self._look(path) is None and not (busy_since(tree.pin.private) or tree.may_be_popping()):
            self._seen_versions.note(path, -time.time_ns())
        return False

    def _missed_ns(self, path: bytes, old: "Entry") -> int:
        """When the session found a tracked file missing, if git has not seen it since; else 0."""
        missed = self._seen_versions.last_missed(path)
        return missed if missed >= (old.stamp.ctime_ns or self.since_ns - 1) else 0

    def _is_renamed_by_git(self, path: bytes, tree: "WorkTree", inner: bytes) -> bool:
        """Whether an old file or directory has this name from `git mv`, while the former shows."""
        if tree.is_at_rest() or tree.old.get(inner) or tree.old.names(inner):
            return False
        first = inner
        while names := tree.new.names(first):
            first = join(first, min(names))
        found = self._look(path + first[len(inner) :])
        if first != inner and not (found and found.stamp and found.stamp.ctime_ns < self.since_ns):
            return False  # only the file has moved, into a directory that was there
        formers = (join(tree.pin.top, former) for former in tree.former_names(first))
        return any(self._look(former) is None and self.holds(former, None) for former in formers)

    def _has_held_entries(self, directory: bytes) -> bool:
        paths = (join(directory, name) for name in self.suspects(directory))
        return any(self.holds(path, self._look(path)) and self.held[path] for path in paths)

    def _is_made_by_git(
        self, path: bytes, live: Version, tree: "WorkTree", inner: bytes, busy: int | None
    ) -> bool:
        """Whether this is a new directory that has nothing in it but what git put there."""
        if live.kind is not Kind.DIRECTORY:
            return False
        if (born := self._born_ns(path, live)) < tree.pin.since_ns:
            return self._is_renamed_by_git(path, tree, inner)
        if tree.old.names(inner) or tree.old.get(inner):
            return False
        if (busy and born >= busy) or tree.new.get(inner):  # the latter is a submodule
            return True
        if not tree.new.names(inner) and not tree.has_lost_its_stash():
            return False
        paths = [join(path, name) for name in self._names(path)]
        return bool(paths) and all(self.holds(each, self._look(each)) for each in paths)

    def _born_ns(self, path: bytes, live: Version) -> int:
        assert live.stamp is not None
        return birth_time_ns(live.source or self._project + b"/" + path) or live.stamp.ctime_ns

    def _stirred_tree(self, directory: bytes, path: bytes) -> tuple["WorkTree", bytes] | None:
        if not self.covers(directory) or self.changed_ns(directory) < self.since_ns:
            return None
        return self._tree_of(path)

    def _tree_of(self, path: bytes) -> tuple["WorkTree", bytes] | None:
        """The innermost work tree that a path lies below, and the path inside it."""
        around = [pin for pin in self._pins if path != pin.top and within(path, pin.top)]
        if not around or frozen.git_directory(path, self._git_roots) is not None:
            return None
        pin = max(around, key=lambda pin: len(pin.top))
        return self._tree(pin), path[len(pin.top) :].lstrip(b"/")

    def _tree(self, pin: Pin) -> "WorkTree":
        if pin not in self._trees:
            from deltabox_fs.delta.worktree import WorkTree

            self._trees[pin] = WorkTree(pin, self._store.data.path(pin.copy), self._project)
        return self._trees[pin]
