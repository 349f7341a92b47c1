"""What the default policy promises, through the real command, on made-up files and processes.

Each test runs as root and as an ordinary user, with namespaces and where they are refused. There,
a protection may be missing only if `status` names it.
"""

import fcntl
import os
import pty
import signal
import socket
import sys
import termios
import uuid
from pathlib import Path

import pytest

from tests.support.box import Box
from tests.support.facilities import linux_only, require_root, require_view
from tests.support.hosts import lacking
from tests.support.trees import write_files

pytestmark = linux_only

HOME = {
    "notes.txt": "made-up diary",
    ".ssh/id_ed25519": "made-up key",
    ".aws/credentials": "made-up key",
    ".cache/pip/entry": "the host's",
    "tools/bin/greet": "#!/bin/sh\necho hello\n",
}
CONNECT = "socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', chr(0)))"


class Confined:
    def __init__(self, box):
        self.box = box
        write_files(box.home, HOME)
        (box.home / "tools/bin/greet").chmod(0o755)
        box.env["PATH"] = f"{box.home}/tools/bin:{box.env['PATH']}"
        box.git_project({"file": "real\n", ".env.example": "KEY=\n"})
        box.write({".env": "KEY=made-up\n"})
        box.sh("echo sibling > file", "sibling")
        box.env["DELTABOX_SESSION"] = "work"
        self.sh("true")
        self.gaps = {gap.partition(":")[0] for gap in box.json("status")["gaps"]}

    def sh(self, script, *flags, **options):
        return self.box.sh(script, "work", *flags, **options)

    def can(self, script, *arguments):
        done = self.box.run("run", "--", "sh", "-ec", script, "sh", *arguments, status=None)
        assert done.returncode in (0, 1, 2), done.stderr
        return done.returncode == 0

    def python(self, code, *arguments, **options):
        command = (sys.executable, "-ISc", code, *map(str, arguments))
        return self.box.run("run", "--", *command, **options)

    def manages(self, statement, *arguments, **options):
        """Whether a Python statement gets through without an OSError."""
        code = f"import os, socket, sys\ntry: {statement}\nexcept OSError: sys.exit(9)"
        done = self.python(code, *arguments, status=None, **options)
        assert done.returncode in (0, 9), done.stderr
        return done.returncode == 0


@pytest.fixture(scope="module", params=["user", "root", "user, refused", "root, refused"])
def confined(request):
    require_view("fuse")
    user = "user" in request.param
    if not user:
        require_root()
    refused = "refused" in request.param
    with (
        lacking(namespaces=True, ordinary_user=user) if refused else Box(ordinary_user=user) as box
    ):
        confined = Confined(box)
        assert ("namespaces" in confined.gaps) == refused
        yield confined


def test_the_view_home_and_temporary_directory_are_writable_and_private(confined):
    box, name = confined.box, uuid.uuid4().hex
    confined.sh(f'for place in . "$HOME" "$TMPDIR"; do echo x > "$place/{name}"; done')
    for place in (box.project, box.home, Path("/tmp")):
        assert not (place / name).exists()
    # HOME is kept for the project; the rest is the session's.
    box.sh(f'test -e "$HOME/{name}"; test ! -e "$TMPDIR/{name}"; test ! -e {name}', "sibling")


def test_shared_memory_works_and_is_private_or_named(confined):
    path = Path(f"/dev/shm/deltabox-test-{uuid.uuid4()}")
    try:
        confined.sh(f"echo x > {path}")
        assert path.exists() == ("shared-memory" in confined.gaps)
    finally:
        path.unlink(missing_ok=True)


def test_nothing_else_can_be_written(confined):
    box = confined.box
    files = [box.home / "tools/bin/greet", box.home / "notes.txt", box.state / "format"]
    files.append(box.project / "file")
    before = [(file.read_bytes(), file.stat().st_ctime_ns) for file in files]
    attempts = ["open(f, 'a').write('x')", "os.unlink(f)", "open(f + '.new', 'w')"]
    if "truncate" not in confined.gaps:
        attempts.append("os.truncate(f, 0)")
    if "metadata" not in confined.gaps:
        attempts += ["os.chmod(f, 0o777)", "os.utime(f, (1, 1))", "os.setxattr(f, 'user.a', b'')"]
    tries = "".join(f"    try: {attempt}\n    except OSError: pass\n" for attempt in attempts)
    confined.python(f"import os, sys\nfor f in sys.argv[1:]:\n{tries}", *files)
    assert [(file.read_bytes(), file.stat().st_ctime_ns) for file in files] == before
    assert not any(os.path.exists(f"{file}.new") for file in files)


def test_toolchains_under_the_home_run_and_git_has_the_users_identity(confined):
    script = "greet; git commit -qm empty --allow-empty; git log -1 --format=%ae"
    assert confined.sh(script).split() == ["hello", "test@example.invalid"]


