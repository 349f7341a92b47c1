"""The doctor: it tries each facility of this host, and runs a self-test in a scratch project."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from deltabox._version import __version__
from deltabox.client.control import stop_all
from deltabox.errors import ConflictError, DeltaboxError
from deltabox.policy.host import git_program
from deltabox.policy.model import PolicyOptions
from deltabox.sdk.api import Project, Session
from deltabox.sdk.failures import EXPLAINABLE, explained
from deltabox.sdk.mac_self_test import MacSteps, expect
from deltabox.session.registry import check_format
from deltabox.session.start import choose_view
from deltabox.state.layout import state_directory
from deltabox.text import format_size
from deltabox_fs.fuse import library
from deltabox_fs.git.directories import top_level
from deltabox_fs.kinds import ViewKind, backend, private_views
from deltabox_fs.walker import discard
from deltabox_isolation.gaps import Facility, Fix
from deltabox_isolation.probe import fixes, probe

_CONFINES_WRITES = ("namespaces", "landlock", "seatbelt")
_ESSENTIAL = ("state", "launcher")
SELF_TEST_IMAGE = "docker.io/library/busybox"
_COMMAND_SECONDS = 60


class Diagnosis(NamedTuple):
    version: str
    platform: str
    view: str  # what a new session gets
    facilities: list[Facility]

    @property
    def usable(self) -> bool:
        """Whether a command can run at all."""
        have = {facility.id for facility in self.facilities if facility.available}
        return have.issuperset(_ESSENTIAL) and not have.isdisjoint(_CONFINES_WRITES)


def diagnose() -> Diagnosis:
    facilities = [*map(_with_its_library, probe(state_directory())), _launcher(), _state(), _git()]
    has_fuse = any(each.id == "fuse" and each.available for each in facilities)
    host = f"{platform.system()} {platform.release()} {platform.machine()}"
    return Diagnosis(
        __version__,
        f"Python {platform.python_version()}, {host}",
        next(private_views(can_mount=has_fuse)).kind,
        facilities,
    )


def needed_fixes(diagnosis: Diagnosis) -> list[Fix]:
    """The system files that would give this host what it lacks."""
    lacks = any(each.id == "namespaces" and not each.available for each in diagnosis.facilities)
    if lacks:
        return fixes()
    # Root has namespaces even where its users have none.
    return [fix for fix in fixes() if not os.path.exists(fix.path)] if os.geteuid() == 0 else []


def fix_commands(fix: Fix) -> list[list[str]]:
    """Each reads the fix's content. Loading is first, so that what is refused leaves no file."""
    sudo = ["sudo"] if os.geteuid() else []
    return [[*sudo, *fix.load], [*sudo, "tee", fix.path]]


def apply_fix(fix: Fix) -> None:
    # Not by the caller's PATH, which may lead into a project.
    path = ":".join(each for each in os.get_exec_path() if _is_roots(each)) + ":/usr/sbin:/sbin"
    for command in fix_commands(fix):
        try:
            subprocess.run(
                command,
                input=fix.content.encode(),
                stdout=subprocess.DEVNULL,
                env={**os.environ, "PATH": path.lstrip(":")},
                check=True,
            )
        except (OSError, subprocess.CalledProcessError) as error:
            why = error.strerror if isinstance(error, OSError) else f"status {error.returncode}"
            raise DeltaboxError(
                f"`{shlex.join(command)}` failed: {why}",
                f"An administrator can save the text above as {fix.path}, and restart.",
            ) from None


def _is_roots(directory: str) -> bool:
    return os.path.isabs(directory) and os.path.isdir(directory) and not os.stat(directory).st_uid


def _with_its_library(facility: Facility) -> Facility:
    if facility.id != "fuse" or not facility.available:
        return facility
    obstacle = library.obstacle(os.path.join(state_directory(), "servers"), cached=False)
    return facility if obstacle is None else Facility("fuse", False, obstacle, library.REMEDY)


def _launcher() -> Facility:
    from deltabox.client.launcher import LAUNCHER

    if os.access(LAUNCHER, os.X_OK):
        return Facility("launcher", True, LAUNCHER)
    remedy = "Reinstall deltabox with a C compiler on PATH, or run 'make -C native' in a checkout."
    return Facility("launcher", False, f"{LAUNCHER} is missing", remedy)


def _state() -> Facility:
    state = existing = state_directory()
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    try:
        check_format(state)
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"x")
    except EXPLAINABLE as failure:
        error = explained(failure)
        return Facility("state", False, error.message, error.hint or "Set DELTABOX_STATE_DIR.")
    return Facility("state", True, f"{state}, {format_size(shutil.disk_usage(existing).free)} free")


