"""`path`, `open` and `diff --tool`: the person's own programs on a session's work."""

import os
import subprocess

import pytest

from tests.support.background import kill_helper
from tests.support.box import Box
from tests.support.facilities import linux_only
from tests.support.hosts import lacking
from tests.support.trees import write_files

pytestmark = linux_only

HOSTS = {
    "fuse": lambda: Box(view="fuse"),
    "clone": lambda: Box(view="clone"),
    "fuse, no namespaces": lambda: lacking(namespaces=True, view="fuse"),
    "no FUSE": lambda: lacking(namespaces=True, fuse=True),
}


@pytest.fixture(params=HOSTS)
def host(request):
    with HOSTS[request.param]() as box:
        box.git_project({"a": "old\n", "src/b": "old\n"})
        box.has_mirror = request.param != "no FUSE"
        yield box


def path_of(box, *words):
    """Also gives the box `there`, which runs a script of the person's in that directory."""
    done = box.run("path", *words)
    assert "git included, run unconfined" in done.stderr
    path = done.stdout.removesuffix("\n")
    box.there = lambda script, **more: box.host(f'cd "$P"; {script}', env={"P": path}, **more)
    return path


def test_the_person_and_a_running_command_see_each_others_writes(host):
    before = host.tree()
    agent = host.spawn("run", "-s", "s", "--", "sh", stdin=-1)

    def ask(line):
        print(line, file=agent.stdin, flush=True)
        return agent.stdout.readline()

    assert ask("echo first > a; echo done") == "done\n"
    path = path_of(host, "s")
    assert host.there("cat a; cat new || true") == "first\n"
    assert ask("echo again > a; echo new > new; echo done") == "done\n"
    assert host.there("cat a new") == "again\nnew\n"
    host.there("echo saved > .swap; mv .swap a; mv src lib; echo more >> lib/b; chmod +x new")
    host.there("mkdir d; ln -s ../a d/link; truncate -s 2 new; touch -d 2020-01-01 new")
    assert ask("cat d/link lib/b new | tr -d '\\n'; test -x new; echo $?") == "savedoldmorene0\n"
    assert host.there("git add -A; git commit -qm mine; git status --short") == ""
    assert ask("git log -1 --format=%s") == "mine\n"
    assert host.tree() == before
    agent.communicate("", 60)
    host.run("commit", "s")
    assert host.read("a") == "saved\n" and host.host("git log -1 --format=%s") == "mine\n"
    host.run("session", "stop", "s")
    host.host(f"test ! -e '{path}'")


PLANT = """
run="touch {0}/ran-$1"
git init -q nested; git -C nested config core.fsmonitor "$run"
printf '#!/bin/sh\\n%s\\n' "$run" > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
git config core.fsmonitor "$run"; git config filter.x.clean "$run"; git config user.name Agent
git config "alias.$1" '!true'
echo '* filter=x' > .gitattributes
git init -q "$TMPDIR/elsewhere"; git -C "$TMPDIR/elsewhere" config core.fsmonitor "$run"
mkdir -p led; echo "gitdir: {1}/elsewhere/.git" > led/.git
"""
USE_GIT = """
git status; git add a .gitattributes; git commit -q --allow-empty -m mine; git -C nested status
git -C led status || true; git log -1 --format=%an
"""


def test_the_sessions_hooks_and_config_do_not_run_there_and_are_not_lost(host):
    host.sh("true", "s")
    (tmp,) = host.state.glob("projects/*/sessions/s/tmp")
    plant = ("exec", "s", "--", "sh", "-ec", PLANT.format(host.root, tmp), "sh")
    host.run(*plant, "before")
    path_of(host, "s")
    assert host.there(USE_GIT).endswith("Agent\n")
    host.run(*plant, "after")
    if not host.has_mirror:
        assert ".git/hooks/pre-commit" in host.run("path", "s").stderr
    host.there(USE_GIT)
    assert not list(host.root.glob("ran-*"))
    host.run("path", "s", "--close")
    assert "ran-after" in host.sh("cat .git/hooks/pre-commit", "s")
    assert "ran-after" in host.sh("git config alias.before; git config filter.x.clean", "s")


