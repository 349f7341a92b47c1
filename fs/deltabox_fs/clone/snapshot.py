"""The source as of a baseline: its snapshot, and the bytes of the bases that were taken from it."""

import os
import re
import sys
import time
from contextlib import suppress
from fnmatch import translate
from functools import cached_property
from typing import BinaryIO

from deltabox_fs.casefold import fold
from deltabox_fs.clone.clock import wait_out
from deltabox_fs.clone.listing import Entry, Listing, is_directory
from deltabox_fs.clone.store import Store
from deltabox_fs.clone.tree import Tree, walk
from deltabox_fs.content import digested, with_xattrs
from deltabox_fs.git.directories import work_trees
from deltabox_fs.git.state import busy_since, checkout_state
from deltabox_fs.paths import join, parent
from deltabox_fs.version import Hold, Stale, Version, check_unchanged, open_version
from deltabox_fs.view import Rules, ViewConfig

_GIT_PATIENCE_NS = 10 * 10**9  # a lock that is older may be one that a dead git left
# A larger base is not copied when its change is first seen. The log still keeps it if a sibling
# replaces it, so only an outside edit can lose it.
_RESCUE_BYTES = 8 << 20


def source_tree(config: ViewConfig, *, own: bool = False) -> Tree:
    return Tree({b"": config.source} | {root: root for root in config.outside_roots}, own=own)


def hidden_paths(listing: Listing, directories: list[bytes], rules: Rules) -> list[bytes]:
    """The entries of `directories` that the rules hide."""
    if not rules.names or not directories:
        return []
    patterns = (translate(pattern.decode("latin-1")) for pattern in rules.names)
    suspect = re.compile("|".join(patterns).encode("latin-1"), re.IGNORECASE).match
    folds = sys.platform == "darwin"
    return [
        join(directory, name)
        for directory in directories
        for name, entry in listing.entries(directory).items()
        if (suspect(name) or (folds and suspect(fold(name))))
        and rules.hidden(join(directory, name), is_directory(entry))
    ]


class Snapshot:
    """The source as of a baseline, read lazily. A read counts only if `intact` holds afterwards."""

    def __init__(self, config: ViewConfig, baseline: int, known: Listing) -> None:
        """`known` is a listing that was cleared of hidden entries earlier."""
        self._config, self._baseline, self._known = config, baseline, known
        self.tree = source_tree(config)
        self._counter: bytes | None = None
        self._checkouts: list[object] | None = None

    def _read_counter(self) -> bytes:
        try:
            with open(self._config.publications.counter, "rb") as file:
                return file.read(8)
        except FileNotFoundError:
            return b""

    @property
    def intact(self) -> bool:
        """False if a publication, or the person's git, has changed the source since the looks."""
        if self._checkouts is not None and self._checkouts != self._read_checkouts():
            return False
        return self._counter is None or self._counter == self._read_counter()

    def _read_checkouts(self) -> list[object]:
        """What each work tree has checked out, once no git is in the middle of moving it."""
        states: list[object] = []
        for dirs in work_trees(self._config.source).values():
            while time.time_ns() - (busy_since(dirs.private) or 0) in range(_GIT_PATIENCE_NS):
                time.sleep(0.005)
            states.append(checkout_state(dirs))
        return states

    @cached_property
    def replaced(self) -> dict[bytes, Version | None]:
        self._counter = self._read_counter()
        replaced: dict[bytes, Version | None] = {}
        for publication in reversed(self._config.publications.since(self._baseline)):
            replaced.update(publication.before)
        return replaced

    @cached_property
    def listing(self) -> Listing:
        self._checkouts = self._read_checkouts()
        replaced = self.replaced
        listing = walk(self.tree)
        for path, version in sorted(replaced.items()):
            entry = version and Entry.of_version(version)
            if not is_directory(entry):
                listing.remove(path)
            if entry is not None and self._make_room(listing, parent(path)):
                listing.set(path, entry)
        # The project can lie in its own git directory, as a worktree of a bare repository does.
        for top in {self._config.source, self._config.target}:
            for path, _ in list(listing.below(top)):
                listing.set(path, None)
        fresh = listing.differing_directories(self._known)
        for path in hidden_paths(listing, fresh, self._config.rules):
            listing.remove(path)
        return listing

    def _make_room(self, listing: Listing, directory: bytes) -> bool:
        """Bring back a directory that held a replaced version until an outside edit removed it."""
        if directory in self.tree.roots or is_directory(listing.get(directory)):
            return True
        if directory == b"/" or not directory or directory in self.replaced:
            return False
        if listing.get(directory) is not None or not self._make_room(listing, parent(directory)):
            return False
        listing.set(directory, self._known.get(directory) or Entry(0o40755))
        return is_directory(listing.get(directory))

    def has_directory(self, path: bytes) -> bool:
        if path in self.replaced:
            version = self.replaced[path]
            return is_directory(version and Entry.of_version(version))
        return is_directory(self.tree.entry(path))

    def open(self, path: bytes, entry: Entry) -> tuple[BinaryIO, Entry] | None:
        """Open a file of the listing. Returns its entry too, which may have moved on since."""
        if kept := self.replaced.get(path):
            return (open_version(kept), entry) if kept.source else None
        if (file := self.tree.open(path)) is None:
            return None
        entry = Entry.of(os.fstat(file.fileno()))
        wait_out(entry.ctime_ns)
        return file, entry


