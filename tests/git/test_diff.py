"""diff shows what a session's commits hold beyond its files."""

import pytest

from tests.support.repository import edit_and_commit, one_view

ADD = "echo secret > s; git add s"


def committed(repo):
    return [
        (file["commit"] and file["commit"]["subject"], file["kind"], file["path"])
        for file in repo.json("diff")["committed"]
    ]


def test_every_form_shows_a_file_that_was_committed_and_then_deleted(repo):
    repo.sh(f"{ADD}; git commit -qm add; rm s; {edit_and_commit('a')}")
    [file] = repo.json("diff")["committed"]
    assert [hunk["lines"] for hunk in file["hunks"]] == [["+secret\n"]]
    title = f"only in commit {file['commit']['id'][:10]}: added s"
    assert f"{title}\n@@ -0,0 +1 @@\n+secret\n" in repo.run("diff").stdout
    assert f"{title} | +1 -0\n" in repo.run("diff", "--stat").stdout
    assert f"G\t{title}\n" in repo.run("diff", "--name-status").stdout
    assert "more than this patch" in repo.run("diff", "--patch").stderr


@one_view
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{edit_and_commit('a')}; git rm -q b; git mv c d; git commit -qm move", []),
        (f"{edit_and_commit('a')}; git checkout -q @~ a", [("edit-a", "modified", "a")]),
        (f"git switch -qc t; {ADD}; git commit -qm t; git switch -q main", [("t", "added", "s")]),
        (f"{ADD}; git commit -qm t; git tag v; git reset -q --hard @~", [("t", "added", "s")]),
        (f"{ADD}; rm s", [(None, "added", "s")]),
        (f"git init -q sub; cd sub; {ADD}; git commit -qm t; rm s", [("t", "added", "s")]),
    ],
    ids=["nothing more", "reverted", "other branch", "tag", "staged", "new repository"],
)
def test_only_what_the_files_do_not_show_is_listed(repo, script, expected):
    repo.sh(script)
    assert [each for each in committed(repo) if each[0] or not expected[0][0]] == expected


@one_view
def test_a_stash_and_the_persons_own_swept_up_file_are_listed(repo):
    repo.write({"notes": "mine\n"})
    repo.sh("git add -A; git commit -qm all; echo x >> a; git stash push -qm wip")
    assert committed(repo) == [("all", "added", "notes"), ("On main: wip", "modified", "a")]


@one_view
def test_expect_covers_what_only_git_holds(repo):
    script = "git switch -qC t main; echo {} > s; git add s; git commit -qm t; git switch -q main"
    repo.sh(script.format("harmless"))
    digest = repo.json("diff")["digest"]
    repo.sh(script.format("secret"))
    repo.run("commit", "--expect", digest, status=3)
