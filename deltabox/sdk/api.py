"""`Project` and `Session`, the SDK's main classes. They share a file, as each returns the other."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from deltabox.client import control
from deltabox.errors import BusyError, NotFoundError, StateError, UsageError
from deltabox.history.writer import Entry
from deltabox.policy.model import PolicyOptions, session_policy
from deltabox.results import AbortResult, CommitResult
from deltabox.sdk import operations, process
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import AnyPath, Handle
from deltabox.sdk.operations import takes
from deltabox.sdk.process import Piped, Process
from deltabox.sdk.results import (
    CommandResult,
    DetachedCommand,
    HostDirectory,
    LogEntry,
    LoggedChange,
    Status,
    SwarmResult,
    fingerprint,
)
from deltabox.sdk.review_scope import ReviewScope, take_checkpoint
from deltabox.session import checkpoints, names, project_root, registry, restore, stop
from deltabox.session.access import id_if_readable, make_ready
from deltabox.session.checkpoints import Checkpoint
from deltabox.session.registry import left_behind
from deltabox.session.start import Settings, remembered_default
from deltabox.session.stop import end_if_expired
from deltabox.state.layout import ProjectPaths, state_directory
from deltabox.state.reserve import with_room
from deltabox.store.log import Log, Publication
from deltabox.store.transaction import recover

if TYPE_CHECKING:
    from deltabox.history.event import Event
    from deltabox.policy.denials import Denial
    from deltabox.sdk.diff import Diff
    from deltabox.sdk.files import Files
    from deltabox.session.allow import AllowResult
    from deltabox.session.gc import GcResult
    from deltabox.session.repair import RepairResult

_UNCONFINED = "your own programs there, git included, run unconfined on what the session wrote"


class Project:
    """A project: the directory `path`, with its sessions and its publications.

    The default is the git top level above the current directory, else that directory.
    `actor` is whom the history names for what is done through it. Making one changes nothing.
    """

    def __init__(
        self, path: AnyPath | None = None, *, state_dir: AnyPath | None = None, actor: str = "sdk"
    ) -> None:
        root = project_root.find_root() if path is None else _real(path)
        self._paths = ProjectPaths.of(root, None if state_dir is None else _real(state_dir))
        self._actor = actor

    @property
    def root(self) -> str:
        return self._paths.root

    @takes(operations.Create)
    def create(self, given: operations.Create) -> Session:
        """Start a session, under a fresh name if none is given.

        `policy` is a policy file or options. After `ttl` idle seconds the session may end, but
        never while it has pending work.
        """
        name, policy, ttl = given.name, given.policy, given.ttl
        if ttl is not None and not 0 <= ttl < 1e12:
            raise UsageError("a time-to-live cannot be negative", "Give none for no limit.")
        if given.gate is not None:
            from deltabox.sdk.workflows.landing_loop import require_command

            require_command(given.gate, "gate")
            if not given.allow_commit:
                raise UsageError(
                    "a session's gate needs --allow-commit",
                    "It guards the commits made inside. For your own, use 'commit --gate'.",
                )
        if not isinstance(policy, PolicyOptions):
            policy = PolicyOptions(file=None if policy is None else os.fspath(policy))
        paths = self._paths.session(names.fresh("s") if name is None else name)
        gate = given.gate if isinstance(given.gate, str | None) else shlex.join(given.gate)
        settings = Settings(given.view, policy, ttl, allow_commit=given.allow_commit, gate=gate)
        handle = Handle(paths, None, self._actor, settings._replace(base=given.base))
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
                project_root.require_suitable(self.root, self._paths.state)
                registry.register(self._paths)
                held.enter_context(
                    claim_paths(
                        self._paths, globs, owner=owner, ttl=ttl, wait=wait, on_wait=on_wait
                    )
                )
            yield

    @takes(operations.Log)
    def log(self, given: operations.Log) -> list[LogEntry]:
        """Publications, oldest first: the first `limit` after a number, else the last `limit`."""
        after, before, limit = given.after, given.before, given.limit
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

    @takes(operations.LogDiff)
    def diff(self, given: operations.LogDiff) -> Diff:
        """What a publication changed."""
        from deltabox.review.compare import compare
        from deltabox.sdk.diff import Diff
        from deltabox.store.kept import Kept

        with explaining():
            steps = Kept(self._paths).readable_steps(self._publication(given.seq))
            return Diff(compare((step[:3] for step in steps), project=os.fsencode(self.root)))

    @takes(operations.Undo)
    def undo(self, given: operations.Undo) -> CommitResult:
        """Reverse a publication (default: the last not yet undone), or raise ConflictError."""
        from deltabox.changes.undo import undo

        with explaining():
            project_root.require_directory(self.root)
            self._publication(given.seq)
            with Entry(self._paths, "", self._actor, "undo") as entry:
                result = entry.published(undo(self._paths, **vars(given)))
                made = Log(self._paths).entry(result.seq) if result.seq else None
                entry.summary = made.message if made else None
                return result

    @takes(operations.History)
    def history(self, given: operations.History) -> list[Event]:
        """A page of events, oldest first: the first `limit` after an id, else the last `limit`.

        `session` is a name, and `command_id` is the id that one command's events share.
        """
        from deltabox.history.database import Query
        from deltabox.sdk.events import page

        query = Query(given.session, given.command_id, given.after, given.before, given.limit)
        paths = Handle(self._paths.session(names.DEFAULT), None, self._actor).inners(given.paths)
        return page(self._paths, query._replace(paths=paths))

    @takes(operations.Follow)
    def follow(self, given: operations.Follow) -> Iterator[Event]:
        """Every event after an id (default: from now on), as it happens. It never ends."""
        from deltabox.sdk.events import follow, last_id

        after = last_id(self._paths) if given.after is None else given.after
        return follow(self._paths, given.session, after)

    def gc(self) -> GcResult:
        """Free what nothing needs. Aborts and restores can no longer be taken back afterwards."""
        from deltabox.session.gc import collect

        with explaining():
            return collect(self._paths)

    @takes(operations.Repair)
    def repair(self, given: operations.Repair) -> RepairResult:
        """Make damaged state usable again. `force` ends commands, so that their sessions can be."""
        from deltabox.session.repair import repair

        with explaining():
            return repair(self._paths, force=given.force)

    def sessions_left_behind(self) -> str | None:
        """A sentence that names the sessions of the project's old path, if it may have moved."""
        return left_behind(self._paths, likely_only=bool(registry.live_sessions(self._paths)))

    def __repr__(self) -> str:
        return f"<Project {self.root!r}>"

    def _has_state(self) -> bool:
        """Whether the project has state. It first completes an interrupted publication."""
        if not registry.has_state(self._paths):
            project_root.require_directory(self.root)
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


