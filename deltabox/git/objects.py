"""The objects that a session's refs and index need, and that the project lacks.

A session's object files are never copied: one could carry another's name, and so change what an
old commit holds. git packs what is needed and unpacks it again, which names each object by its
content, and then checks that nothing is missing. So a repack in the session publishes nothing.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from deltabox.git.changes import RepositoryChanges, sha256_of
from deltabox.git.scratch_repository import ScratchRepository, lines
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox.results import GitCommit
from deltabox.store.stage import Staging
from deltabox.text import printable
from deltabox_fs.blobs import MAX_TEXT_BYTES, chunks, is_blob, is_lost, size_of
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.config import Config
from deltabox_fs.git.index import GITLINK
from deltabox_fs.git.objects import blob_id
from deltabox_fs.version import Hold, Kind, Version

UNPACK_LIMIT = 100  # as in `git fetch`, fewer objects than this are stored loose


class Blob(NamedTuple):
    """The mode and object id that a git tree has at a path."""

    mode: int
    id: bytes

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_submodule(self) -> bool:
        return self.mode == GITLINK


def blob_of(version: Version | None, object_format: str) -> Blob | None:
    """What git would store for a version, with no filter. Raises Stale if it moves."""
    if version is None or not is_blob(version) or is_lost(version):
        return None
    name = blob_id(chunks(version), size_of(version), object_format)
    mode = 0o100755 if version.mode & 0o100 else 0o100644
    return Blob(0o120000 if version.target else mode, name)


class Objects:
    """Reads the session's objects in one repository, and stages those that the project needs.

    `new_directory` gives a fresh scratch path at each call.
    """

    def __init__(self, repo: RepositoryChanges, new_directory: Callable[[], bytes]) -> None:
        self._repo, self._new_directory = repo, new_directory
        self.staged: dict[bytes, Version] = {}  # by path in the project, each pack before its index
        self.lost: set[bytes] = set()  # named by a reflog, and pruned since
        self.replaced: set[bytes] = set()  # by a replay that changed nothing: not worth publishing
        self.cut_at: set[bytes] = set(repo.shallow[1] - repo.shallow[0])

    def take_over(self, earlier: "Objects") -> None:
        """Use the scratch repository in which a replay has made the session's new objects."""
        if "git" in vars(earlier):
            self.git, self.replaced = self._with_own_objects(earlier.git), earlier.replaced

    def new_commits(self, tips: set[bytes]) -> dict[bytes, tuple[GitCommit, list[bytes]]]:
        """The git commits that `tips` reach and the base does not, newest first, with parents.

        In a new clone, what came from the remote is not new.
        """
        repo = self._repo
        heads = {checkout.old for checkout in repo.checkouts.values()}
        known = repo.old_refs.tips() | {head for head in heads if head and refs.is_id(head)}
        if repo.is_new:
            fetched = (name for name in repo.refs if name.startswith(b"refs/remotes/"))
            known |= {new for name in fetched if (new := repo.refs[name][1]) and refs.is_id(new)}
        listing = self.git.run(
            *("rev-list", "--stdin", "--ignore-missing", "--topo-order", "--format=%P%x00%s"),
            text=_range(tips, known),
        ).split(b"\n")
        found = {}
        for header, line in zip(listing[::2], listing[1::2], strict=False):
            commit, (parents, _, subject) = header.split()[1], line.partition(b"\0")
            found[commit] = (
                GitCommit(commit.decode(), subject.decode(errors="replace")),
                parents.split(),
            )
        return found

    def tree(self, commit: bytes) -> dict[bytes, Blob]:
        """Every file of a commit."""
        rows = (row.split(b"\t", 1) for row in self._fields("ls-tree", "-r", "-z", commit))
        return {path: Blob(int(row[:6], 8), row.split()[2]) for row, path in rows}

    def changes(
        self, commits: Sequence[Sequence[bytes]]
    ) -> Iterator[tuple[bytes, bytes, Blob | None, Blob | None]]:
        """The commit, path, old and new blob of each change. Each commit comes with one parent."""
        if not commits:
            return
        asked = lines(map(b" ".join, commits))
        fields = iter(self._fields("diff-tree", "--stdin", "-r", "-z", "--root", text=asked))
        for field in fields:
            if not field.startswith(b":"):
                commit = field
                continue
            words = field[1:].split()
            old, new = (Blob(int(words[n], 8), words[n + 2]) for n in (0, 1))
            yield commit, next(fields), old if old.mode else None, new if new.mode else None

    def contents(self, ids: Iterable[bytes], room: int) -> dict[bytes, bytes]:
        """The bytes of as many of these blobs as fit in `room`, but of no large one."""
        if not (asked := lines(dict.fromkeys(ids))):
            return {}
        sizes = {}
        for row in self.git.run("cat-file", "--batch-check", text=asked).splitlines():
            name, _, *size = row.split()
            if size and int(size[0]) <= min(room, MAX_TEXT_BYTES):
                sizes[name] = int(size[0])
                room -= sizes[name]
        answer, at, found = self.git.run("cat-file", "--batch", text=lines(sizes)), 0, {}
        for name, length in sizes.items():
            at = answer.index(b"\n", at) + 1
            found[name] = answer[at : at + length]
            at += length + 1
        return found

    def _fields(self, *arguments: str | bytes, text: bytes = b"") -> list[bytes]:
        return self.git.run(*arguments, text=text).split(b"\0")[:-1]

    def stage(self, staging: Staging, project: TreeReader, only: bytes | None = None) -> None:
        """Stage the objects that the project lacks, or those of them that `only` a commit needs.

        Raises Unsupported if something that the session's refs need is missing or damaged.
        """
        repo = self._repo
        self._stage_large_files(staging)
        needed, commits, logged = ({only}, {only}, set()) if only else self._wanted()
        deepened = set(repo.shallow[0] - repo.shallow[1])
        if not needed and not deepened:
            return
        known = set() if deepened else Refs(project, repo.common).tips()
        types = self.git.types(needed | logged | known | deepened)
        if self._is_partial:  # the index names what lies outside a sparse checkout, unfetched
            needed -= {entry.id for entry in repo.staged_entries()} - types.keys() - commits
        for wanted in sorted(needed):
            if wanted not in types or (wanted in commits and types[wanted] != b"commit"):
                raise Unsupported(f"the object {wanted.decode()} is missing, or of the wrong type")
        self.lost = (logged - types.keys()) | (logged & self.replaced)
        logged -= self.lost
        # A switch of branches stages many blobs that the project has, and git would pack them all.
        blobs = {wanted for wanted in needed if types[wanted] == b"blob"}
        present = self._in_project(blobs | self.cut_at)
        # Cutting history off at a commit that the project has would let `git gc` delete it.
        self.cut_at -= present
        tips = ((needed | logged | deepened) & types.keys()) - (blobs & present)
        revisions = _range(tips, known & types.keys())
        checked = self._scratch(())
        shallow = set((project.read(repo.common + b"/shallow") or b"").split())
        _set_shallow(checked, shallow - deepened | self.cut_at)
        self._transfer(revisions, blobs - present, checked)
        for name in sorted(_files(checked.objects), key=lambda name: name.endswith(b".idx")):
            source = checked.objects + b"/" + name
            version = Version.of(os.stat(source), source)._replace(mode=0o444, hold=Hold.MOVABLE)
            self.staged[b"%s/objects/%s" % (repo.common, name)] = staging.add(version)
            os.unlink(source)  # it may share the staged file's inode, whose ctime must then rest

    def _wanted(self) -> tuple[set[bytes], set[bytes], set[bytes]]:
        """The objects that must exist, those of them that must be commits, and those in reflogs."""
        repo = self._repo
        moved = repo.refs | repo.replacements
        commits = {new for name, (_, new) in moved.items() if name.startswith(b"refs/heads/")}
        commits |= {repo.new_refs.resolve(checkout.new) for checkout in repo.checkouts.values()}
        needed = commits | {new for _, new in moved.values()}
        needed |= {entry.id for entry in repo.staged_entries() if entry.needs_object}
        logs = [b"%s/logs/%s" % (repo.common, name) for name in moved]
        logs += [private + b"/logs/HEAD" for private in repo.checkouts]
        if repo.stash_changed:
            logs.append(b"%s/logs/%s" % (repo.common, refs.STASH))
            needed.add(repo.new_refs.value(refs.STASH))
        logged = {i for log in logs for line in repo.new_reflog(log) for i in refs.logged_ids(line)}
        a, b, c = ({i for i in ids if i and refs.is_id(i)} for ids in (needed, commits, logged))
        return a, b, c

    def _in_project(self, ids: set[bytes]) -> set[bytes]:
        if not ids or not self._project_stores:
            return set()
        return set(self._scratch(self._project_stores).types(ids))

    def _scratch(self, stores: Sequence[bytes]) -> ScratchRepository:
        project = self._repo.layout.path_map.project
        return ScratchRepository(project, self._new_directory(), self._repo.object_format, stores)

    @cached_property
    def _is_partial(self) -> bool:
        config = Config(self._repo.ours.read(self._repo.common + b"/config"))
        return any(key.endswith((b".promisor", b".partialclone")) for key in config.values)

    def _transfer(self, revisions: bytes, blobs: set[bytes], checked: ScratchRepository) -> None:
        """Copy what `revisions` reach. A partial clone may also lack `blobs` of its old commits."""
        partial, pack = self._is_partial, checked.directory + b"/incoming"
        missing = ["--missing=allow-any"] if partial else []
        packing = ["pack-objects", "--stdout", "--delta-base-offset", "-q"]
        if partial:  # pack-objects' own walk stops at a missing tree
            listed = self.git.run("rev-list", "--objects", "--stdin", *missing, text=revisions)
            self.git.run(*packing, text=listed + lines(sorted(blobs)), into=pack)
        else:
            self.git.run(*packing, "--revs", text=revisions, into=pack)
        with open(pack, "rb") as file:
            count = int.from_bytes(file.read(12)[8:])
        if count >= UNPACK_LIMIT or (count and partial):
            # A partial clone may lack only what a pack so marked refers to.
            checked.run("index-pack", "--stdin", *["--promisor"] * partial, source=pack)
        elif count:
            checked.run("unpack-objects", "-q", source=pack)
        checked.borrow(self._project_stores)
        checked.run("rev-list", "--objects", "--quiet", "--stdin", *missing, text=revisions)

    def _stage_large_files(self, staging: Staging) -> None:
        """Stage new Git LFS files, after checking that each has the SHA-256 in its name."""
        for path, _, now, _, _ in self._repo.large_files:
            if now and now.kind is Kind.FILE:
                staged = staging.add(now._replace(mode=0o644, link=0, xattrs=()))
                if sha256_of(staged) != os.path.basename(path):
                    raise Unsupported(f"{printable(path)} does not hold what its name says")
                self.staged[path] = staged

    @cached_property
    def _project_stores(self) -> list[bytes]:
        store = self._repo.layout.path_map.absolute(self._repo.common + b"/objects")
        return [store] if os.path.isdir(store) else []

    @cached_property
    def git(self) -> ScratchRepository:
        """A git that sees the project's objects and the session's."""
        return self._with_own_objects(self._scratch(self._project_stores))

    def _with_own_objects(self, git: ScratchRepository) -> ScratchRepository:
        repo = self._repo
        store = repo.common + b"/objects/"
        for path, _, now, _, _ in repo.objects:
            if now and now.kind is Kind.FILE and now.source and path.startswith(store):
                link = git.objects + b"/" + path[len(store) :]
                if not os.path.lexists(link):
                    os.makedirs(os.path.dirname(link), exist_ok=True)
                    os.symlink(now.source, link)
        shallow = (repo.ours.read(repo.common + b"/shallow") or b"").split()
        _set_shallow(git, set(filter(refs.is_id, shallow)))
        return git


def _range(tips: set[bytes], known: set[bytes]) -> bytes:
    return lines([*sorted(tips), *(b"^" + tip for tip in sorted(known))])


def _set_shallow(git: ScratchRepository, commits: set[bytes]) -> None:
    if commits:
        git.write(b"shallow", lines(sorted(commits)))


def _files(store: bytes) -> Iterator[bytes]:
    for directory in sorted(set(os.listdir(store)) - {b"info"}):
        for name in sorted(os.listdir(store + b"/" + directory)):
            yield directory + b"/" + name
