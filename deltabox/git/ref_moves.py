"""Moving one of the project's branches by compare-and-swap, and taking such moves back."""

import time
from collections.abc import Iterator, Sequence

from deltabox.git.merge_result import MergeResult
from deltabox.git.plan import GitPlan
from deltabox.git.ref_writer import ref_writer
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox.store.log import RefMove, as_bytes
from deltabox.store.stage import Staging
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.git import refs
from deltabox_fs.git.config import Config
from deltabox_fs.git.index import meaning
from deltabox_fs.git.refs import Value


def log_line(old: Value, new: Value, message: bytes) -> bytes:
    """A reflog's entry for a move that deltabox makes."""
    nothing = b"0" * len(old or new or b"")
    return b"%s %s deltabox <> %d +0000\t%s\n" % (
        *(old or nothing, new or nothing, time.time(), message),
    )


def work_trees_of(side: TreeReader, common: bytes) -> Iterator[bytes]:
    """The private directory of each of a repository's work trees."""
    if not Config(side.read(common + b"/config")).is_true(b"core.bare"):
        yield common
    yield from (b"%s/worktrees/%s" % (common, name) for name in side.names(common + b"/worktrees"))


def branches_in_use(side: TreeReader, named: Refs, private: bytes) -> set[bytes]:
    """The branch that a work tree has checked out, or is rebasing."""
    rebasing = (b"%s/rebase-%s/head-name" % (private, kind) for kind in (b"merge", b"apply"))
    names = {(side.read(path) or b"").strip() for path in rebasing}
    return names | {refs.target(named.head(private)) or b""}


def users_of(side: TreeReader, common: bytes, branch: bytes) -> list[bytes]:
    """The private directories of the work trees that a branch cannot move under."""
    named = Refs(side, common)
    privates = work_trees_of(side, common)
    return [private for private in privates if branch in branches_in_use(side, named, private)]


def write_move(out: MergeResult, move: RefMove, message: bytes) -> None:
    """Make a move, whose ref is at `move.before`. The transaction fails if any HEAD moves too."""
    common, name = as_bytes(move.repository), as_bytes(move.name)
    before, after = (value.encode() if value else None for value in (move.before, move.after))
    writer, log = ref_writer(out, common), [log_line(before, after, message)]
    for private in work_trees_of(out.theirs, common):
        writer.lock_head(private)
    if name != b"HEAD":
        writer.set(name, after)
        if after:
            writer.extend_log(b"%s/logs/%s" % (common, name), log)
    if move.work_tree is None:
        return
    private = as_bytes(move.work_tree)
    writer.set_head(private, (after if name == b"HEAD" else None) or refs.SYMBOLIC + name)
    if after:
        writer.extend_log(private + b"/logs/HEAD", log)
    index = out.theirs.index(private, Config(out.theirs.read(common + b"/config")).object_format)
    staged = {}
    for path, *sides in move.staged:
        old, new = (tuple(map(bytes.fromhex, side.split())) for side in sides)
        if meaning(index.entries.get(as_bytes(path), ())) == meaning(old):
            staged[as_bytes(path)] = new
    if staged:
        out.write(private + b"/index", index.with_staged(staged), lock=True)
        writer.rewrite_head(private)


def plan_of(outs: Sequence[MergeResult], moves: Sequence[RefMove], staging: Staging) -> GitPlan:
    for out in outs:
        out.check()
    return GitPlan(
        steps=tuple(step for out in outs for step in out.steps(staging)),
        lock_files=tuple(path for out in outs for path in out.lock_files()),
        published=tuple(move.change for move in moves),
        moves=tuple(moves),
    )


def taken_back(moves: Sequence[RefMove], tree: Tree, staging: Staging) -> GitPlan:
    """The plan that reverses these moves. Its notes name each ref that has to stay."""
    side, notes, done = TreeReader.of_project(tree), [], []
    outs: dict[bytes, MergeResult] = {}
    for move in moves:
        common, name = as_bytes(move.repository), as_bytes(move.name)
        private = None if move.work_tree is None else as_bytes(move.work_tree)
        if private and name == b"HEAD":
            value, users = Refs(side, common).head(private), [private]
        else:
            value, users = Refs(side, common).value(name), users_of(side, common, name)
        if (value and value.decode()) != move.after or not side.look(common):
            notes.append(f"{printable(name)} stays where it is, as it has moved since")
        elif set(users) - {private}:
            notes.append(f"{printable(name)} stays where it is, as it is checked out")
        else:
            back = move._replace(
                before=move.after,
                after=move.before,
                work_tree=move.work_tree if users else None,
                staged=tuple((path, new, old) for path, old, new in move.staged if users),
            )
            write_move(outs.setdefault(common, MergeResult(common, side)), back, b"undo")
            done.append(back)
    return plan_of(list(outs.values()), done, staging)._replace(notes=tuple(notes))
