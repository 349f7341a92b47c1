"""A repository's pending changes as a diff shows them: its refs, and files that only git holds."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from deltabox.git.changes import REPLACEMENT, HoldReason, RepositoryChanges
from deltabox.git.objects import Blob, Objects, blob_of
from deltabox.results import GitChange, GitCommit
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.index import Entry, Stages, meaning
from deltabox_fs.version import Stale, Version
from deltabox_fs.view import Change


def describe(repo: RepositoryChanges, objects: Objects | None = None) -> list[GitChange]:
    """A repository's changes, as `diff` and `status` list them.

    With `objects`, each branch that moved lists its new commits.
    """
    changes = list(_changes(repo))
    if repo.is_new:
        # Its whole history and index are new, and listing them would bury what matters.
        created = GitChange(os.fsdecode(repo.common), "repository", ".git", None, "created")
        return [created, *(c for c in changes if c.held_back or _is_branch(c))]
    tips = {c.after.encode() for c in changes if c.after and _is_branch(c)}
    tips = set(filter(refs.is_id, tips))
    if objects is None or not tips:
        return changes
    try:
        graph = objects.new_commits(tips)
    except Unsupported:
        return changes  # a commit will say what is wrong with the objects
    return [c._replace(commits=_reached(c.after, graph)) if _is_branch(c) else c for c in changes]


def fingerprint(repo: RepositoryChanges) -> bytes:
    """Bytes that differ whenever a commit would publish, or hold back, something else."""
    staged = [
        (private, path, meaning(new))
        for private, checkout in repo.checkouts.items()
        for path, (_, new) in checkout.staged.items()
    ]
    stash = repo.new_refs.log(repo.common + b"/logs/" + refs.STASH) if repo.stash_changed else []
    large = [change.path for change in repo.large_files]
    facts = [*_changes(repo), *staged, *stash, *large, *repo.links.items()]
    return repr(facts).encode(errors="backslashreplace") if facts else b""


def _changes(repo: RepositoryChanges) -> Iterator[GitChange]:
    def change(
        where: bytes,
        kind: str,
        name: bytes,
        values: tuple[bytes | None, ...],
        hold: HoldReason | None,
    ) -> GitChange:
        before, after = (None if v is None else v.decode(errors="replace") for v in values)
        detail = hold.detail if hold else None
        return GitChange(
            os.fsdecode(where), kind, name.decode(errors="replace"), before, after, (), detail
        )

    common = repo.common
    for private, checkout in repo.checkouts.items():
        if checkout.old != checkout.new:
            yield change(private, "ref", b"HEAD", (checkout.old, checkout.new), None)
    for name, values in repo.refs.items():
        yield change(common, "ref", name, values, None)
    for name, values in repo.replacements.items():
        yield change(common, "ref", name, values, REPLACEMENT)
    if repo.stash_changed and refs.STASH not in repo.refs:
        yield change(common, "file", b"stash list", (b"old", b"new"), None)
    if repo.large_files:
        yield change(common, "file", b"lfs/objects", (None, b"new"), None)
    if repo.shallow[0] > repo.shallow[1]:
        yield change(common, "file", b"shallow", (b"old", b"new"), None)
    for private, checkout in repo.checkouts.items():
        # After a commit or a switch the index has moved with HEAD, which goes without saying.
        moved = repo.old_refs.resolve(checkout.old) != repo.new_refs.resolve(checkout.new)
        if checkout.staged and not moved:
            yield change(private, "index", b"index", (None, b"%d" % len(checkout.staged)), None)
    if repo.unfinished:
        yield change(common, "operation", repo.unfinished.encode(), (None, b"unfinished"), None)
    for settings in repo.settings.values():
        for key, (old, new, hold) in settings.items():
            if hold is None or hold.detail:
                joined = tuple(b"\n".join(values) if values else None for values in (old, new))
                yield change(common, "config", key, joined, hold)
    for file, hold in repo.files:
        if hold is None or hold.detail:
            name = file.path[len(common) + 1 :]
            yield change(common, "file", name, (_identity(file.base), _identity(file.now)), hold)


def _identity(version: Version | None) -> bytes | None:
    if version is None:
        return None
    content = f"blake3:{version.digest}".encode() if version.digest else version.target or b""
    return b"%s %04o %s" % (version.kind.encode(), version.mode, content)


def _is_branch(change: GitChange) -> bool:
    return change.kind == "ref" and (change.name == "HEAD" or change.name.startswith("refs/heads/"))


def _reached(
    tip: str | None, graph: dict[bytes, tuple[GitCommit, list[bytes]]]
) -> tuple[GitCommit, ...]:
    """The commits of `graph` that a tip reaches. `graph` lists each before its parents."""
    wanted, found = {(tip or "").encode()}, []
    for name, (commit, parents) in graph.items():
        if name in wanted:
            found.append(commit)
            wanted.update(parents)
    return tuple(found)


MAX_BYTES = 64 << 20  # of content in one repository; later files are listed without theirs

# Gives the change that a diff shows for a path of the project, if it shows one.
Shown = Callable[[bytes], Change | None]


class StoredChange(NamedTuple):
    """One file's change in a git commit, or in the index."""

    commit: GitCommit | None
    path: bytes  # in the repository
    before: Blob | None
    after: Blob | None
    repository: str = ""
    texts: tuple[bytes, bytes] | None = None  # None if either is too large


