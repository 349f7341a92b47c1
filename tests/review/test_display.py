import os
import re

import pytest

from deltabox.results import GitChange, GitCommit
from deltabox.review.display import harmless_patch, name_status, render, stat
from tests.support.pairs import diff_of_files

ATTACK = "\x1b]0;title\x07\x1b[2J\r\x08\x9b2J\u202e"
FORMS = [render, stat, name_status, harmless_patch]


def shown(form, diff, **options):
    return "".join(form(diff, **options))


def test_the_default_form_is_a_heading_and_hunks_for_each_file(tmp_path):
    (tmp_path / "new").mkdir()
    os.symlink("a", tmp_path / "new/link")
    diff = diff_of_files(tmp_path, {"a": "1\n2\n", "b": b"\0"}, {"a": "1\n\t3\n"})
    assert "".join(render(diff)) == (
        "modified a\n@@ -1,2 +1,2 @@\n 1\n-2\n+\t3\n"
        "\ndeleted b (binary, 1 -> 0 bytes)\n"
        "\nadded link (symlink)\n@@ -0,0 +1 @@\n+a\n"
    )


def test_colour_adds_nothing_but_colour(tmp_path):
    diff = diff_of_files(tmp_path, {"a": "1\n2\n"}, {"a": "1\n3\n"})
    text = shown(render, diff, color=True)
    assert "\x1b[31m-2\x1b[m\n\x1b[32m+3\x1b[m\n" in text
    assert re.sub(r"\x1b\[\d*m", "", text) == "".join(render(diff))


@pytest.mark.parametrize("form", FORMS)
def test_nothing_in_names_content_or_commits_can_act_on_the_terminal(tmp_path, form):
    (tmp_path / "new").mkdir()
    os.symlink(ATTACK, tmp_path / "new/link")
    git = [
        GitChange(ATTACK, "ref", ATTACK, None, "ref: " + ATTACK, (GitCommit("0" * 40, ATTACK),)),
        GitChange(".git", "config", ATTACK, None, ATTACK, held_back=ATTACK),
    ]
    before = {ATTACK + "old": "moved", "f": f"f{ATTACK}\n1\n2\n3\n4\n5\n"}
    after = {ATTACK + "new": "moved", "f": before["f"] + ATTACK, "raw\n": b"\x9b\xff"}
    text = shown(form, diff_of_files(tmp_path, before, after, git=git))
    assert "title" in text
    assert text.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize("form", FORMS)
def test_a_long_diff_is_never_cut_short(tmp_path, form):
    before = {f"old{n}.txt": f"o{n}" for n in range(5)}
    after = {f"{'deep/' * 30}new{n}.txt": f"n{n}" for n in range(200)}
    text = shown(form, diff_of_files(tmp_path, before, after))
    assert all(name in text for name in before | after)


@pytest.mark.parametrize("form", [render, stat])
def test_an_ignored_directory_folds_into_one_line(tmp_path, form):
    after = {"node_modules/a/x": "1\n", "node_modules/b": "2\n", "src.js": "3\n"}
    diff = diff_of_files(tmp_path, {}, after, ignored=lambda _: b"node_modules")
    (line,) = [row for row in shown(form, diff, fold=True).splitlines() if "node_modules" in row]
    assert "ignored by git: 2 added" in line
    assert "node_modules/a/x" in shown(form, diff)


def test_stat_scales_its_bars_to_the_width(tmp_path):
    diff = diff_of_files(tmp_path, {"a": "1\n", "b": b"\0"}, {"a": "2\n" * 999, "b": b"\0\0"})
    first, second, total = shown(stat, diff, width=40).splitlines()
    assert re.fullmatch(r" a \| 1000 \++-", first)
    assert len(first) <= 40
    assert second == " b | Bin 1 -> 2 bytes"
    assert total == " 2 files changed, 999 insertions(+), 1 deletion(-)"
