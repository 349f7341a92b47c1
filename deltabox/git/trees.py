"""git's trees in a scratch repository: listing, comparing, merging and editing them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from deltabox.errors import UnavailableError
from deltabox.git.branches import WorkTree
from deltabox.git.commits import Committer, read_commits
from deltabox.git.host import HostGit
from deltabox.git.objects import Blob
from deltabox.git.scratch_repository import lines
from deltabox.policy.host import config_home
from deltabox_fs.git import Unsupported
from deltabox_fs.git.directories import WHOLE, read_file
from deltabox_fs.git.refs import is_id

OLDEST_GIT = (2, 39)  # the first with `merge-tree --stdin`
_MOST_NAMED = 200  # paths on one command line; with more, the whole tree is listed
_SET_ASIDE = re.compile(rb"~[0-9a-f]{40,64}(_\d+)?\Z")  # ends the name of what was in the way
_DRIVER = re.compile(rb"merge\..+\.driver")

Blobs = dict[bytes, Blob | None]  # None: no such file
Differences = dict[bytes, tuple[Blob | None, Blob | None]]  # the old and the new
Sides = tuple[Blob | None, Blob | None, Blob | None]  # the base's, the first and the second


class Merge(NamedTuple):
    """A merged tree. At each path in `conflicts` it has nothing fit to keep."""

    tree: bytes
    conflicts: dict[bytes, Sides]

    @property
    def contested(self) -> set[bytes]:
        """The paths in conflict, by the names that they had before the merge."""
        return {_SET_ASIDE.sub(b"", path) for path in self.conflicts}


class Trees:
    """Works on the trees of one work tree's repository, with the session's objects in reach."""

    def __init__(self, tree: WorkTree, new_path: Callable[[], bytes]) -> None:
        path_map = tree.repo.layout.path_map
        self.git, self.new_path = tree.objects.git, new_path
        self.host = HostGit(path_map.project, path_map.absolute(tree.private))
        self.committer = Committer(self.git, self.host, tree.repo.object_format)
        self._tree, self._top = tree, path_map.absolute(tree.top)
        self._common = path_map.absolute(tree.repo.common)

    def tree_of(self, commit: bytes | None) -> bytes:
        return (
            read_commits(self.git, [commit])[0].tree if commit else self.git.run("mktree").strip()
        )

    def note_replaced(self, commits: Iterable[bytes]) -> None:
        self._tree.objects.replaced.update(commits)

    def known_tips(self) -> set[bytes]:
        """Where the project's refs are, and the session's remote-tracking ones."""
        changed = self._tree.repo.refs.items()
        fetched = {new for name, (_, new) in changed if new and name.startswith(b"refs/remotes/")}
        return self._tree.project_refs.tips() | set(filter(is_id, fetched))

    def is_ancestor(self, older: bytes, newer: bytes) -> bool:
        return not self.git.run("rev-list", "-1", older, b"^" + newer)

    def listing(self, tree: bytes | None, paths: Collection[bytes]) -> Blobs:
        """What a tree, or a commit, has at each of these paths."""
        if not paths or tree is None:
            return dict.fromkeys(paths)
        named = paths if len(paths) <= _MOST_NAMED else ()
        rows = self.git.run("--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", *named)
        return blobs_in(rows, paths, id_field=2)

    def differences(self, *pairs: tuple[bytes | None, bytes]) -> list[Differences]:
        """For each pair of commits, the old and the new blob of each path that differs."""
        has_none = any(old is None for old, _ in pairs)
        nothing = self.committer.scaffold(self.tree_of(None), ()) if has_none else b""
        asked = lines(b"%s %s" % (new, old or nothing) for old, new in pairs)
        answer = self.git.run("diff-tree", "--stdin", "-r", "-z", "--always", text=asked)
        fields = iter(answer.split(b"\0")[:-1])
        found: list[Differences] = []
        for field in fields:
            if field.startswith(b":"):
                words = field[1:].split()
                old, new = (Blob(int(words[n], 8), words[n + 2]) for n in (0, 1))
                found[-1][next(fields)] = old if old.mode else None, new if new.mode else None
            else:
                found.append({})
        return found

    def merge(self, first: bytes, seconds: Sequence[bytes]) -> list[Merge]:
        """Merge each of the commits `seconds` with the commit `first`, in one run of git.

        The project's attributes apply. No driver runs here: its files are left in conflict.
        """
        known = self.committer.settings
        usual = os.fsencode(config_home(os.environ)) + b"/git/attributes"
        settings = [
            b"merge.directoryRenames=false",  # as in the merge of the session's files
            b"core.attributesFile=" + os.path.expanduser(known.get(b"core.attributesfile", usual)),
            *(key + b"=false" for key in known if _DRIVER.fullmatch(key)),
        ]
        os.makedirs(self.git.directory + b"/info", exist_ok=True)
        self.git.write(b"info/attributes", read_file(self._common + b"/info/attributes", WHOLE))
        try:
            answer = self.git.run(
                *(b"--git-dir=" + self.git.directory, "-C", self._top, "--work-tree=."),
                *(word for setting in settings for word in (b"-c", setting)),
                *("merge-tree", "--stdin", "--no-messages", "--allow-unrelated-histories"),
                text=lines(b"%s %s" % (first, second) for second in seconds),
            )
        except Unsupported:
            self._require_recent_git()
            raise
        fields = iter(answer.split(b"\0"))
        return [_merge(fields) for _ in seconds]

    def merge_file(self, sides: Sides, *, prefer_first: bool) -> Blob | None:
        """Both sides' changes to a file, or None if they do not merge.

        With `prefer_first`, the first wins wherever they do not, even if it has no file.
        """
        base, first, second = sides
        if second in (base, first) or first == base:
            return second if first == base else first
        if base and first and second and base.is_file and first.is_file and second.is_file:
            files = [self.new_path() for _ in sides]
            for blob, file in zip((first, base, second), files, strict=True):
                self.git.run("cat-file", "blob", blob.id, into=file)
            try:
                self.git.run("merge-file", "-q", *["--ours"] * prefer_first, *files)
            except Unsupported:  # the edits overlap, or it is binary
                pass
            else:
                name = self.git.run("hash-object", "-w", "--stdin", source=files[0]).strip()
                return Blob(second.mode if first.mode == base.mode else first.mode, name)
        return first if prefer_first else None

    def edited(self, tree: bytes, blobs: Mapping[bytes, Blob | None]) -> bytes:
        """The tree with these files in place of what it has there."""
        if not blobs:
            return tree
        removal = Blob(0, b"0" * len(tree))
        ordered = sorted(blobs.items(), key=lambda pair: pair[1] is not None)
        rows = (b"%o %s\t%s\0" % (*(blob or removal), path) for path, blob in ordered)
        self.git.run("read-tree", tree)
        self.git.run("update-index", "-z", "--index-info", text=b"".join(rows))
        return self.git.run("write-tree", "--missing-ok").strip()

    def _require_recent_git(self) -> None:
        version = self.git.run("version").split()[2].decode()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            raise UnavailableError(
                "replaying git commits needs git {}.{}, and this is {}".format(
                    *OLDEST_GIT, version
                ),
                "Nothing was published. Put a newer git on PATH, or leave out --rebase.",
            )


def blobs_in(rows: bytes, paths: Collection[bytes], id_field: int) -> Blobs:
    """What the output of `ls-tree -z` or `ls-files -sz` has at these paths."""
    found: Blobs = dict.fromkeys(paths)
    for row, _, path in (row.partition(b"\t") for row in rows.split(b"\0")):
        if path in found:
            words = row.split()
            found[path] = Blob(int(words[0], 8), words[id_field])
    return found


def _merge(fields: Iterator[bytes]) -> Merge:
    _, tree = next(fields), next(fields)
    stages: dict[bytes, list[Blob | None]] = {}
    while row := next(fields):
        entry, _, path = row.partition(b"\t")
        mode, name, stage = entry.split()
        stages.setdefault(path, [None] * 3)[int(stage) - 1] = Blob(int(mode, 8), name)
    return Merge(
        tree, {path: (base, first, second) for path, (base, first, second) in stages.items()}
    )
