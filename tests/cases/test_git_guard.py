"""The host's git runs nothing that a session wrote, unless the person allowed it."""

import pytest

from tests.support.repository import (
    assert_sound,
    held_back,
    one_view,
    repo,  # noqa: F401
    status,
    subjects,
)

pytestmark = pytest.mark.usefixtures("repo")

COMMIT = "git commit -qm again --allow-empty"
HOOK_FUNCTION = """
hook() { mkdir -p "$(dirname $1)"; printf '#!/bin/sh\\n%s\\n' "$2" > $1; chmod +x $1; }
"""
NESTED = "git init -q deep/er/in; "
SUBMODULE = f"""git init -q ../origin; (cd ../origin; {COMMIT})
git -c protocol.file.allow=always submodule -q add ../origin x/y/sub; {COMMIT}; """


def script(box, path):
    """Has the session write a program that leaves a mark beside the project."""
    return f"{HOOK_FUNCTION} hook {path} 'touch {box.root}/ran'"


def ran(box, command):
    box.host(f"({command}) || true")
    return (box.root / "ran").exists()


# What the person set up, the file that the session writes, and what makes git run it.
USES = {
    "ignored hooks path": (
        """hook .husky/_/pre-commit; echo '*' > .husky/_/.gitignore
        git config core.hooksPath .husky/_""",
        ".husky/_/pre-commit",
        COMMIT,
    ),
    "husky's own hook": (
        """hook .husky/_/pre-commit 'n=$(basename $0); sh .husky/$n'
        git config core.hooksPath .husky/_""",
        ".husky/pre-commit",
        COMMIT,
    ),
    "global, and not there yet": ("git config --global core.hooksPath h", "h/pre-commit", COMMIT),
    "absolute": ('git config core.hooksPath "$PWD/x/../h"; mkdir x', "h/pre-commit", COMMIT),
    "the top itself": ("git config core.hooksPath .", "pre-commit", f"PATH=$PATH:. {COMMIT}"),
    "linked hook": ("ln -s ../../tools/check .git/hooks/pre-commit", "tools/check", COMMIT),
    "linked directory": ("rm -r .git/hooks; ln -s ../h .git/hooks", "h/pre-commit", COMMIT),
    "called by a hook": (
        """hook .git/hooks/pre-commit 'exec "$(git rev-parse --show-toplevel)/tools/lint" -q'""",
        "tools/lint",
        COMMIT,
    ),
    "set by an include": (
        """git config -f shared core.hooksPath h
        git config --global includeIf.onbranch:main.path "$PWD/shared" """,
        "h/pre-commit",
        COMMIT,
    ),
    "fsmonitor": ("git config core.fsmonitor tools/watch", "tools/watch", "git status"),
    "filter": (
        "git config filter.f.clean 'sh -e clean.sh %f'; echo 'a filter=f' > .gitattributes",
        "clean.sh",
        "echo more >> a; git add a",
    ),
    "diff driver": ("git config diff.external ./differ", "differ", "echo more >> a; git diff"),
    "alias": ("""git config alias.go '!f() { bin/go "$@"; }; f'""", "bin/go", "git go"),
    "nested repository": (
        NESTED + "git -C deep/er/in config core.hooksPath h",
        "deep/er/in/h/pre-commit",
        f"cd deep/er/in; {COMMIT}",
    ),
    "beside a submodule": (
        SUBMODULE + "git -C x/y/sub config core.hooksPath ../../../h",
        "h/pre-commit",
        f"cd x/y/sub; {COMMIT}",
    ),
    "linked work tree": (
        "git worktree add -q w/t/ree; git config core.hooksPath h",
        "w/t/ree/h/pre-commit",
        f"cd w/t/ree; {COMMIT}",
    ),
    "bare remote": (
        "git init -q --bare store",
        "store/hooks/pre-receive",
        f"{COMMIT}; git push -q ./store main",
    ),
}


def check_held_until_allowed(box, case):
    set_up, path, trigger = USES[case]
    box.host(HOOK_FUNCTION + set_up)
    box.sh(f"{script(box, path)}; echo edit >> b")
    (change,) = (c for c in box.json("diff")["changes"] if c["path"] == path)
    assert "--allow-git-hooks" in change["held_back"] and "ignored_directory" not in change
    result = box.json("commit")
    assert (held_back(result), result["published"]) == ([(path, "git_hook")], ["b"])
    assert not ran(box, trigger)
    assert held_back(box.json("commit", "--allow-git-hooks")) == []
    assert ran(box, trigger)


def test_a_hook_in_an_ignored_directory_is_shown_and_held_until_it_is_allowed(box):
    check_held_until_allowed(box, "ignored hooks path")


@one_view
@pytest.mark.parametrize("case", list(USES)[1:])
def test_whatever_git_would_run_is_held_until_it_is_allowed(box, case):
    check_held_until_allowed(box, case)