def test_the_rest_of_the_home_and_other_sessions_cannot_be_read(confined):
    box = confined.box
    for name in HOME.keys() - {"tools/bin/greet"}:
        assert not confined.can('cat "$1" || cat "$HOME/$2"', box.home / name, name), name
    others = list(box.state.glob("projects/*/sessions/sibling/*.json"))
    assert others
    assert not confined.can('for file; do cat "$file" && exit; done; false', *others)
    assert not confined.can('grep -r sibling "$1"/projects/*/sessions/sibling', box.state)


def test_untracked_secrets_are_absent_by_any_path(confined):
    assert confined.can("cat .env.example")
    assert not confined.can('test -e .env || cat "$1"', confined.box.project / ".env")


def test_the_environment_is_an_allowlist_also_in_proc(confined):
    env = {"MADE_UP_TOKEN": "first-secret", "OTHER_TOKEN": "passed"}
    script = "env; cat /proc/[0-9]*/environ 2>/dev/null || :"
    seen = confined.sh(script, "--env", "OTHER_TOKEN=passed", env=env)
    assert "OTHER_TOKEN=passed" in seen
    assert "first-secret" not in seen


def test_an_outside_process_cannot_be_signalled_or_traced(confined):
    outsider = confined.box._popen(["sh", "-c", "echo $$; read _"], stdin=-1)
    pid = outsider.stdout.readline().strip()
    signalled = confined.manages("os.kill(int(sys.argv[1]), 0)", pid)
    assert signalled == ("signals" in confined.gaps)
    assert not confined.manages("open(f'/proc/{sys.argv[1]}/mem', 'rb')", pid)
    outsider.communicate()


def test_killing_its_process_group_spares_the_caller(confined):
    run = confined.box.command("run", "--", "sh", "-c", "kill -TERM 0")
    caller = ["sh", "-c", '"$@"; echo $?', "sh", *run]
    done = confined.box._complete(caller, start_new_session=True)
    assert done.stdout == f"{128 + signal.SIGTERM}\n"


@pytest.mark.parametrize("gap", ["unix-sockets", "abstract-sockets"])
def test_a_unix_socket_of_the_host_is_out_of_reach_or_named(confined, gap):
    path = confined.box.root / "service"
    address = str(path) if gap == "unix-sockets" else f"@deltabox-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address.replace("@", "\0"))
        listener.listen()
        if gap == "unix-sockets":
            path.chmod(0o777)
        assert confined.manages(CONNECT, address) == (gap in confined.gaps)


def test_deltaboxs_own_sockets_are_out_of_reach_or_named(confined):
    patterns = ("servers/**/*", "projects/*/sessions/*/run/*")
    paths = [path for pattern in patterns for path in confined.box.state.glob(pattern)]
    sockets = [path for path in paths if path.is_socket()]
    assert sockets
    code = """if True:
        import os, socket, sys
        for path in sys.argv[1:]:
            try:
                os.chdir(os.path.dirname(path))  # the whole path may be too long for an address
                socket.socket(socket.AF_UNIX).connect(os.path.basename(path))
                print(path)
            except OSError:
                pass
    """
    assert bool(confined.python(code, *sockets).stdout) == ("unix-sockets" in confined.gaps)


def test_the_terminal_works_but_cannot_be_typed_into(confined):
    code = """if True:
        import fcntl, os, termios
        for path in (os.ttyname(0), "/dev/tty", "/dev/stdout"):
            os.write(os.open(path, os.O_WRONLY), b"written ")
        master, slave = os.openpty()
        os.write(os.open(os.ttyname(slave), os.O_WRONLY), b"new")
        print(os.read(master, 3).decode(), end=" ")
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except PermissionError:
            print("refused")
    """
    master, slave = pty.openpty()
    with open(master, "rb", 0) as screen, open(slave, "rb", 0):
        os.fchown(slave, confined.box.home.stat().st_uid, -1)
        confined.python(
            code,
            stdin=slave,
            stdout=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.write(slave, b"\0")
        shown = b"".join(iter(lambda: screen.read(1), b"\0"))
    assert shown.split() == [b"written"] * 3 + [b"new", b"refused"]


def test_another_terminal_of_the_user_is_out_of_reach_or_named(confined):
    master, slave = pty.openpty()
    with open(master, "rb", 0), open(slave, "rb", 0):
        os.fchown(slave, confined.box.home.stat().st_uid, -1)
        opened = confined.manages("os.open(sys.argv[1], os.O_RDWR)", os.ttyname(slave))
    assert opened == ("terminals" in confined.gaps)


def test_no_capability_is_kept_and_mounts_cannot_change(confined):
    status = dict(line.split(":\t") for line in confined.sh("cat /proc/self/status").splitlines())
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    script = """
        mkdir -p "$TMPDIR/place"
        mount -t tmpfs tmpfs "$TMPDIR/place" || unshare --user --mount true || exit 1
    """
    assert not confined.can(script)


def test_an_archive_of_someone_elses_files_unpacks(confined):
    confined.sh('cd "$TMPDIR"; touch a; tar -cf a.tar --owner=:4321 a; tar -xf a.tar')


def test_a_session_cannot_run_deltabox(confined):
    done = confined.box.run("run", "--", *confined.box.command("commit"), status=None)
    assert done.returncode != 0
    assert confined.box.read("file") == "real\n"
