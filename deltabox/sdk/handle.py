"""The handle behind a `Session`. It takes the session's locks, and starts and ends `default`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol, TypeAlias

from deltabox.changes.workspace import OnContests, Workspace
from deltabox.errors import DeltaboxError, UsageError
from deltabox.history.writer import Entry
from deltabox.policy.host import within
from deltabox.results import CommitResult
from deltabox.sdk.failures import explaining
from deltabox.session import registry
from deltabox.session.access import Held, holding, working
from deltabox.session.admission import ExcludedError, NameTakenError
from deltabox.session.names import DEFAULT as DEFAULT
from deltabox.session.names import NoSessionError as NoSessionError
from deltabox.session.names import fresh
from deltabox.session.registry import left_behind
from deltabox.session.start import Settings, fork, start
from deltabox.session.stop import OnLoss, end_if_over, end_if_spent, keep, note_use, stop
from deltabox.state.layout import SessionPaths
from deltabox.state.reserve import with_room

AnyPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]
MAX_PATH_BYTES = 4095
MAX_NAME_BYTES = 255
FRESH_TTL_SECONDS = 3600.0  # how long a fresh session that was kept stays, with nothing pending
_STAYS = "'default' stays on this work; 'deltabox session stop' returns it to your checkout"


class Handle:
    """A reference to a session, through which every operation takes its locks.

    It keeps no lock and no open file between calls, so any thread may use it at any time.
    A handle on `default` stands for the name: it outlives each session of that name. Any other
    stands for one session, and does not pass to a later one of the same name.
    """

    def __init__(
        self, paths: SessionPaths, id: str | None, actor: str, settings: Settings | None = None
    ) -> None:
        self.paths = paths
        self.is_default = paths.name == DEFAULT
        self.id = None if self.is_default else id
        self.actor = actor
        self.settings = settings or Settings()
        self.notices: tuple[str, ...] = ()
        self.on_loss: OnLoss | None = None
        self.is_unattended = False  # as `Workspace.is_unattended`
        self.agreed_with: str | None = None  # the id of a session known to meet `settings`

    @contextmanager
    def held(self, *, start_default: bool = False) -> Iterator[Held]:
        """Hold the session's lock. Raises NoSessionError if it is not live, nor to be started."""
        with explaining(), ExitStack() as stack:
            registry.check_format(self.paths.project.state)
            while True:
                try:
                    held = stack.enter_context(holding(self.paths, id=self.id))
                    break
                except NoSessionError:
                    if not (start_default and self.is_default):
                        raise
                    self.start_if_absent()
            yield held

    @contextmanager
    def reading(self, *, start_default: bool = False) -> Iterator[Workspace]:
        was_live = not start_default or registry.exists(self.paths)
        try:
            with (
                self.held(start_default=start_default) as held,
                working(held, changing=False) as workspace,
            ):
                note_use(held)
                yield workspace
        finally:
            if not was_live:
                self.tidy()

    @contextmanager
    def changing(
        self, *, start_default: bool = False, decides: bool = False
    ) -> Iterator[Workspace]:
        """Lock it for a change. `decides` marks a commit or abort, which may end the session."""
        decided = False
        try:
            with self.held(start_default=start_default) as held:
                note_use(held)
                with working(held, changing=True) as workspace:
                    yield workspace
                decided = decides and held.record.ephemeral
        finally:
            self.tidy(decided=decided)

    @contextmanager
    def or_empty(self) -> Iterator[None]:
        """Skip the rest of the block if this is `default` and it is not live."""
        try:
            yield
        except NoSessionError:
            if not self.is_default:
                raise

    def recorded(self, kind: str, summary: str | None = None) -> Entry:
        """A history entry. Enter it inside `changing`, so that events have the locks' order."""
        return Entry(self.paths.project, self.paths.name, self.actor, kind, summary)

    def start(self) -> None:
        with explaining():
            is_first = not os.path.exists(self.paths.project.directory)
            try:
                started = start(self.paths, self.settings)
            except ExcludedError as excluded:
                if not all(map(end_if_over, excluded.by)):
                    raise
                started = start(self.paths, self.settings)
        self.notices, self.agreed_with = started.notices, started.record.id
        if is_first and (moved := left_behind(self.paths.project, likely_only=True)):
            self.notices += (moved,)
        self.id = None if self.is_default else started.record.id

    def start_if_absent(self) -> bool:
        """Start the session unless it is live. Returns whether this call started it."""
        if registry.exists(self.paths):
            return False
        try:
            self.start()
        except NameTakenError:
            return False
        return True

    def is_private(self) -> bool:
        with self.or_empty(), self.held() as held:
            return held.record.backend.private
        return True

    def sync(self, on_contests: OnContests | None = None, **options: Any) -> CommitResult:
        from deltabox.changes.sync import sync

        with self.or_empty(), self.changing() as workspace, self.recorded("sync") as entry:
            return entry.took_in(sync(workspace._replace(on_contests=on_contests), **options))
        return CommitResult()

    def commit(
        self, paths: Paths | None, on_contests: OnContests | None = None, **options: Any
    ) -> CommitResult:
        from deltabox.changes.commit import commit
        from deltabox.changes.partial import parse
        from deltabox_fs.syscalls import sync_filesystem

        chosen = self.inners(paths)
        options["hunks"] = parse(options.get("hunks"), options.get("expect"), self.inner)
        must_look = bool(chosen) or options.get("expect") is not None
        # On a branch, `default` goes on from what it has published.
        stays = self.is_default and options.get("branch") is not None
        with self.or_empty(), explaining():
            with (
                self.changing(start_default=must_look or stays, decides=not stays) as workspace,
                self.recorded("commit", options.get("message")) as entry,
            ):
                watched = workspace._replace(
                    on_contests=on_contests, is_unattended=self.is_unattended
                )
                if options.get("durable"):  # a cut that undoes the commit must leave its work
                    sync_filesystem(self.paths.project.state)
                result = entry.published(commit(watched, chosen, **options))
                if stays and result.committed:
                    keep(self.paths)
                    result = result._replace(notes=(*result.notes, _STAYS))
                if result.seq and os.path.isdir(self.paths.project.file("conversations")):
                    _carry_out_conversations(self.paths)
            if options.get("durable"):  # sessions, too, must survive a power cut
                sync_filesystem(self.paths.project.state)
            return result
        return CommitResult()

    def fork(self, name: str | None) -> "Handle":
        target = self.paths.project.session(fresh(self.paths.name) if name is None else name)
        try:
            with self.held(start_default=True):
                pass
            with self.recorded("fork", target.name), explaining():
                record = fork(self.paths, self.id, target)
        finally:
            self.tidy()
        return Handle(target, record.id, self.actor)

    def stop(self, *, force: bool, expect: str | None = None) -> None:
        state = self.paths.project.state
        with self.or_empty(), explaining():
            registry.check_format(state)
            with_room(state, lambda: stop(self.paths, self.id, force=force, expect=expect))
            with self.recorded("stop") as entry:
                entry.details["force"] = force

    def tidy(self, *, decided: bool = False) -> None:
        """End `default`, or a `decided` session, if it is spent. Errors are suppressed."""
        if (self.is_default or decided) and registry.exists(self.paths):
            with suppress(DeltaboxError, OSError):
                end_if_spent(self.paths, self.id, decided=decided, on_loss=self.on_loss)

    def inner(self, path: AnyPath) -> bytes:
        """A caller's path as the views spell it. An absolute one may be in the session's view."""
        given = os.fspath(path)
        root = self.paths.project.root
        if not given or "\0" in given:
            raise UsageError(f"'{given}' is not a path", "Use '.' for the whole project.")
        full = os.path.normpath(os.path.join(root, given))
        if not within(full, root):
            full = _through_links(root, _in_project(self.paths, full))
        if not within(full, root):
            raise UsageError(f"{given} is outside the project {root}", "Name a path inside it.")
        inner = os.fsencode(full[len(root) :].lstrip("/"))
        if len(inner) > MAX_PATH_BYTES or max(map(len, inner.split(b"/"))) > MAX_NAME_BYTES:
            raise UsageError(
                f"the path {given[:60]}... is too long",
                f"A name holds {MAX_NAME_BYTES} bytes, and a path {MAX_PATH_BYTES}.",
            )
        return inner

    def inners(self, paths: Paths | None) -> list[bytes]:
        """`inner` for each path. None gives [], which means all, so an empty list is refused."""
        if paths is None:
            return []
        several = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not several:
            raise UsageError("the list of paths is empty", "Name at least one.")
        return [self.inner(path) for path in several]