@one_view
def test_included_config_is_held_and_files_that_git_only_reads_are_not(box):
    box.host("""git config include.path ../conf/shared; git config commit.template message
        git config alias.todo '!cat notes.txt'; git config filter.f.clean 'git-lfs clean -- %f'""")
    box.sh(f"""mkdir conf; touch message notes.txt clean conf/other
        git config -f conf/shared core.fsmonitor 'touch {box.root}/ran'""")
    assert "conf/shared [held back: git reads it as config" in box.run("diff").stdout
    result = box.json("commit")
    assert held_back(result) == [("conf/shared", "git_config")]
    assert result["published"] == ["clean", "conf", "conf/other", "message", "notes.txt"]
    assert not ran(box, "git status")


def test_a_directory_on_the_way_to_the_hooks_cannot_become_a_link(box):
    box.host(HOOK_FUNCTION + "hook tools/h/pre-commit; git config core.hooksPath tools/h")
    box.sh(f"{script(box, 'mine/h/pre-commit')}; rm -r tools; ln -s mine tools")
    assert ("tools", "git_hook") in held_back(box.json("commit"))
    assert not ran(box, COMMIT)
    box.run("commit", "--allow-git-hooks")
    assert ran(box, COMMIT)


@one_view
@pytest.mark.parametrize("how", [["--", "h"], ["--gate", "true"], ["--sync"]], ids=" ".join)
def test_no_kind_of_commit_lets_a_hook_through(box, how):
    box.host("git config core.hooksPath h")
    box.sh(script(box, "h/pre-commit"))
    assert held_back(box.json("commit", *how)) == [("h/pre-commit", "git_hook")]
    assert not ran(box, COMMIT)


def test_git_work_that_holds_a_hook_waits_with_it(box):
    box.host(HOOK_FUNCTION + f"hook h/pre-commit; git add h; {COMMIT}; git config core.hooksPath h")
    box.sh(f"{script(box, 'h/pre-commit')}; echo edit >> b; git commit -nqam hooked")
    result = box.json("commit")
    assert held_back(result) == [(".git", "git_hook"), ("h/pre-commit", "git_hook")]
    assert not ran(box, "git checkout -q h; h/pre-commit")
    box.run("commit", "--allow-git-hooks")
    assert (subjects(box)[0], status(box)) == ("hooked", "")
    assert_sound(box)


@one_view
def test_a_repository_cannot_be_smuggled_in_as_plain_files(box):
    config = f"""printf '[core]\\nrepositoryformatversion = 0\\nworktree = .\\n' > $d/config
        git config -f $d/config core.fsmonitor 'touch {box.root}/ran'"""
    rest = "mkdir $d/objects $d/refs; echo ref: refs/heads/main > $d/HEAD"
    box.sh(f"d=one; mkdir $d; {config}; {rest}; d=two; mkdir $d; {config}")
    assert held_back(box.json("commit")) == [("one/config", "git_config")]
    box.sh(f"d=two; {rest}")
    assert ("two/HEAD", "git_config") in held_back(box.json("commit"))
    assert not ran(box, "git -C one status; git -C two status")
    box.run("commit", "--allow-git-hooks")
    assert ran(box, "git -C two status")


@one_view
def test_a_new_repository_does_not_wake_hooks_that_were_published_as_plain_files(box):
    box.host("git config --global core.hooksPath h")
    box.sh(script(box, "sub/h/pre-commit"), "default", "--commit")
    box.sh("git init -q sub")
    assert held_back(box.json("commit")) == [("sub/.git", "git_config")]
    assert not ran(box, f"cd sub; {COMMIT}")


@one_view
def test_undo_brings_back_a_sessions_hook_only_if_allowed(box):
    box.host(HOOK_FUNCTION + "hook h/pre-commit; git config core.hooksPath h")
    box.sh(script(box, "h/pre-commit"))
    box.run("commit", "--allow-git-hooks")
    box.run("undo")
    assert held_back(box.json("undo", "2", status=3)) == [("h/pre-commit", "git_hook")]
    assert not ran(box, COMMIT)
    box.run("undo", "2", "--allow-git-hooks")
    assert ran(box, COMMIT)


@one_view
def test_a_repository_that_is_removed_takes_its_hooks_along(box):
    box.host(HOOK_FUNCTION + "git init -q --bare store; git init -q in; hook in/h/pre-commit")
    box.host("git -C in config core.hooksPath h")
    box.sh("rm -r store in")
    assert held_back(box.json("commit")) == []
    assert sorted(box.tree()) == ["a", "b", "c"]


@one_view
def test_a_sample_that_a_hook_links_to_is_a_hook(box):
    box.host(HOOK_FUNCTION + "cd .git/hooks; hook x.sample; ln -s x.sample pre-commit")
    box.sh(script(box, ".git/hooks/x.sample"), "S")
    assert held_back(box.json("commit", "S")) == [(".git", "git_hook")]
    assert not ran(box, COMMIT)
