"""A repository's pending changes, for review."""

import os
from collections.abc import Iterator

from deltabox.publish.git import refs
from deltabox.publish.git.delta import REPLACEMENT, Delta, Hold
from deltabox.publish.git.index import meaning
from deltabox.publish.git.objects import Objects
from deltabox.publish.git.report import GitChange, GitCommit
from deltabox.publish.git.sides import Unsupported
from deltabox_fs.version import Version


def describe(delta: Delta, objects: Objects | None = None) -> list[GitChange]:
    """With `objects`, each branch that moved lists its new commits."""
    changes = list(_changes(delta))
    if delta.is_new:
        # Its whole history and index are new, and listing them would bury what matters.
        created = GitChange(os.fsdecode(delta.common), "repository", ".git", None, "created")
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


def fingerprint(delta: Delta) -> bytes:
    """Differs whenever a commit would publish, or hold back, something else."""
    staged = [
        (private, path, meaning(new))
        for private, checkout in delta.checkouts.items()
        for path, (_, new) in checkout.staged.items()
    ]
    stash = refs.reflog(delta.ours, delta.common + b"/logs/" + refs.STASH) * delta.stash_changed
    large = [change.path for change in delta.large_files]
    facts = [*_changes(delta), *staged, *stash, *large, *delta.links.items()]
    return repr(facts).encode(errors="backslashreplace") if facts else b""


def _changes(delta: Delta) -> Iterator[GitChange]:
    def change(
        where: bytes, kind: str, name: bytes, values: tuple[bytes | None, ...], hold: Hold | None
    ) -> GitChange:
        before, after = (None if v is None else v.decode(errors="replace") for v in values)
        detail = hold.detail if hold else None
        return GitChange(
            os.fsdecode(where), kind, name.decode(errors="replace"), before, after, (), detail
        )

    common = delta.common
    for private, checkout in delta.checkouts.items():
        if checkout.old != checkout.new:
            yield change(private, "ref", b"HEAD", (checkout.old, checkout.new), None)
    for name, values in delta.refs.items():
        yield change(common, "ref", name, values, None)
    for name, values in delta.replacements.items():
        yield change(common, "ref", name, values, REPLACEMENT)
    if delta.stash_changed and refs.STASH not in delta.refs:
        yield change(common, "file", b"stash list", (b"old", b"new"), None)
    if delta.large_files:
        yield change(common, "file", b"lfs/objects", (None, b"new"), None)
    if delta.shallow[0] > delta.shallow[1]:
        yield change(common, "file", b"shallow", (b"old", b"new"), None)
    for private, checkout in delta.checkouts.items():
        # After a commit or a switch the index has moved with HEAD, which goes without saying.
        moved = delta.old_refs.resolve(checkout.old) != delta.new_refs.resolve(checkout.new)
        if checkout.staged and not moved:
            yield change(private, "index", b"index", (None, b"%d" % len(checkout.staged)), None)
    if delta.unfinished:
        yield change(common, "operation", delta.unfinished.encode(), (None, b"unfinished"), None)
    for settings in delta.settings.values():
        for key, (old, new, hold) in settings.items():
            if hold is None or hold.detail:
                joined = tuple(b"\n".join(values) if values else None for values in (old, new))
                yield change(common, "config", key, joined, hold)
    for file, hold in delta.files:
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
    """`graph` lists every commit before its parents."""
    wanted, found = {(tip or "").encode()}, []
    for name, (commit, parents) in graph.items():
        if name in wanted:
            found.append(commit)
            wanted.update(parents)
    return tuple(found)
