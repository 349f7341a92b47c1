"""The landing loop's step that makes generated paths again, when they are in conflict."""

import os
from collections.abc import Callable, Sequence
from functools import cache

from deltabox.changes import generated
from deltabox.errors import ConflictError
from deltabox.faults import point
from deltabox.policy.landing import Rule
from deltabox.results import CommitResult, Conflict, Reason, names
from deltabox.sdk import cancellation
from deltabox.sdk.handle import Handle
from deltabox.sdk.operations import Exec, Land
from deltabox.sdk.process import Piped
from deltabox.sdk.results import how_it_failed
from deltabox.session import checkpoints
from deltabox.text import printable


def regenerate(
    handle: Handle,
    rules: Sequence[Rule],
    terms: Land,
    sync: Callable[[], object],
    say: Callable[[str], object],
) -> CommitResult:
    """Clear the conflicts that the rules cover, call `sync`, and run the rules' scripts.

    If a script fails, the session goes back to how it was, and ConflictError is raised.
    """
    with handle.changing() as workspace:
        way_back = cache(lambda: checkpoints.take(workspace, "abort"))
        cleared = generated.clear(workspace, rules, way_back, ours=terms.ours)
    result = CommitResult(merged=names(cleared.merged), overridden=names(cleared.overridden))
    point("regenerate.cleared")
    if not cleared.jobs:
        return result
    try:
        sync()
    except ConflictError as error:
        later = f"Generated files are made again then; checkpoint {way_back().id} has the old."
        error.hint = f"{error.hint}\n{later}"
        raise
    for (rule, directory), paths in cleared.jobs.items():
        where = f" in {printable(directory)}" if directory else ""
        say(f"regenerating {', '.join(map(printable, paths))}: {rule.script}{where}")
        request = Exec(
            rule.script,
            cwd=os.fsdecode(directory) or None,
            env=terms.env,
            timeout=terms.timeout,
            on_output=terms.on_output,
        )
        ran = Piped(handle, request).pump()
        cancellation.check()
        point("regenerate.ran")
        with handle.changing() as workspace:
            if ran.ok:
                generated.note_regenerated(workspace, paths)
                continue
            kept = f"Checkpoint {way_back().id} has the session as it was."
            if not workspace.running():  # or their work would go too
                checkpoints.go_back(workspace, way_back())
                kept = "The session is as it was."
        detail = f"the script of the rule '{rule.name}' {how_it_failed(ran)}"
        output = (
            []
            if terms.on_output
            else (ran.stderr or ran.stdout).decode(errors="replace").splitlines()
        )
        raise ConflictError(
            f"nothing was committed: {detail}: {rule.script}{where}",
            "\n".join([*output[-_LINES:], *ran.denials, kept, _NEXT]),
            CommitResult(
                conflicts=tuple(Conflict(p, Reason.BOTH_MODIFIED, detail) for p in names(paths))
            ),
        )
    return result._replace(
        regenerated=names(path for paths in cleared.jobs.values() for path in paths),
        notes=(f"checkpoint {way_back().id} has the session as it was before regenerating",),
    )


_LINES = 20
_NEXT = "Mend the cause and commit again, or merge these paths like any other with --no-regenerate."
