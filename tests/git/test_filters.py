"""Files whose clean and smudge filter only the session has."""

import pytest

from tests.support.facilities import require_program
from tests.support.repository import held_back, one_view, status

CLEAN = "filter.up.clean 'tr a-z A-Z'"


def test_git_crypt_unlocked_only_inside_publishes_no_plain_text(repo):
    require_program("git-crypt")
    repo.write({".gitattributes": "vault/* filter=git-crypt diff=git-crypt\n", "vault/s": "one\n"})
    repo.host(
        "git-crypt init; git-crypt export-key key; echo /key > .gitignore;"
        "git add -A; git commit -qm vault; git-crypt lock"
    )
    repo.sh("git-crypt unlock key; echo two >> vault/s; echo new > vault/t; echo edit > a")
    held = held_back(repo.json("commit"))
    assert {("vault/s", "git_filter"), ("vault/t", "git_filter")} < set(held)
    assert (repo.project / "vault/s").read_bytes().startswith(b"\0GITCRYPT")
    assert status(repo) == " M a\n"
    assert repo.sh("cat vault/s") == "one\ntwo\n"
    repo.run("commit", "--allow-git-hooks")
    repo.host("git add -A")
    assert repo.read("vault/s") == "one\ntwo\n"
    assert repo.host("git show :vault/t | head -c 9") == "\0GITCRYPT"
    assert repo.json("session list")["sessions"] == []


@one_view
@pytest.mark.parametrize(
    "setup",
    [
        f"git config {CLEAN}",
        f"git config --global {CLEAN}",
        f"git config -f shared {CLEAN}; git config include.path ../shared",
    ],
    ids=["repository", "home", "included"],
)
def test_a_file_waits_until_the_project_has_its_filter(repo, setup):
    repo.sh(f"{setup}; mkdir d; echo '*.up filter=up' > d/.gitattributes; echo x | tee d/f.up g.up")
    assert held_back(repo.json("commit", "--", "d/f.up")) == [("d/f.up", "git_filter")]
    assert ("d/f.up", "git_filter") in held_back(repo.json("commit"))
    assert (repo.read("g.up"), repo.changes()) == ("x\n", {"d/f.up": "added"})
    repo.host(f"git config {CLEAN}")
    repo.run("commit")
    assert repo.read("d/f.up") == "x\n"


@one_view
def test_a_filter_that_only_held_back_attributes_assign_holds_its_files(repo):
    repo.host(f"git config {CLEAN}")
    repo.sh("echo 'a filter=up' > .git/info/attributes; echo x | tee a b")
    assert ("a", "git_filter") in held_back(repo.json("commit"))
    assert (repo.read("a"), repo.read("b")) == ("a\n", "x\n")
