"""A project: its sessions and its publications."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from deltabox.errors import NotFoundError, UsageError
from deltabox.history.writer import Entry
from deltabox.policy.model import PolicyOptions
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import AnyPath, Handle
from deltabox.sdk.results import LogEntry, LoggedChange, fingerprint
from deltabox.sdk.session import Session
from deltabox.session import discovery, names, registry
from deltabox.session.access import id_if_readable
from deltabox.session.moved import left_behind
from deltabox.session.start import Settings
from deltabox.session.stop import end_if_expired
from deltabox.state.layout import ProjectPaths, state_directory
from deltabox.state.record import ViewKind
from deltabox.store.log import Log, Publication
from deltabox.store.transaction import recover

if TYPE_CHECKING:
    from deltabox.history.event import Event
    from deltabox.results import CommitResult
    from deltabox.sdk.diff import Diff
    from deltabox.session.gc import GcResult
    from deltabox.session.repair import RepairResult


class Project:
    """The directory `path`; by default the git top level above the current directory, else that.

    `actor` is whom the history names for what is done through it. Making one changes nothing.
    """

    def __init__(
        self, path: AnyPath | None = None, *, state_dir: AnyPath | None = None, actor: str = "sdk"
    ) -> None:
        root = discovery.find_root() if path is None else _real(path)
        self._paths = ProjectPaths.of(root, None if state_dir is None else _real(state_dir))
        self._actor = actor

    @property
    def root(self) -> str:
        return self._paths.root

    def create(
        self,
        name: str | None = None,
        *,
        view: ViewKind | None = None,
        policy: AnyPath | PolicyOptions | None = None,
        ttl: float | None = None,
    ) -> Session:
        """Start a session, under a fresh name if none is given.

        `policy` is a policy file or options. After `ttl` idle seconds the session may end, but
        never while it has pending work.
        """
        if ttl is not None and not 0 <= ttl < 1e12:
            raise UsageError("a time-to-live cannot be negative", "Give none for no limit.")
        if not isinstance(policy, PolicyOptions):
            policy = PolicyOptions(file=None if policy is None else os.fspath(policy))
        paths = self._paths.session(names.fresh("s") if name is None else name)
        handle = Handle(paths, None, self._actor, Settings(view, policy, ttl))
        handle.start()
        return Session(self, handle)

    def connect(self, name: str = names.DEFAULT) -> Session:
        """An existing session. `default` is always there: it starts when it is first needed."""
        paths = self._paths.session(name)
        with explaining():
            is_live = self._has_state() and names.is_valid(name) and registry.exists(paths)
            if not is_live and name != names.DEFAULT:
                raise names.unknown(self._paths, name)
            id = id_if_readable(paths) if is_live else None
        return Session(self, Handle(paths, id, self._actor))

    def sessions(self) -> list[Session]:
        """The live sessions, by name."""
        with explaining():
            live = registry.live_sessions(self._paths) if self._has_state() else []
            return [
                Session(self, Handle(paths, id_if_readable(paths), self._actor))
                for paths in live
                if not end_if_expired(paths)
            ]

    @contextmanager
    def claim(
        self,
        patterns: str | Sequence[str],
        *,
        owner: str | None = None,
        ttl: float | None = None,
        wait: float = 0,
        on_wait: Callable[[str], None] | None = None,
    ) -> Iterator[None]:
        """Keep out others who claim overlapping globs. Raises BusyError after `wait` seconds."""
        from deltabox.claims import claim_paths, split_patterns

        globs = split_patterns(patterns) if isinstance(patterns, str) else patterns
        with ExitStack() as held:
            with explaining():
                discovery.require_suitable(self.root, self._paths.state)
                registry.register(self._paths)
                held.enter_context(
                    claim_paths(
                        self._paths, globs, owner=owner, ttl=ttl, wait=wait, on_wait=on_wait
                    )
                )
            yield

    def log(
        self, *, after: int | None = None, before: int | None = None, limit: int | None = None
    ) -> list[LogEntry]:
        """Publications, oldest first: the first `limit` after a number, else the last `limit`."""
        if min(after or 0, before or 0, limit or 0) < 0:
            raise UsageError(
                "after, before and limit cannot be negative", "Publications count from 1."
            )
        with explaining():
            if not self._has_state():
                return []
            log = Log(self._paths)
            last = log.head if before is None else min(log.head, before - 1)
            numbers = range((after or 0) + 1, last + 1)
            if limit is not None:
                numbers = numbers[::-1][:limit][::-1] if after is None else numbers[:limit]
            return [_entry(publication) for publication in map(log.entry, numbers) if publication]

    def diff(self, seq: int) -> Diff:
        """What a publication changed."""
        from deltabox.review.compare import compare
        from deltabox.sdk.diff import Diff
        from deltabox.store.kept import Kept

        with explaining():
            steps = Kept(self._paths).readable_steps(self._publication(seq))
            return Diff(compare((step[:3] for step in steps), project=os.fsencode(self.root)))

    def undo(
        self, seq: int | None = None, *, durable: bool = False, allow_git_hooks: bool = False
    ) -> CommitResult:
        """Reverse a publication (default: the last not yet undone), or raise ConflictError."""
        from deltabox.changes.undo import undo

        with explaining():
            discovery.require_directory(self.root)
            self._publication(seq)
            with Entry(self._paths, "", self._actor, "undo") as entry:
                undone = undo(self._paths, seq, durable=durable, allow_git_hooks=allow_git_hooks)
                result = entry.published(undone)
                made = Log(self._paths).entry(result.seq) if result.seq else None
                entry.summary = made.message if made else None
                return result

    def history(
        self,
        session: str | None = None,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int = 100,
        command_id: str | None = None,
    ) -> list[Event]:
        """A page of events, oldest first: the first `limit` after an id, else the last `limit`.

        `session` is a name, and `command_id` is the id that one command's events share.
        """
        from deltabox.history.reader import Query
        from deltabox.sdk.events import page

        return page(self._paths, Query(session, command_id, after, before, limit))

    def follow(self, session: str | None = None, *, after: int | None = None) -> Iterator[Event]:
        """Every event after an id (default: from now on), as it happens. It never ends."""
        from deltabox.sdk.events import follow, last_id

        return follow(self._paths, session, last_id(self._paths) if after is None else after)

    def gc(self) -> GcResult:
        """Free what nothing needs. Aborts and restores can no longer be taken back afterwards."""
        from deltabox.session.gc import collect

        with explaining():
            return collect(self._paths)

    def repair(self, *, force: bool = False) -> RepairResult:
        """Make damaged state usable again. `force` ends commands, so that their sessions can be."""
        from deltabox.session.repair import repair

        with explaining():
            return repair(self._paths, force=force)

    def sessions_left_behind(self) -> str | None:
        """If the project may have been moved: a sentence that names its old path's sessions."""
        return left_behind(self._paths, likely_only=bool(registry.live_sessions(self._paths)))

    def __repr__(self) -> str:
        return f"<Project {self.root!r}>"

    def _has_state(self) -> bool:
        """Also sees an interrupted publication through, as any use of a project must."""
        if not registry.has_state(self._paths):
            discovery.require_directory(self.root)
            return False
        if os.path.isdir(self.root):
            recover(self._paths)
        return True

    def _publication(self, seq: int | None) -> Publication:
        log = Log(self._paths)
        head = log.head if self._has_state() else 0
        if not head:
            raise NotFoundError(f"nothing has been published in {self.root}", "Commit something.")
        if entry := log.entry(head if seq is None else seq):
            return entry
        raise NotFoundError(f"there is no publication {seq}", f"The log runs from 1 to {head}.")


