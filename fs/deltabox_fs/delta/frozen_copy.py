"""Taking the frozen copy of a git directory."""

import errno
import os
from typing import TYPE_CHECKING

from deltabox_fs import frozen
from deltabox_fs.content import copy_fd
from deltabox_fs.delta.host import ABSENT
from deltabox_fs.delta.store import Store
from deltabox_fs.version import Kind, Version

if TYPE_CHECKING:
    from deltabox_fs.delta.snapshot import Snapshot

_ATTEMPTS = 5


def copy_git_directory(snapshot: "Snapshot", git: bytes, store: Store) -> int:
    """Copy all but the object stores, which become empty directories. Returns the copy's id.

    A git that runs on the host takes no lock of ours, so copy again until nothing has moved.
    """
    listing = _list(snapshot, git)
    for _ in range(_ATTEMPTS):
        copy = store.new_id()
        store.data.claim(copy)
        _copy(snapshot, git, listing, store.data.path(copy))
        for inner in listing:
            if inner.endswith(b"objects") and frozen.is_live(inner):
                common = (b"/" + inner).rpartition(b"/")[0]
                _add_refs_packed_since(snapshot, git + common, store.data.path(copy) + common)
        copied, listing = listing, _list(snapshot, git)
        if _identities(copied) == _identities(listing):
            break
    return copy


def _list(snapshot: "Snapshot", git: bytes) -> dict[bytes, Version]:
    listing, pending = {}, [git]
    while pending:
        directory = pending.pop()
        try:
            names = snapshot.names(directory)
        except PermissionError:
            continue
        for name in names.union(snapshot.published.below.get(directory, ())):
            path = directory + b"/" + name
            inner = path[len(git) + 1 :]
            # The host's git will remove its lock; a frozen one would block the session's for good.
            if not name.endswith(b".lock") and (version := _version(snapshot, path)):
                listing[inner] = version
                if version.kind is Kind.DIRECTORY and not frozen.is_live(inner):
                    pending.append(path)
    return listing


def _version(snapshot: "Snapshot", path: bytes) -> Version | None:
    """Packing refs removes their directories, also one that held a ref which the snapshot keeps."""
    version, published = snapshot.version(path), snapshot.published
    held_a_ref = b"/refs/" in path and path in published.below and path not in published.replaced
    return version or (Version(Kind.DIRECTORY, 0o755) if held_a_ref else None)


def _add_refs_packed_since(snapshot: "Snapshot", common: bytes, copy: bytes) -> None:
    """A kept packed-refs lacks the refs that were loose then, and have been packed since."""
    replaced, path = snapshot.published.replaced, common + b"/packed-refs"
    if path not in replaced:
        return
    refs = _packed_refs(snapshot, copy, b"packed-refs")
    live = _packed_refs(snapshot, *snapshot.live_place(path))
    newer = {name: value for name, value in live.items() if common + b"/" + name not in replaced}
    if newer.items() - refs.items():
        with open(copy + b"/packed-refs.new", "xb") as file:
            file.writelines(b"%s %s\n" % (value, name) for name, value in (refs | newer).items())
        os.rename(file.name, copy + b"/packed-refs")


def _packed_refs(snapshot: "Snapshot", root: bytes, inner: bytes) -> dict[bytes, bytes]:
    """Without the header and the peeled tags, git does the sorting and the peeling itself."""
    try:
        fd = snapshot.host.open(root, inner)
    except OSError as error:
        if error.errno in (*ABSENT, errno.EACCES):
            return {}
        raise
    with open(fd, "rb") as file:
        rows = (line.split() for line in file if not line.startswith(b"#"))
        return {row[1]: row[0] for row in rows if len(row) == 2}


def _identities(listing: dict[bytes, Version]) -> dict[bytes, object]:
    return {inner: v.kind is Kind.DIRECTORY or v.stamp for inner, v in listing.items()}


def _copy(snapshot: "Snapshot", git: bytes, listing: dict[bytes, Version], top: bytes) -> None:
    os.mkdir(top, 0o700)
    for inner, version in listing.items():
        target = top + b"/" + inner
        if version.kind is Kind.DIRECTORY:
            os.mkdir(target)
            os.chmod(target, version.mode | 0o700)
        elif version.target is not None:
            os.symlink(version.target, target)
        elif version.kind is Kind.FILE:
            _copy_file(snapshot, git + b"/" + inner, target)


def _copy_file(snapshot: "Snapshot", path: bytes, target: bytes) -> None:
    try:
        source, version = snapshot.open(path)
    except OSError as error:
        if error.errno in (errno.ESTALE, errno.EACCES):
            return
        raise
    with open(source, "rb", buffering=0), open(target, "xb", buffering=0) as file:
        copy_fd(source, file.fileno())
        os.fchmod(file.fileno(), version.mode & 0o777 | 0o400)
        # git compares the index's mtime with its entries' to know which it may trust.
        os.utime(file.fileno(), ns=(version.mtime_ns, version.mtime_ns))
