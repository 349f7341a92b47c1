"""A confinement's paths as they lie on this host: links resolved, one grant a path, parents first.

This is the only step that looks at the disk. The renderers work from its result.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from deltabox_isolation.confinement import Bind, Confinement
from deltabox_isolation.errors import IsolationError

MAX_LINKS = 40  # as the kernel

# "secret" denies like "deny", but only its content is private, not the names in it.
Access = Literal["read", "write", "socket", "deny", "secret", "bind"]


class Grant(NamedTuple):
    path: str
    access: Access
    is_dir: bool = True
    bind: Bind | None = None


class Layout(NamedTuple):
    grants: tuple[Grant, ...]
    links: tuple[tuple[str, str], ...] = ()  # (path, target) of each link on the way to a grant


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def ancestors(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := path.rpartition("/")[0] or "/")


def enclosing(path: str, grants: Mapping[str, Grant]) -> Grant | None:
    """The deepest grant strictly above `path`."""
    return next((grants[above] for above in ancestors(path) if above in grants), None)


def in_place(layout: Layout) -> Layout:
    """The same layout for a host that cannot bind: sources are used, and targets denied."""
    grants = {grant.path: grant for grant in layout.grants}
    for grant in layout.grants:
        if bind := grant.bind:
            grants[grant.path] = Grant(grant.path, "deny", grant.is_dir)
            access: Access = "write" if bind.writable else "socket" if bind.sockets else "read"
            grants[bind.source] = Grant(bind.source, access, grant.is_dir, bind)
    return Layout(_parents_first(grants.values()), layout.links)


def pinned(layout: Layout) -> set[str]:
    """The writable directories on the way down to a grant of another kind.

    They must not be renamed, or the protected path would be carried out from under its rule.
    """
    grants = {grant.path: grant for grant in layout.grants}
    return {
        above
        for grant in layout.grants
        if grant.access != "write"
        for above in ancestors(grant.path)
        if (decides := grants.get(above) or enclosing(above, grants)) and decides.access == "write"
    }


def lay_out(
    confinement: Confinement,
    system: Iterable[str],
    secrets: Iterable[str],
    *,
    deny_missing: bool = False,
) -> Layout:
    """Resolve a confinement's paths, and the system's, into a layout.

    `deny_missing` is for a renderer that goes by name, and so can deny what is not there yet.
    """
    resolve = _Resolver().resolve
    writable = [resolve(path).path for path in confinement.write]
    grants: dict[str, Grant] = {}
    links: dict[str, str] = {}
    listed: tuple[tuple[Access, Iterable[str]], ...] = (
        ("read", system),
        ("secret", secrets),
        ("read", confinement.read),
        ("socket", confinement.sockets),
        ("write", confinement.write),
        ("deny", confinement.deny),
    )
    for access, paths in listed:
        for found in map(resolve, paths):
            if access in ("deny", "secret"):
                if found.mode is None and not deny_missing:
                    # A command may have shut the way there, to open it again in the next sandbox.
                    if shut := _shut_directory_above(found.path, resolve):
                        grants[shut] = Grant(shut, "deny")
                    continue
            elif found.mode is None or found.crosses_link_in(writable):
                # A command may have made such a link, to lead the next sandbox anywhere.
                continue
            else:
                links.update(found.links)
            grants[found.path] = Grant(found.path, access, stat.S_ISDIR(found.mode or 0))
    for bind in confinement.binds:
        target = resolve(bind.target)
        links.update(target.links)
        grants[target.path] = _bind_grant(bind._replace(target=target.path), confinement, resolve)

    views = [path for path, grant in grants.items() if grant.bind and grant.bind.view]

    def shows(path: str) -> bool:
        return not any(is_within(path, view) for view in views)

    return Layout(
        _parents_first(grant for grant in grants.values() if grant.bind or shows(grant.path)),
        tuple(link for link in links.items() if shows(link[0])),
    )


def _shut_directory_above(path: str, resolve: Callable[[str], "_Found"]) -> str | None:
    """A directory of our own that we cannot search, if that is why `path` was not found."""
    last = next(found for found in map(resolve, ancestors(path)) if found.mode is not None)
    with suppress(OSError):
        if stat.S_ISDIR(last.mode or 0) and not os.access(last.path, os.X_OK):
            return last.path if os.lstat(last.path).st_uid == os.geteuid() else None
    return None


def _bind_grant(bind: Bind, confinement: Confinement, resolve: Callable[[str], "_Found"]) -> Grant:
    fuse = confinement.fuse
    if fuse and is_within(bind.source, fuse.mountpoint):
        # Looking into the mount would wait for a server that may not have started.
        outside = os.path.dirname(fuse.mountpoint)
        source = resolve(outside).path + bind.source[len(outside) :]
        return Grant(bind.target, "bind", True, bind._replace(source=source, view=True))
    found = resolve(bind.source)
    if found.mode is None:
        raise IsolationError(
            f"the sandbox needs {bind.source!r}, which is missing",
            "If the state directory was cleaned by hand, stop the session and start another.",
        )
    return Grant(bind.target, "bind", stat.S_ISDIR(found.mode), bind._replace(source=found.path))


def _parents_first(grants: Iterable[Grant]) -> tuple[Grant, ...]:
    return tuple(sorted(grants, key=lambda grant: grant.path))


class _Found(NamedTuple):
    path: str
    mode: int | None  # None if it is missing, or out of our own reach
    links: list[tuple[str, str]]

    def crosses_link_in(self, directories: Iterable[str]) -> bool:
        return any(is_within(link, each) for link, _ in self.links for each in directories)


class _Resolver:
    """`realpath` that tells which links it crossed, and looks at each name once."""

    def __init__(self) -> None:
        self._modes: dict[str, int | None] = {}

    def resolve(self, path: str) -> _Found:
        if not path.startswith("/") or "\0" in path:
            raise IsolationError(f"a sandbox takes absolute paths, not {path!r}")
        real, pending = "", path.split("/")[::-1]
        crossed: list[tuple[str, str]] = []
        while pending:
            name = pending.pop()
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{real}/{name}"
                if not stat.S_ISLNK(self._mode(step) or 0):
                    real = step
                    continue
                if len(crossed) == MAX_LINKS:
                    return _Found(path, None, [])
                target = os.readlink(step)
                crossed.append((step, target))
                pending += target.split("/")[::-1]
                if target.startswith("/"):
                    real = ""
        return _Found(real or "/", self._mode(real or "/"), crossed)

    def _mode(self, path: str) -> int | None:
        if path not in self._modes:
            try:
                self._modes[path] = os.lstat(path).st_mode
            except OSError:
                self._modes[path] = None
        return self._modes[path]
