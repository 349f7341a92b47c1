"""Whether a session has anything pending, at a cost that does not grow with how much it has.

`default` is asked after every command. So one pending path is remembered as a witness, and is
looked at first. It is only a hint: it is checked each time, and may be lost or stale.
"""

from contextlib import suppress
from typing import NamedTuple

from deltabox.publish.changeset import touched
from deltabox.publish.pending import differs
from deltabox.session.access import Held, working
from deltabox.state.files import save
from deltabox_fs.version import Stale
from deltabox_fs.view import Change


class Remains(NamedTuple):
    pending: bool
    held_back: tuple[str, ...] = ()  # if not: git's hooks and config, which keep no session alive


def remains(held: Held) -> Remains:
    file = held.paths.file("witness")
    with working(held, changing=False) as workspace:
        with suppress(OSError, ValueError, Stale), open(file, "rb") as witness:
            path, look = witness.read(), workspace.view.look
            if path and differs(workspace, Change(path, look(path, base=True), look(path), 0)):
                return Remains(True)
        with touched(workspace) as git:
            for change in git.files:
                if differs(workspace, change):
                    with suppress(OSError):
                        save(file, change.path)
                    return Remains(True)
            if git.pending:
                return Remains(True)
            return Remains(False, tuple(each.name for each in git.changes() if each.held_back))
