"""Taking an abort back, without rolling back what the session has done since."""

from collections.abc import Sequence
from contextlib import suppress

from deltabox.changes import mtimes
from deltabox.changes.changeset import collect, empty_digest, with_digests, with_journals
from deltabox.changes.checkpoints import changes_at
from deltabox.errors import BusyError, ConflictError
from deltabox.results import names
from deltabox.sdk.api import Session
from deltabox.session import checkpoints
from deltabox.text import printable
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import above_all, enclosing, parent
from deltabox_fs.version import is_directory, same
from deltabox_fs.view import Edit, Put, Settle


def take_back(session: Session, checkpoint: str, paths: Sequence[str] | None) -> bool:
    """Bring back what an abort of `paths` dropped. Returns whether git's state came back too.

    Raises ConflictError, having changed nothing, if one of those files has been changed again.
    """
    handle = session._handle
    is_live = any(each.id == checkpoint for each in checkpoints.listed(handle.paths))
    if not is_live:  # the abort ended the session
        try:
            session.restore(checkpoint, expect=empty_digest())
        except ConflictError:
            raise BusyError(
                f"a later session named '{session.name}' has work of its own",
                "Nothing was changed. Commit or discard that, then restore from the history.",
            ) from None
        return True
    if paths is None:
        with suppress(ConflictError):
            session.restore(checkpoint, expect=empty_digest())
            return True
    with handle.changing() as workspace, handle.recorded("restore", checkpoint) as entry:
        view, inside = workspace.view, inside_roots(workspace.source)
        roots = with_journals(view, handle.inners(paths) or [b""])
        touched = (
            with_digests(workspace, each)
            for each in changes_at(workspace, checkpoint)
            if enclosing(each.path, roots) is not None and not is_git_path(each.path, inside)
        )
        dropped = {each.path: each for each in touched if not same(each.base, each.now)}
        replaced = {path for path, each in dropped.items() if not is_directory(each.now)}
        needed = above_all(dropped).union(dropped)
        tokens = {each.path: each.token for each in view.changes()}
        with collect(workspace) as now:
            for change in now.changes:
                is_in_the_way = change.path in needed and not is_directory(change.now)
                if is_in_the_way or enclosing(change.path, replaced) is not None:
                    raise ConflictError(
                        f"{printable(change.path)} has been changed again since it was discarded",
                        "Nothing was changed. The history can restore the whole session.",
                    )
        entry.details["way_back"] = checkpoints.take(workspace, "restore").id
        edits: list[Edit] = []
        for path in sorted(dropped):
            if enclosing(parent(path), replaced) is None:
                edits.append(Put(path, dropped[path].now, tokens.get(path, 0)))
        edits += (
            Settle(path, each.base)
            for path, each in dropped.items()
            if not same(each.base, view.look(path, base=True))  # a sync came in between
        )
        view.update(edits)
        mtimes.after_arrival(workspace, dropped.keys(), own=True)
        entry.paths = names(dropped)
    return False
