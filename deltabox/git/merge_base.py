"""A merge base from git, for a file whose own base an outside edit took away."""

import os
import subprocess
from contextlib import closing, suppress

from deltabox.git.scratch_repository import ScratchRepository
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox.state.layout import ProjectPaths
from deltabox.store.tree import Tree
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported
from deltabox_fs.git.checkout import check_out
from deltabox_fs.git.config import Config
from deltabox_fs.git.directories import GitDirs, git_dirs
from deltabox_fs.git.index import Entry
from deltabox_fs.git.refs import is_id, logged_ids, logged_time
from deltabox_fs.paths import ancestors
from deltabox_fs.version import Kind, Stale, Version

_CLOCK_TICK_NS = 10_000_000  # a file's times can lag the wall clock by this much
_FILE_MODES = (0o100644, 0o100755)


def base_from_git(
    project: ProjectPaths, path: bytes, since_ns: int, directory: bytes | str
) -> Version | None:
    """The file as git had it before `since_ns`, written in `directory`; None if that is unknown.

    A later blob could be the outside edit itself, and merging from it would drop that edit.
    """
    with suppress(Unsupported, Stale), closing(Tree(project.root)) as tree:
        for top in (*ancestors(path), b""):
            if dirs := git_dirs(os.path.join(tree.root, top)):
                where = os.path.join(os.fsencode(directory), os.urandom(6).hex().encode())
                name, before = path[len(top) :].lstrip(b"/"), since_ns - _CLOCK_TICK_NS
                return _blob(tree, dirs, name, before, where)
    return None


def _blob(tree: Tree, dirs: GitDirs, name: bytes, before: int, where: bytes) -> Version | None:
    side = TreeReader.of_project(tree)
    object_format = Config(side.read(dirs.common + b"/config")).object_format
    index = side.index(dirs.private, object_format)
    entries = [Entry.of(raw, object_format) for raw in index.entries.get(name, ())]
    git = ScratchRepository(tree.root, where, object_format, [dirs.common + b"/objects"])
    entry = entries[0] if len(entries) == 1 and entries[0].needs_object else None
    if entry and (index.mtime_ns < before or 0 < entry.stamp.ctime_ns < before):
        mode, blob_id, size = entry.mode, entry.id, entry.stamp.size
        commit = None
    elif commit := _head_before(side, dirs, before):
        fields = git.run("--literal-pathspecs", "ls-tree", commit, "--", name).split(maxsplit=3)
        if not fields:
            return None
        mode, blob_id, size = int(fields[0], 8), fields[2], 0
    else:
        return None
    if mode not in _FILE_MODES:
        return None
    git.run("cat-file", "blob", blob_id, into=(stored := where + b"/blob"))
    # A file that a person wrote and git has only read is not in the form of a checkout.
    forms = [*_checked_out(tree.root, dirs, git, commit, name), stored]
    source = next((form for form in forms if size in (0, os.path.getsize(form))), None)
    if source is None:
        with open(stored, "rb") as file:
            git.write(b"crlf", file.read().replace(b"\n", b"\r\n"))
        if size != os.path.getsize(source := where + b"/crlf"):
            return None  # its clean filter has dropped something
    st = os.stat(source)
    return digested(Version(Kind.FILE, mode & 0o777, st.st_size, st.st_mtime_ns, source=source))


def _checked_out(
    project: bytes, dirs: GitDirs, git: ScratchRepository, commit: bytes | None, name: bytes
) -> list[bytes]:
    """The file as the person's git writes it from a commit or else the index, if it can."""
    index = dirs.private + b"/index"
    if commit:
        git.run("read-tree", commit)
        index = git.directory + b"/index"
    os.mkdir(into := git.directory + b"/checkout")
    with suppress(subprocess.TimeoutExpired):
        check_out(project, dirs.private, index, [name], into)
    return [
        file for file in [into + b"/" + name] if os.path.isfile(file) and not os.path.islink(file)
    ]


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
