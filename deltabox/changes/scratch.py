"""Files that last for one operation on a session."""

import os
from typing import Self

from deltabox.state.layout import SessionPaths
from deltabox_fs.content import copy_out, digested
from deltabox_fs.version import Hold, Kind, Version


class Scratch:
    """A scratch directory, made at its first use. The operation lock keeps others out of it."""

    def __init__(self, session: SessionPaths) -> None:
        self._directory = os.fsencode(session.file("scratch"))
        self.project = session.project
        self._names = 0
        self._made = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._made:
            self._remove()

    @property
    def directory(self) -> bytes:
        if not self._made:
            self._remove()  # a crash may have left one, whose files others have linked to
            os.mkdir(self._directory, 0o700)
            self._made = True
        return self._directory

    def name(self) -> bytes:
        self._names += 1
        return b"%s/%d" % (self.directory, self._names)

    def path_of(self, version: Version) -> bytes:
        """A path at which another program will find the file's bytes. A live file is copied."""
        if version.hold is not Hold.LIVE and version.source is not None:
            return version.source
        copy = self.name()
        copy_out(version, copy)
        return copy

    def holding(self, content: bytes, *, like: Version) -> Version:
        """A new file with this content, as a successor of `like`."""
        with open(source := self.name(), "xb") as file:
            file.write(content)
        return digested(self.version(source, like=like))

    @staticmethod
    def version(source: bytes, *, like: Version) -> Version:
        """The file just written at `source`, as a successor of `like`."""
        st = os.stat(source)
        return Version(
            Kind.FILE, like.mode, st.st_size, st.st_mtime_ns, source=source, xattrs=like.xattrs
        )

    def _remove(self) -> None:
        import shutil

        shutil.rmtree(self._directory, ignore_errors=True)
