"""The result of merging a session's git changes with the project's, and the steps to publish it."""

from collections.abc import Iterator
from typing import Protocol

from deltabox.git.changes import HoldReason
from deltabox.git.tree_reader import TreeReader
from deltabox.results import Held, ParkedRef
from deltabox.store.log import RefMove, Step
from deltabox.store.stage import Staging
from deltabox.text import printable
from deltabox_fs.git import Unsupported
from deltabox_fs.paths import above_all, ancestors, parent
from deltabox_fs.version import Kind, Version

Content = bytes | Version | None  # None: no such path
DIRECTORY = Version(Kind.DIRECTORY, 0o755)


class Writer(Protocol):
    def finish(self) -> None: ...


class MergeResult:
    """The result for one root. A commit writes it to the project, and a sync to the session."""

    def __init__(self, root: bytes, theirs: TreeReader) -> None:
        self.root, self.theirs = root, theirs
        self.objects: dict[bytes, Version] = {}
        self.writes: dict[bytes, Content] = {}
        self.locked: set[bytes] = set()  # git's lock for each is held; each must not have moved
        self.kept: dict[bytes, Content] = {}  # held back: it goes to the session either way
        self.kept_bases: dict[bytes, Version | None] = {}  # for those that the project changed too
        self.held_back: list[Held] = []
        self.parked: list[ParkedRef] = []
        self.moves: dict[tuple[bytes, bytes], RefMove] = {}  # by git directory and name
        self.outrun: list[bytes] = []
        self.notes: list[str] = []
        # The git directory and the name of each thing that stays as the project has it.
        self.declined: set[tuple[bytes, bytes]] = set()
        self.writers: dict[bytes, Writer] = {}  # of refs, by common directory
        self.keeps_objects = False  # whether something held back may need the session's objects

    def write(self, path: bytes, content: Content, *, lock: bool = False) -> None:
        if lock:
            self.locked.add(path)
        if isinstance(content, bytes) and content == self.theirs.read(path):
            return
        if content is not None or self.theirs.look(path) is not None:
            self.writes[path] = content

    def report(self, path: bytes, hold: HoldReason, subject: str = "") -> None:
        if hold.detail:
            self.held_back.append(Held(path, hold.reason, subject + hold.detail))

    def check(self) -> None:
        """Make room where a ref replaces a directory, or the reverse. Raises Unsupported.

        The writers finish first.
        """
        while self.writers:
            self.writers.popitem()[1].finish()
        for path, content in list(self.writes.items()):
            if self.theirs.is_directory(path) and content is not DIRECTORY:
                self.writes.update(dict.fromkeys(self.theirs.below(path)))
        directories = {parent(path) for path in self.objects}
        directories |= {parent(path) for path, new in self.writes.items() if new is not None}
        directories = directories.union(*map(ancestors, directories))
        for above in (path for path in directories if len(path) >= len(self.root)):
            if self.writes.get(above, DIRECTORY) is None:
                self.writes[above] = DIRECTORY
            elif self.theirs.look(above) and not self.theirs.is_directory(above):
                raise Unsupported(f"{printable(above)} is not a directory in the project")

    def steps(self, staging: Staging) -> Iterator[Step]:
        """The transaction's steps: objects before whatever names them, a HEAD after its branch."""
        look = self.theirs.look
        for path, version in self.objects.items():
            if look(path) is None:
                yield Step(path, None, version, True)
        for path in sorted(self.writes, key=self._rank):
            before, after = look(path), self.writes[path]
            if isinstance(after, bytes):
                after = staging.add_bytes(after, self._file_mode(before))
            elif after is DIRECTORY and self.theirs.is_directory(path):
                continue
            yield Step(path, before, after, True)
        parents = above_all(self.writes)
        for path in sorted(self.locked - self.writes.keys() - parents):
            yield Step(path, look(path), look(path), True)

    def lock_files(self) -> list[bytes]:
        """git's lock files, which are held during the transaction.

        None in a directory that is new or is going: there, a racing git fails the step.
        """
        return [
            path + b".lock"
            for path in sorted(self.locked)
            if self.theirs.is_directory(parent(path))
            and self.writes.get(parent(path), DIRECTORY) is DIRECTORY
        ]

    def _rank(self, path: bytes) -> tuple[bool, bytes]:
        """A table goes only once the list no longer names it."""
        is_old_table = self.writes[path] is None and parent(path).endswith(b"/reftable")
        return path.endswith(b"/HEAD") or is_old_table, path

    def _file_mode(self, before: Version | None) -> int:
        like = before if before and before.kind is Kind.FILE else self.theirs.look(self.root)
        return like.mode & 0o666 if like else 0o644
