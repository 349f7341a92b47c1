"""`undo`: take a publication back, by a new one that passes the same checks."""

import os
from collections.abc import Iterator

from deltabox.changes import mtimes
from deltabox.changes.changeset import databases_in, differ_in_rows
from deltabox.changes.git_guard import Guard
from deltabox.errors import ConflictError, DeltaboxError, NotFoundError
from deltabox.git.plan import GitPlan
from deltabox.policy.model import Policy
from deltabox.policy.rules import PathRules
from deltabox.results import CommitResult, Conflict, HeldBack, Reason
from deltabox.state.layout import ProjectPaths
from deltabox.store.log import LOST, Log, Publication, Step, as_bytes
from deltabox.store.spelling import Spelling
from deltabox.store.stage import Staging
from deltabox.store.transaction import Publishing, publishing
from deltabox.text import printable
from deltabox_fs.databases import holds_rows, members
from deltabox_fs.git import Unsupported
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import enclosing
from deltabox_fs.version import Kind, Stale, Version, is_directory, is_file, same
from deltabox_fs.view import Change

SESSION = "(undo)"
_GIT_NOTE = "git's branches and commits were left as they are; `git reflog` shows where they were."


def undo(
    project: ProjectPaths,
    seq: int | None = None,
    *,
    durable: bool = False,
    allow_git_hooks: bool = False,
) -> CommitResult:
    """Bring back what publication `seq` replaced; by default, the last one not yet undone."""
    with Staging(project) as staging, publishing(project) as held:
        entry = _chosen(held.log, seq)
        if not held.kept.has(entry):
            why = entry.message if entry.session == LOST else "what it replaced has been pruned"
            raise DeltaboxError(
                f"publication {entry.seq} cannot be undone: {why}",
                "Nothing was changed. Only version control or a backup has those versions now.",
            )
        # A repository goes with a directory that the publication made. Any other stays as it is.
        made = {
            s.path for s in entry.changes if is_directory(s.after) and not is_directory(s.before)
        }
        taken = [s for s in entry.steps if not s.internal or enclosing(s.path, made)]
        left = (s.path for s in entry.steps if s.internal and not enclosing(s.path, made))
        inside = inside_roots(held.tree.root)
        has_git = any(is_git_path(path, inside) for path in left)
        try:
            steps = _reversed(held, entry, taken)
            git = _moved_back(held, entry, made, staging)
            notes = git.notes if entry.moves or not has_git else (_GIT_NOTE,)
            if not steps and not git.steps:
                return CommitResult(notes=notes)
            restored = {step.path for step in steps}
            held.kept.require_sound(step for step in taken if step.path in restored)
            if not allow_git_hooks:
                _refuse_what_git_would_run(held, entry, steps)
            done = held.publish(
                [*steps, *git.steps],
                staging,
                session=SESSION,
                session_id=staging.id,
                message=f"Undo publication {entry.seq}",
                durable=durable,
                lock_files=git.lock_files,
                undoes=entry.seq,
                moves=git.moves,
            )
        except Stale as stale:
            path = printable(stale.args[0]) if stale.args else "a file"
            raise ConflictError(
                f"publication {entry.seq} was not undone: {path} changed meanwhile, or is lost",
                "Nothing was changed. Try again.",
            ) from None
    published = tuple(os.fsdecode(step.path) for step in done.changes)
    return CommitResult(True, done.seq, published, notes=notes, git=git.published)


def _moved_back(
    held: Publishing, entry: Publication, made: set[bytes], staging: Staging
) -> GitPlan:
    """The plan for the branches that a rebase or `--branch` moved, in repositories that stay."""
    moves = [move for move in entry.moves if not enclosing(as_bytes(move.repository), made)]
    if not moves:
        return GitPlan()
    from deltabox.git.ref_moves import taken_back

    try:
        plan = taken_back(moves, held.tree, staging)
    except Unsupported as problem:
        plan = GitPlan(notes=(f"git's branches stay where they are: {problem}",))
    if not (plan.moves or entry.changes):
        raise ConflictError(
            f"publication {entry.seq} was not undone: {plan.notes[0]}",
            "Nothing was changed. Undo the later publications first, or move the branch with git.",
            CommitResult(notes=plan.notes),
        )
    return plan


def _refuse_what_git_would_run(held: Publishing, entry: Publication, steps: list[Step]) -> None:
    """Refuse to bring back a file that git would run, if a session wrote it."""
    guarded = Guard(held.tree.root, {step.path: step.after for step in steps}).held()
    restored = {s.path: s.before for s in entry.steps if s.before and s.path in guarded}
    found = {
        step.path: earlier.session
        for earlier in (held.log.entries(0) if restored else ())
        if earlier.seq < entry.seq and earlier.undoes is None
        for step in earlier.changes
        if step.path in restored and same(step.after, restored[step.path])
    }
    if found:
        kept_out = tuple(HeldBack(os.fsdecode(path), *guarded[path]) for path in sorted(found))
        lines = (
            f"  {printable(path)}: session {found[path]} wrote it, and {guarded[path].detail}"
            for path in sorted(found)
        )
        raise ConflictError(
            "\n".join([f"publication {entry.seq} was not undone:", *lines]),
            "Nothing was changed. Undo with --allow-git-hooks if you trust it.",
            CommitResult(held_back=kept_out),
        )


