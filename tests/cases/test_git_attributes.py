"""Files merge as the project's git attributes and the person's config say."""

import pytest

from tests.support.repository import one_view

LINES = "".join(f"line {number}\n" for number in range(1, 10))
JOIN = "{ cat %A; tail -n 1 '%B'; echo %P %L; } > %O; cp %O \"%A\""


@pytest.fixture
def repo(box, view):
    box.view = view
    box.host("git init -q")
    return box


def append_in_two(box, name="log", status=0):
    """Land one session's line, then a sibling's. Returns what its commit reports."""
    for session in "first", "second":
        box.sh(f"echo {session} >> '{name}'", session)
    box.run("commit", "first")
    return box.json("commit", "second", "--sync", status=status)


@one_view
@pytest.mark.parametrize(
    "setup",
    [
        "echo 'log merge=union' > .gitattributes",
        "echo '[attr]both merge=union' > .gitattributes; echo 'l* both' > .git/info/attributes",
        "echo 'log merge=union' > ~/mine; git config --global core.attributesFile '~/mine'",
        "git config merge.default union",
    ],
)
def test_a_union_keeps_both_sessions_lines(repo, setup):
    repo.host(setup)
    repo.git_project({"log": "old\n"})
    assert append_in_two(repo)["merged"] == ["log"]
    assert repo.read("log") == "old\nfirst\nsecond\n"


@one_view
@pytest.mark.parametrize("attribute", ["binary", "-merge", "merge=binary"])
def test_a_file_that_is_marked_so_never_merges(repo, attribute):
    repo.git_project({"d/.gitattributes": f"a {attribute}\n", "d/a": LINES, "d/b": LINES})
    repo.sh("sed -i 1s/line/first/ d/a d/b", "first")
    repo.sh("sed -i 9s/line/second/ d/a d/b; rm d/.gitattributes", "second")
    repo.run("commit", "first")
    result = repo.json("commit", "second", "--sync", status=3)
    assert result["merged"] == ["d/b"]
    assert [(c["path"], "not to merge" in c["detail"]) for c in result["conflicts"]] == [
        ("d/a", True)
    ]


def test_a_driver_runs_confined_with_no_helper_up(repo):
    repo.git_project({".gitattributes": "* merge=join conflict-marker-size=9\n", "a $b": "old\n"})
    driver = f"touch {repo.home}/escaped; {JOIN}"
    repo.host('git config --global merge.join.driver "$D"', env={"D": driver})
    for session in "first", "second":
        repo.sh(f"echo {session} >> 'a $b'", session)
    repo.run("commit", "first")
    repo.stop_helpers()
    repo.run("commit", "second", "--sync")
    assert repo.read("a $b") == "old\nfirst\nsecond\na $b 9\n"
    assert not (repo.home / "escaped").exists()


@one_view
def test_a_driver_that_fails_leaves_a_conflict_with_its_words(repo):
    repo.git_project({".gitattributes": "log merge=own\n", "log": "old\n"})
    repo.host("git config merge.own.driver 'echo broken > %A; echo no luck >&2; exit 1'")
    (conflict,) = append_in_two(repo, status=3)["conflicts"]
    assert conflict["detail"].endswith("its merge driver 'own' exited with 1: no luck")
    assert repo.sh("cat log", "second") == "old\nsecond\n"


@one_view
def test_a_driver_that_only_the_session_has_does_not_run(repo):
    repo.git_project({".gitattributes": "log merge=own\n", "log": "old\n"})
    repo.sh("git config merge.own.driver true; git config --global merge.own.driver true", "second")
    assert "overlap" in append_in_two(repo, status=3)["conflicts"][0]["detail"]


@one_view
def test_a_driver_gets_what_git_stores_of_a_filtered_file(repo):
    repo.host("git config filter.up.smudge 'tr A-Z a-z'; git config filter.up.clean 'tr a-z A-Z'")
    repo.host("git config merge.own.driver 'grep SECOND %B >> %A'")
    repo.git_project({".gitattributes": "log merge=own filter=up\n", "log": "old\n"})
    append_in_two(repo)
    assert repo.read("log") == "old\nfirst\nsecond\n"


FORMS = {
    "eol": ("a text eol=crlf", LINES.replace("\n", "\r\n").encode()),
    "autocrlf": ("", LINES.replace("\n", "\r\n").encode()),
    "filter": ("a filter=wide", LINES.replace("line", "line  ").encode()),
    "script": ("a filter=own", LINES.replace("line", "line  ").encode()),
    "same size": ("a filter=up", LINES.replace("n", "N").encode()),
    "encoding": ("a working-tree-encoding=UTF-16LE", LINES.encode("utf-16-le")),
}
SETTINGS = """
git config filter.wide.smudge "sed 's/line/line  /'"; git config filter.wide.clean "sed 's/  //'"
git config filter.wide.smudge > wide.sh; git config filter.own.smudge 'sh wide.sh'
git config filter.own.clean "sed 's/  //'"
git config filter.up.smudge 'tr n N'; git config filter.up.clean 'tr N n'
"""


@one_view
@pytest.mark.parametrize(
    ("form", "then"),
    [*((form, "true") for form in FORMS), ("eol", "git commit -qam x"), ("filter", "git add a")],
)
def test_a_persons_edit_merges_in_a_file_that_git_converts(repo, form, then):
    attribute, content = FORMS[form]
    repo.host(SETTINGS + f"git config core.autocrlf {form == 'autocrlf'}")
    repo.write({".gitattributes": attribute + "\n", "a": content})
    repo.host("git add -A; GIT_COMMITTER_DATE='2020-01-01 00:00' git commit -qm initial")
    repo.sh("cat a > /dev/null; touch other")
    repo.write({"a": content.replace(b"1", b"X")})
    repo.host(then)
    repo.sh("cat > a", input=content.replace(b"9", b"Y"), text=False)
    assert repo.json("commit", "--sync")["merged"] == ["a"]
    assert (repo.project / "a").read_bytes() == content.replace(b"1", b"X").replace(b"9", b"Y")


@one_view
def test_line_ends_that_git_would_not_store_are_no_conflict(repo):
    repo.git_project({".gitattributes": "* text=auto\n", "a": LINES})
    repo.sh("sed -i s/9/Y/ a")
    repo.write({"a": LINES.replace("1", "X").replace("\n", "\r\n").encode()})
    repo.run("commit", "--sync")
    merged = LINES.replace("1", "X").replace("9", "Y").replace("\n", "\r\n")
    assert (repo.project / "a").read_bytes() == merged.encode()