class Bases:
    """Finds bases during one call of the view. It remembers the publications that it has read."""

    def __init__(self, config: ViewConfig, store: Store, baseline: int, *, live: bool) -> None:
        """Without `live`, commands write the source itself, so no base is read from there."""
        self._config, self._store, self._baseline, self._live = config, store, baseline, live
        self._source = source_tree(config)

    def version(self, path: bytes, entry: Entry | None, digest: str | None) -> Version | None:
        """The base that `entry` describes. Its source is None if the bytes are lost."""
        if entry is None:
            return None
        base = self._located(path, entry, digest)
        return with_xattrs(base) if base.source else base

    def _located(self, path: bytes, entry: Entry, digest: str | None) -> Version:
        base = entry.version()._replace(digest=digest)
        if not entry.is_file:
            return base
        if file := self._store.loose(entry):
            return base._replace(source=file)
        there = self._source.entry(path) if self._live else None
        if there and there.stamp == entry.stamp:
            return base._replace(source=self._source.host(path), hold=Hold.LIVE)
        if file := self._store.find(entry):
            return base._replace(source=file)
        for kept in self._replaced.get(path, ()):
            if kept.digest == digest if digest else kept.stamp == entry.stamp:
                return base._replace(source=kept.source, digest=kept.digest)
        if digest and there and there.is_file and there.size == entry.size:
            with suppress(Stale, PermissionError):
                live = digested(self._source.version(path, there))
                if live.digest == digest:
                    return live._replace(mode=base.mode, link=0)
        return base

    def rescued(self, base: Version, entry: Entry) -> Version:
        """Keep the base of a file that was edited, while it is still to be had."""
        if base.source is None or entry.size > _RESCUE_BYTES or self._store.loose(entry):
            return base
        if file := self._store.find(entry):
            return base._replace(source=file, hold=Hold.STABLE)
        try:
            with open_version(base) as source:
                file = self._store.keep(entry, source.fileno())
                check_unchanged(base, source.fileno())
        except (Stale, OSError):  # a full disk must not keep anyone from seeing their changes
            self._store.drop(entry)
            return base
        return base._replace(source=file, hold=Hold.STABLE)

    @cached_property
    def _replaced(self) -> dict[bytes, list[Version]]:
        replaced: dict[bytes, list[Version]] = {}
        for publication in self._config.publications.since(self._baseline):
            for path, version in publication.before.items():
                if version is not None and version.source is not None:
                    replaced.setdefault(path, []).append(version)
        return replaced
