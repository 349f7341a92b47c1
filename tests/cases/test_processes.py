"""Processes and hosts. A survivor would hold the output pipe, which each test reads to its end."""

import json
import signal
from functools import partial

import pytest

from tests.support.background import PATIENCE, kill_helper
from tests.support.box import Box
from tests.support.faults import Pause
from tests.support.hosts import lacking
from tests.support.shell import PROMPT, Shell


def test_a_shell_in_a_terminal_works_as_outside(box, view):
    with Shell(box, {"SHELL": "/bin/bash"}) as shell:
        before = shell.modes()
        shell.type(f"deltabox run --view {view} --env PS1=in\\ner: --env TERM=dumb\n")
        shell.enter("PS1=in\\side:; set +o emacs", at="inner:|[#$] $")
        shell.expect("inside:")
        enter = partial(shell.enter, at="inside:")

        shell.resize(40, 132)
        enter("stty size")
        shell.expect("40 132")

        enter("sh -c 'echo u\\p; exec sleep 100'")
        shell.expect("up")
        shell.type("\x03")
        shell.expect("inside:")

        enter("sh -c 'echo u\\p; read x; echo $x > typed'")
        shell.expect("up")
        shell.type("\x1a")
        shell.expect("Stopped")
        enter("fg")
        shell.type("word\n")
        shell.expect("inside:")

        enter("stty -icrnl; exit 4")
        assert shell.status() == 4
        assert shell.modes() == before
    assert box.run("read", "default", "typed").stdout == "word\n"


@pytest.mark.parametrize("server", ["1", "0"])
def test_the_pager_of_a_diff_has_the_terminal(box, server):
    box.sh("seq 1000 > numbers")
    pager = "grep 1000; read key </dev/tty; echo pressed $key"
    with Shell(box, {"PAGER": pager, "DELTABOX_SERVER": server}) as shell:
        shell.enter("deltabox diff")
        shell.expect("1000")
        shell.type("q\n")
        assert PROMPT not in shell.expect("pressed q")
        assert shell.status() == 0


def test_a_timeout_leaves_no_survivor(box, view):
    box.view = view
    box.sh("echo kept > file", "s")
    box.sh("sleep 100 & sleep 100", "s", "--timeout", "0.2s", status=124, timeout=30)
    assert box.changes("s") == {"file": "added"}


def test_the_result_tells_exit_124_from_a_timeout(box):
    result = box.root / "result.json"
    box.sh("exit 124", "s", "--result", result, status=124)
    own = json.loads(result.read_text())
    box.sh("sleep 100", "s", "--result", result, "--timeout", "50ms", status=124)
    late = json.loads(result.read_text())
    assert (own["timed_out"], own["exit_code"]) == (False, 124)
    assert (late["timed_out"], late["exit_code"]) == (True, None)


def test_ctrl_c_twice_during_clean_up_keeps_the_work_and_leaves_nothing(box, view):
    box.view = view
    straggler = "trap 'echo cleaning' TERM; echo > $TMPDIR/up; while :; do sleep 100 & wait; done"
    script = f'mkfifo $TMPDIR/up; sh -c "{straggler}" & read _ < $TMPDIR/up; echo kept > file'
    process = box.spawn("run", "--", "sh", "-c", script)
    assert process.stdout.readline() == "cleaning\n"
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert box.json("status")["running"] == []
    box.run("commit")
    assert box.read("file") == "kept\n"
    assert not list(box.state.glob("projects/*/sessions/*"))


def test_ctrl_c_while_the_helper_starts_loses_nothing(box):
    box.sh("echo kept > file", "s")
    box.stop_helpers()
    with Pause("helper.ready") as pause:
        process = box.spawn("exec", "s", "--", "touch", "never", env=pause.env)
        pause.wait()
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert box.sh("ls", "s") == "file\n"


def test_with_no_fuse_it_starts_on_a_clone_and_says_why():
    with lacking(fuse=True) as box:
        done = box.run("run", "--", "sh", "-c", "pwd; echo new > file")
        assert done.stdout == f"{box.project}\n"
        assert "clone view" in done.stderr
        assert box.changes() == {"file": "added"}