class HasHandle(Protocol):
    """The type of a `Session`, for modules that cannot import that class without a circle."""

    _handle: Handle


def _carry_out_conversations(session: SessionPaths) -> None:
    """The work has landed, whatever becomes of this. The next commit tries again."""
    from deltabox.policy.conversations import carry_out
    from deltabox.policy.model import session_policy

    with suppress(OSError, DeltaboxError):
        carry_out(session, session_policy(session))


def in_project(session: HasHandle, path: str) -> str:
    return _in_project(session._handle.paths, path)


def _in_project(session: SessionPaths, path: str) -> str:
    """A path as a command printed it, in the project if it lies in the session's view.

    `default` may have ended since, so each kind of view is tried.
    """
    if within(path, session.directory):
        from deltabox.policy.model import Policy
        from deltabox.session.view_config import view_path
        from deltabox.state.record import SessionRecord
        from deltabox_fs.kinds import private_views

        for view in private_views(can_mount=sys.platform == "linux"):
            if within(path, top := view_path(session, SessionRecord("", view.kind, 0), Policy())):
                return session.project.root + path[len(top) :]
    return path


def _through_links(root: str, path: str) -> str:
    """Resolve only the links that lead to the project: those inside it are the session's."""
    above = path
    while above != (parent := os.path.dirname(above)):
        if os.path.realpath(above) == root:
            return root + path[len(above) :]
        above = parent
    return path