def _git() -> Facility:
    try:
        git = git_program(top_level(os.getcwd()) or os.devnull)
        found = subprocess.run([git, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return Facility("git", False, "not on PATH", "Install git, to work in git repositories.")
    return Facility("git", True, found.stdout.strip())


class Step(NamedTuple):
    id: str
    ok: bool
    detail: str  # what was shown, or what went wrong


def self_test(
    view: ViewKind | None, image: str | None = None, engine: str | None = None
) -> list[Step]:
    """Run, diff, commit and abort, with a state directory of its own, as far as it can go."""
    policy = PolicyOptions(image=image or (engine and SELF_TEST_IMAGE), engine=engine)
    if not policy.image:  # the scratch directory's own might differ
        view = view or choose_view(None, state_directory())[0].kind
        if sys.platform == "darwin":  # one of its steps runs this Python
            policy = PolicyOptions(allow_read=(sys.base_prefix,))
    scratch = Path(tempfile.mkdtemp(prefix="deltabox-self-test-")).resolve()
    steps = []
    try:
        test = _SelfTest(scratch, view, policy)
        for name, step in test.steps().items():
            try:
                steps.append(Step(name, True, step()))
            except DeltaboxError as error:
                steps.append(Step(name, False, " ".join(str(error).split("\n"))))
                if name not in test.independent:
                    break
    finally:
        stop_all(str(scratch / "state"))
        if policy.image:
            for session in Project(scratch / "project", state_dir=scratch / "state").sessions():
                session.stop(force=True)
        discard(os.fsencode(scratch))
    return steps


class _SelfTest:
    _session: Session
    independent = ("processes", "leftovers", "inside", "tools", "keychain")  # none needs these

    def __init__(self, scratch: Path, view: ViewKind | None, policy: PolicyOptions) -> None:
        self._is_private = view is None or backend(view).private
        self._view, self._policy = view, policy
        self._root, self._state = scratch / "project", scratch / "state"
        self._kept, self._outside = self._root / "kept.txt", scratch / "outside.txt"
        self._root.mkdir()
        self._kept.write_text("one\n")
        self._outside.write_text("outside\n")
        (self._root / "gone.txt").write_text("to be removed\n")
        (self._root / ".env").write_text("MADE_UP=secret\n")

    def steps(self) -> dict[str, Callable[[], str]]:
        private = {"conflict": self._conflict} if self._is_private else {}
        mac = MacSteps(self._root, self._sh, lambda: self._session.commit())
        return {
            "run": self._run,
            "diff": self._diff,
            "commit": self._commit,
            "abort": self._abort,
            "confinement": self._confinement,
            **private,
            **({"container": self._container} if self._policy.image else {}),
            **(mac.steps() if os.uname().sysname == "Darwin" and not self._policy.image else {}),
            "stop": self._stop,
        }

    def _run(self) -> str:
        project = Project(self._root, state_dir=self._state)
        self._session = project.create(view=self._view, policy=self._policy)
        seen = self._sh("echo two >> kept.txt; rm gone.txt; echo new > new.txt; cat kept.txt")
        expect(seen == "one\ntwo\n", f"the command read back {seen!r}")
        view = self._session.status().view
        expect(not self._is_private or self._kept.read_text() == "one\n", "the project was changed")
        return f"a command changed three files in the {view} view"

    def _diff(self) -> str:
        found = {change.path: change.kind for change in self._session.diff().changes}
        wanted = {"kept.txt": "modified", "gone.txt": "deleted", "new.txt": "added"}
        expect(found == wanted, f"it listed {found}")
        return "it lists those three"

    def _commit(self) -> str:
        self._session.commit()
        names = sorted(os.listdir(self._root))
        expect(names == [".env", "kept.txt", "new.txt"], f"the project holds {names}")
        expect(self._kept.read_text() == "one\ntwo\n", "the edit did not arrive")
        return "they reach the project"

    def _abort(self) -> str:
        self._sh("echo spoilt > kept.txt")
        self._session.abort()
        expect(self._kept.read_text() == "one\ntwo\n", "the project was changed")
        expect(self._sh("cat kept.txt") == "one\ntwo\n", "the session still has the change")
        return "a change leaves no trace"

    def _confinement(self) -> str:
        outside, record = (shlex.quote(str(it)) for it in (self._outside, self._state / "format"))
        self._sh(f"(echo spoilt > {outside}) || true")
        expect(self._outside.read_text() == "outside\n", "a command wrote outside its view")
        expect(not self._sh(f"cat {record} || true"), "a command read deltabox's state")
        expect(not self._sh("cat .env || true"), "a command read an untracked .env")
        return "a command cannot write outside its view, or read the state or a secret"

    def _conflict(self) -> str:
        self._sh("echo session > kept.txt")
        self._kept.write_text("person\n")
        try:
            self._session.commit()
        except ConflictError:
            expect(self._kept.read_text() == "person\n", "a refused commit changed the project")
            self._session.abort()
            return "a commit over an outside edit is refused"
        raise DeltaboxError("a commit replaced an outside edit")

    def _container(self) -> str:
        self._sh("echo kept | sudo tee /installed; deltabox status")
        stop_all(str(self._state))
        expect(self._sh("cat /installed") == "kept\n", "a restart lost what was installed")
        fork = self._session.fork()
        expect(fork.exec(["cat", "/installed"]).ok, "a fork lacks what was installed")
        fork.stop()
        engine = self._session.status().engine
        return f"{engine} keeps what is installed, across a restart and in a fork"

    def _stop(self) -> str:
        self._session.stop()
        expect(not self._session.project.sessions(), "the session is still there")
        return "the session ends"

    def _sh(self, script: str) -> str:
        result = self._session.exec(["/bin/sh", "-ec", script], timeout=_COMMAND_SECONDS)
        why = result.failure or result.stderr.decode(errors="replace").strip()
        expect(result.ok, f"a command ended with status {result.status}: {why}")
        return result.text