def beyond_files(repo: RepositoryChanges, objects: Objects, shown: Shown) -> list[StoredChange]:
    """The changes that git commits, stashes and the index hold, other than those `shown`.

    Oldest first. Empty if objects are missing: a commit then says what is wrong.
    """
    try:
        found = list(_unshown(repo, objects, shown))
        blobs = [blob for each in found for blob in (each.before, each.after) if blob]
        contents = objects.contents([blob.id for blob in blobs if not blob.is_submodule], MAX_BYTES)
    except Unsupported:
        return []

    def texts(each: StoredChange) -> tuple[bytes, bytes] | None:
        before, after = (_text(blob, contents) for blob in (each.before, each.after))
        return None if before is None or after is None else (before, after)

    return [each._replace(repository=os.fsdecode(repo.common), texts=texts(each)) for each in found]


def _text(blob: Blob | None, contents: dict[bytes, bytes]) -> bytes | None:
    if blob and blob.is_submodule:
        return b"Subproject commit %s\n" % blob.id
    return contents.get(blob.id) if blob else b""


def _unshown(repo: RepositoryChanges, objects: Objects, shown: Shown) -> Iterator[StoredChange]:
    graph = objects.new_commits(tips) if (tips := _tips(repo)) else {}
    firsts = [(name, *parents[:1]) for name, (_, parents) in reversed(graph.items())]
    stored = [StoredChange(graph[change[0]][0], *change[1:]) for change in objects.changes(firsts)]
    written = {(each.path, each.after) for each in stored}
    if not repo.is_new:
        stored += [each for each in _staged(repo) if (each.path, each.after) not in written]
    privates = {repo.common, *repo.checkouts}
    tops = {repo.layout.top_of(repo.common, private) for private in privates}

    def is_blob(version: Version | None, blob: Blob | None) -> bool:
        with suppress(Stale):
            return blob_of(version, repo.object_format) == blob
        return False

    for each in stored:
        changes = (shown(os.path.join(top, each.path)) for top in tops if top is not None)
        if not any(
            is_blob(change.now, each.after)
            and ((each.path, each.before) in written or is_blob(change.base, each.before))
            for change in filter(None, changes)
        ):
            yield each


def _tips(repo: RepositoryChanges) -> set[bytes]:
    """The git commits at which the session's refs end, without those that it only fetched."""
    values = {new for name, (_, new) in repo.refs.items() if not name.startswith(b"refs/remotes/")}
    values |= {checkout.new for checkout in repo.checkouts.values()}
    if repo.stash_changed:
        pushed = repo.new_reflog(repo.common + b"/logs/" + refs.STASH)
        values |= {refs.logged_ids(line)[1] for line in pushed}
    return {value for value in values if value and refs.is_id(value)}


def _staged(repo: RepositoryChanges) -> Iterator[StoredChange]:
    def blob(stages: Stages) -> Blob | None:
        entries = [Entry.of(raw, repo.object_format) for raw in stages]
        return next((Blob(e.mode, e.id) for e in entries if not e.intent_to_add), None)

    for checkout in repo.checkouts.values():
        for path, (old, new) in checkout.staged.items():
            if not path.endswith(b"/") and blob(old) != blob(new):
                yield StoredChange(None, path, blob(old), blob(new))
