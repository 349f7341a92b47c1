"""`deltabox` inside a session, through the real command."""

import json
import shlex

import pytest

from tests.support.box import Box
from tests.support.hosts import lacking

GATE = ("--allow-commit", "--gate", "echo made > by-the-gate; test ! -e bad")


def inside(box, line, session="s", **options):
    return box.run("exec", session, "--", "sh", "-c", line, **options)


@pytest.fixture(scope="module")
def pair():
    """Two sessions with a change each, a secret in the project, and one beside it."""
    with Box() as box:
        box.git_project({"sub/a": "1\n"})
        box.write({".env": "made-up secret\n", "../beside": "made-up secret\n"})
        box.sh("echo 2 > sub/a; echo new > top", "s")
        box.sh("echo private > theirs", "other")
        yield box


def see_and_settle(box):
    box.git_project({"a": "1\n", "b": "1\n"})
    box.sh("echo mine > a; echo mine > b; deltabox checkpoint --label mine", "s")
    box.sh("echo theirs > a; echo theirs > b; deltabox commit", "other", "--allow-commit")
    inside(box, "deltabox sync", status=3)
    assert "unresolved a\n  unresolved b\n" in inside(box, "deltabox status").stdout
    inside(box, "deltabox resolve --ours -- a && deltabox resolve --theirs -- $PWD/b")
    assert inside(box, "deltabox diff --name-status").stdout.split() == ["M", "a"]
    assert inside(box, "cat a b").stdout == "mine\ntheirs\n"
    box.run("restore", "s", "mine")
    assert inside(box, "cat a b").stdout == "mine\nmine\n"


def test_a_command_sees_syncs_and_settles_its_own_session(box, view):
    box.view = view
    see_and_settle(box)


def test_it_works_without_namespaces():
    with lacking(namespaces=True) as box:
        see_and_settle(box)


def test_paths_are_relative_to_the_command(pair):
    assert inside(pair, "cd sub; deltabox diff --name-status -- .").stdout.split() == ["M", "sub/a"]


@pytest.mark.parametrize(
    "line",
    [
        "DELTABOX_SESSION=other deltabox",
        "DELTABOX_STATE_DIR=/tmp/elsewhere deltabox",
        "env -i $(command -v deltabox)",
        "cd /tmp; deltabox",
        """bash -lc 'deltabox "$@"' -""",
    ],
)
def test_no_variable_or_directory_chooses_another_session(pair, line):
    status = json.loads(inside(pair, f"{line} status --json").stdout)
    assert status["name"] == "s" and status["changed"] == [{"path": "sub/a"}, {"path": "top"}]


def test_no_other_session_is_named(pair):
    said = inside(pair, "deltabox status").stdout
    assert "other" not in said.replace("your other terminals", "")


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("diff other", "no other can be named"),
        ("diff -s other", "no other can be named"),
        ("status --project /", "--project is not available"),
        ("diff -- ../beside", "not a path in the project"),
        ("resolve --theirs -- /etc/passwd", "not a path in the project"),
        ("checkpoint --drop x", "--drop is not available"),
        ("status --session=--", "cannot be '--'"),
        ("commit", "lacks --allow-commit"),
        ("run --network open -- true", "not available inside"),
        ("abort", "not available inside"),
        ("session list", "not available inside"),
        ("--internal-verb", "not available inside"),
        ("diff -- $(seq 1001)", "1,000 words"),
        ("diff -- $(for i in $(seq 11); do printf '%0100000d ' 0; done)", "1 MiB"),
    ],
)
def test_all_else_is_refused(pair, words, why):
    refused = inside(pair, f"deltabox {words}", status=None)
    assert refused.returncode in (1, 2) and why in refused.stderr and not refused.stdout
    assert pair.changes("s") == {"sub/a": "modified", "top": "added"}


def test_no_verb_shows_a_hidden_file(pair):
    script = """
        deltabox checkpoint --label before; echo mine > .env; ln -s ../beside link
        deltabox diff; deltabox diff --patch; deltabox diff --from before; deltabox diff -- link/
        deltabox sync; deltabox resolve --theirs -- .env; cat .env*; deltabox diff --to before
    """
    seen = pair.run("run", "-s", "curious", "--", "sh", "-c", script, status=None)
    assert "+mine" in seen.stdout and "made-up secret" not in seen.stdout + seen.stderr


def test_a_label_cannot_be_taken_over(pair):
    pair.run("checkpoint", "s", "--label", "safe")
    assert "already" in inside(pair, "deltabox checkpoint --label safe", status=2).stderr


def test_commits_go_through_the_owners_gate(box):
    box.git_project({"a": "1\n"})
    box.run("session", "start", "--name", "s", *GATE)
    assert "the gate failed" in inside(box, "touch bad; deltabox commit", status=3).stderr
    for words in ("--gate true", "--on-conflict true", "--ours", "--allow-git-hooks", "-- bad"):
        inside(box, f"deltabox commit {words}", status=2)
    assert box.host("git status --short") == ""
    inside(box, "mv bad good; deltabox commit -m landed")
    assert box.host("git status --short") == "?? good\n"


def test_the_projects_gate_cannot_be_skipped_or_edited_away(box):
    box.git_project({"deltabox.toml": '[commit]\ngate = "test ! -e bad"\n'})
    box.sh("touch bad", "s", "--allow-commit")
    inside(box, "deltabox commit --no-gate", status=2)
    inside(box, ": > deltabox.toml; deltabox commit", status=3)
    assert "owner" in inside(box, "rm bad; deltabox commit", status=1).stderr
    assert "owner" in inside(box, "rm deltabox.toml; deltabox commit", status=1).stderr
    assert box.host("git status --short") == ""
    box.run("commit", "s")
    assert box.host("ls") == ""


def test_a_caller_that_leaves_takes_its_gate_with_it(box):
    gate = "echo testing; test -e quick || sleep 600"
    box.sh("touch a", "s", "--allow-commit", "--gate", gate)
    committing = box.spawn("exec", "s", "--", "deltabox", "commit")
    assert "testing\n" in iter(committing.stderr.readline, "")
    committing.terminate()
    inside(box, "touch quick; deltabox commit")
    assert [each["name"] for each in box.json("session list")["sessions"]] == ["s"]


def test_a_gate_cannot_commit(box):
    gate = "touch by-the-gate; ! deltabox commit"
    box.sh("touch good; deltabox commit", "s", "--allow-commit", "--gate", gate)
    assert box.host("ls") == "good\n"


def test_the_right_to_commit_is_not_inherited_or_gained(box):
    box.sh("touch a", "default", "--allow-commit")
    assert "lacks" in box.run("run", "--", "deltabox", "commit", status=1).stderr
    box.sh("touch b", "s")
    late = box.run("run", "-s", "s", "--allow-commit", "--", "true", status=2)
    assert "fixed when a session starts" in late.stderr
    box.run("session", "start", "--name", "gated", *GATE)
    box.run("run", "-s", "gated", "--allow-commit", "--gate", "true", "--", "true", status=2)
    assert "--allow-commit" in box.run("session", "start", "--gate", "true", status=2).stderr
    assert box.host("ls") == ""


def test_a_siblings_key_is_out_of_reach_without_namespaces():
    with lacking(namespaces=True) as box:
        theirs = box.sh("touch private; echo $DELTABOX_INSIDE_DIR", "other").strip()
        line = f"DELTABOX_INSIDE_DIR={shlex.quote(theirs)} deltabox status"
        refused = box.run("run", "-s", "s", "--", "sh", "-c", line, status=1)
        assert "cannot reach" in refused.stderr and not refused.stdout
