"""A swarm: one command run in several forks, of which the best result is kept."""

import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from deltabox.client.command import require_timeout
from deltabox.errors import DeltaboxError, UsageError
from deltabox.sdk import cancellation, operations
from deltabox.sdk.cancellation import Cancellation, Cancelled
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import FRESH_TTL_SECONDS, Handle, HasHandle
from deltabox.sdk.operations import Command, Exec, Stream
from deltabox.sdk.process import Piped
from deltabox.sdk.results import Attempt, CommandResult, SwarmResult
from deltabox.sdk.workflows import gates
from deltabox.sdk.workflows.landing_loop import require_command
from deltabox.session import names
from deltabox.state.record import save_record

MAX_FORKS = 64
_KEPT_OUTPUT = 1 << 16


class Swarm:
    """One call of `Session.swarm`."""

    def __init__(self, source: HasHandle, given: operations.Swarm) -> None:
        n, gate = given.n, given.gate
        if n not in range(1, MAX_FORKS + 1):
            raise UsageError(f"a swarm has 1 to {MAX_FORKS} forks, not {n}", "Try 3.")
        require_command(gate, "gate")
        require_timeout(given.timeout)
        self._source, self._n, self._given, self._gate = source._handle, n, given, gate
        self._printing = threading.Lock()
        self._stop = Cancellation()
        self._forks: list[Handle] = []
        self._attempts: dict[int, Attempt] = {}
        self._reports: SimpleQueue[int | BaseException] = SimpleQueue()
        self.kept: tuple[str, ...] = ()  # also set if `run` raises

    def run(self) -> SwarmResult:
        threads: list[threading.Thread] = []
        winner = start = None
        try:
            with cancellation.on_cancel(self._stop.cancel):
                self._fork()
                start = gates.contents(self._forks[0]).digest
                for index in range(1, self._n + 1):
                    threads.append(threading.Thread(target=self._work, args=[index], daemon=True))
                    threads[-1].start()
                winner = self._await_winner()
        finally:
            self._stop.cancel()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            self._clear_away(winner, start)
        cancellation.check()
        attempts = tuple(self._attempts[index] for index in sorted(self._attempts))
        return SwarmResult(winner and winner.session, attempts, self.kept)

    def _fork(self) -> None:
        """Make the forks, all from the first, so that they are alike though the session is busy."""
        stem = names.fresh("swarm")
        for index in range(1, self._n + 1):
            cancellation.check()
            self._forks.append((self._forks or [self._source])[0].fork(f"{stem}-{index}"))
        for fork in self._forks:  # each ends with the commit or abort that empties it
            with fork.held() as held:
                save_record(held.paths, held.record._replace(ephemeral=True, ttl=FRESH_TTL_SECONDS))

    def _work(self, index: int) -> None:
        try:
            with suppress(Cancelled):
                self._stop.run(partial(self._attempt, index))
            self._reports.put(index)
        except BaseException as error:
            self._reports.put(error)

    def _attempt(self, index: int) -> None:
        fork = self._forks[index - 1]
        result = self._exec(index, fork)
        digest = gates.contents(fork).digest if result.ok else None
        self._attempts[index] = attempt = Attempt(index, fork.paths.name, result, digest)
        if result.ok and self._gate is not None:
            cancellation.check()
            with gates.throwaway(fork) as copy:
                verdict = self._exec(index, copy, command=self._gate, cwd=None)
            self._attempts[index] = attempt._replace(gate=verdict)

    def _exec(self, index: int, handle: Handle, **instead: Any) -> CommandResult:
        def on_output(stream: Stream, data: bytes) -> None:
            if self._given.on_output:
                with self._printing:
                    self._given.on_output(index, stream, data)

        env = {"DELTABOX_SWARM_INDEX": str(index), "DELTABOX_SWARM_SIZE": str(self._n)}
        request = Exec(**self._given.of(Command) | instead, max_output=_KEPT_OUTPUT)
        request.env, request.on_output = {**(request.env or {}), **env}, on_output
        return Piped(handle, request).pump()

    def _await_winner(self) -> Attempt | None:
        votes: Counter[str] = Counter()
        for _ in range(self._n):
            if isinstance(report := self._reports.get(), BaseException):
                raise report
            attempt = self._attempts.get(report)
            if attempt is None or attempt.digest is None:
                continue
            votes[attempt.digest] += 1
            if self._gate is None and 2 * votes[attempt.digest] > self._n:
                return attempt
            if attempt.gate is not None and attempt.gate.ok:
                return attempt
        return None

    def _clear_away(self, winner: Attempt | None, start: str | None) -> None:
        """End all forks but the winner. With no winner, one stays for each change set."""
        seen = {start}
        for fork in self._forks:
            with suppress(DeltaboxError), explaining():
                if winner is not None or start is None:
                    keep = winner is not None and fork.paths.name == winner.session
                else:
                    digest = gates.contents(fork).digest
                    keep = digest not in seen
                    seen.add(digest)
                if keep:
                    self.kept += (fork.paths.name,)
                else:
                    fork.stop(force=True)