def test_the_projects_own_hooks_and_drivers_do_not_run_the_sessions_files(box):
    box.git_project({"hooks/pre-commit": "", "clean": "cat", ".gitattributes": "*.txt filter=x\n"})
    box.host("git config core.hooksPath hooks; git config filter.x.clean 'sh ./clean'")
    box.sh(f"for f in hooks/pre-commit clean; do echo touch {box.root}/ran > $f; chmod +x $f; done")
    path_of(box)
    box.there(
        "echo text > a.txt; git add a.txt; git commit -qm mine; git config a.b c", status=None
    )
    assert box.there("git log -1 --format=%s") == "mine\n" and not (box.root / "ran").exists()
    assert box.sh("git config core.hooksPath") == "hooks\n"


def test_a_linked_worktree_and_an_absolute_link_lead_to_the_sessions_copy():
    with lacking(view="fuse") as box:
        box.git_project({"a": "old\n"})
        box.host('git worktree add -q ../linked; ln -s "$(cd ../linked; pwd)/a" ../linked/link')
        box.project = box.root / "linked"
        path_of(box)
        box.there("echo new > link; git commit -qam mine")
        assert box.read("a") == "old\n" and box.host("git log -1 --format=%s") == "initial\n"
        assert box.sh("cat a; git log -1 --format=%s") == "new\nmine\n"


def test_default_stays_while_it_is_shown_and_a_new_helper_shows_it_again(box):
    box.write({"a": "old\n"})
    path = path_of(box)
    box.there("echo one > a")
    box.run("commit")
    kill_helper(box, "default")
    box.sh("echo two > a")
    assert box.there("cat a") == "two\n" and path_of(box) == path
    box.run("abort")
    box.run("path", "--close")
    assert box.json("session list")["sessions"] == [] and not os.path.exists(path)


@pytest.mark.parametrize("env", [{}, {"DELTABOX_SERVER": "0"}], ids=["warm", "cold"])
def test_open_starts_the_editor_there_and_gives_its_status(box, env):
    script = '#!/bin/sh\ntest "$1 $2" = "--wait $PWD" && cat > typed\n'
    script += "sleep 100 <&- >&- 2>&- &\necho $!; exit 7\n"
    write_files(box.home, {"my editor": script})
    (box.home / "my editor").chmod(0o755)
    assert "VISUAL" in box.run("open", env=env, status=2).stderr
    done = box.run("open", env=env | {"VISUAL": "~/'my editor' --wait"}, input="text", status=7)
    subprocess.run(["kill", done.stdout.strip()], check=True)  # `open` did not wait for that
    assert box.sh("cat typed") == "text"


def test_diff_tool_gets_both_sides_of_each_file(box):
    box.git_project({"a b": "old\n", "gone": "was\n", ".gitignore": "build/\n"})
    box.host("git config diff.tool mine; git config difftool.prompt false")
    box.host("""git config difftool.mine.cmd 'cat "$LOCAL" "$REMOTE"'""")
    box.host("git config difftool.other.cmd 'echo other'")
    box.sh(f"echo new > 'a b'; rm gone; ln -s {box.home} link; mkdir build; echo x > build/x", "s")
    box.sh("git config difftool.mine.cmd 'echo planted'", "s")
    assert box.run("diff", "--tool", "s").stdout == f"old\nnew\nwas\n{box.home}"
    assert box.run("diff", "s", "--tool", "other", "--", "build").stdout == "other\n"
    assert "no changed files" in box.run("diff", "--tool").stderr


@pytest.mark.parametrize("words", ["diff --tool", "path", "open"])
def test_a_command_cannot_start_the_persons_programs(box, words):
    assert (
        "not available inside" in box.run("run", "--", "deltabox", *words.split(), status=2).stderr
    )
