"""Making a copy out of a *spare*: the tree of a view that has ended.

Nothing that the spare's session recorded is trusted. A file is taken over only if stat shows both
it and its original to be as they were when it was copied. A directory that anything has touched is
made anew, since a listing does not show all that can be set on one.
"""

import errno
import fcntl
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from deltabox_fs.clone import index
from deltabox_fs.clone.listing import Entry, Listing, is_directory
from deltabox_fs.clone.store import Packs
from deltabox_fs.clone.tree import Tree, walk
from deltabox_fs.git.frozen import frozen_by
from deltabox_fs.paths import enclosing, join, parent

PRISTINE = b"/pristine"
_SWEEP_ABOVE, _MAX_PACKS = 4, 32  # each use adds a pack, and a whole copy starts again with one


class Pristine(NamedTuple):
    """The record of a tree that has just been copied."""

    roots: dict[bytes, bytes]  # the name of each one's directory
    originals: Listing  # what each path is a copy of, traced back to the project where it can be
    copies: Listing

    @staticmethod
    def load(view: bytes) -> "Pristine | None":
        with suppress(OSError):  # it only saves time
            roots, originals, copies, times = index.load(view + PRISTINE)
            return Pristine(roots, Listing(originals), Listing(copies, times))
        return None

    def originals_of(self, now: Listing) -> Listing:
        """A later listing of the tree, with the original's entry for each untouched path."""
        originals, copies = self.originals.packed(), self.copies.packed()
        traced = Listing(
            {
                directory: originals[directory] if rows == copies.get(directory) else rows
                for directory, rows in now.packed().items()
            }
        )
        for directory in now.differing_directories(self.copies):
            for name, entry in (
                now.entries(directory).items() & self.copies.entries(directory).items()
            ):
                traced.set(
                    join(directory, name), self.originals.entries(directory).get(name, entry)
                )
        return traced


def record(
    view: bytes, tree: Tree, originals: Listing, copies: Listing, unfit: list[bytes]
) -> None:
    """Make a new tree fit to be a spare one day. The `unfit` paths are no plain copies."""
    originals, linked = originals.copy(), []
    for directory in copies.packed():
        linked += [join(directory, n) for n, e in copies.entries(directory).items() if e.linked]
    for path in (*unfit, *linked):
        originals.set(path, Entry(0, ctime_ns=int.from_bytes(os.urandom(7))))  # unlike any other
    with suppress(OSError):
        if (
            not _hides_writes(view + b"/index")
            and originals.packed().keys() == copies.packed().keys()
        ):
            roots = {root: os.path.basename(host) for root, host in tree.roots.items()}
            index.save(view + PRISTINE, (roots, originals.packed(), copies.packed(), copies.times))


def _hides_writes(file: bytes) -> bool:
    """Whether a file is on tmpfs, where a write through a mapping may move no timestamp."""
    if sys.platform == "linux":
        with open(file, "rb", buffering=0) as opened, suppress(OSError):
            return fcntl.fcntl(opened, fcntl.F_GET_SEALS) >= 0
    return False


class Remainder(NamedTuple):
    """What is left to copy, once a spare's files have been taken over."""

    listing: Listing
    directories: dict[bytes, int]  # with their modes: those that exist, to be filled and finished
    walked: Listing  # the spare, before anything was taken from it


class Spare:
    """An ended view's directory. What is not taken stays there, for the caller to remove."""

    def __init__(self, directory: bytes, pristine: Pristine) -> None:
        self._directory, self._pristine = directory, pristine
        roots = {root: b"%s/trees/%s" % (directory, name) for root, name in pristine.roots.items()}
        self._tree = Tree(roots, own=True)
        self._unkept: set[bytes] = set()

    def give_bases(self, to: Packs, wanted: Listing, git_roots: tuple[bytes, ...]) -> None:
        """Hand over the packs that hold any of these. git's files must be in one to be taken."""
        packs, entries = Packs(self._directory + b"/packs"), map(wanted.entries, wanted.packed())
        if packs.count() > _SWEEP_ABOVE:
            packs.sweep({entry[1:5] for each in entries for entry in each.values()})
        if packs.count() > _MAX_PACKS:
            raise OSError(errno.EMLINK, "the spare has been used too often")
        for directory in (key for key in wanted.packed() if frozen_by(key, git_roots)):
            for name, entry in wanted.entries(directory).items():
                if entry.is_file and not packs.locate(entry):
                    self._unkept.add(join(directory, name))
        os.rename(packs.directory, to.directory)
        to.expire()

    def give_files(self, to: Tree, source: Tree, listing: Listing, originals: Listing) -> Remainder:
        """Move into an empty tree what is a true copy of `listing`. OSError if that fails midway.

        `originals` is `listing`, traced back as `Pristine.originals` is.
        """
        pristine, now = self._pristine, walk(self._tree)
        if to.roots.keys() != self._tree.roots.keys():
            raise OSError(errno.EINVAL, "the spare has other git directories")
        remainder, missing = Remainder(Listing(), {}, now), set[bytes]()
        for number, directory in enumerate(sorted(self._outdated(now, listing, originals))):
            if directory in to.roots:
                old = self._tree.roots[directory]
                remainder.directories[directory] = os.stat(source.roots[directory]).st_mode
            elif is_directory(listing.get(directory)) and enclosing(directory, missing) is None:
                os.rename(to.host(directory), old := b"%s/old-%d" % (self._directory, number))
                os.mkdir(to.host(directory), 0o700)
                for each in (directory, parent(directory)):
                    if each not in to.roots and (entry := listing.get(each)):
                        remainder.directories[each] = entry.mode
            else:
                continue
            new = to.host(directory)
            for name, entry in listing.entries(directory).items():
                path = join(directory, name)
                copy, original = pristine.copies.get(path), pristine.originals.get(path)
                if copy == now.get(path) and original == originals.get(path):
                    with suppress(PermissionError):  # a directory that may not be written
                        if path not in self._unkept:
                            os.rename(old + b"/" + name, new + b"/" + name)
                            continue
                missing.add(path)
                for inner, wanted in ((path, entry), *listing.below(path)):
                    remainder.listing.set(inner, wanted)
        return remainder

    def _outdated(self, now: Listing, listing: Listing, originals: Listing) -> set[bytes]:
        """The directories that cannot stay as they are."""
        copies, wanted = self._pristine.copies, listing.times
        return {
            *self._tree.roots,
            *map(parent, self._unkept),
            *now.differing_directories(copies),
            *originals.differing_directories(self._pristine.originals),
            *(path for path, _ in now.times.items() ^ copies.times.items()),
            *(path for path, at in now.times.items() if at[0] != wanted.get(path, at)[0]),
        }