class Session:
    """A session: a named set of pending changes over a project.

    It comes from `Project.create` or `Project.connect`, and is safe to use from several threads.
    Paths are relative to the project, and None means all of it. As a context manager, it ends the
    session's commands, and stops the session unless that would drop pending work.
    """

    def __init__(self, project: Project, handle: Handle) -> None:
        self._project = project
        self._handle = handle

    @property
    def name(self) -> str:
        return self._handle.paths.name

    @property
    def project(self) -> Project:
        return self._project

    @property
    def notices(self) -> tuple[str, ...]:
        """What a person should be told of how this object started the session."""
        return self._handle.notices

    @property
    def files(self) -> Files:
        from deltabox.sdk.files import Files

        return Files(self._handle)

    def status(self) -> Status:
        """The session's state, its changed paths and its running commands."""
        from deltabox.sdk.status import status

        return status(self._handle)

    @takes(operations.Exec)
    def exec(self, given: operations.Exec) -> CommandResult:
        """Run a command, and wait for it. A string is a script for `/bin/sh`.

        `on_output(stream, data)` gets all output as it comes. The result keeps the last
        `max_output` bytes of each stream.
        """
        return Piped(self._handle, given).pump()

    @takes(operations.Spawn)
    def spawn(self, given: operations.Spawn) -> Process:
        """Start a command as `exec` does, without waiting. Another thread calls `on_output`."""
        return Process(self._handle, given)

    @takes(operations.Command)
    def attach(self, given: operations.Command) -> CommandResult:
        """Run a command on this program's own streams and terminal. Main thread only."""
        return process.attach(self._handle, given)

    @takes(operations.Command)
    def detach(self, given: operations.Command) -> DetachedCommand:
        """Start a command, such as a server, that outlives this program until `stop`."""
        started = process.launch(self._handle, given, detach=True)
        assert started.log is not None
        return DetachedCommand(started.id, started.log)

    @takes(operations.Diff)
    def diff(self, given: operations.Diff) -> Diff:
        """What is pending. `since` and `until` name checkpoints to compare instead."""
        from deltabox.sdk.status import diff_between, pending_diff

        chosen = self._handle.inners(given.paths)
        if given.since is None and given.until is None:
            return pending_diff(self._handle, chosen)
        return diff_between(self._handle, chosen, given.since, given.until)

    @takes(operations.Commit)
    def commit(self, given: operations.Commit) -> CommitResult:
        """Publish all pending changes, or those at and below `paths`, or raise ConflictError.

        The project's deltabox.toml can make this a landing, with a gate: see `land`.
        """
        from deltabox.sdk.workflows.commit import commit

        return commit(self, given)

    @takes(operations.Land)
    def land(self, given: operations.Land) -> CommitResult:
        """Sync and commit, with a gate and a resolver. Each may run `rounds` times.

        `on_conflict` runs in the session, with the paths in DELTABOX_CONFLICTS. `gate` runs on the
        synced result in a throw-away fork, and again if the project moves meanwhile. `env`,
        `timeout` and `on_output` apply to both. Raises GateError, or another ConflictError.
        """
        from deltabox.sdk.workflows.landing_loop import Landing

        return Landing(self, given).run()

    @takes(operations.Swarm)
    def swarm(self, given: operations.Swarm) -> SwarmResult:
        """Run a command in `n` forks at once, and keep the winner as a session of its own.

        That is a fork whose change set more than half produced, or with `gate` the first to pass.
        `on_output` also gets the fork's number, and is called from other threads, one at a time.
        """
        from deltabox.sdk.workflows.swarm import Swarm

        return Swarm(self, given).run()

    @takes(operations.Sync)
    def sync(self, given: operations.Sync) -> CommitResult:
        """Take in others' work. If a path stays unresolved, it then raises ConflictError."""
        from deltabox.sdk.workflows.project_defaults import rebases

        with explaining():
            rebase = rebases(self._handle, given.rebase)
        return self._handle.sync(merge=given.merge, rebase=rebase)

    @takes(operations.Resolve)
    def resolve(self, given: operations.Resolve) -> CommitResult:
        """Settle unresolved paths with this session's version, or with the project's."""
        from deltabox.changes.resolve import resolve

        chosen, side = self._handle.inners(given.paths), given.side
        if not chosen or side not in ("ours", "theirs"):
            raise UsageError("resolve needs paths and a side", "The side is 'ours' or 'theirs'.")
        with (
            self._handle.changing(start_default=True) as workspace,
            self._handle.recorded("resolve", side) as entry,
        ):

            def way_back() -> str:
                return checkpoints.take(workspace, "abort").id

            return entry.took_in(
                resolve(workspace, chosen, ours=side == "ours", checkpoint=way_back)
            )

    @takes(operations.Abort)
    def abort(self, given: operations.Abort) -> AbortResult:
        """Discard pending changes. Until `gc`, the result's checkpoint brings them back.

        On a full disk there is no checkpoint. A damaged session is repaired first.
        """
        where = self._handle.paths
        try:
            return with_room(where.project.state, lambda: self._abort(given))
        except StateError:
            from deltabox.session.repair import repair_aloud

            with explaining():
                if not repair_aloud(where):
                    raise
        with suppress(NotFoundError):  # the repair may have dropped these very paths
            return self._abort(given)
        return AbortResult()

    @takes(operations.Checkpoint)
    def checkpoint(self, given: operations.Checkpoint) -> Checkpoint:
        """Remember all that is pending, with ignored files and git's state."""
        with self._handle.changing(start_default=True) as workspace:
            return take_checkpoint(self._handle, workspace, "manual", given.label)

    def checkpoints(self) -> list[Checkpoint]:
        """The checkpoints that `restore` can return to, oldest first."""
        with explaining():
            return list(restore.restorable(self._handle.paths))

    @takes(operations.DropCheckpoint)
    def drop_checkpoint(self, given: operations.DropCheckpoint) -> None:
        """Forget a checkpoint, by id or label, so that what only it needs can be freed."""
        with self._handle.changing(start_default=True) as workspace:
            checkpoints.drop(workspace, [checkpoints.named(workspace.paths, given.checkpoint).id])

    @takes(operations.Restore)
    def restore(self, given: operations.Restore) -> Checkpoint:
        """Return to a checkpoint, by id or label. Restoring the result takes that back."""
        with self._handle.recorded("restore", given.checkpoint) as entry, explaining():
            way_back = restore.restore(
                self._handle.paths, self._handle.id, given.checkpoint, given.expect
            )
            entry.details["way_back"] = way_back.id
        self._handle.tidy()
        return way_back

    @takes(operations.Checkpoint)
    def begin(self, given: operations.Checkpoint) -> ReviewScope:
        """Begin a review scope, to keep or discard one task's changes by themselves."""
        with self._handle.changing(start_default=True) as workspace:
            return ReviewScope(
                self._handle, take_checkpoint(self._handle, workspace, "review", given.label)
            )

    @takes(operations.Fork)
    def fork(self, given: operations.Fork) -> Session:
        """An independent sibling with the same changes and policy, and no checkpoints."""
        return Session(self._project, self._handle.fork(given.name))

    def path(self) -> HostDirectory:
        """Show the session's tree on the host, live and writable, until `close_path` or `stop`.

        Programs there, git included, run unconfined on what the session wrote.
        """
        from deltabox.client.command import ask_helper

        try:
            with self._handle.held(start_default=True) as held:
                if not held.record.backend.private:
                    return HostDirectory(self._project.root, (_UNCONFINED,))
                make_ready(held)
                path, *more = map(os.fsdecode, ask_helper(held.paths, "path").fields)
        finally:
            self._handle.tidy()
        return HostDirectory(path, (f"{_UNCONFINED}; its git hooks and config do not run", *more))

    def close_path(self) -> None:
        """Stop showing the session's tree on the host."""
        from deltabox.client.command import ask_helper

        with self._handle.or_empty(), self._handle.held() as held:
            ask_helper(held.paths, "close path")
        self._handle.tidy()

    @takes(operations.Allow)
    def allow(self, given: operations.Allow) -> AllowResult:
        """Widen the session's policy: hosts and ports at once, paths from the next command."""
        from deltabox.session.allow import allow

        handle = self._handle
        lists: list[Any] = [given.hosts, given.read, given.write, given.sockets, given.publish]
        hosts, read, write, sockets, publish = (each or () for each in lists)
        options = PolicyOptions(None, None, hosts, read, write, sockets, publish)
        if handle.is_default:
            settings = remembered_default(handle.paths.project)
            Handle(handle.paths, None, handle.actor, settings).start_if_absent()
        try:
            with handle.held() as held, handle.recorded("allow") as entry:
                result = allow(held, options)
                entry.summary = ", ".join(f"{key} {value}" for key, value, _ in result.added)
                entry.details["added"] = [origin._asdict() for origin in result.added]
                return result
        finally:
            handle.tidy()

    def denials(self) -> list[Denial]:
        """The hidden paths and the hosts that its commands were refused, and still would be."""
        from deltabox.policy.denials import outstanding

        with self._handle.or_empty(), self._handle.held() as held:
            return outstanding(held.paths, session_policy(held.paths))
        return []

    @takes(operations.Cancel)
    def cancel(self, given: operations.Cancel) -> bool:
        """End a command, whoever started it. Returns whether it was running."""
        with self._handle.or_empty(), self._handle.held():
            return control.cancel(self._handle.paths, given.command_id)
        return False

    def pause(self) -> None:
        """Freeze the session's commands, and refuse new ones, until `resume`."""
        with self._handle.held():
            control.pause(self._handle.paths)

    def resume(self) -> None:
        """Let a paused session go on."""
        with self._handle.held():
            control.resume(self._handle.paths)

    @takes(operations.Stop)
    def stop(self, given: operations.Stop) -> None:
        """End the session and its commands. Raises BusyError if work is pending, unless forced."""
        self._handle.stop(force=given.force, expect=given.expect)

    @takes(operations.SessionHistory)
    def history(self, given: operations.SessionHistory) -> list[Event]:
        """As `Project.history`, for the sessions that have had this name."""
        return self._project.history(self.name, **vars(given))

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(names.NoSessionError), explaining():
            stop.end_commands(self._handle.paths, self._handle.id)
            with suppress(BusyError):
                self.stop()

    def __repr__(self) -> str:
        return f"<Session {self.name!r} of {self._project.root!r}>"

    def _abort(self, given: operations.Abort) -> AbortResult:
        from deltabox.changes.partial import parse

        paths, expect = self._handle.inners(given.paths), given.expect
        hunks = parse(given.hunks, expect, self._handle.inner)
        changing = self._handle.changing(start_default=bool(paths or expect), decides=True)
        with (
            self._handle.or_empty(),
            changing as workspace,
            self._handle.recorded("abort") as entry,
        ):
            result = checkpoints.abort_with_way_back(workspace, paths, expect=expect, hunks=hunks)
            entry.paths, entry.details["checkpoint"] = result.discarded, result.checkpoint
            return result
        return AbortResult()


def projects(*, state_dir: AnyPath | None = None, actor: str = "sdk") -> list[Project]:
    """Every project in which this user has started a session, by path."""
    state = state_directory() if state_dir is None else _real(state_dir)
    with explaining():
        roots = sorted(paths.root for paths in registry.projects(state))
    return [Project(root, state_dir=state, actor=actor) for root in roots]


def project_beside(project: Project, path: AnyPath) -> Project:
    """The project at `path`, with the state directory and the actor of `project`."""
    return Project(path, state_dir=project._paths.state, actor=project._actor)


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
        text = os.path.join(project_root.current_directory(), text)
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
        tuple(move.change for move in publication.moves),
    )
