"""Where the view has another path, what names the project's path means the session's copy."""

import os
import sys

import pytest

from tests.support.facilities import linux_only, require_program
from tests.support.hosts import lacking, next_project
from tests.support.repository import edit_and_commit, subjects

pytestmark = linux_only

# As pip makes them: a script whose #! line names the venv, and an editable install.
VENV = f"""
mkdir -p services/api/src; cd services/api; echo 'WORD = "old"' > src/api.py
{sys.executable} -m venv --without-pip env; echo '*' > env/.gitignore
echo "$PWD/src" > "$(echo env/lib/*/site-packages)/api.pth"
printf '#!%s\\nimport api; print(api.WORD)\\n' "$PWD/env/bin/python" > env/bin/word
chmod +x env/bin/word
"""
WORD = "services/api/env/bin/word"
EDIT = """echo 'WORD = "newer"' > services/api/src/api.py"""
SOURCE = {"services/api/src/api.py": "modified"}


@pytest.fixture(scope="module")
def host():
    with lacking(namespaces=True) as box:
        yield box


@pytest.fixture
def box(host, view):
    with next_project(host) as box:
        box.view = view
        box.env["PYTHONDONTWRITEBYTECODE"] = "1"
        box.git_project({"README": "text\n"})
        box.host(VENV)
        box.host("git add -A; git commit -qm api")
        yield box


def stamps(box):
    files = (path for path in box.project.glob("services/api/env/**/*") if not path.is_dir())
    return {path: os.lstat(path).st_ctime_ns for path in files}


def test_a_venv_runs_the_sessions_code_through_a_gate_and_is_not_published(box):
    before = stamps(box)
    assert box.sh(f"{WORD}; {EDIT}; . services/api/env/bin/activate; word", "s") == "old\nnewer\n"
    assert box.changes("s") == SOURCE
    gate = f'test "$({WORD})" = newer'
    assert box.json("commit", "s", "--gate", gate)["published"] == list(SOURCE)
    assert stamps(box) == before
    assert box.host(WORD) == box.sh(WORD, "s") == "newer\n"
    assert box.changes("s") == {}


def test_a_session_that_only_ran_a_venv_ends_by_itself(box):
    box.sh(WORD)
    assert box.json("session list")["sessions"] == []


def test_it_works_on_after_an_abort_a_restore_and_a_new_helper(box):
    box.sh(EDIT, "s")
    checkpoint = box.json("abort", "s")["checkpoint"]
    assert box.sh(WORD, "s") == "old\n"
    box.run("restore", "s", checkpoint)
    box.stop_helpers()
    assert box.sh(WORD, "s") == "newer\n"
    assert box.changes("s") == SOURCE


def test_a_running_command_keeps_its_venv_across_a_commit_and_an_abort(box):
    script = f"while read _; do {WORD}; done"
    running = box.spawn("run", "-s", "s", "--", "sh", "-c", script, stdin=-1)

    def word():
        print(file=running.stdin, flush=True)
        return running.stdout.readline()

    assert word() == "old\n"
    box.sh(EDIT, "s")
    box.run("commit", "s")
    assert word() == "newer\n"
    box.run("abort", "s")
    assert word() == "newer\n"
    running.communicate()


def test_a_venv_made_inside_works_in_a_fork_and_after_its_commit(box):
    box.sh(f"mkdir b; cd b; {VENV}", "s")
    box.run("fork", "s", "--name", "t")
    assert box.sh(f"cd b; {EDIT}; {WORD}", "t") == "newer\n"
    box.run("fork", "t", "--name", "never-ran")
    box.run("commit", "never-ran")
    assert box.host(f"b/{WORD}") == box.sh(f"b/{WORD}", "never-ran") == "newer\n"
    assert box.changes("never-ran") == {}


def test_an_edit_to_a_relocated_file_is_shown_and_published_with_the_projects_path(box):
    box.sh(f"echo 'print(2)' >> {WORD}", "s")
    patch = box.run("diff", "s", "--patch").stdout
    assert "+print(2)" in patch and "\n-#!" not in patch and str(box.state) not in patch
    box.run("commit", "s")
    assert box.host(WORD) == box.sh(WORD, "s") == "old\n2\n"


@pytest.mark.parametrize("outside", [f"echo 'print(2)' >> {WORD}", "rm -r services/api/env"])
def test_an_outside_change_to_a_relocated_file_is_no_conflict(box, outside):
    box.sh(EDIT, "s")
    box.host(outside)
    expected = box.tree().get(WORD)
    assert box.changes("s") == SOURCE
    assert box.json("commit", "s")["published"] == list(SOURCE)
    assert box.tree().get(WORD) == expected
    assert box.sh(f"{WORD} || test ! -e services/api/env", "s") == "newer\n2\n" * bool(expected)


def test_a_venv_that_is_made_outside_later_works_too(box):
    box.sh("true", "s")
    box.host(f"mkdir b; cd b; {VENV}")
    if box.view == "clone":
        box.run("sync", "s")
    assert box.sh(f"b/{WORD}", "s") == "old\n"


