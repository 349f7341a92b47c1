import os

import pytest
from dulwich.repo import Repo

from deltabox_fs.git.directories import (
    borrowed_stores,
    git_root,
    is_git_path,
    object_format,
    outside_roots,
    top_level,
    work_trees,
)


def test_the_top_level_is_the_nearest_real_repository(box):
    box.git_project({"a/b/file": "1"})
    box.host("mkdir a/.git; mkfifo a/b/.git")
    assert top_level(str(box.project / "a/b")) == str(box.project)
    assert outside_roots(bytes(box.project)) == ()


def test_a_linked_worktree_and_a_submodule_have_their_git_directory_outside(box):
    box.git_project({"a": "1"})
    box.host("git worktree add ../linked; git -c protocol.file.allow=always submodule add ./ sub")
    git = bytes(box.project / ".git")
    assert outside_roots(bytes(box.root / "linked")) == (git,)
    assert outside_roots(bytes(box.project / "sub")) == (git + b"/modules/sub",)


def test_a_git_file_that_leads_to_no_git_directory_exposes_nothing(box):
    box.write({".git": f"gitdir: {box.home}\n"})
    assert outside_roots(bytes(box.project)) == ()


def test_borrowed_stores_are_followed_to_the_end(box):
    box.git_project({"a": "1"})
    box.host("git clone --shared . ../second; git clone --shared ../second ../third")
    stores = [bytes(box.root / name / ".git/objects") for name in ("second", "project")]
    assert list(borrowed_stores(bytes(box.root / "third"))) == stores


@pytest.mark.parametrize("name", ["sha1", "sha256"])
def test_the_object_format_comes_from_the_config(box, name):
    box.host(f"git init --object-format={name}")
    assert object_format(bytes(box.project / ".git")) == name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("[extensions]\n# objectformat = sha256\n", "sha1"),
        ("[extensions]\nobjectformat = sha1 ; objectformat = sha256\n", "sha1"),
        ("[other]\nobjectformat = sha256\n", "sha1"),
        ('[alias]\nx = "config objectformat=sha256"\n', "sha1"),
        ("[extensions]\nobjectformat = sha256\nobjectformat = sha1\n", "sha1"),
        ("[Extensions] ObjectFormat\t=sha256\r\n", "sha256"),
        ('[extensions]\nobjectformat = "sha256" # quoted\n', "sha256"),
        pytest.param("# -\n" * 4000 + "[extensions]\nobjectformat = sha256\n", "sha256", id="long"),
    ],
)
def test_the_object_format_is_the_one_that_git_and_dulwich_find(box, text, name):
    box.host("git init -q")
    box.write({".git/config": "[core]\nrepositoryformatversion = 1\n" + text})
    assert object_format(bytes(box.project / ".git")) == name
    assert box.host("git rev-parse --show-object-format").strip() == name
    with Repo(box.project) as other:
        assert other.object_format.name == name


def test_work_trees_and_their_directories_are_those_that_git_and_dulwich_find(box):
    box.git_project({"a": "1"})
    box.host("git worktree add linked; git worktree add ../outside")
    box.host("git -c protocol.file.allow=always submodule add ./ 'lib/a #b'")
    box.write({"linked/.git": box.read("linked/.git").replace("\n", "\r\n")})
    config = ".git/modules/lib/a #b/config"
    box.write({config: "# worktree = elsewhere\n" + box.read(config).replace(" = ", "=")})
    found = work_trees(bytes(box.project))
    assert found.keys() == {b"", b"linked", b"lib/a #b"}
    for top, dirs in found.items():
        place, paths = box.project / top.decode(), [os.fsdecode(path) for path in dirs]
        ask = "git rev-parse --path-format=absolute --git-dir --git-common-dir"
        assert box.host(ask, cwd=place).splitlines() == paths
        with Repo(place) as other:
            assert [*map(os.path.realpath, (other.controldir(), other.commondir()))] == paths


def test_every_spelling_that_a_disk_may_take_for_dot_git_counts():
    assert all(map(is_git_path, [b".git", b"a/.GIT/x", os.fsencode(".g\u200cit/x"), b"/outside"]))
    assert not any(map(is_git_path, [b".github/x", b"a.git/x", b".gitignore", b"\xff"]))


def test_the_names_taken_for_dot_git_are_those_that_git_refuses(box):
    starts = [b"", b"a", b"a\\", b"\xe2\x80\x8c"]
    stems = [b".git", b".GiT", b"GIT~1", b"git~2", b"git", b".g\xe2\x80\x8dit", b".g\xc4\xb1t"]
    ends = [b"", b".", b" . ", b"::$INDEX_ALLOCATION", b". :x", b"\\hooks", b"x", b".x", b"\n"]
    ends += [b"\xef\xbb\xbf", b"\xe2\x80\x8b", b"\xff", b"\xc3\xa9"]
    names = [start + stem + end for start in starts for stem in stems for end in ends]
    box.host("git init -q")
    blob = box.host("git hash-object -w /dev/null").strip().encode()
    entries = b"".join(b"100644 %s\t%s\0" % (blob, name) for name in names)
    strict = "git -c core.protectNTFS=true -c core.protectHFS=true"
    listed = box.host(
        f"{strict} update-index -z --index-info; git ls-files -z", input=entries, text=False
    )
    refused = set(names) - set(listed.split(b"\0"))
    assert 0 < len(refused) < len(names)
    assert {name for name in names if git_root(name + b"/config") == name} == refused
