"""Run an agent whose tasks land as it finishes them. The session's helper does the landing."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deltabox.errors import UsageError
from deltabox.history.event import AGENT_DONE, Event
from deltabox.inside.hooks import AGENTS
from deltabox.policy.profiles import agent_named
from deltabox.sdk import events, process
from deltabox.sdk.api import Session
from deltabox.sdk.operations import Command, Land
from deltabox.sdk.results import CommandResult
from deltabox.sdk.workflows.landing_loop import check_terms


class AutoCommit(NamedTuple):
    gate: str | None
    rounds: int
    round_timeout: float | None
    message: str | None

    def check(self, command: Sequence[str]) -> None:
        if agent_named(command) not in AGENTS:
            raise UsageError(
                f"--auto-commit needs the hooks of {', '.join(AGENTS[:-1])} or {AGENTS[-1]}",
                "Start one of them directly. For any other command, use --commit.",
            )
        check_terms(Land(gate=self.gate, rounds=self.rounds, timeout=self.round_timeout))

    def attach(self, session: Session, command: Command) -> tuple[CommandResult, list[Event]]:
        """Run the agent on this terminal. Also returns the event of each try to land."""
        after = events.last_id(session._handle.paths.project)
        result = process.attach(session._handle, command, auto_commit=json.dumps(self._asdict()))
        return result, list(_landings(session, after))


def _landings(session: Session, after: int) -> Iterator[Event]:
    while page := session.history(after=after, limit=events.MAX_PAGE):
        yield from (each for each in page if each.kind == AGENT_DONE and "landing" in each.details)
        after = page[-1].id
