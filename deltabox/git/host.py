"""The person's own git, for what depends on their configuration: identity, signing and filters.

It runs outside any session, on the project's repository, and reads no config that a session has
pending. Hooks are off. What it writes goes to an index, a work tree or an object store that the
caller names.
"""

import os
import subprocess
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from deltabox.errors import DeltaboxError
from deltabox.git.scratch_repository import TIMEOUT_SECONDS
from deltabox.policy.host import git_program
from deltabox.text import printable
from deltabox_fs.git import Unsupported
from deltabox_fs.git.checkout import search_path

_SETTINGS = (b"core.hooksPath=/dev/null", b"core.fsmonitor=false", b"core.splitIndex=false")
# git's other variables would lead it to another repository, as they do inside a hook.
_KEPT_VARIABLES = (b"GIT_CONFIG_", b"GIT_AUTHOR_", b"GIT_COMMITTER_", b"GIT_SSH", b"GIT_EXEC_PATH")


@contextmanager
def using_git(outcome: str = "nothing was published") -> Iterator[None]:
    """Report git's failures, in an operation that cannot do without it."""
    try:
        yield
    except Unsupported as problem:
        hint = "No work is lost. Mend that, and try again."
        raise DeltaboxError(f"{outcome}, as {problem}", hint) from None


class HostGit:
    """git on the repository whose private directory is the absolute path `private`."""

    def __init__(self, project: bytes, private: bytes) -> None:
        self.project, self.private = project, private

    def run(
        self,
        *arguments: str | bytes,
        text: bytes = b"",
        work_tree: bytes,
        index: bytes | None = None,
        objects: bytes | None = None,
        settings: Sequence[bytes] = (),
        variables: Mapping[bytes, bytes] | None = None,
        succeeds: Container[int] = (0,),
    ) -> bytes:
        """Run git in `work_tree`, and return its output. Raises Unsupported if it fails.

        Any work tree but the project is the caller's own, and is made if need be. A filter runs
        there, so it must hold no file of a session's that could be taken for a program.
        """
        if work_tree != self.project:
            # Led there by a `.git` file, git applies `safe.directory`, which it skips for GIT_DIR.
            os.makedirs(work_tree, 0o700, exist_ok=True)
            with suppress(FileExistsError), open(work_tree + b"/.git", "xb") as file:
                file.write(b"gitdir: %s\n" % self.private)
        places = {b"GIT_INDEX_FILE": index, b"GIT_OBJECT_DIRECTORY": objects, **(variables or {})}
        verb = os.fsdecode(arguments[0])
        options = [word for setting in (*_SETTINGS, *settings) for word in (b"-c", setting)]
        try:
            done = subprocess.run(
                [git_program(self.project), *options, "--work-tree=.", *arguments],
                cwd=work_tree,
                env=self._environment() | {k: v for k, v in places.items() if v is not None},
                input=text,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise Unsupported("git is not on PATH") from None
        except subprocess.TimeoutExpired:
            raise Unsupported(f"git {verb} took over {TIMEOUT_SECONDS} s") from None
        if done.returncode not in succeeds:
            complaint = printable(b" ".join(done.stderr.strip().splitlines()[-2:])[:300])
            raise Unsupported(f"git {verb} failed: {complaint}")
        return done.stdout

    def _environment(self) -> dict[bytes, bytes]:
        environment = {
            name: value
            for name, value in os.environb.items()
            if not name.startswith(b"GIT_") or name.startswith(_KEPT_VARIABLES)
        }
        environment.pop(b"PYTHONPATH", None)  # a filter would import from it
        return environment | {b"PATH": search_path(self.project), b"GIT_TERMINAL_PROMPT": b"0"}
