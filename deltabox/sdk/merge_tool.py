"""`resolve --tool`: the person's merge tool, run by `git mergetool` in a scratch repository."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from deltabox.changes import hand_merge
from deltabox.changes.hand_merge import Texts
from deltabox.errors import ConflictError, DeltaboxError, NotFoundError
from deltabox.policy.host import git_program
from deltabox.results import CommitResult, names
from deltabox.sdk.handle import Handle, HasHandle, Paths
from deltabox.session import checkpoints
from deltabox.text import printable

_SETTINGS = r"^(merge\.(gui)?tool|mergetool\..*)$"
_MARKERS = (b"<<<<<<< session", b">>>>>>> project")


def resolve_with_tool(session: HasHandle, paths: Paths, stdout: int | None = None) -> CommitResult:
    """Open each text that is in conflict at and below `paths`, and take what the tool saves.

    No lock is held while the tool is open.
    """
    handle = session._handle
    with handle.changing(start_default=True) as workspace:
        found, others = hand_merge.texts(workspace, handle.inners(paths))
    if not found:
        hint = "Nothing was changed. `deltabox sync` lists the conflicts."
        raise others[0] if others else NotFoundError("nothing is in conflict there", hint)
    for texts in found:
        _merge(handle, texts, stdout)
    notes = tuple(f"{each.message}. {each.hint}" for each in others)
    return CommitResult(merged=names(texts.path for texts in found), notes=notes)


def _merge(handle: Handle, texts: Texts, stdout: int | None) -> None:
    directory = Path(tempfile.mkdtemp(prefix="deltabox-merge-"))
    file = directory / os.fsdecode(texts.path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(texts.merged)
    try:
        is_merged = _run_mergetool(handle.paths.project.root, directory, texts, stdout)
        merged = file.read_bytes()
        if not is_merged or any(
            m in merged and m not in texts.ours + texts.theirs for m in _MARKERS
        ):
            why = (
                "conflict markers are left in it" if is_merged else "the merge tool did not finish"
            )
            raise ConflictError(
                f"{printable(texts.path)} is not settled: {why}",
                "The session's file is as it was. `git config merge.tool` names the tool.",
            )
        with handle.changing() as workspace, handle.recorded("resolve", "tool") as entry:
            checkpoints.take(workspace, "abort")
            hand_merge.settle(workspace, texts, merged)
            entry.paths = names([texts.path])
    except DeltaboxError as error:
        if file.is_file() and file.read_bytes() != texts.merged:
            error.hint = f"{error.hint}\nWhat you saved is in {printable(str(file))}"
            raise
        shutil.rmtree(directory)
        raise
    shutil.rmtree(directory)


def _run_mergetool(project: str, directory: Path, texts: Texts, stdout: int | None) -> bool:
    program = git_program(project)
    # With these, git would act on the person's own repository.
    unset = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
    env = {name: value for name, value in os.environ.items() if name not in unset}

    def git(*words: str | bytes, text: bytes = b"", cwd: str | Path = directory) -> bytes:
        return subprocess.run([program, *words], input=text, cwd=cwd, env=env, stdout=-1).stdout

    git("init", "--quiet", "--template=")
    (directory / ".git/info").mkdir()
    (directory / ".git/info/attributes").write_text("* -text -filter -ident -working-tree-encoding")
    for setting in git("config", "-z", "--get-regexp", _SETTINGS, cwd=project).split(b"\0")[:-1]:
        key, has_value, value = setting.partition(b"\n")
        git("config", "--", key, value if has_value else b"true")
    for stage, text in enumerate((texts.base, texts.ours, texts.theirs), 1):
        if text is not None:
            blob = git("hash-object", "-w", "--stdin", text=text).strip()
            line = b"100644 %s %d\t%s\0" % (blob, stage, texts.path)
            git("update-index", "-z", "--index-info", text=line)
    return (
        subprocess.run([program, "mergetool"], cwd=directory, env=env, stdout=stdout).returncode
        == 0
    )