def test_absolute_links_lead_into_the_view_and_git_sees_no_change(box):
    box.host('ln -s "$PWD/README" tracked; git add tracked; git commit -qm link')
    box.host('ln -s "$PWD/services" .git/../untracked; echo untracked >> .git/info/exclude')
    script = "echo new > tracked; ls untracked; git status --short; git commit -qam new"
    assert box.sh(script, "s") == "api\n M README\n"
    assert box.changes("s") == {"README": "modified"}
    box.run("commit", "s", "--gate", 'test -z "$(git status --short)"; grep new tracked')
    assert box.host("git status --short; git show HEAD:tracked") == f"{box.project}/README"
    assert box.sh("cat tracked; git status --short", "s") == "new\n"


def test_an_installed_hook_runs_inside_and_is_not_held_back(box):
    box.host(f"cd .git/hooks; printf '#!/bin/sh\\n{box.project}/{WORD} > hook-said' > pre-commit")
    box.host("chmod +x .git/hooks/pre-commit")
    hook = box.read(".git/hooks/pre-commit")
    assert box.sh(f"{EDIT}; git commit -qam new; cat hook-said", "s") == "newer\n"
    assert box.json("commit", "s")["held_back"] == []
    assert box.read(".git/hooks/pre-commit") == hook
    assert box.sh("git commit -q --allow-empty -m again; cat hook-said", "s") == "newer\n"


@pytest.mark.parametrize(
    "layout",
    [
        "mv .git .bare; echo gitdir: .bare > .git; git worktree add -q work",
        "mv .git .bare; echo gitdir: $PWD/.bare > .git; git worktree add -q work",
        "git init -q --separate-git-dir=.store work; git -C work commit -qm api --allow-empty",
        "git clone -q . inner; git -C inner worktree add -q ../work",
        "git clone -q . inner; rm -rf .git; git -C inner worktree add -q ../work",
        "git clone -q --bare . inner.git; rm -rf .git; git -C inner.git worktree add -q ../work",
    ],
)
def test_git_works_in_a_work_tree_that_names_its_git_directory_by_its_path(box, layout):
    box.host(layout)
    pointer = box.read("work/.git")
    for name in ("one", "two"):
        box.sh(f"cd work; {edit_and_commit(name)}; ! git worktree list | grep prunable")
        assert box.changes() == {f"work/{name}": "added"}
        assert box.json("commit")["held_back"] == []
    assert subjects(box, cwd=box.project / "work")[:3] == ["edit-two", "edit-one", "api"]
    assert box.read("work/.git") == pointer
    assert box.host("cd work; git status -s; ! git worktree list | grep prunable") == ""
    box.run("session", "stop", "default")


def test_a_work_tree_of_an_outside_repository_stops_no_command(box):
    box.host('git clone -q . "$PWD-old"; git -C "$PWD-old" worktree add -q "$PWD/work"')
    assert box.sh("cat work/.git") == box.read("work/.git")
    assert box.changes() == {}


def test_a_tracked_file_that_quotes_the_path_is_left_alone(box):
    box.host("pwd > notes; git add notes; git commit -qm notes")
    assert box.sh("cat notes; git status --short") == f"{box.project}\n"


def test_a_program_built_inside_lands_with_the_projects_path(box):
    require_program("cc")
    code = '#include <stdio.h>\nint lib(); int main() { printf("%s %d", __FILE__, lib()); }'
    box.write({"main.c": code, "lib.c": "int lib() { return 7; }"})
    box.sh('cc -shared lib.c -o lib.so; cc -g "$PWD/main.c" -l:lib.so -L. -Wl,-rpath,"$PWD"', "s")
    assert box.json("commit", "s")["rewritten"] == ["a.out"]
    assert box.host("cd /; $OLDPWD/a.out").lstrip("/") == f"{box.project}/main.c 7".lstrip("/")
    assert f"[{box.project}]" in box.host("readelf -d a.out")


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_build_follows_the_sessions_headers_where_the_project_has_a_space(generator):
    require_program("cmake"), require_program("ninja")
    with lacking(namespaces=True, ordinary_user=False) as box:
        box.project = box.project.rename(box.root / "my project")
        lists = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(a a.c)\n"
        source = '#include "v.h"\nint main() { return V; }'
        box.git_project({"CMakeLists.txt": lists, "a.c": source, "v.h": "#define V 1"})
        box.host(f"echo build > .gitignore; cmake -G '{generator}' -B build; cmake --build build")
        build = "cmake --build build && build/a"
        box.sh(f"echo '#define V 0' > v.h; {build}", "s")
        box.sh(f"echo 'add_executable(b a.c)' >> CMakeLists.txt; {build}", "s")
        assert [held["path"] for held in box.json("commit", "s")["held_back"]] == ["build"]
        box.host(f"{build} && build/b")
