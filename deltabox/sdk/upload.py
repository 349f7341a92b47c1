"""Placing unpacked entries in a session, in one update."""

import os

from deltabox.changes.workspace import Workspace
from deltabox.errors import DeltaboxError
from deltabox.policy.model import session_policy
from deltabox.policy.rules import PathRules
from deltabox.sdk.archives import refusal
from deltabox.sdk.results import UploadResult
from deltabox.sdk.symlinks import Look, locate, require_writable
from deltabox_fs.git.directories import git_root, inside_roots
from deltabox_fs.paths import ancestors, enclosing, join
from deltabox_fs.version import Kind, Version, is_directory, open_version
from deltabox_fs.view import Put

_SNIFFED_BYTES = 64 * 1024


def place(workspace: Workspace, top: bytes, entries: dict[bytes, Version]) -> UploadResult:
    """`entries` are relative to `top`, a path in the session with no symlink in it."""
    rules = PathRules(session_policy(workspace.paths), workspace.project)
    inside = inside_roots(workspace.source)
    left_out: dict[bytes, None] = {}
    wanted: dict[bytes, Version] = {}
    for name, version in sorted(entries.items()):
        path = join(top, name)
        if repository := git_root(path) or enclosing(path, inside):
            left_out[repository] = None
        elif _is_withheld(rules, path, version):
            left_out[path] = None
        else:
            wanted[name] = version

    def there(name: bytes) -> Version | None:
        return workspace.view.look(join(top, name) if name else top)

    _check_directories(wanted, there, top)
    puts = []
    for name, version in wanted.items():
        old = there(name)
        if is_directory(old) and is_directory(version):
            continue
        if old is not None and Kind.DIRECTORY in (old.kind, version.kind):
            raise refusal(name, f"is a {version.kind}, and the session has a {old.kind} there")
        if version.target is not None:
            try:
                locate(lambda each: wanted.get(each) or there(each), None, name)
            except DeltaboxError:
                raise refusal(name, "is a link that leads out of the upload, or nowhere") from None
        require_writable(workspace, join(top, name), is_directory(version))
        puts.append(Put(join(top, name), version))
    workspace.view.update(puts)
    written = (put.path for put in puts if not is_directory(put.version))
    return UploadResult(tuple(map(os.fsdecode, written)), tuple(map(os.fsdecode, left_out)))


def _check_directories(wanted: dict[bytes, Version], there: Look, top: bytes) -> None:
    """Nothing is written through a symlink, or below a file."""
    for directory in sorted({b"", *(above for name in wanted for above in ancestors(name))}):
        found = wanted.get(directory) or there(directory)
        if found is not None and not is_directory(found):
            raise refusal(directory or top, f"is a {found.kind}, and the upload has paths below it")


def _is_withheld(rules: PathRules, path: bytes, version: Version) -> bool:
    if rules.denied(path, is_directory(version)) or any(
        rules.denied(above, True) for above in ancestors(path)
    ):
        return True
    if version.kind is not Kind.FILE or not rules.looks_secret(path):
        return False
    with open_version(version) as file:
        return rules.looks_secret(path, file.read(_SNIFFED_BYTES))
