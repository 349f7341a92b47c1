"""The contract of a view: a session's changes, their bases, and the tree that commands see.

A view lays a session's changes over a *snapshot*: the live source, except that a path which a
publication after the session's baseline replaced shows the version that publication found, and
one that the person's git has moved since shows what git had there.
Changes are flat, one per path. A renamed directory is a deletion and an addition of each entry.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from deltabox_fs.version import Version


class Change(NamedTuple):
    """A path that the session has touched. `now` may turn out to equal `base`."""

    path: bytes
    base: Version | None
    now: Version | None
    token: int  # differs whenever the session's version of this path may have changed
    # An outside edit came after the last start, sync or commit and before the session's first
    # write, and its result is not the only version that the session has read. `base` is then only
    # what that write found, not what the change started from.
    base_gone: bool = False


class Put(NamedTuple):
    """Set the session's version, as a command would; None removes the path and all below it.

    The view copies the bytes, and makes missing parents. Policy is the caller's to check.
    """

    path: bytes
    version: Version | None
    token: int | None = None  # if given and outdated, the whole update raises Stale; 0: untouched
    keeps_time: bool = False  # it keeps its own mtime, so that no build takes it for news


class Revert(NamedTuple):
    """Drop the session's changes at and below a path, so that the snapshot shows."""

    path: bytes


class Settle(NamedTuple):
    """Make `base`, the target's version, the base of this one path, and clear `base_gone`.

    If `token` is still current the session's change is dropped as well: it has been published.
    Otherwise the session's version stays, as a change from `base`, whose bytes the view keeps.
    """

    path: bytes
    base: Version | None
    token: int | None = None


class Thaw(NamedTuple):
    """Drop the frozen copy of a git directory and the session's changes to what it held.

    The next look freezes it anew, so a `Put` later in the same update lands on the new copy.
    Changes in its live parts (objects) stay. In `direct`, all that it holds becomes the base.
    """

    path: bytes
    # What `frozen.tokens` made of the changes. If given and outdated, the update raises Stale.
    tokens: dict[bytes, int] | None = None


class Isolate(NamedTuple):
    """Show no later outside edit to the repository's files either, until the baseline moves.

    The caller has given a version to each path at which the source differs from git's index.
    """

    path: bytes = b""  # the project


Edit = Put | Revert | Settle | Thaw | Isolate
Progress = Callable[[int], None]  # hears how many more entries are done


class Replaced(NamedTuple):
    """What one publication found at each path it changes. Every file has a stable `source`."""

    seq: int
    done: bool  # False while it is being applied: it may yet be undone, and its number reused
    before: Mapping[bytes, Version | None]


class Publications(Protocol):
    """The publications that have changed a view's source. Reading takes no lock."""

    @property
    def counter(self) -> bytes:
        """Path of an 8-byte file, fit for mmap, whose value changes whenever `since` would.

        It changes before a publication alters the source. So a look at the source is part
        of the snapshot if the counter is unchanged after the look.
        """

    def since(self, seq: int) -> list[Replaced]:
        """The publications numbered above `seq`, oldest first."""

    def attempted(self, path: bytes, since_ns: int) -> list[Version]:
        """What was found at `path` by each publication begun since then that has not landed.

        Keeping a file moves its ctime. That comes before the counter changes, and no roll-back
        can undo it.
        """


class Rules(Protocol):
    """What the policy says of paths inside the view."""

    @property
    def names(self) -> Sequence[bytes]:
        """fnmatch patterns. `hidden` is false of every path whose last part matches none."""

    @property
    def restricts_writes(self) -> bool:
        """Whether `read_only` can be true of any path."""

    def hidden(self, path: bytes, is_dir: bool) -> bool:
        """Whether the source's entry is absent from the view. The session may make its own."""

    def read_only(self, path: bytes, is_dir: bool) -> bool: ...

    def asked_for(self, path: bytes) -> None:
        """Note that a command looked up, by name, a hidden entry that exists."""


