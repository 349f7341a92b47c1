"""The edits to a session whose branch is not the one that the project has checked out."""

from deltabox.changes import baseline
from deltabox.changes.changeset import ChangeSet
from deltabox.changes.survey import Surveyor
from deltabox.git.branches import Branches
from deltabox.git.pending import PendingGit
from deltabox_fs.paths import above_all, parent
from deltabox_fs.version import Version, is_directory
from deltabox_fs.view import Edit, Settle


def branches_of(surveyor: Surveyor, changes: ChangeSet, git: PendingGit) -> Branches:
    """Sort the changes by whether their work tree is on the session's branch.

    `git` covers the whole session, even where `changes` does not.
    """

    def has_stayed() -> bool:
        """Whether the session has published without moving its baseline, to keep its branch."""
        later = surveyor.log.entries(surveyor.baseline)
        return any(entry.session_id == surveyor.workspace.session_id for entry in later)

    return Branches(git.work_trees(surveyor.tree, changes.changes), changes.changes, has_stayed)


def committed_bases(surveyor: Surveyor, branches: Branches) -> dict[bytes, Version]:
    """The files of the session's own branch, as its bases while it stays on that branch.

    A deletion stays pending, as the snapshot would bring the file back. So does a new directory.
    """
    files = (change for change in branches.committed if not is_directory(change.now))
    bases = {change.path: change.now._replace(stamp=None) for change in files if change.now}
    return bases | branches.committed_bases(surveyor.scratch.name, surveyor.workspace.run_confined)


def leaving(
    surveyor: Surveyor, branches: Branches, changes: ChangeSet
) -> tuple[ChangeSet, list[Edit]]:
    """What is left to sync once the committed files are dropped, and the edits that drop them."""
    bases = branches.committed_bases(surveyor.scratch.name, surveyor.workspace.run_confined)
    needed = above_all(change.path for change in branches.uncommitted if change.now)
    dropped = {c.path: c for c in branches.committed if c.path not in needed}
    edits: list[Edit] = [Settle(path, base) for path, base in bases.items()]
    for change in dropped.values():
        above = dropped.get(parent(change.path))
        if not is_directory(change.now) and (above is None or is_directory(above.now)):
            edits += baseline.drop(change)
    left = (
        c._replace(base=bases[c.path], base_gone=False) if c.path in bases else c
        for c in changes.changes
        if c.path not in dropped
    )
    # A command may write in a directory at any time, so those go only once they are empty.
    emptied = [change for change in dropped.values() if is_directory(change.now)]
    unchanged = sorted((*changes.unchanged, *emptied), key=lambda change: change.path)
    return changes._replace(changes=tuple(left), unchanged=tuple(unchanged)), edits
