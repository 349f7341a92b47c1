"""Sibling sessions on real views, driven in this process. No command runs, so they are quick."""

import os
from contextlib import contextmanager, suppress

import pytest

from deltabox.changes import checkpoints, pending
from deltabox.changes.abort import abort
from deltabox.changes.changeset import collect
from deltabox.changes.commit import commit
from deltabox.changes.resolve import resolve
from deltabox.changes.sync import sync
from deltabox.errors import ConflictError
from deltabox.session.access import holding, working
from deltabox.session.start import Settings, start
from deltabox.state.layout import ProjectPaths
from deltabox.store.log import Log
from deltabox_fs.version import Kind, Stale, Version, open_version
from deltabox_fs.view import Put


def lines(*changed, count=9):
    """Numbered lines, with `(number, text)` pairs in place of some."""
    return "".join(f"{dict(changed).get(number, number)}\n" for number in range(1, count + 1))


class Crew:
    def __init__(self, box, view):
        self.box, self.view = box, view
        self.project = ProjectPaths.of(str(box.project), str(box.state))
        self.log = Log(self.project)

    def start(self, *names):
        sessions = [Member(self, name) for name in names]
        for session in sessions:
            start(session.paths, Settings(view=self.view))
        return sessions if len(sessions) > 1 else sessions[0]

    def publish(self, files):
        """Land `files` from a fresh session, named "sibling" and a number."""
        self.start(f"sibling{self.log.head + 1}").write(files).commit()


class Member:
    def __init__(self, crew, name):
        self.paths = crew.project.session(name)
        self.overrides = {}  # fields of the workspace
        self._content = crew.box.root / f"content-{name}"

    @contextmanager
    def workspace(self):
        with holding(self.paths) as held, working(held, changing=True) as workspace:
            yield workspace._replace(**self.overrides)

    def write(self, files, mode=0o644):
        """Set each path to text, bytes or a Version, or remove it with None."""
        with self.workspace() as workspace:
            for path, data in files.items():
                put(workspace, path, data, self._content, mode)
        return self

    def chmod(self, path, mode):
        if (version := self.look(path)).kind is Kind.FILE:
            return self.write({path: self.read_bytes(path)}, mode)
        return self.write({path: version._replace(mode=mode)})

    def rename(self, old, new):
        return self.write({new: self.read_bytes(old), old: None})

    def look(self, path):
        with self.workspace() as workspace:
            return workspace.view.look(os.fsencode(path))

    def read_bytes(self, path):
        with self.workspace() as workspace:
            while version := workspace.view.look(os.fsencode(path)):
                with suppress(Stale), open_version(version) as file:  # a sibling is publishing
                    return file.read()
        return None

    def read(self, path):
        data = self.read_bytes(path)
        return None if data is None else data.decode()

    def pending(self):
        with self.workspace() as workspace, collect(workspace) as changes:
            return [os.fsdecode(change.path) for change in changes.changes]

    def digest(self, *paths):
        with self.workspace() as workspace, collect(workspace, _raw(paths)) as changes:
            return changes.digest()

    def unresolved(self):
        return self._call(pending.unresolved)

    def is_pending(self):
        return self._call(pending.is_pending)

    def commit(self, *paths, **options):
        return self._call(commit, _raw(paths), **options)

    def refused(self, *paths, **options):
        """Commit, and return the error that this must raise."""
        with pytest.raises(ConflictError) as caught:
            self.commit(*paths, **options)
        return caught.value

    def reasons(self, *paths, **options):
        """`{path: reason}` of a commit that must be refused."""
        return {each.path: each.reason for each in self.refused(*paths, **options).conflicts}

    def sync(self, **options):
        """The result, whether or not paths stay unresolved."""
        try:
            return self._call(sync, **options)
        except ConflictError as error:
            return error.result

    def resolve(self, *paths, ours):
        return self._call(resolve, _raw(paths), ours=ours)

    def abort(self, *paths, checkpoint=None):
        with self.workspace() as workspace:

            def take():
                checkpoints.take(workspace, checkpoint)
                return checkpoint

            return abort(workspace, _raw(paths), checkpoint=checkpoint and take)

    def checkpoint(self, name):
        self._call(checkpoints.take, name)

    def restore(self, name):
        self._call(checkpoints.restore, name)

    def _call(self, operation, *arguments, **options):
        with self.workspace() as workspace:
            return operation(workspace, *arguments, **options)


def put(workspace, path, data, temporary, mode=0o644):
    if isinstance(data, str | bytes):
        temporary.write_bytes(os.fsencode(data))
        st = temporary.stat()
        data = Version(Kind.FILE, mode, st.st_size, st.st_mtime_ns, source=os.fsencode(temporary))
    workspace.view.update([Put(os.fsencode(path), data)])


def directory(mode=0o755):
    return Version(Kind.DIRECTORY, mode)


def symlink(target):
    return Version(Kind.SYMLINK, 0o777, target=os.fsencode(target))


def _raw(paths):
    return [os.fsencode(path) for path in paths]
