import os

import pytest

from deltabox_fs.git.directories import (
    borrowed_stores,
    git_root,
    is_git_path,
    object_format,
    outside_roots,
    top_level,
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
    assert object_format(bytes(box.project)) == name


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
