"""A confinement's paths as they lie on this host: links resolved, one grant a path, parents first.

This is the only step that looks at the disk. The renderers work from its result.
"""

import os
import stat
from collections.abc import Iterable, Mapping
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


def parent_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def enclosing(path: str, grants: Mapping[str, Grant]) -> Grant | None:
    """The deepest grant strictly above `path`."""
    while path != "/":
        path = parent_of(path)
        if path in grants:
            return grants[path]
    return None


def in_place(layout: Layout) -> Layout:
    """The same layout for a host that cannot bind: sources are used, and targets denied."""
    grants = {grant.path: grant for grant in layout.grants}
    for grant in layout.grants:
        if bind := grant.bind:
            grants[grant.path] = Grant(grant.path, "deny", grant.is_dir)
            access: Access = "write" if bind.writable else "read"
            grants[bind.source] = Grant(bind.source, access, grant.is_dir, bind)
    return Layout(_parents_first(grants.values()), layout.links)


def lay_out(
    confinement: Confinement,
    system: Iterable[str],
    secrets: Iterable[str],
    *,
    deny_missing: bool = False,
) -> Layout:
    """`deny_missing` is for a renderer that goes by name, and so can deny what is not there yet."""
    resolver = _Resolver()
    grants: dict[str, Grant] = {}
    listed: tuple[tuple[Access, Iterable[str]], ...] = (
        ("read", system),
        ("secret", secrets),
        ("read", confinement.read),
        ("socket", confinement.sockets),
        ("write", confinement.write),
        ("deny", confinement.deny),
    )
    for access, paths in listed:
        for path in paths:
            denies = access in ("deny", "secret")
            real, mode = resolver.resolve(path, keep_links=not denies)
            if mode is not None or (denies and deny_missing):
                grants[real] = Grant(real, access, stat.S_ISDIR(mode or 0))
    for bind in confinement.binds:
        grant = _bind_grant(bind, confinement, resolver)
        grants[grant.path] = grant

    views = [
        grant.path
        for grant in grants.values()
        if grant.bind and grant.bind.view and grant.bind.source != grant.path
    ]

    def shows(path: str) -> bool:
        return not any(is_within(path, view) for view in views)

    return Layout(
        _parents_first(grant for grant in grants.values() if grant.bind or shows(grant.path)),
        tuple(link for link in resolver.links.items() if shows(link[0])),
    )


def _bind_grant(bind: Bind, confinement: Confinement, resolver: "_Resolver") -> Grant:
    target, _ = resolver.resolve(bind.target, keep_links=True)
    fuse = confinement.fuse
    if fuse and is_within(bind.source, fuse.mountpoint):
        # Looking into the mount would wait for a server that may not have started.
        parent, name = os.path.split(fuse.mountpoint)
        source = os.path.join(resolver.resolve(parent)[0], name)
        source += bind.source[len(fuse.mountpoint) :]
        return Grant(target, "bind", True, Bind(source, target, bind.writable, view=True))
    source, mode = resolver.resolve(bind.source)
    if mode is None:
        raise IsolationError(
            f"the sandbox needs {bind.source!r}, which is missing",
            "If the state directory was cleaned by hand, stop the session and start another.",
        )
    return Grant(target, "bind", stat.S_ISDIR(mode), bind._replace(source=source, target=target))


def _parents_first(grants: Iterable[Grant]) -> tuple[Grant, ...]:
    return tuple(sorted(grants, key=lambda grant: grant.path))


class _Resolver:
    """`realpath` that remembers the links it crossed, and looks at each name once."""

    def __init__(self) -> None:
        self.links: dict[str, str] = {}
        self._modes: dict[str, int | None] = {}

    def resolve(self, path: str, keep_links: bool = False) -> tuple[str, int | None]:
        """The real path and its mode, which is None if it is missing or out of our own reach."""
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
                    return path, None
                target = os.readlink(step)
                crossed.append((step, target))
                pending += target.split("/")[::-1]
                if target.startswith("/"):
                    real = ""
        real = real or "/"
        mode = self._mode(real)
        if keep_links and mode is not None:
            self.links.update(crossed)
        return real, mode

    def _mode(self, path: str) -> int | None:
        if path not in self._modes:
            try:
                self._modes[path] = os.lstat(path).st_mode
            except OSError:
                self._modes[path] = None
        return self._modes[path]
