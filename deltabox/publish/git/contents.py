"""What a session's commits, stashes and index hold that its changed files do not show."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from deltabox.publish.git import refs
from deltabox.publish.git.delta import Delta
from deltabox.publish.git.index import Entry, Stages
from deltabox.publish.git.objects import Blob, Objects, blob_of
from deltabox.publish.git.report import GitCommit
from deltabox.publish.git.sides import Unsupported
from deltabox_fs.version import Stale, Version
from deltabox_fs.view import Change

MAX_BYTES = 64 << 20  # of content in one repository; later files are listed without theirs

# Gives the change that a diff shows for a path of the project, if it shows one.
Shown = Callable[[bytes], Change | None]


class Stored(NamedTuple):
    """One file's change in a commit, or in the index."""

    commit: GitCommit | None
    path: bytes  # in the repository
    before: Blob | None
    after: Blob | None
    repository: str = ""
    texts: tuple[bytes, bytes] | None = None  # None if either is too large


def beyond_files(delta: Delta, objects: Objects, shown: Shown) -> list[Stored]:
    """Oldest first. Empty if objects are missing: a commit then says what is wrong."""
    try:
        return _with_texts(delta, objects, list(_unshown(delta, objects, shown)))
    except Unsupported:
        return []


def _unshown(delta: Delta, objects: Objects, shown: Shown) -> Iterator[Stored]:
    graph = objects.new_commits(tips) if (tips := _tips(delta)) else {}
    firsts = [(name, *parents[:1]) for name, (_, parents) in reversed(graph.items())]
    stored = [Stored(graph[change[0]][0], *change[1:]) for change in objects.changes(firsts)]
    written = {(each.path, each.after) for each in stored}
    if not delta.is_new:
        stored += [each for each in _staged(delta) if (each.path, each.after) not in written]
    privates = {delta.common, *delta.checkouts}
    tops = {delta.layout.top_of(delta.common, private) for private in privates}

    def is_blob(version: Version | None, blob: Blob | None) -> bool:
        with suppress(Stale):
            return blob_of(version, delta.object_format) == blob
        return False

    for each in stored:
        changes = (shown(os.path.join(top, each.path)) for top in tops if top is not None)
        if not any(
            is_blob(change.now, each.after)
            and ((each.path, each.before) in written or is_blob(change.base, each.before))
            for change in filter(None, changes)
        ):
            yield each


def _tips(delta: Delta) -> set[bytes]:
    """What was only fetched is not the session's."""
    values = {new for name, (_, new) in delta.refs.items() if not name.startswith(b"refs/remotes/")}
    values |= {checkout.new for checkout in delta.checkouts.values()}
    if delta.stash_changed:
        pushed = delta.new_reflog(delta.common + b"/logs/" + refs.STASH)
        values |= {refs.logged_ids(line)[1] for line in pushed}
    return {value for value in values if value and refs.is_id(value)}


def _staged(delta: Delta) -> Iterator[Stored]:
    def blob(stages: Stages) -> Blob | None:
        entries = [Entry.of(raw, delta.object_format) for raw in stages]
        return next((Blob(e.mode, e.id) for e in entries if not e.intent_to_add), None)

    for checkout in delta.checkouts.values():
        for path, (old, new) in checkout.staged.items():
            if not path.endswith(b"/") and blob(old) != blob(new):
                yield Stored(None, path, blob(old), blob(new))


def _with_texts(delta: Delta, objects: Objects, found: list[Stored]) -> list[Stored]:
    blobs = [blob for each in found for blob in (each.before, each.after) if blob]
    contents = objects.contents([blob.id for blob in blobs if not blob.is_submodule], MAX_BYTES)

    def text(blob: Blob | None) -> bytes | None:
        if blob and blob.is_submodule:
            return b"Subproject commit %s\n" % blob.id
        return contents.get(blob.id) if blob else b""

    def complete(each: Stored) -> Stored:
        before, after = text(each.before), text(each.after)
        texts = None if before is None or after is None else (before, after)
        return each._replace(repository=os.fsdecode(delta.common), texts=texts)

    return list(map(complete, found))
