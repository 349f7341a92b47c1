"""The landing loop: sync, have conflicts resolved, pass the gate, and publish what passed."""

import json
import os
import shlex
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from deltabox.changes import strategy
from deltabox.changes.changeset import empty_digest
from deltabox.changes.generated import not_generated
from deltabox.changes.workspace import OnContests
from deltabox.client.command import require_timeout
from deltabox.errors import ConflictError, NotReviewedError, UsageError
from deltabox.faults import point
from deltabox.results import CommitResult, Conflict, Reason
from deltabox.sdk import cancellation
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import HasHandle
from deltabox.sdk.operations import Exec, Land, Script
from deltabox.sdk.process import Piped, attach
from deltabox.sdk.results import GateError, how_it_failed
from deltabox.sdk.workflows import gates
from deltabox.sdk.workflows.project_defaults import Applied, RegenerationDue
from deltabox.session.start import remove_abandoned
from deltabox.store.log import Log
from deltabox.text import printable

MAX_ROUNDS = 100
_MAX_VARIABLE_BYTES = 100_000  # Linux takes 128 KiB in one


def check_terms(terms: Land) -> None:
    """Refuse arguments that no landing can have."""
    if terms.rounds not in range(1, MAX_ROUNDS + 1):
        raise UsageError(f"there can be 1 to {MAX_ROUNDS} rounds", "The default is 3.")
    strategy.check_terms(terms.squash, terms.message, terms.branch)
    require_timeout(terms.timeout)
    require_command(terms.gate, "gate")
    require_command(terms.on_conflict, "resolver")
    if terms.expect is not None and terms.on_conflict is not None:
        raise UsageError("a resolver would change what --expect names", "Leave out one of the two.")


def require_command(command: str | Sequence[str] | None, what: str) -> None:
    """Refuse an empty command: an unset shell variable must not become a gate that all pass."""
    if command is None:
        return
    if not (text := "".join(command)).strip():
        raise UsageError(f"the {what} is empty", "Give a command, or leave it out.")
    if "\0" in text:
        raise UsageError(f"the {what} holds a NUL character", "No command can. Take it out.")


