"""The migration of a state directory from format 1, whose views stored their data with `marshal`.

The format's number is raised first, so the older release never meets a file that it cannot read.
Each file is then converted by one rename and says itself which format it has. A marker stays until
the last is done, so whoever comes after a kill carries on.
"""

import marshal
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from glob import glob

from deltabox.client.control import has_helper, warm_servers
from deltabox.errors import BusyError
from deltabox.faults import point
from deltabox.state.files import save
from deltabox.state.layout import MIGRATION_MARKER, ProjectPaths, SessionPaths
from deltabox.state.locks import session_lock, unranked_lock
from deltabox_fs.clone import index
from deltabox_fs.clone.upgrade import MARKER
from deltabox_fs.delta import journal

_FILES = "view/journal", "view/index", "view/checkpoints/*", "view/packs/*.offsets", "run/watch"
_OLD_INDEX = b"deltabox index\n"


def migrate(state: str) -> None:
    """Bring the state to format 2. Raises BusyError while the older release is running."""
    number, marker = os.path.join(state, "format"), os.path.join(state, MIGRATION_MARKER)
    # Nobody who holds another lock asks for this one: the format is checked before them all.
    with unranked_lock(os.open(state, os.O_RDONLY)):
        with open(number, "rb") as file:
            is_old = int(file.read()) == 1
        if is_old:
            for session in _sessions(state):
                _lock_if_unused(session).close()
            for server in warm_servers(state):  # this release starts none before the migration
                server.close()
                raise _refusal(state, "a warm server")
            save(marker, b"", durable=True)
            point("migrate.begin")
            save(number, b"2\n", durable=True)
        elif not os.path.exists(marker):
            return
        for session in _sessions(state):
            with _lock_if_unused(session):
                if _has_old_index(session):
                    save(session.file("view", MARKER), b"", durable=True)
                for pattern in _FILES:
                    for name in glob(pattern, root_dir=session.directory):
                        point("migrate.file")
                        _convert(session.file(name))
        point("migrate.end")
        os.unlink(marker)


def _sessions(state: str) -> Iterator[SessionPaths]:
    for group in "sessions", "retired":
        for path in sorted(glob(f"projects/*/{group}/*/", root_dir=state)):
            _, key, _, name, _ = path.split("/")
            project = ProjectPaths("", state, os.path.join(state, "projects", key))
            yield SessionPaths(project, name, project.file(group, name))


def _lock_if_unused(session: SessionPaths) -> ExitStack:
    with ExitStack() as stack:
        if has_helper(session):
            raise _refusal(session.project.state, f"the helper of session '{session.name}'")
        try:
            stack.enter_context(session_lock(session, shared=False, wait=False))
        except BusyError:
            raise _refusal(session.project.state, f"a call on session '{session.name}'") from None
        return stack.pop_all()


def _refusal(state: str, who: str) -> BusyError:
    return BusyError(
        f"the state in {state} needs migrating to format 2, "
        f"but {who} is still running under the older release",
        "Let its commands finish, then run 'deltabox migrate', which ends the older release's "
        "helpers and servers. No pending work is lost.",
    )


def _has_old_index(session: SessionPaths) -> bool:
    with suppress(FileNotFoundError), open(session.file("view", "index"), "rb") as file:
        return file.read(len(_OLD_INDEX)) == _OLD_INDEX
    return False


def _convert(path: str) -> None:
    """Convert one file. What was damaged stays damaged, and is named when it is used."""
    with open(path, "rb") as file:
        data = file.read()
    if data.startswith(_OLD_INDEX):
        checksum, body = data[len(_OLD_INDEX) :][:4], data[len(_OLD_INDEX) + 4 :]
        if body and checksum == zlib.crc32(body).to_bytes(4):
            save(path, index.image(marshal.loads(body)), durable=True)
    elif (found := journal.scan(data, 0)).bodies:
        rest = data[found.end :]
        frames = map(marshal.loads, found.bodies)
        save(path, journal.image(frames, b"" if _is_torn(rest) else rest), durable=True)


def _is_torn(rest: bytes) -> bool:
    """Whether a journal's rest is what format 1 took for a crash: one last frame, or zeros."""
    length, complement = (int.from_bytes(rest[at : at + 4], "little") for at in (0, 4))
    claimed = length if length ^ complement == 0xFFFFFFFF else 0
    return not rest[12 + claimed :].strip(b"\0")
