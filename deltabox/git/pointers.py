"""The files by which a work tree and its git directory name each other."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress

from deltabox.git.tree_reader import TreeReader
from deltabox.store.tree import Tree
from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import Config
from deltabox_fs.git.directories import (
    git_dirs,
    gitfile_target,
    is_git_path,
    object_format,
    outside_roots,
)
from deltabox_fs.git.index import with_stats
from deltabox_fs.git.objects import blob_id
from deltabox_fs.paths import join, parent, within
from deltabox_fs.version import Kind, Stale, Version, open_version
from deltabox_fs.view import Edit, Put, View


class PathMap:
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
        """Translate a path that a command wrote to the one that it means outside the session."""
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
    """Whether the project's own repository can need `redirect`. It costs two stats."""
    return os.path.isfile(project + b"/.git") or os.path.isdir(project + b"/.git/worktrees")


def redirect(
    view: View,
    project: bytes,
    view_roots: Mapping[bytes, bytes],
    directory: bytes | str,
    nested: Collection[bytes],
) -> list[Edit]:
    """Edits that lead git to the view's copies, where a view is not at the project's own path.

    They are never listed or published, and an abort or a commit may drop them, so ask again before
    each command. Their content is written in `directory`. `nested` are work trees that the
    project's own repository may not know.
    """
    path_map, session = PathMap(project, view_roots), TreeReader(view.look, view.names)
    edits: list[Edit] = []

    def mend(path: bytes, start: bytes, written: bytes, fill: Callable[[bytes], bytes]) -> None:
        """`written`, relative to the directory `start`, is the path in the file `path`."""
        meant = path_map.follow(start, written)
        reached = os.path.normpath(os.path.join(path_map.as_seen(start), written))
        if meant is not None and reached != path_map.as_seen(meant):
            where = os.fsencode(directory) + b"/redirect%d" % len(edits)
            edits.append(Put(path, written_version(where, fill(path_map.as_seen(meant)))))

    def mend_pair(top: bytes, private: bytes) -> None:
        gitfile, back, settings = join(top, b".git"), private + b"/gitdir", private + b"/config"
        written = gitfile_target(session.read(gitfile) or b"")
        if written is None:
            return
        mend(gitfile, top, written, lambda seen: b"gitdir: %s\n" % seen)
        mend(back, private, (session.read(back) or b"").rstrip(b"\n"), lambda seen: seen + b"\n")
        config, key = Config(session.read(settings)), b"core.worktree"
        mend(settings, private, config.last(key), lambda seen: config.with_values({key: (seen,)}))

    with suppress(Unsupported, Stale):  # git will say what is wrong with the file
        with closing(Tree(os.fsdecode(path_map.project))) as tree:
            pairs = dict(_work_trees(TreeReader.of_project(tree), path_map, nested))
        for top, private in pairs.items():
            mend_pair(top, private)
    return edits


def vouch_for_links(
    view: View,
    project: bytes,
    aliases: Mapping[bytes, bytes],
    links: Mapping[bytes, Version | None],
    written: Callable[[bytes, Version], Version],
) -> None:
    """Keep git from taking relocated links for changed. `links` has the original of each.

    Their index entries get the stat data of the new links, which says nothing of what is staged.
    """
    seen = next((alias for alias, real in aliases.items() if real == project), None)
    if seen is None or not (dirs := git_dirs(project)):
        return
    index = PathMap(project, {}).in_view(dirs.private) + b"/index"
    kind = object_format(dirs.common)
    stats = {}
    for path, original in links.items():
        with suppress(OSError):
            if original and (target := original.target):
                stats[path, blob_id([target], len(target), kind)] = os.lstat(join(seen, path))
    if stats and (now := view.look(index)) and now.kind is Kind.FILE:
        token = next((change.token for change in view.changes() if change.path == index), 0)
        with open_version(now) as file:
            old = file.read()
        if (new := with_stats(old, kind, stats)) != old:
            view.update([Put(index, written(new, now), token, keeps_time=True)])


def written_version(where: bytes, content: bytes) -> Version:
    with open(where, "wb") as file:
        file.write(content)
    return Version(Kind.FILE, 0o644, len(content), os.stat(where).st_mtime_ns, source=where)


def _work_trees(
    project: TreeReader, path_map: PathMap, nested: Collection[bytes]
) -> Iterator[tuple[bytes, bytes]]:
    """The top of each work tree in the project, and its private git directory."""
    for each in nested:
        found = git_dirs(path_map.absolute(each))
        if found and any(within(found.private, r) for r in (path_map.project, *path_map.outside)):
            yield each, path_map.in_view(found.private)
    dirs = git_dirs(path_map.project)
    if dirs is None or path_map.own is None:
        return
    yield b"", path_map.own
    linked = path_map.in_view(dirs.common) + b"/worktrees"
    todo = [path_map.own + b"/modules", *(join(linked, name) for name in project.names(linked))]
    while todo:
        directory = todo.pop()
        if project.look(directory + b"/HEAD") is None:
            todo += (join(directory, name) for name in project.names(directory))
            continue
        if back := project.read(directory + b"/gitdir"):
            written = parent(back.rstrip(b"\n"))
        else:
            written = Config(project.read(directory + b"/config")).last(b"core.worktree")
        top = path_map.follow(directory, written)
        if top and not is_git_path(top):
            yield top, directory
            todo.append(directory + b"/modules")
