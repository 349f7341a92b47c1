"""`run --auto-commit`: the commit at the end of an agent's task, and what is said of it."""

import json
from typing import Any, NamedTuple

from deltabox.helper.live_session import LiveSession
from deltabox.helper.request import Request
from deltabox.inside.verb_process import run_verb
from deltabox.state.record import load_record
from deltabox.text import printable

_MOST_PATHS = 50
_OUTPUT_CHARACTERS = 4000  # of each stream: the agents cut off a longer message
_MESSAGE_CHARACTERS = 72
_HOW_TO_MERGE = """\
Each FILE holds your version. Where there is a FILE.deltabox-theirs, that holds the project's: \
merge the two into FILE so that both intentions survive, then delete the sidecar. To take one side \
whole, run `deltabox resolve --ours -- FILE` or `deltabox resolve --theirs -- FILE`."""


class Outcome(NamedTuple):
    status: str  # "ok", or the kind of the error
    for_person: str
    for_agent: str = ""  # what sends it back to work
    publication: int | None = None


async def land(live: LiveSession, owner: Request, agent: str, prompt: str, round: int) -> Outcome:
    """Commit on the terms that `owner` was started with. `round` counts the task's tries."""
    terms, printed = json.loads(owner.auto_commit), bytearray()

    async def on_output(kind: str, data: bytes) -> None:
        if kind == "out":
            printed.extend(data)

    message = terms["message"] or printable(" ".join(prompt.split()))[:_MESSAGE_CHARACTERS]
    call = {
        "words": [
            "commit",
            "--sync",
            "--json",
            *[f"--message={message}"] * any(message.strip("-")),
        ],
        "directory": "/",
        "allow_commit": True,
        "gate": terms["gate"] or load_record(live.session).gate,
        "round_timeout": terms["round_timeout"],
        "actor": agent,
    }
    status = await run_verb(live, owner, call, on_output)
    if not printed:
        return Outcome("error", f"nothing was committed: deltabox ended with status {status}")
    result = json.loads(printed)
    if not (error := result.get("error")):
        return Outcome("ok", _published(result), publication=result["seq"])
    why, task = printable(error["message"].partition("\n")[0]), _task(error)
    if not task or round > terms["rounds"]:
        return Outcome(error["kind"], f"{why}. The work stays pending in '{live.session.name}'")
    count = f"round {round} of {terms['rounds']}"
    told = f"deltabox could not land your work ({count}). {task}\nThen end your turn, to try again."
    return Outcome(error["kind"], f"{why}; {agent} goes on ({count})", told)


def _published(result: dict[str, Any]) -> str:
    said = [f"landed as publication {result['seq']}"] if result["seq"] else []
    held = (f"held back {each['path']}: {each['detail']}" for each in result["held_back"])
    return printable("; ".join([*said, *held]))


def _task(error: dict[str, Any]) -> str:
    """What the agent can do about an error, if anything."""
    if gate := error.get("gate"):
        output = "\n".join(_tail(gate[name]) for name in ("stdout", "stderr") if gate.get(name))
        why = error["message"].partition(": ")[2]
        return f"It was merged with the project, but {why}:\n\n{output}\n\nMend the cause."
    if conflicts := error.get("conflicts"):
        lines = [printable(f"- {each['path']}: {each['detail']}") for each in conflicts]
        if more := len(lines[_MOST_PATHS:]):
            lines[_MOST_PATHS:] = [f"- and {more:,} more, which `deltabox status` lists"]
        return "\n".join(["These paths are in conflict with the project:", *lines, _HOW_TO_MERGE])
    return ""


def _tail(text: str) -> str:
    return ("[...]" * (len(text) > _OUTPUT_CHARACTERS) + text[-_OUTPUT_CHARACTERS:]).rstrip()