def _chosen(log: Log, seq: int | None) -> Publication:
    if seq is not None:
        if entry := log.entry(seq):
            return entry
        raise NotFoundError(f"there is no publication {seq}", "`deltabox log` lists them.")
    undone = set()
    for number in range(log.head, 0, -1):
        entry = log.entry(number)
        if entry is None or number in undone:
            continue
        if entry.undoes is None:
            return entry
        undone.add(entry.undoes)
        target = log.entry(entry.undoes)
        if target and target.undoes is not None:
            return entry  # undoing an undo published the change anew
    raise NotFoundError("there is no publication to undo", "`deltabox log` lists them.")


def _reversed(held: Publishing, entry: Publication, taken: list[Step]) -> list[Step]:
    steps: dict[bytes, Step] = {}
    refused: dict[bytes, tuple[Reason, str]] = {}
    spelling = Spelling(held.tree)
    vacated = spelling.vacated({step.path: step.before for step in taken})
    for path, before, after, _ in taken:
        now = None if after is None and path in vacated else held.tree.look(path, digest=True)
        if same(now, before):
            continue
        # `git status` rewrites an index. Anything new that it could hold would need an object.
        is_refreshed = before is None and is_git_path(path) and path.endswith(b"/index")
        if not same(now, after) and not (is_refreshed and is_file(now)):
            refused[path] = _reason(now, after)
        # The digest is taken again from the kept file.
        steps[path] = Step(path, now, before and before._replace(digest=None))
    for path in _changed_members(held, entry, steps):
        refused[path] = Reason.BOTH_MODIFIED, "it is part of a database, and has changed since"
    rules = PathRules(Policy(), held.project)
    litter: list[Step] = []
    dealt_with = set(map(spelling.key, steps))
    for path, now, wanted, _ in steps.values():
        if is_directory(now) and not is_directory(wanted):
            for other, found in held.tree.below(path, lambda p: spelling.key(p) in dealt_with):
                is_disposable = rules.disposable(other, is_directory(found))
                if found.kind is not Kind.SOCKET and not is_disposable:
                    refused.setdefault(path, (Reason.DIRECTORY_IN_USE, "more has been put in it"))
                    break
                litter.append(Step(other, found, None, internal=True))
        elif wanted and not _has_place(held, steps, path):
            refused.setdefault(path, (Reason.DIRECTORY_GONE, "its directory has been replaced"))
    if refused:
        raise _refusal(held.log, entry, refused)
    return mtimes.for_undo(held.tree, rules, [*steps.values(), *litter])


def _changed_members(
    held: Publishing, entry: Publication, steps: dict[bytes, Step]
) -> Iterator[bytes]:
    """The files that have moved on in each database that the steps would take back in part."""
    changes = [Change(path, now, wanted, 0) for path, now, wanted, _ in steps.values()]
    databases = databases_in(changes, held.tree.look)
    others = {path for database in databases for path in members(database)} - steps.keys()
    then: dict[bytes, Version | None] = {}
    for later in held.log.entries(entry.seq) if others else ():
        then = {step.path: step.before for step in later.steps if step.path in others} | then
    for path in others:
        now = held.tree.look(path, digest=path in then)
        old = then.get(path, now)
        is_newer = old is not None and old.mtime_ns > entry.time * 1e9
        if differ_in_rows(path, old, now) or (is_newer and holds_rows(path, old)):
            yield path


def _has_place(held: Publishing, steps: dict[bytes, Step], path: bytes) -> bool:
    while path := os.path.dirname(path):
        if found := steps[path].after if path in steps else held.tree.look(path):
            return is_directory(found)
    return True


def _reason(now: Version | None, published: Version | None) -> tuple[Reason, str]:
    if now is None:
        return Reason.DELETED_IN_PROJECT, "it has been deleted since"
    if published is None:
        return Reason.BOTH_ADDED, "it has been made again since"
    return Reason.BOTH_MODIFIED, "it has been changed since"


def _refusal(log: Log, entry: Publication, why: dict[bytes, tuple[Reason, str]]) -> ConflictError:
    authors: dict[bytes, dict[str, None]] = {path: {} for path in why}
    for later in log.entries(entry.seq):
        for step in later.steps:
            for path in (step.path, os.path.dirname(step.path)):
                authors.get(path, {})[later.session] = None
    conflicts = tuple(
        Conflict(os.fsdecode(path), *why[path], tuple(authors[path]), not authors[path])
        for path in sorted(why)
    )
    lines = [f"publication {entry.seq} was not undone:"]
    for conflict in conflicts:
        by = f"by {', '.join(conflict.sessions)}" if conflict.sessions else "outside deltabox"
        lines.append(f"  {printable(conflict.path)}: {conflict.detail}, {by}")
    hint = "Nothing was changed. Undo the later publications first, or put those paths back."
    return ConflictError("\n".join(lines), hint, CommitResult(conflicts=conflicts))