class ViewConfig(NamedTuple):
    """Where a view reads and stores. Paths are absolute, with no symlink in them."""

    source: bytes  # the tree that it reads
    target: bytes  # the project that its changes are published to; a private view never reads it
    outside_roots: tuple[bytes, ...]  # git directories that lie outside the project
    directory: bytes  # the view's own state; it can be renamed while nothing has it open
    publications: Publications
    rules: Rules
    max_storage_bytes: int | None = None
    inside_roots: tuple[bytes, ...] = ()  # git directories in the project, not named `.git`

    @property
    def git_roots(self) -> tuple[bytes, ...]:
        """The git directories that their names do not give away."""
        return self.outside_roots + self.inside_roots

    @property
    def root_names(self) -> dict[bytes, bytes]:
        """What to call the directory that shows each root, where commands see that name.

        Tools name a package after its directory, so the project's has the project's name. It has
        no white space, which a `#!` line cannot hold. The others are numbered.
        """
        name = b"-".join(self.target.rpartition(b"/")[2].split())
        numbered = {root: b"%d" % n for n, root in enumerate((b"", *self.outside_roots))}
        return numbered | {b"": name} if name and not name.isdigit() else numbered

    # Makes a test of whether git ignores a directory of the view as a whole.
    ignored: "Callable[[View], Callable[[bytes], bool]] | None" = None
    ignored_in_source: Callable[[bytes], bool] | None = None  # of any path, by the source's rules


class View(Protocol):
    """One session's pending changes. Commands may be running during any call.

    Callers serialise the calls that change something. Each of those is atomic across a crash.

    A git directory (named `.git`, or one of `git_roots`) is *frozen* at the session's first look:
    all but its object stores is copied from the snapshot, and stands in for it until a `Thaw`.
    """

    @property
    def baseline(self) -> int: ...

    def changes(self, *, seal: bool = False, outline: bool = False) -> list[Change]:
        """Every touched path, sorted. A directory appears only if it changed itself.

        If the source has lost a directory that a change lies in, that directory is listed as
        added. With `seal`, later writes do not reach the returned sources, where the view can
        arrange that; any other source is marked live. In an `outline`, a directory that was added
        or removed may stand for all that it holds.
        """

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        """The session's version of a path, or its base. No symlink is followed."""

    def note_read(self, path: bytes, ctime_ns: int) -> None:
        """Count a version that `look` gave as read, as if by a command. Its stamp has the ctime."""

    def names(self, path: bytes, *, base: bool = False) -> list[bytes]:
        """The sorted names in one of the session's directories, or in its base."""

    def frozen(self) -> list[bytes]:
        """The git directories that are frozen now."""

    def update(self, edits: Sequence[Edit], *, baseline: int | None = None) -> list[bytes]:
        """Move to `baseline` if one is given, then apply `edits` in order.

        Moving, even to the same number, fast-forwards every path that the session has not changed
        and takes in outside edits as bases; changed paths keep their content and their base. The
        caller holds the publish lock. Returns the paths that took in an outside edit just now.
        """

    def renew(self, paths: Sequence[bytes]) -> None:
        """Make these files the newest in the tree, in the order that they have. It is no change.

        `update` and `restore` do the same for the files that they bring, outside git directories.
        """

    def renewed(self) -> list[bytes]:
        """The unchanged files that may be newer here than in the source."""

    def checkpoint(self, name: str) -> None:
        """Remember the changes, their bases, the baseline and the frozen git state."""

    def restore(self, name: str) -> list[bytes]:
        """Return to a checkpoint, its baseline included. Every checkpoint stays.

        Returns the paths at which the session's own version is now another, or none.
        """

    def changes_at(self, name: str) -> list[Change]:
        """What `changes` gave at a checkpoint."""

    def drop_checkpoints(self, names: Sequence[str]) -> None: ...

    def fork(self, directory: bytes) -> None:
        """Create, in `directory`, an independent view with these changes and no checkpoints."""

    def close(self) -> None: ...


# Opens the mounted project, or gives None if no command is running that could be watching it.
OpenWatched = Callable[[], Awaitable[int | None]]


class Server(Protocol):
    """The FUSE server of a view. It runs under trio, in the session's helper."""

    open_watched: OpenWatched | None  # with it, commands get inotify events for others' changes

    async def serve(self, fuse_fd: int, task_status: Any = ...) -> None:
        """Answer the kernel until the view is unmounted."""

    async def refresh(self) -> None:
        """Make every outside edit so far show through."""

    async def reveal(self, paths: Sequence[bytes]) -> None:
        """Show what the rules, at and below these paths, have just stopped hiding."""

    def touched(self) -> list[bytes]:
        """The paths that commands have changed since the last call."""

    def stepped(self, checkpoint: str | None) -> list[bytes] | None:
        """As `touched`, counted apart and without files that came and went again.

        None if the view is still as it was at the checkpoint.
        """
