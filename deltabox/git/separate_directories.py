"""Finding the touched git directories that lie in the project under a name other than `.git`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from deltabox_fs.git.directories import MAX_POINTER_BYTES, gitfile_target, inside_roots, is_git_path
from deltabox_fs.paths import ancestors, join, parent
from deltabox_fs.version import Kind, open_version
from deltabox_fs.view import Change


def separate_roots(
    project: bytes, changes: Sequence[Change], view_roots: Mapping[bytes, bytes]
) -> set[bytes]:
    """The project's own, and each other that a `.git` near the changes leads to.

    One that is missed is published as ordinary files, under the guard on bare repositories.
    """
    roots = set(inside_roots(project))
    parents = {path for path in {parent(c.path) for c in changes} if not is_git_path(path)}
    made = {c.path for c in changes if c.base is None and c.now and c.now.kind is Kind.DIRECTORY}
    directories = parents.union(*map(ancestors, parents)) - made - {b""}
    old = {each for each in directories - roots if os.path.lexists(join(project, each) + b"/HEAD")}
    if old:
        tops = directories.union(*(_entries(project, up) for up in {b"", *map(parent, old)}))
        for top in tops:
            roots.update(old.intersection(inside_roots(project, top)))
    if new := {parent(c.path) for c in changes if c.path.endswith(b"/HEAD") and c.now} & made:
        roots.update(new.intersection(_new_targets(project, changes, view_roots)))
    return {root for root in roots if not is_git_path(root) and roots.isdisjoint(ancestors(root))}


def _entries(project: bytes, directory: bytes) -> list[bytes]:
    with suppress(OSError):
        return [join(directory, name) for name in os.listdir(os.path.join(project, directory))]
    return []


def _new_targets(
    project: bytes, changes: Sequence[Change], view_roots: Mapping[bytes, bytes]
) -> Iterator[bytes | None]:
    """Where the session's own `.git` files lead."""
    from deltabox.git.pointers import Places

    places = Places(project, view_roots)
    for path, _, now, _, _ in changes:
        if os.path.basename(path) == b".git" and now and now.kind is Kind.FILE and now.source:
            with open_version(now) as file:
                written = gitfile_target(file.read(MAX_POINTER_BYTES))
            yield places.follow(parent(path), written or b"")
