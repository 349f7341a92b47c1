"""A commit under the project's defaults, which can make it a whole landing."""

from collections.abc import Callable
from contextlib import suppress

from deltabox.errors import UsageError
from deltabox.results import CommitResult, names
from deltabox.sdk.handle import HasHandle
from deltabox.sdk.operations import Commit, Land, OnOutput
from deltabox.sdk.workflows.project_defaults import Applied, RegenerationDue


def commit(
    session: HasHandle,
    given: Commit,
    say: Callable[[str], object] = lambda _: None,
    on_output: OnOutput | None = None,
) -> CommitResult:
    """Commit, through the landing loop if the project has a gate or a rule's paths conflict."""
    handle = session._handle
    paths = (
        None if given.paths is None else [each or "." for each in names(handle.inners(given.paths))]
    )
    is_whole = "." in paths if paths else given.hunks is None
    defaults = Applied(handle, given, is_whole=is_whole)
    if defaults.gate is None:
        watch = defaults.watch(
            only_named=not (given.sync or given.ours or defaults.rebase or given.squash)
        )
        with suppress(RegenerationDue):
            result = handle.commit(paths, watch, **defaults.commit_options)
            return result._replace(notes=(*result.notes, *defaults.notes))
    elif not is_whole:
        raise UsageError(
            "the project's deltabox.toml has a gate, which tests only a whole session",
            "Abort the rest first, or commit this part untested with --no-gate.",
        )
    from deltabox.sdk.workflows.landing_loop import Landing

    return Landing(session, Land(**given.of(Land), on_output=on_output), say).run()
