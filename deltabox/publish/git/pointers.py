"""The files by which a work tree and its git directory name each other."""

import os
from collections.abc import Collection, Mapping

from deltabox.publish.git.locate import git_dirs, outside_roots
from deltabox_fs.delta.paths import within
from deltabox_fs.version import Kind, Version
from deltabox_fs.view import Edit, Put, View


class Places:
    """Converts between a view's paths and the absolute ones that git writes into files.

    `view_roots` says where commands see each root, if that is not at the root's own path.
    """

    def __init__(
        self, project: bytes, view_roots: Mapping[bytes, bytes], inside: Collection[bytes] = ()
    ) -> None:
        self.project = project
        self.inside = inside  # the roots in the project that are not named `.git`
        self._aliases = [(seen, self.absolute(root)) for root, seen in view_roots.items()]
        dirs = git_dirs(project)
        self.own = dirs and self.in_view(dirs.private)  # has the project's HEAD and index
        self.outside = outside_roots(project)

    def absolute(self, path: bytes) -> bytes:
        return os.path.join(self.project, path) if path else self.project

    def in_view(self, absolute: bytes) -> bytes:
        inside = within(absolute, self.project)
        return absolute[len(self.project) + 1 :] if inside else absolute

    def as_seen(self, path: bytes) -> bytes:
        """The absolute path at which commands find a path of the view."""
        return _moved(self.absolute(path), [(real, seen) for seen, real in self._aliases])

    def on_host(self, written: bytes) -> bytes:
        """What a path that a command wrote should say outside the session."""
        return _moved(written, self._aliases)

    def follow(self, directory: bytes, written: bytes) -> bytes | None:
        """The view's path for one written in a file in `directory`.

        None if a `..` follows a name: a symlink could then take it anywhere.
        """
        if not written or b"\0" in written or os.path.normpath(written) != written.rstrip(b"/"):
            return None
        joined = os.path.join(self.absolute(directory), self.on_host(written))
        return self.in_view(os.path.normpath(joined))

    def out_of_reach(self, absolute: bytes) -> bool:
        """Whether no commit can put anything at this path."""
        real = os.path.realpath(self.on_host(absolute))
        through_links = within(os.path.normpath(absolute), self.project) or b"/.." in absolute
        return not through_links and not within(real, self.project) and real[:6] != b"/proc/"


def _moved(path: bytes, moves: list[tuple[bytes, bytes]]) -> bytes:
    return next((new + path[len(old) :] for old, new in moves if within(path, old)), path)


def has_pointers(project: bytes) -> bool:
    """False, after two looks, of a project for which `redirect` has nothing to do."""
    return os.path.isfile(project + b"/.git") or os.path.isdir(project + b"/.git/worktrees")


def redirect(
    view: View, project: bytes, view_roots: Mapping[bytes, bytes], directory: bytes | str
) -> list[Edit]:
    """Edits that lead git to the view's copies, where a view is not at the project's own path.

    They are never listed or published, and an abort or a commit may drop them, so ask again before
    each command. Their content is written in `directory`.
    """
    if not has_pointers(project):
        return []
    from deltabox.publish.git.redirection import rewritten_pointers

    wanted = rewritten_pointers(view, Places(project, view_roots))
    return [
        Put(path, written_version(os.fsencode(directory) + b"/redirect%d" % number, content))
        for number, (path, content) in enumerate(wanted)
    ]


def written_version(where: bytes, content: bytes, mode: int = 0o644) -> Version:
    with open(where, "wb") as file:
        file.write(content)
    return Version(Kind.FILE, mode, len(content), os.stat(where).st_mtime_ns, source=where)
