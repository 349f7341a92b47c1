"""The warm servers make deltabox quicker, and must change nothing else."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import deltabox
import deltabox_fs
import deltabox_isolation
from deltabox.client import sockets
from deltabox.client.launcher import LAUNCHER
from tests.support.background import PATIENCE, helper_pid, kill, server_pids, wait_for_exit
from tests.support.box import ORDINARY_ID, Box
from tests.support.facilities import linux_only, require_root

pytestmark = linux_only


def _sockets(box, role="verbs"):
    return list(box.state.glob(f"servers/{role}-*.sock"))


@pytest.fixture
def box():
    with Box(own_servers=True) as box:
        yield box


either_way = pytest.mark.parametrize("warm", ["fork", "spawn"], indirect=True)


@pytest.fixture
def warm(box, request):
    box.env["DELTABOX_SERVER"] = getattr(request, "param", "fork")
    box.run("session", "start", "--name", "s")
    box.run("status", "s")
    assert len(_sockets(box)) == 1
    return box


def test_no_server_starts_before_there_is_state_or_when_turned_off(box):
    box.run("status")
    assert not box.state.exists()
    box.env["DELTABOX_SERVER"] = "0"
    box.sh("true", "s")
    box.run("status", "s")
    assert server_pids(box) == []


@either_way
def test_a_worker_keeps_nothing_of_the_caller_before(warm):
    warm.run("write", "s", "file", input="text")
    assert warm.json("diff", env={"DELTABOX_SESSION": "s"})["changes"]
    assert not warm.json("diff")["changes"]


def test_a_worker_has_the_callers_umask(warm):
    warm.host("umask 027; deltabox exec s --result result.json -- true")
    assert (warm.project / "result.json").stat().st_mode & 0o777 == 0o640


@either_way
def test_a_killed_server_is_replaced(warm):
    for pid in server_pids(warm):
        kill(pid)
    warm.run("status", "s")
    assert server_pids(warm)


def test_a_new_server_removes_the_sockets_of_dead_ones(warm):
    dead = [warm.state / f"servers/verbs-{number}.sock" for number in range(10)]
    for path in dead:
        sockets.listen(str(path)).close()
    # A server hands a worker its second job, or forks another, only after it has swept.
    warm.host("ulimit -n 200; deltabox status s; deltabox status s")
    assert not any(path.exists() for path in dead)
    assert len(_sockets(warm)) == 2


def test_an_idle_server_leaves(box):
    box.run("session", "start", "--name", "s")
    box.run("status", "s", env={"DELTABOX_IDLE_SECONDS": "0.2"})
    for pid in server_pids(box):
        wait_for_exit(pid)
    assert [path.suffix for path in (box.state / "servers").iterdir()] in ([], [".json"])


def test_stop_all_ends_helpers_and_servers(warm):
    warm.sh("echo kept > file", "s")
    pids = server_pids(warm)
    assert len(pids) >= 3
    warm.stop_helpers()
    for pid in pids:
        wait_for_exit(pid)
    assert warm.changes("s") == {"file": "added"}


@either_way
def test_a_worker_dies_with_its_launcher(warm):
    process = warm.spawn("write", "s", "file", stdin=subprocess.PIPE)
    process.stdin.write("x" * 200_000)  # more than a pipe holds, so the worker is reading
    process.stdin.flush()
    process.kill()
    assert process.stdout.read() == ""
    assert warm.changes("s") == {}


@pytest.mark.parametrize("warm", ["spawn"], indirect=True)
def test_spawned_workers_serve_a_whole_task_and_then_leave(warm):
    warm.sh("echo one > file", "c", "--view", "clone")
    reading = warm.spawn("write", "s", "other", stdin=subprocess.PIPE)
    reading.stdin.write("x" * 200_000)  # more than a pipe holds, so one worker is busy
    reading.stdin.flush()
    assert warm.changes("c") == {"file": "added"}
    reading.send_signal(signal.SIGINT)
    assert reading.wait() in (130, -signal.SIGINT)
    warm.run("commit", "c", "--gate", "test -f file")
    assert warm.read("file") == "one\n"
    pids = server_pids(warm)
    assert any(b"\0worker\0" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in pids)
    assert not _sockets(warm, "helpers")
    assert not any(log.read_text() for log in warm.state.glob("servers/*.log"))
    warm.stop_helpers()
    for pid in pids:
        wait_for_exit(pid)


def test_callers_with_other_limits_get_another_server(warm):
    warm.host("ulimit -n 200; deltabox status s")
    assert len(_sockets(warm)) == 2


def test_a_descriptor_given_as_a_path_is_the_callers(warm):
    warm.host("deltabox exec s --result /dev/fd/5 -- true 5> ../result.json")
    assert '"status": 0' in (warm.root / "result.json").read_text()


def test_another_users_socket_is_not_given_the_job(warm):
    require_root()
    (path,) = _sockets(warm)
    warm.stop_helpers()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        as_other = f"import os, socket; os.setuid({ORDINARY_ID}); socket.socket(fileno=0).listen()"
        subprocess.run([sys.executable, "-c", as_other], stdin=listener.fileno(), check=True)
        assert sockets.connect(str(path)) is None
        warm.run("status", "s")
        listener.settimeout(PATIENCE)
        for _ in range(2):
            with listener.accept()[0] as connection:
                assert connection.recv(1) == b""


def test_a_peer_under_a_seccomp_filter_is_not_trusted(tmp_path):
    connect = "import socket, sys; s = socket.socket(1); s.connect(sys.argv[1]); s.recv(1)"
    confine = "import pyseccomp; pyseccomp.SyscallFilter(pyseccomp.ALLOW).load(); "
    for prelude, trusted in (("", True), (confine, False)):
        with sockets.listen(str(tmp_path / "s")) as listener:
            peer = subprocess.Popen([sys.executable, "-c", prelude + connect, "s"], cwd=tmp_path)
            with listener.accept()[0] as connection:
                assert sockets.is_trusted(connection) is trusted
            peer.wait()


@pytest.fixture
def installed(box):
    """A second installation, whose `deltabox` package is a copy that the test may edit."""
    prefix = box.root / "other prefix"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    shutil.copytree(Path(deltabox.__file__).parent, box.root / "source/deltabox")
    (packages,) = prefix.glob("lib/*/site-packages")
    roots = [Path(package.__file__).parents[1] for package in (deltabox_fs, deltabox_isolation)]
    (packages / "paths.pth").write_text(
        "\n".join(map(str, [box.root / "source", *roots, *sys.path]))
    )
    shutil.copy(LAUNCHER, prefix / "bin")
    (box.root / "deltabox").symlink_to(prefix / "bin/deltabox")
    box.run("session", "start", "--name", "s")
    return box.root / "source/deltabox"


@pytest.mark.parametrize("way", ["fork", "spawn"])
def test_a_server_with_stale_code_is_dropped(box, installed, way):
    box.env["DELTABOX_SERVER"] = way
    assert "edited" not in box.host("../deltabox --version")
    (installed / "_version.py").write_text('__version__ = "edited"\n')
    assert box.host("../deltabox --version") == "deltabox edited\n"
    assert "edited" not in box.run("--version").stdout
    assert len(_sockets(box)) == 2


def test_a_python_built_against_old_headers_works(box, installed):
    """conda's is one."""
    lacking = {
        "os": ["copy_file_range", "memfd_create", "pidfd_open", "P_PIDFD"],
        "select": ["EPOLLEXCLUSIVE"],
        "signal": ["pidfd_send_signal"],
    }
    removals = [f"vars({m}).pop({name!r}, None)" for m, names in lacking.items() for name in names]
    (packages,) = box.root.glob("other prefix/lib/*/site-packages")
    (packages / "old.pth").write_text(f"import os, select, signal; {'; '.join(removals)}\n")
    box.write({"file": "one\n"})
    box.host("../deltabox run --commit -- sh -c 'echo two >> file'")
    assert box.read("file") == "one\ntwo\n"
    assert not any(log.read_text() for log in box.state.glob("servers/*.log"))


