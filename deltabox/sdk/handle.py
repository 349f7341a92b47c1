"""What every operation on a session goes through: its locks, and the life of `default`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeAlias

from deltabox.changes.workspace import Workspace
from deltabox.errors import DeltaboxError, UsageError
from deltabox.history.writer import Entry
from deltabox.policy.host import within
from deltabox.sdk.failures import explaining
from deltabox.session import registry
from deltabox.session.access import Held, holding, working
from deltabox.session.admission import ExcludedError, NameTakenError
from deltabox.session.moved import left_behind
from deltabox.session.names import DEFAULT, NoSessionError
from deltabox.session.start import Settings, start
from deltabox.session.stop import OnLoss, end_if_over, end_if_spent, note_use
from deltabox.state.layout import SessionPaths

AnyPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]
MAX_PATH_BYTES = 4095
MAX_NAME_BYTES = 255


class Handle:
    """Keeps no lock and no open file between calls, so any thread may use it at any time.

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
        self.agreed_with: str | None = None  # the id of a session known to meet `settings`

    @contextmanager
    def held(self, *, start_default: bool = False) -> Iterator[Held]:
        """Raises NoSessionError if the session is not live, and is not to be started."""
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
        """With `decides`, the body commits or aborts, which may end an ephemeral session."""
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
    def flushed_afterwards(self) -> Iterator[None]:
        """For a durable commit: the sessions, too, must be whole after a power cut."""
        from deltabox_fs.syscalls import sync_filesystem

        yield
        with explaining():
            sync_filesystem(self.paths.project.state)

    def recorded(self, kind: str, summary: str | None = None) -> Entry:
        """Enter it inside `changing`, so that the history has the order of the locks."""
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
        """Returns whether this call started it."""
        if registry.exists(self.paths):
            return False
        try:
            self.start()
        except NameTakenError:
            return False
        return True

    def tidy(self, *, decided: bool = False) -> None:
        """End the session if its life is over. A failure here must not hide what went before."""
        if (self.is_default or decided) and registry.exists(self.paths):
            with suppress(DeltaboxError, OSError):
                end_if_spent(self.paths, self.id, decided=decided, on_loss=self.on_loss)

    def inner(self, path: AnyPath) -> bytes:
        """A caller's path, relative to the project or absolute, as the views spell it."""
        given = os.fspath(path)
        root = self.paths.project.root
        if not given or "\0" in given:
            raise UsageError(f"'{given}' is not a path", "Use '.' for the whole project.")
        full = os.path.normpath(os.path.join(root, given))
        if not within(full, root):
            full = _through_links(root, full)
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
        """Empty for None, which means everything. A filter that matched nothing must not."""
        if paths is None:
            return []
        several = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not several:
            raise UsageError("the list of paths is empty", "Name at least one.")
        return [self.inner(path) for path in several]


def _through_links(root: str, path: str) -> str:
    """Resolve only the links that lead to the project: those inside it are the session's."""
    above = path
    while above != (parent := os.path.dirname(above)):
        if os.path.realpath(above) == root:
            return root + path[len(above) :]
        above = parent
    return path
