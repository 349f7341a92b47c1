"""A live session: its view, served inside its sandbox."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial

import trio

from deltabox.changes import aliases
from deltabox.client import run_directory
from deltabox.errors import UnavailableError
from deltabox.helper.relocator import Relocator
from deltabox.inside.directory import InsideDirectory
from deltabox.policy.confinement import confinement, store_binds
from deltabox.policy.home import home_directory
from deltabox.policy.model import Policy, session_policy
from deltabox.policy.rules import PathRules
from deltabox.session.view_config import view_config
from deltabox.state.layout import SessionPaths
from deltabox.state.locks import operation_lock
from deltabox.state.record import SessionRecord
from deltabox_fs.git.directories import borrowed_stores
from deltabox_fs.kinds import NoServerError
from deltabox_fs.view import View
from deltabox_isolation.confinement import Bind, FuseMount
from deltabox_isolation.factory import open_sandbox


class LiveSession:
    def __init__(self, session: SessionPaths, record: SessionRecord, policy: Policy) -> None:
        self.session, self.record, self.policy = session, record, policy
        self.home = home_directory(session.project, policy)
        self._config = view_config(session, record, policy)
        backend = record.backend
        try:
            self.server = backend.server(self._config) if backend.served else None
        except NoServerError as error:
            cause, remedy = error.args
            raise UnavailableError(
                f"session '{session.name}' has the {record.view} view, and {cause}",
                f"No work is lost: diff, commit and abort work without it. {remedy}",
            ) from None
        root, tmp = session.project.root, session.file("tmp")
        for directory in (tmp, self.home):
            os.makedirs(directory, 0o700, exist_ok=True)
        fuse = FuseMount(run_directory.mountpoint(session)) if backend.served else None
        self.trees = backend.trees(self._config, os.fsencode(fuse.mountpoint) if fuse else b"")
        trees = {os.fsdecode(own) or root: os.fsdecode(at) for own, at in self.trees.items()}
        borrowed = [os.fsdecode(store) for store in borrowed_stores(os.fsencode(root))]
        self.notices: list[str] = []  # for the next person who runs a command
        self.service_variables: dict[str, str] = {}
        self.inside = InsideDirectory(session, policy)
        stores = store_binds(policy, session)
        self._confinement = partial(
            confinement,
            session=session,
            id=record.id,
            trees=trees,
            tmp=tmp,
            fuse=fuse,
            also_read=borrowed,
            also_bind=[self.inside.bind, *_conversations(session, policy), *stores],
        )
        self.sandbox = open_sandbox(self._confinement(policy))
        self.inside_seen_at = self.sandbox.locate(self.inside.bind.target)
        self.tmp = self.sandbox.locate("/tmp")
        # Each root that commands do not find at its own path, and where they do.
        self.moved = {
            own: self.sandbox.locate(own)
            for own, at in trees.items()
            if own != at and not self.sandbox.own_root
        }
        self.store = self.sandbox.locate(stores[0].target) if stores else policy.pnpm_store
        self._roots = {"" if own == root else own: at for own, at in self.moved.items()}
        shown = self._sandbox_record()
        try:
            self.relocator = self._relocator(shown)
            run_directory.save_sandbox_record(session, shown)
        except BaseException:
            self.sandbox.close()
            raise

    def _relocator(self, shown: run_directory.SandboxRecord) -> Relocator | None:
        session, backend = self.session, self.record.backend
        if not backend.private:
            return None
        present = shown.aliases(session.project.root)
        last = run_directory.load_sandbox_record(session).aliases(session.project.root)
        if not (known := aliases.remember(session, {**last, **present}, session)).aliases:
            return None
        return Relocator(session, present, known, self.open_view, live=backend.served)

    def open_view(self) -> View:
        config = view_config(self.session, self.record, self.policy)  # not shared across threads
        return self.record.backend.open(config)

    def _sandbox_record(self) -> run_directory.SandboxRecord:
        gaps = [f"{gap.id}: {gap.message}" for gap in self.sandbox.gaps]
        real, seen = self.policy.pnpm_store, self.store
        store = {real: seen} if real and seen and seen != real else {}
        return run_directory.SandboxRecord(gaps, self._roots | store)

    def take_notices(self) -> list[str]:
        notices, self.notices = self.notices, []
        return self.sandbox.take_notices() + notices

    async def reload_policy(self) -> None:
        """Follow the stored policy, which `policy allow` has widened or put back."""
        if (policy := session_policy(self.session)) == self.policy:
            return
        self.policy = policy
        await self.sandbox.widen(self._confinement(policy))
        run_directory.save_sandbox_record(self.session, self._sandbox_record())
        rules = self._config.rules
        if self.server and isinstance(rules, PathRules):
            await self.server.reveal(rules.show(policy.read))

    def _redirect_git(self, nested: list[bytes]) -> None:
        """Point a linked worktree's `.git` into the view. A commit or abort resets it."""
        from tempfile import TemporaryDirectory

        from deltabox.git.pointers import redirect

        roots = {os.fsencode(own): os.fsencode(at) for own, at in self._roots.items()}
        with (
            closing(self.open_view()) as view,
            TemporaryDirectory(dir=self.session.file("run")) as scratch,
        ):
            if redirect(view, self._config.source, roots, scratch, nested):
                with operation_lock(self.session):
                    view.update(redirect(view, self._config.source, roots, scratch, nested))

    async def open(self, nursery: trio.Nursery, on_unmount: Callable[[], None]) -> None:
        """Serve the view and the network in the nursery, and finish the sandbox."""
        if (server := self.server) and self.sandbox.fuse_fd is not None:

            async def serve(fuse_fd: int, task_status: trio.TaskStatus[None]) -> None:
                await server.serve(fuse_fd, task_status=task_status)
                on_unmount()

            await nursery.start(serve, self.sandbox.fuse_fd)
        await self.sandbox.build()
        nursery.start_soon(self.sandbox.serve)

    async def refresh(self, *, may_lock: bool = True) -> None:
        """Bring the view up to date for a command. That may take the operation lock."""
        if self.server is not None:
            await self.server.refresh()
        if self.relocator and may_lock:
            await self.relocator.refresh()
        if not (self.moved and may_lock):
            return
        from deltabox.git.pointers import has_pointers

        nested = self.relocator.work_trees if self.relocator else []
        if nested or has_pointers(self._config.source):
            # In a thread, because the view asks this very process.
            await trio.to_thread.run_sync(self._redirect_git, nested, abandon_on_cancel=True)

    def touched(self) -> list[bytes] | None:
        """The paths changed since the last call, or None if only a walk of `trees` can tell."""
        return None if self.server is None else self.server.touched()

    def locate(self, directory: str) -> str:
        """Where commands find a directory of the project. Any other becomes the project's top."""
        root = self.session.project.root
        below = directory[len(root) :] if f"{directory}/".startswith(f"{root}/") else ""
        return self.moved.get(root, root) + below


def _conversations(session: SessionPaths, policy: Policy) -> list[Bind]:
    if not policy.profiles:
        return []
    from deltabox.policy import conversations

    return conversations.binds(session, policy)
