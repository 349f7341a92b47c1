"""`read --merged` and `resolve --tool`."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.box import COMMAND

MERGED = (
    "top\n\n<<<<<<< session\nours\n||||||| base\nold\n=======\ntheirs\n>>>>>>> project\n\nend\n"
)
NAME = "dir/-a $(b).txt"


@pytest.fixture
def conflict(box, view):
    box.view = view
    box.git_project({NAME: "1\n\nold\n\nend\n", "binary": "\0", "gone": "1\n"})
    box.sh("sed -i s/old/ours/ dir/*", "s")
    box.sh("sed -i -e s/old/theirs/ -e s/1/top/ dir/*", "t", "--commit")
    return box


def use_tool(box, script):
    box.host(f"git config merge.tool t; git config mergetool.t.cmd {shlex.quote(script)}")
    box.host("git config mergetool.t.trustExitCode true")


def test_the_merged_text_has_the_clean_edits_and_each_conflict(conflict):
    assert conflict.run("read", "s", NAME, "--merged").stdout == MERGED
    conflict.run("sync", "s", status=3)
    assert conflict.json("read", "s", NAME, "--merged")["content"] == MERGED
    assert conflict.run("read", "s", "gone", "--merged").stdout == "1\n"


def test_what_has_no_merged_text_says_why(conflict):
    conflict.sh("echo s >> binary; echo s >> gone", "s")
    conflict.sh("echo t >> binary; rm gone", "t", "--commit")
    for path, why in ("binary", "it is binary"), ("gone", "not a file on both sides"):
        assert why in conflict.run("read", "s", path, "--merged", status=2).stderr
        assert why in conflict.run("resolve", "s", "--tool", "--", path, status=2).stderr


@pytest.mark.parametrize("synced", [False, True])
def test_the_tool_gets_three_sides_and_its_result_settles_the_path(conflict, synced):
    if synced:
        conflict.run("sync", "s", status=3)
    use_tool(conflict, 'echo noise; sed -sn 3p "$BASE" "$LOCAL" "$REMOTE" > "$MERGED"')
    assert conflict.json("resolve", "s", "--tool")["merged"] == [NAME]
    conflict.run("commit", "s")
    assert conflict.read(NAME) == "old\nours\ntheirs\n"
    assert conflict.sh("ls dir", "s") == "-a $(b).txt\n"


def test_what_lands_while_the_tool_is_open_is_not_overwritten(conflict):
    edit = "--commit --shell 'sed -i s/end/late/ dir/*'"
    sibling = f"{COMMAND} run --project {conflict.project} {edit}"
    use_tool(conflict, f"""{sibling}; printf 'top\\n\\nboth\\n\\nend\\n' > "$MERGED" """)
    conflict.run("resolve", "s", "--tool", "--", "dir")
    conflict.run("commit", "s", status=3)
    conflict.run("commit", "s", "--sync")
    assert conflict.read(NAME) == "top\n\nboth\n\nlate\n"


@pytest.mark.parametrize("script", ["false", 'echo begun >> "$MERGED"'])
def test_an_unfinished_merge_settles_nothing_and_what_was_saved_is_kept(conflict, script):
    use_tool(conflict, script)
    env = {"TMPDIR": str(conflict.home)}
    error = conflict.run("resolve", "s", "--tool", status=3, env=env).stderr
    saved = [Path(path).read_text() for path in re.findall("What you saved is in (.*)", error)]
    assert saved == ([] if script == "false" else [MERGED + "begun\n"])
    assert conflict.run("read", "s", NAME, "--merged").stdout == MERGED