@pytest.fixture
def plain(view):
    """A box on a host that refuses user namespaces."""
    with lacking(namespaces=True, ordinary_user=False, view=view) as box:
        yield box


def test_with_no_namespaces_it_starts_and_names_its_gaps_once(plain):
    first = plain.run("run", "-s", "a", "--", "touch", "file")
    second = plain.run("run", "-s", "b", "--", "touch", "file")
    assert "(namespaces)" in first.stderr
    assert second.stderr == ""
    assert any(gap.startswith("namespaces") for gap in plain.json("status", "b")["gaps"])
    plain.run("commit", "a")
    assert plain.read("file") == ""


def test_with_no_namespaces_paths_lead_into_the_view(plain):
    plain.write({"bin/tool": "#!/bin/sh\necho old\n", "sub/file": ""})
    (plain.project / "bin/tool").chmod(0o755)
    plain.env["PATH"] = f"{plain.project}/bin:{plain.env['PATH']}"
    script = f"""
        sed -i s/old/new/ ../bin/tool; tool; ls; [ "$PWD" = "$(pwd -P)" ]
        ! cat {plain.project}/bin/tool
        python3 -c 'import multiprocessing as m; m.Manager().shutdown()'
    """
    assert plain.sh(script, "s", "--project", "..", cwd=plain.project / "sub").split() == [
        "new",
        "file",
    ]


def test_with_no_namespaces_nothing_survives_a_command_or_its_helper(plain):
    plain.sh("echo kept > file; setsid sleep 100 & (sleep 100 &)", "s", timeout=30)
    process = plain.spawn("exec", "s", "--", "sh", "-c", "setsid sleep 100 & echo up; sleep 100")
    process.stdout.readline()
    kill_helper(plain, "s")
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 125
    assert plain.sh("cat file", "s") == "kept\n"
    kill_helper(plain, "s")
    plain.run("session", "stop", "s", "--force")
    assert str(plain.root) not in plain.host("cat /proc/self/mountinfo")


def test_with_no_namespaces_git_finds_a_linked_worktrees_copy(plain):
    plain.git_project({"file": "one\n"})
    linked = plain.root / "linked"
    plain.host(f"git worktree add -q -b side {linked}")
    plain.sh("echo two > file; git commit -qam second", "s", cwd=linked)
    assert plain.host("git log --format=%s side").split() == ["initial"]
    plain.run("commit", "s", cwd=linked)
    assert plain.host("git log --format=%s side").split() == ["second", "initial"]
    assert plain.sh("git log -1 --format=%s", "s", cwd=linked) == "second\n"


def test_resolv_conf_is_readable_when_it_links_into_run():
    with lacking(ordinary_user=False) as box:
        box.host("""
            mount -t tmpfs tmpfs /run; mkdir /run/resolver ../etc
            echo nameserver 192.0.2.1 > /run/resolver/stub
            ln -s ../run/resolver/stub ../etc/resolv.conf
            cp -a /etc/passwd /etc/group /etc/ld.so.cache ../etc
            mount --bind ../etc /etc
        """)
        assert box.sh("cat /etc/resolv.conf") == "nameserver 192.0.2.1\n"


def test_odd_project_paths_and_a_long_state_path_work(box, view):
    box.view = view
    real = box.root / "a b,c:d=é\\'"
    real.mkdir()
    (box.root / "link").symlink_to(real)
    box.env["DELTABOX_STATE_DIR"] = str(box.root / ("state, " * 20))
    for word in ("one", "two", "three"):  # a cold start, a warm worker, the launcher alone
        box.sh(f"echo {word} >> file", "s", cwd=box.root / "link")
    box.run("commit", "s", cwd=box.root / "link")
    assert (real / "file").read_text().split() == ["one", "two", "three"]


def test_an_ordinary_user_runs_and_commits(view):
    with Box(ordinary_user=True, view=view) as box:
        assert box.sh("id -u; echo new > file", "s") != "0\n"
        box.run("exec", "s", "--", "sh", "-c", "echo more >> file")
        box.run("commit", "s")
        assert box.read("file") == "new\nmore\n"