def projects(*, state_dir: AnyPath | None = None, actor: str = "sdk") -> list[Project]:
    """Every project in which this user has started a session, by path."""
    state = state_directory() if state_dir is None else _real(state_dir)
    with explaining():
        roots = sorted(paths.root for paths in registry.projects(state))
    return [Project(root, state_dir=state, actor=actor) for root in roots]


def migrate(*, state_dir: AnyPath | None = None) -> bool:
    """End an older release's processes and migrate its state. False if there was no need."""
    state = state_directory() if state_dir is None else _real(state_dir)
    with explaining():
        return registry.end_older_release(state) and registry.check_format(state)


def _real(path: AnyPath) -> str:
    text = os.path.expanduser(path)
    if not text or "\0" in text:
        raise UsageError(f"'{text}' is not a path", "Name a directory.")
    if not os.path.isabs(text):
        text = os.path.join(discovery.current_directory(), text)
    return os.path.realpath(text)


def _entry(publication: Publication) -> LogEntry:
    changes = tuple(
        LoggedChange(os.fsdecode(path or b"."), fingerprint(before), fingerprint(after))
        for path, before, after, _ in publication.changes
    )
    return LogEntry(
        publication.seq,
        publication.session,
        publication.time,
        publication.message,
        changes,
        publication.undoes,
    )
