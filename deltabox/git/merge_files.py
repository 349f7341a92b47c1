"""Merging a repository's config, hooks and other plain files. The project wins a conflict."""

from deltabox.git.changes import HoldReason, RepositoryChanges
from deltabox.git.merge_result import DIRECTORY, MergeResult
from deltabox.git.scratch_repository import lines
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import Config, Values
from deltabox_fs.version import same

_SKELETON = (b"", b"/objects", b"/objects/info", b"/objects/pack", b"/refs")
_CONTESTED = "it changed in the project too"


def merge_files(
    repo: RepositoryChanges, out: MergeResult, cut_at: set[bytes], *, allow_hooks: bool
) -> None:
    """Merge one repository's config and plain files into `out`.

    `cut_at` are the commits at which the session's history may newly be cut off.
    """

    def holds(hold: HoldReason | None) -> HoldReason | None:
        return None if hold and hold.allowable and allow_hooks else hold

    if repo.is_new:
        for name in _SKELETON:
            out.write(repo.common + name, DIRECTORY)
    for path, content in repo.links.items():
        if out.theirs.read(path) not in (content, repo.base.read(path)):
            raise Unsupported(f"{printable(path)} cannot be published: {_CONTESTED}")
        out.write(path, content)
    for change, hold in repo.files:
        now = out.theirs.look(change.path)
        now = now and digested(now)
        if same(now, change.now):
            continue
        contested = not same(now, change.base)
        is_data = hold is not None and hold.is_data
        hold = holds(hold) or (HoldReason("git_file", _CONTESTED) if contested else None)
        plain = change.now and change.now._replace(mode=change.now.mode & 0o777, link=0, xattrs=())
        if hold is None:
            out.write(change.path, plain)
            continue
        out.report(change.path, hold)
        out.declined.add((repo.common, change.path[len(repo.common) + 1 :]))
        out.keeps_objects |= is_data
        if is_data or hold.detail != _CONTESTED:
            out.kept[change.path] = plain
            if contested:
                out.kept_bases[change.path] = change.base
    for path, settings in repo.settings.items():
        config = Config(out.theirs.read(path))
        published: dict[bytes, Values] = {}
        kept: dict[bytes, Values] = {}
        for key, (old, new, hold) in settings.items():
            if config.get(key) == new:
                continue
            if config.get(key) != old or holds(hold):
                out.declined.add((repo.common, key))
            if config.get(key) != old:
                out.notes.append(f"{printable(key)} in {printable(path)} stays: {_CONTESTED}")
            elif hold := holds(hold):
                kept[key] = new
                out.report(path, hold, f"{printable(key)}: ")
            else:
                published[key] = new
        if published:
            out.write(path, config.with_values(published), lock=True)
        if kept:
            out.kept[path] = config.with_values(published | kept)
    old_cuts, new_cuts = repo.shallow
    if old_cuts != new_cuts:
        path = repo.common + b"/shallow"
        cuts = set((out.theirs.read(path) or b"").split()) - (old_cuts - new_cuts) | cut_at
        out.write(path, lines(sorted(cuts)) or None, lock=True)
