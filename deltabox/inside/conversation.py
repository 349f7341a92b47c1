"""The answers to an agent's hooks: a briefing, a record of each step, and a landing at the end.

What a hook sends is untrusted. It only ever becomes text in the history, a label or a message.
"""

import json
import os
import re
from contextlib import suppress
from typing import Any

from deltabox.client import wire
from deltabox.errors import UsageError
from deltabox.helper.live_session import LiveSession
from deltabox.helper.request import Request
from deltabox.history import writer
from deltabox.history.event import AGENT_DONE, AGENT_PROMPT, AGENT_TOOL, MAX_STORED_PATHS, bounded
from deltabox.history.output import Redactor
from deltabox.inside import auto_commit, hooks
from deltabox.inside.steps import Step, Steps
from deltabox.state.record import load_record

Json = dict[str, Any]

_SUBJECTS = ("command", "cmd", "file_path", "path", "notebook_path", "pattern", "url")
_BRIEFING = """\
You are working in the deltabox session '{name}', a private copy-on-write view of the project. \
Other agents and people may be changing the project meanwhile. {ending}
`deltabox status` and `deltabox diff` show your pending changes, and `deltabox sync` takes in \
others' work. A sidecar, FILE.deltabox-theirs, means that FILE is in conflict: FILE is your \
version, and the sidecar is the project's. Merge the two into FILE, then delete the sidecar."""
_DIRECT_BRIEFING = """\
You are working in the deltabox session '{name}', which edits the project in place and can take \
the changes back. `deltabox status` and `deltabox diff` show them."""


class Conversation:
    """One running agent's hooks. `id` and `request` are those of the command that runs it."""

    def __init__(self, live: LiveSession, steps: Steps, id: str, request: Request) -> None:
        self._live, self._steps, self._id, self._request = live, steps, id, request
        self._redactor = Redactor(wire.split_environment(request.explicit))
        self._prompt = ""
        self._task = Step(None, None, [])  # from the prompt until now
        self._rounds = 0

    async def answer(self, words: list[str], data: bytes) -> Json:
        """What the hook prints."""
        if len(words) != 2 or words[0] not in hooks.AGENTS:
            raise UsageError("that is not an agent's hook", "Use the `deltabox` on PATH.")
        (agent, event), given = words, _fields(data)
        if event == hooks.START:
            context = {"hookEventName": event, "additionalContext": self._briefing()}
            return {"hookSpecificOutput": context}
        if event == hooks.STOP:
            return await self._end(agent, is_again=given.get("stop_hook_active") is True)
        if event == hooks.PROMPT:
            self._prompt = self._text(given.get("prompt"))
            after = (await self._steps.take("prompt", self._prompt)).after
            self._task = Step(after, after, [])
            self._record(agent, AGENT_PROMPT, self._prompt, self._task)
        else:
            summary = self._text(_described(given))
            self._record(agent, AGENT_TOOL, summary, await self._step(summary))
        return {}

    async def _step(self, label: str) -> Step:
        step = await self._steps.take("step", label)
        paths = list(dict.fromkeys([*self._task.paths, *step.paths]))[:MAX_STORED_PATHS]
        self._task = self._task._replace(after=step.after, paths=paths)
        return step

    async def _end(self, agent: str, *, is_again: bool) -> Json:
        await self._step("the end of the task")
        if not self._request.auto_commit:
            self._record(agent, AGENT_DONE, self._prompt, self._task)
            return {}
        self._rounds = self._rounds + 1 if is_again else 1
        outcome = await auto_commit.land(
            self._live, self._request, agent, self._prompt, self._rounds
        )
        details = {"publication": outcome.publication, "landing": bounded(outcome.for_person)}
        self._record(agent, AGENT_DONE, self._prompt, self._task, outcome.status, **details)
        answer = {"systemMessage": f"deltabox: {outcome.for_person}"} if outcome.for_person else {}
        if outcome.for_agent:
            answer |= {"decision": "block", "reason": outcome.for_agent}
        return answer

    def _briefing(self) -> str:
        record = load_record(self._live.session)
        if self._request.auto_commit:
            ending = "When you end your turn, your changes land in it, or you are told why not."
        elif record.allow_commit:
            ending = "`deltabox commit --sync` publishes your changes to it."
        else:
            ending = "Your changes stay pending until the user reviews and publishes them."
        text = _BRIEFING if record.backend.private else _DIRECT_BRIEFING
        return text.format(name=self._live.session.name, ending=ending)

    def _text(self, value: object) -> str:
        text = value.encode(errors="replace").decode() if isinstance(value, str) else ""
        return bounded(self._redactor.text(text))

    def _record(
        self, agent: str, kind: str, summary: str, step: Step, status: str = "ok", **more: object
    ) -> None:
        session = self._live.session
        details = {"command": self._id, "before": step.before, "checkpoint": step.after, **more}
        record = {"session": session.name, "actor": agent, "kind": kind, "status": status}
        paths = list(map(self._redactor.text, step.paths))
        writer.write(session.project, record | {"summary": summary, "details": details}, paths)


def _fields(data: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(data), dict):
            return found
    # The client cuts off a large input, which still names its tool near the start.
    named = re.search(rb'"tool_name":"([\w.-]{1,200})"', data)
    return {"tool_name": named and os.fsdecode(named[1]), "prompt": "(too long to record)"}


def _described(call: Json) -> str:
    """A tool's name, and the command or the path that it was given."""
    name, given = call.get("tool_name"), call.get("tool_input")
    values = [given.get(key) for key in _SUBJECTS] if isinstance(given, dict) else []
    subject = [value for value in values if isinstance(value, str)][:1]
    return ": ".join([name if isinstance(name, str) else "a tool", *subject])