def test_plain_python_takes_over_from_a_server_that_cannot_load(box, installed):
    (installed / "warm/server.py").write_text("raise SystemExit(1)\n")
    assert box.host("../deltabox --version").startswith("deltabox ")


@pytest.mark.parametrize("server", ["0", "1"])
def test_no_module_comes_from_the_project(box, server):
    trap = "raise SystemExit('imported from the project')\n"
    box.write({"deltabox/__init__.py": trap, "json.py": trap, "trio.py": trap})
    box.env.update(PYTHONPATH=".", DELTABOX_SERVER=server)
    assert [box.sh("echo ran", name) for name in "ab"] == ["ran\n"] * 2


def test_the_interpreter_is_the_one_that_the_installer_recorded(box):
    shutil.copy(LAUNCHER, box.root / "deltabox")
    assert "cannot find the Python" in box.host("! ../deltabox --version 2>&1")
    (box.root / "deltabox-python").write_text(f"#!{sys.executable}\n")
    assert box.host("../deltabox --version").startswith("deltabox ")


def _helper_of_a_session(box, name, script, **env):
    box.run("run", "-s", name, "--", "sh", "-ec", script, env=env)
    pid = helper_pid(box, name)
    box.run("session", "stop", name, "--force")
    return pid


def test_a_helper_serves_a_later_session_with_nothing_of_the_earlier(warm, view):
    warm.view = view
    script = 'test ! -e mine -a ! -e /tmp/mine; test "$LANG" = "$DELTABOX_SESSION"; touch /tmp/mine'
    script += "" if view == "direct" else " mine"
    warm.run("session", "stop", "s")
    seen = set()
    for name in (f"s{number}" for number in range(30)):
        pid = _helper_of_a_session(warm, name, script, LANG=name)
        if pid in seen:
            return
        seen.add(pid)
    pytest.fail("no helper was used twice, so each left a thread or a descriptor behind")


def test_a_helper_that_is_told_to_terminate_does_not_serve_again(warm):
    warm.sh("true", "s")
    pid = helper_pid(warm, "s")
    os.kill(pid, signal.SIGTERM)
    wait_for_exit(pid)
    assert warm.sh("echo again", "s") == "again\n"


def test_a_worker_deletes_the_sessions_that_it_ended_before_it_leaves(warm):
    for _ in range(3):
        warm.run("run", "--abort", "--", "touch", "file")
    pids = server_pids(warm)
    warm.stop_helpers()
    for pid in pids:
        wait_for_exit(pid)
    (trash,) = warm.state.glob("projects/*/trash")
    assert list(trash.iterdir()) == []
