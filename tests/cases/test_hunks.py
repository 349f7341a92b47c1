"""Commit and abort by hunk, and the folded diff."""

import os

import pytest

from deltabox import ConflictError, NotFoundError, Project, UsageError

LINES = [f"{n}\n" for n in range(1, 31)]
EDIT = "sed -i -e 's/^2$/two/' -e 's/^4$/four/' -e '/^15$/d' -e 's/^29$/&\\nmore/' a"


def text(*edits):
    changed = {"two": (1, "two\n"), "four": (3, "four\n"), "gone": (14, "")}
    changed["more"] = (28, "29\nmore\n")
    lines = dict(enumerate(LINES)) | dict(changed[edit] for edit in edits)
    return "".join(lines.values())


@pytest.fixture
def edited(box, view):
    box.view = view
    box.git_project({"a": text(), "old/x": "x\n", ".gitignore": "out/\n"})
    box.sh(EDIT, "s")
    return box


def session_of(box):
    return Project(box.project, state_dir=box.state).connect("s")


def test_a_commit_takes_the_chosen_hunks_and_the_rest_stays_pending(edited):
    shown = edited.run("commit", "s", "-p", input="s\nn\ny\nwhat\ny\nn\n").stderr
    assert "-4\n+four\n" in shown and "d - no, and to the rest of this file" in shown
    assert edited.read("a") == text("four", "gone")
    assert edited.sh("cat a", "s") == text("two", "four", "gone", "more")
    added = [line for line in edited.run("diff", "s").stdout.split() if line.lstrip("+").isalpha()]
    assert [line for line in added if line[0] == "+"] == ["+two", "+more"]
    edited.run("commit", "s")
    assert edited.read("a") == text("two", "four", "gone", "more")
    edited.run("undo")
    assert edited.read("a") == text("four", "gone")


def test_an_abort_drops_the_chosen_hunks_and_can_be_taken_back(edited):
    result = edited.json("abort", "s", "-p", input="n\ny\n")  # the end of the input is `q`
    assert result["discarded"] == ["a"]
    assert edited.sh("cat a", "s") == text("two", "four", "more")
    assert edited.read("a") == text()
    edited.run("restore", "s", result["checkpoint"])
    assert edited.sh("cat a", "s") == text("two", "four", "gone", "more")


def test_whole_files_and_ignored_directories_take_one_question_each(edited):
    edited.sh("mkdir new out; echo 1 > new/p; echo 2 > new/q; touch out/1 out/2; rm -r old", "s")
    shown = edited.run("commit", "s", "-p", input="d\ny\nn\ny\nn\n").stderr
    assert "out/ (ignored by git: 2 added)" in shown
    assert sorted(os.listdir(edited.project)) == [".git", ".gitignore", "a", "new"]
    assert os.listdir(edited.project / "new") == ["p"]
    assert sorted(edited.changes("s")) == ["a", "new/q", "out/1", "out/2"]


def test_yes_to_everything_is_a_whole_commit_and_no_is_none(edited):
    edited.sh("git commit -qam edited", "s")
    assert not edited.json("commit", "s", "-p", input="q\n")["committed"]
    edited.run("commit", "s", "-p", input="a\ny\n")
    assert edited.host("git log -1 --format=%s; git status --short") == "edited\n"


@pytest.mark.parametrize("verb", ["commit", "abort"])
def test_an_answer_does_not_apply_to_lines_that_were_not_shown(edited, verb):
    asking = edited.spawn(verb, "s", "-p", stdin=-1)
    while not asking.stderr.readline().startswith("@@"):
        pass
    edited.sh("sed -i '1i unseen' a", "s")
    _, error = asking.communicate("y\nq\n")
    assert asking.returncode == 3 and "Review `deltabox diff` again" in error
    assert edited.read("a") == text()
    assert edited.sh("cat a", "s") == "unseen\n" + text("two", "four", "gone", "more")


def test_hunks_never_replace_a_siblings_edit_and_a_sync_comes_before_the_questions(edited):
    edited.sh("sed -i 's/^22$/theirs/' a", "t", "--commit")
    edited.run("commit", "s", "-p", input="y\nq\n", status=3)
    edited.run("commit", "s", "-p", "--sync", input="y\nq\n")
    assert edited.read("a") == text("two", "four").replace("22", "theirs")


def test_a_program_names_hunks_by_their_headers(edited):
    edited.sh("echo new > b; chmod +x a", "s")
    session = session_of(edited)
    diff = session.diff()
    gone = diff.changes[0].hunks(0)[2]
    hunks = [f"a:{gone.new_start},{gone.new_count}"]
    for bad, error in ("a", UsageError), ("a:9,2", NotFoundError), ("b:1,1", UsageError):
        with pytest.raises(error):
            session.commit(hunks=[bad], expect=diff.digest)
    with pytest.raises(UsageError, match="need the digest"):
        session.abort(hunks=hunks)
    with pytest.raises(UsageError, match="with a sync"):
        session.commit(hunks=hunks, expect=diff.digest, sync=True)
    assert session.commit(["b"], hunks=hunks, expect=diff.digest).published == ("a", "b")
    assert edited.read("a") == text("gone") and not os.access(edited.project / "a", os.X_OK)
    with pytest.raises(ConflictError, match="nothing was discarded"):
        session.abort(expect=diff.digest)
    assert session.abort(expect=session.diff().digest).discarded == ("a",)
    assert not session.diff()


def test_a_piped_diff_folds_only_when_asked(edited):
    edited.sh("mkdir out; echo built > out/1", "s")
    assert "+built" in edited.run("diff", "s").stdout
    folded = edited.run("diff", "s", "--fold").stdout
    assert "out/ (ignored by git: 1 added)" in folded and "+built" not in folded