class Landing:
    """One call of `Session.land`."""

    def __init__(
        self,
        session: HasHandle,
        terms: Land,
        say: Callable[[str], object] = lambda _: None,
        resolver_stdout: int | None = None,
    ) -> None:
        """`say` tells a person of progress. With `resolver_stdout` a resolver has the terminal."""
        check_terms(terms)
        self._say, self._resolver_stdout = say, resolver_stdout
        self._handle, self._terms = session._handle, terms
        self._defaults = Applied(self._handle, terms)
        self._gate = self._defaults.gate if terms.gate is None else terms.gate
        self._lock = gates.LandingLock(
            self._handle.paths.project, lambda: say("waiting for another session's gate")
        )
        self._resolutions = self._gates = self._regenerations = 0
        self._reviewed: gates.Contents | None = None
        self._has_cleared = False
        self._synced: list[CommitResult] = []

    def run(self) -> CommitResult:
        with explaining(), closing(self._lock):
            if self._terms.expect is not None:
                self._reviewed = gates.contents(self._handle, self._terms.expect)
            while True:
                cancellation.check()
                try:
                    result = self._regenerate_and_land()
                except ConflictError as error:
                    self._resolve(error)
                    continue
                if result is not None:
                    return self._with_syncs(result)

    def _regenerate_and_land(self) -> CommitResult | None:
        try:
            return self._try_to_land()
        except RegenerationDue:
            from deltabox.sdk.workflows.regeneration import regenerate

        if self._regenerations == self._terms.rounds + self._resolutions:
            raise ConflictError(
                "nothing was committed: the project's generated files kept changing",
                "Try again, or allow more rounds.",
                self._with_syncs(CommitResult()),
            )
        self._lock.take()  # or each sibling's landing would make the others regenerate again
        rules, terms = self._defaults.rules, self._terms
        self._synced.append(regenerate(self._handle, rules, terms, self._sync, self._say))
        self._regenerations += bool(self._synced[-1].regenerated)
        self._has_cleared = not self._synced[-1].regenerated
        return None

    def _try_to_land(self) -> CommitResult | None:
        """Run one round. Returns None if the gate's verdict no longer holds."""
        terms = self._terms
        if self._gate is None:
            expect = self._reviewed and self._unchanged(gates.contents(self._handle))
            return self._commit(
                sync=True, ours=terms.ours, expect=expect, on_contests=self._watch()
            )
        if terms.branch is not None:
            return self._land_on_branch(self._gate)
        if gates.contents(self._handle).digest == empty_digest():
            return self._commit(expect=empty_digest())
        remove_abandoned(self._handle.paths.project)
        with self._handle.held():
            outside = gates.OutsideEdits(self._handle.paths)
        with closing(outside):
            head = Log(self._handle.paths.project).head
            self._sync(self._watch())
            passed = self._pass_gate(self._gate, outside)
            point("land.passed")
            self._lock.take()
            head = max(head, passed.baseline)  # a session on a branch of its own has not moved
            if Log(self._handle.paths.project).head != head:
                return self._go_again("another publication came first")
            if edited := outside.found():
                return self._go_again(f"{os.fsdecode(edited[0])} was edited in the project")
        return self._commit_what_passed(passed, if_head=head)

    def _land_on_branch(self, gate: Script) -> CommitResult | None:
        """One round for `--branch`. Only a move of that branch, or of the session, voids it."""
        remove_abandoned(self._handle.paths.project)
        self._sync()
        passed = self._pass_gate(gate)
        point("land.passed")
        self._lock.take()
        return self._commit_what_passed(passed, rebase=False, squash=False)

    def _commit_what_passed(self, passed: gates.Contents, **options: Any) -> CommitResult | None:
        try:
            return self._commit(expect=self._unchanged(passed), **options)
        except ConflictError as error:
            if any(conflict.reason is Reason.GIT for conflict in error.conflicts):
                raise
            return self._go_again("the session or the project changed")

    def _watch(self) -> OnContests | None:
        """What stops a sync at generated paths, unless their rules just found nothing to do."""
        has_cleared, self._has_cleared = self._has_cleared, False
        return None if has_cleared else self._defaults.watch()

    def _unchanged(self, now: gates.Contents) -> str:
        """The digest of `now`, if only the landing's merges set it apart from the review."""
        if self._reviewed:
            own = self._with_syncs(CommitResult())
            merged = {*own.merged, *own.overridden, *own.fast_forwarded}
            unseen = gates.differing(self._reviewed, now, merged)
            if unseen and own.regenerated:
                with self._handle.reading() as workspace:
                    unseen = not_generated(workspace, self._defaults.rules, unseen)
            if unseen:
                raise NotReviewedError(
                    f"nothing was committed: {printable(unseen[0])} is not what --expect names",
                    "Review `deltabox diff` again, and give the digest that it shows now.",
                    own,
                )
        return now.digest

    def _sync(self, watch: OnContests | None = None) -> None:
        terms = self._terms
        shared = {
            name: getattr(terms, name) for name in ("merge", "ours", "squash", "message", "branch")
        }
        synced = self._handle.sync(watch, **shared, rebase=self._defaults.rebase, keep_branch=True)
        self._synced.append(synced)
        held = [each.path for each in synced.held_back if each.reason == "conflict"]
        if held and self._gate is not None:
            name, paths = self._handle.paths.name, printable(shlex.join(held))
            raise ConflictError(
                f"nothing was committed: {paths} would be held back, in conflict",
                f"Drop the session's side, then try again: deltabox abort {name} -- {paths}\n"
                "For build output, filesystem.disposable in deltabox.toml spares later sessions.",
                synced,
            )

    def _pass_gate(self, gate: Script, outside: gates.OutsideEdits | None = None) -> gates.Contents:
        terms = self._terms
        self._gates += 1
        now = gates.contents(self._handle)
        if now.digest == empty_digest() and terms.branch is None:
            return now  # the project already had it all
        self._say(f"running the gate (round {self._gates} of {terms.rounds})")
        with gates.throwaway(self._handle, outside) as fork:
            tested = gates.contents(fork)
            env = {**(terms.env or {}), "DELTABOX_ROUND": str(self._gates)}
            request = Exec(gate, env=env, timeout=terms.timeout, on_output=terms.on_output)
            result = Piped(fork, request).pump()
        cancellation.check()
        with self._handle.recorded("gate") as entry:
            entry.details.update(fork=fork.paths.name, exit_status=result.status)
            if not result.ok:
                raise GateError(
                    f"nothing was committed: the gate {how_it_failed(result)}",
                    "\n".join([*result.denials, "The session is synced: mend it and try again."]),
                    self._with_syncs(CommitResult()),
                    result,
                )
        return tested

    def _go_again(self, why: str) -> CommitResult | None:
        if self._gates >= self._terms.rounds:
            raise ConflictError(
                f"nothing was committed: {why} while the gate ran, in its last round",
                "Try again, or allow more rounds.",
                self._with_syncs(CommitResult()),
            )
        self._say(f"{why} while the gate ran")
        return None

    def _resolve(self, error: ConflictError) -> None:
        terms = self._terms
        if terms.on_conflict is None or not error.conflicts:
            raise error
        if self._resolutions == terms.rounds:
            raise _also(error, f"The resolver has had its {terms.rounds} round(s).")
        assert error.result is not None
        self._synced.append(error.result)
        self._resolutions += 1
        self._lock.close()  # an agent may take minutes
        self._say(f"running the resolver (round {self._resolutions} of {terms.rounds})")
        env = {**(terms.env or {}), **_described(error.conflicts)}
        env["DELTABOX_ROUND"] = str(self._resolutions)
        request = Exec(terms.on_conflict, env=env, timeout=terms.timeout, on_output=terms.on_output)
        if self._resolver_stdout is None:
            result = Piped(self._handle, request).pump()
        else:
            result = attach(self._handle, request, stdout=self._resolver_stdout)
            if result.signal == signal.SIGINT:  # it had the terminal, so Ctrl-C went to it alone
                raise KeyboardInterrupt
        cancellation.check()
        if not result.ok:
            raise _also(error, f"The resolver {how_it_failed(result)}.")

    def _commit(self, **options: Any) -> CommitResult:
        """Commit with the landing's options. `ours` is off by default: it would sync again."""
        options.setdefault("ours", False)
        return self._handle.commit(None, **self._defaults.commit_options | options)

    def _with_syncs(self, result: CommitResult) -> CommitResult:
        def every(field: str) -> tuple[str, ...]:
            results = (*self._synced, result)
            return tuple(dict.fromkeys(item for each in results for item in getattr(each, field)))

        return result._replace(
            merged=every("merged"),
            overridden=every("overridden"),
            fast_forwarded=every("fast_forwarded"),
            regenerated=every("regenerated"),
            notes=(*every("notes"), *self._defaults.notes),
            parked=result.parked or tuple(ref for each in self._synced for ref in each.parked),
        )


def _also(error: ConflictError, remark: str) -> ConflictError:
    error.hint = f"{remark}\n{error.hint}" if error.hint else remark
    return error


def _described(conflicts: Sequence[Conflict]) -> dict[str, str]:
    """The resolver's variables, with the conflicts that fit. The next round has the rest."""
    while len(text := json.dumps([each.to_json() for each in conflicts])) > _MAX_VARIABLE_BYTES:
        conflicts = conflicts[: len(conflicts) * 3 // 4]
    lines = "\n".join(each.path for each in conflicts if "\n" not in each.path)
    return {"DELTABOX_CONFLICTS": lines, "DELTABOX_CONFLICTS_JSON": text}
