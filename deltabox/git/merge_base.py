"""A merge base from git, for a file whose own base an outside edit took away."""

import os
import subprocess
from contextlib import closing, suppress
from typing import NamedTuple

from deltabox.git.attributes import Attributes, check_out_in_session
from deltabox.git.scratch_repository import ScratchRepository
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox.policy.host import read_regular
from deltabox.policy.model import RunConfined
from deltabox.state.layout import ProjectPaths
from deltabox.store.tree import Tree
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported
from deltabox_fs.git.checkout import check_out
from deltabox_fs.git.config import Config
from deltabox_fs.git.directories import WHOLE, GitDirs, git_dirs
from deltabox_fs.git.index import Entry
from deltabox_fs.git.refs import is_id, logged_ids, logged_time
from deltabox_fs.paths import ancestors
from deltabox_fs.version import Kind, Stale, Version

_CLOCK_TICK_NS = 10_000_000  # a file's times can lag the wall clock by this much
_FILE_MODES = (0o100644, 0o100755)


def base_from_git(
    project: ProjectPaths,
    path: bytes,
    since_ns: int,
    directory: bytes | str,
    run_confined: RunConfined | None = None,
) -> Version | None:
    """The file as git had it before `since_ns`, written in `directory`; None if that is unknown.

    A later blob could be the outside edit itself, and merging from it would drop that edit.
    """
    with suppress(Unsupported, Stale), closing(Tree(project.root)) as tree:
        for top in (*ancestors(path), b""):
            if dirs := git_dirs(os.path.join(tree.root, top)):
                where = os.path.join(os.fsencode(directory), os.urandom(6).hex().encode())
                name, before = path[len(top) :].lstrip(b"/"), since_ns - _CLOCK_TICK_NS
                blob = _blob(tree, dirs, name, before, where)
                return blob and _as_file(tree.root, path, dirs, blob, run_confined)
    return None


class _Blob(NamedTuple):
    git: ScratchRepository
    commit: bytes | None  # None if it is the index's
    mode: int
    id: bytes
    size: int  # of the file, or 0 if that is unknown


def _blob(tree: Tree, dirs: GitDirs, name: bytes, before: int, where: bytes) -> _Blob | None:
    side = TreeReader.of_project(tree)
    object_format = Config(side.read(dirs.common + b"/config")).object_format
    index = side.index(dirs.private, object_format)
    entries = [Entry.of(raw, object_format) for raw in index.entries.get(name, ())]
    git = ScratchRepository(tree.root, where, object_format, [dirs.common + b"/objects"])
    entry = entries[0] if len(entries) == 1 and entries[0].needs_object else None
    if entry and (index.mtime_ns < before or 0 < entry.stamp.ctime_ns < before):
        return _Blob(git, None, entry.mode, entry.id, entry.stamp.size)
    if commit := _head_before(side, dirs, before):
        fields = git.run("--literal-pathspecs", "ls-tree", commit, "--", name).split(maxsplit=3)
        return _Blob(git, commit, int(fields[0], 8), fields[2], 0) if fields else None
    return None


def _as_file(
    project: bytes, path: bytes, dirs: GitDirs, blob: _Blob, run_confined: RunConfined | None
) -> Version | None:
    """The blob in the form that the file had. None if a clean filter has dropped something."""
    if blob.mode not in _FILE_MODES:
        return None
    stored = blob.git.run("cat-file", "blob", blob.id)
    attributes = Attributes(project).of(path)
    written = None
    if attributes.is_converted:
        written = _checked_out(project, dirs, blob, attributes.name)
    if attributes.is_filtered and written in (None, stored) and run_confined:
        output = blob.git.directory + b"/smudged"  # its filter may be a script of the project
        if check_out_in_session(run_confined, attributes, blob.id, output):
            written = read_regular(output, WHOLE)
    # A file that a person wrote and git has only read need not be in the form of a checkout.
    for content in written, stored, stored.replace(b"\n", b"\r\n"):
        if content is not None and blob.size in (0, len(content)):
            blob.git.write(b"file", content)
            st = os.stat(source := blob.git.directory + b"/file")
            mode = blob.mode & 0o777
            return digested(Version(Kind.FILE, mode, st.st_size, st.st_mtime_ns, source=source))
    return None


def _checked_out(project: bytes, dirs: GitDirs, blob: _Blob, name: bytes) -> bytes | None:
    """The file as the person's git writes it, with none of the project's scripts in reach."""
    index, into = dirs.private + b"/index", blob.git.directory + b"/checkout"
    os.mkdir(into)
    with suppress(Unsupported, subprocess.TimeoutExpired):
        if blob.commit:
            blob.git.run("read-tree", blob.commit)
            index = blob.git.directory + b"/index"
        check_out(project, dirs.private, index, [name], into)
    return read_regular(into + b"/" + name, WHOLE)


def _head_before(side: TreeReader, dirs: GitDirs, before: int) -> bytes | None:
    second = before // 10**9
    for line in reversed(Refs(side, dirs.common).log(dirs.private + b"/logs/HEAD")):
        commit = logged_ids(line)[1]
        # A reflog counts whole seconds. Within one, the commit's own file tells more.
        loose = side.look(b"%s/objects/%s/%s" % (dirs.common, commit[:2], commit[2:]))
        time = logged_time(line)
        if time < second or (time == second and loose and loose.mtime_ns < before):
            return commit if is_id(commit) else None
    return None
