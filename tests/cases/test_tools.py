"""What particular tools need of a session: their caches, temporary files, trust and links."""

import json
import shlex
import tomllib

import pytest

from tests.support.box import Box
from tests.support.facilities import linux_only, require_program
from tests.support.hosts import lacking, next_project
from tests.support.trees import write_files

pytestmark = linux_only


@pytest.fixture(scope="module")
def host():
    with lacking(namespaces=True) as box:
        yield box


@pytest.fixture
def moved(host):
    with next_project(host) as box:
        box.git_project({"README": "text\n"})
        yield box


@pytest.fixture(params=["namespaces", "no-namespaces"])
def box(request):
    if request.param == "no-namespaces":
        yield request.getfixturevalue("moved")
        return
    with Box() as box:
        box.git_project({"README": "text\n"})
        yield box


def write_home(box, files):
    write_files(box.home, files)
    box.write({})


def test_downloads_in_the_real_home_are_found_and_stay_as_they_are(box):
    browsers = ".cache/ms-playwright"
    write_home(box, {f"{browsers}/chromium-1/chrome": "1\n", ".terminfo/x/xterm-odd": "2\n"})
    script = f"""cd; cat {browsers}/*/chrome .terminfo/x/xterm-odd; mkdir {browsers}/chromium-2
        ! echo spoilt > {browsers}/chromium-1/chrome"""
    assert box.sh(script) == "1\n2\n"
    assert (box.home / browsers / "chromium-1/chrome").read_text() == "1\n"
    assert not (box.home / browsers / "chromium-2").exists()


def test_opt_outs_pass_but_no_other_value_under_such_a_name(box):
    passed = dict.fromkeys(("DO_NOT_TRACK", "NEXT_TELEMETRY_DISABLED", "DISABLE_TELEMETRY"), "1")
    passed["GIT_SEQUENCE_EDITOR"] = "cat"
    lines = box.sh("env", env={**passed, "TELEMETRY_URL": "https://made.up/key"}).splitlines()
    assert {f"{name}={value}" for name, value in passed.items()} <= set(lines)
    assert not any("made.up" in line for line in lines)


def test_the_jvm_uses_the_private_home_and_temporary_directory(box):
    require_program("java")
    shown = box.sh('java -XshowSettings:properties -version 2>&1; echo "$HOME $TMPDIR"')
    home, tmp = shown.splitlines()[-1].split()
    assert f"user.home = {home}\n" in shown and f"java.io.tmpdir = {tmp}\n" in shown


def test_maven_asks_the_proxy_for_its_mirror_and_gets_no_password(box):
    require_program("mvn")
    settings = """<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- made-up -->
        <servers><server><id>m</id><password>made-up</password></server></servers>
        <mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf>
        <url>https://me:made-up@mirror.invalid/</url></mirror></mirrors></settings>"""
    write_home(box, {".m2/settings.xml": settings})
    script = "cat ~/.m2/settings.xml; mvn -B a:b:1:c"
    done = box.run("run", "--allow-host", "other.invalid", "--", "sh", "-c", script, status=1)
    assert "--allow-host mirror.invalid" in done.stderr and "made-up" not in done.stdout


def test_tmux_starts(moved):
    require_program("tmux")
    script = "tmux new -d -s one cat; tmux ls -F '#S'; tmux kill-server"
    assert moved.sh(script) == "one\n"


def test_turbo_keeps_its_cache_in_a_linked_worktree(box):
    require_program("turbo")
    package = {"name": "p", "packageManager": "npm@10.0.0", "scripts": {"build": "echo made"}}
    box.write({"package.json": json.dumps(package), "turbo.json": '{"tasks": {"build": {}}}'})
    box.host(
        "echo .turbo > .gitignore; git add -A; git commit -qm p; git worktree add -q ../linked"
    )
    options = {"cwd": box.project.parent / "linked", "env": {"DO_NOT_TRACK": "1"}}
    assert "FULL TURBO" in box.sh("turbo build; turbo build", **options)


@pytest.mark.parametrize("box", ["namespaces"], indirect=True)
def test_an_environment_that_poetry_makes_goes_with_its_session(box):
    require_program("poetry")
    box.write({"pyproject.toml": "[tool.poetry]\npackage-mode = false\n"})
    box.sh("poetry run python -c \"import site; open(site.getsitepackages()[0] + '/six.py', 'w')\"")
    box.run("abort")
    done = box.run("run", "-s", "other", "--", "poetry", "run", "python", "-m", "six", status=1)
    assert "No module named six" in done.stderr


@pytest.mark.parametrize("target", ["../home/lib", "$HOME/lib"])
@pytest.mark.parametrize("link", ["tracked", "node_modules/@us/lib"])
def test_a_link_out_of_the_project_is_named_with_a_line_that_works(box, link, target):
    write_home(box, {"lib/file": "found\n"})
    target = "../" * link.count("/") + target if target[0] == "." else target
    box.host(f"mkdir -p node_modules/@us; ln -s {target} {link}; echo node_modules > .gitignore")
    box.host("git add -A; git commit -qm link")
    refused = box.run("run", "-s", "s", "--", "cat", f"{link}/file", status=1).stderr
    box.run(*shlex.split(refused.splitlines()[-1].partition("to allow it: deltabox ")[2]))
    assert box.sh(f"cat {link}/file; git status --short", "s") == "found\n"
    assert box.changes("s") == {}
    assert box.run("exec", "s", "--", "false", status=1).stderr == ""


def test_a_link_that_no_command_names_is_not_named_for_ever(box):
    box.host("ln -s ~/.gitconfig elsewhere")
    said = [box.run("run", "-s", "s", "--", "false", status=1).stderr for _ in range(4)]
    assert ["elsewhere" in each for each in said] == [True, True, True, False]


def test_direnv_and_mise_trust_what_they_trust_outside_and_no_more(box):
    require_program("direnv"), require_program("mise")
    box.write({".envrc": "export A=1\n", "mise.toml": '[env]\nB = "2"\n'})
    box.host("git add -A; git commit -qm settings")
    tries = "direnv exec . printenv A || echo no; mise exec -- printenv B || echo no"
    assert box.sh(tries) == "no\nno\n"
    box.host("direnv allow; mise trust")
    assert box.sh(f"{tries}; echo >> .envrc; {tries}") == "1\n2\nno\n2\n"


def test_agents_find_the_projects_trust_and_servers_at_the_views_path(moved):
    entry = {"hasTrustDialogAccepted": True, "mcpServers": {"docs": {"command": "docs"}}}
    codex = f'# mine\n[projects."{moved.project}"]\ntrust_level = "trusted"\n'
    claude = json.dumps({"projects": {str(moved.project): entry}})
    write_home(moved, {".claude.json": claude, ".codex/config.toml": codex})
    script = "pwd; cat ~/.claude.json; echo; cat ~/.codex/config.toml"
    flags = ("--profile", "claude", "--profile", "codex")
    view, claude, codex = moved.sh(script, "s", *flags).split("\n", 2)
    assert json.loads(claude)["projects"][view] == entry
    assert tomllib.loads(codex)["projects"][view] == {"trust_level": "trusted"}


def test_a_sessions_path_is_the_same_each_time(moved):
    assert moved.sh("pwd") == moved.sh("pwd") != f"{moved.project}\n"
