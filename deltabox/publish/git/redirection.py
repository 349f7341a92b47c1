"""Finding the pointers that would lead git out of a view that has another path."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from deltabox.publish.git.config import Config
from deltabox.publish.git.locate import git_dirs, gitfile_target, is_git_path
from deltabox.publish.git.pointers import Places
from deltabox.publish.git.sides import Side, Unsupported
from deltabox.publish.paths import child, parent
from deltabox.publish.tree import Tree
from deltabox_fs.version import Stale
from deltabox_fs.view import View


def rewritten_pointers(view: View, places: Places) -> list[tuple[bytes, bytes]]:
    """The content that each pointer needs, for those that do not have it yet."""
    session = Side(view.look, view.names)
    found: list[tuple[bytes, bytes]] = []

    def mend(path: bytes, start: bytes, written: bytes, fill: Callable[[bytes], bytes]) -> None:
        """`written`, relative to the directory `start`, is the path in the file `path`."""
        meant = places.follow(start, written)
        reached = os.path.normpath(os.path.join(places.as_seen(start), written))
        if meant is not None and reached != places.as_seen(meant):
            found.append((path, fill(places.as_seen(meant))))

    def mend_pair(top: bytes, private: bytes) -> None:
        gitfile, back, settings = child(top, b".git"), private + b"/gitdir", private + b"/config"
        written = gitfile_target(session.read(gitfile) or b"")
        if written is None:
            return
        mend(gitfile, top, written, lambda seen: b"gitdir: %s\n" % seen)
        mend(back, private, (session.read(back) or b"").rstrip(b"\n"), lambda seen: seen + b"\n")
        config, key = Config(session.read(settings)), b"core.worktree"
        mend(settings, private, config.last(key), lambda seen: config.with_values({key: (seen,)}))

    tree = Tree(os.fsdecode(places.project))
    with suppress(Unsupported, Stale):  # git will say what is wrong with the file
        try:
            pairs = list(_work_trees(Side.of_project(tree), places))
        finally:
            tree.close()
        for top, private in pairs:
            mend_pair(top, private)
    return found


def _work_trees(project: Side, places: Places) -> Iterator[tuple[bytes, bytes]]:
    """The top of each work tree in the project, and its private git directory."""
    dirs = git_dirs(places.project)
    if dirs is None or places.own is None:
        return
    yield b"", places.own
    linked = places.in_view(dirs.common) + b"/worktrees"
    todo = [places.own + b"/modules", *(child(linked, name) for name in project.names(linked))]
    while todo:
        directory = todo.pop()
        if project.look(directory + b"/HEAD") is None:
            todo += (child(directory, name) for name in project.names(directory))
            continue
        if back := project.read(directory + b"/gitdir"):
            written = parent(back.rstrip(b"\n"))
        else:
            written = Config(project.read(directory + b"/config")).last(b"core.worktree")
        top = places.follow(directory, written)
        if top and not is_git_path(top):
            yield top, directory
            todo.append(directory + b"/modules")
