import random

import dulwich.reflog
import pytest
from dulwich.refs import check_ref_format
from dulwich.repo import Repo

from deltabox_fs.git import refs


@pytest.fixture
def box(box):
    box.host("git config --global init.defaultRefFormat files")
    return box


def listed(box):
    listing = box.host("git for-each-ref --format='%(refname) %(objectname)'", text=False)
    return dict(map(bytes.split, listing.splitlines()))


def test_loose_and_packed_refs_read_as_git_and_dulwich_read_them(box):
    box.git_project({"a": "1"})
    generator, git = random.Random(2), bytes(box.project / ".git")
    moves = ["git branch -f b/{}", "git tag -fam x t{}", "git commit --allow-empty -m {}"]
    script = [generator.choice(moves).format(generator.randrange(12)) for _ in range(40)]
    box.host(";".join([*script[:30], "git pack-refs --all", *script[30:]]))
    expected = listed(box)
    assert {name: refs.ref_value(git, name) for name in expected} == expected
    assert refs.ref_value(git, b"refs/heads/b") is None
    packed = (box.project / ".git/packed-refs").read_bytes()
    with Repo(box.project) as other:
        assert refs.packed_refs(packed) == other.refs.get_packed_refs()
        assert refs.head_branch(git) == other.refs.get_symrefs()[b"HEAD"]
    assert refs.head_branch(git) == box.host("git symbolic-ref HEAD", text=False).strip()

    box.host("git pack-refs --all; git checkout --detach")
    assert refs.head_branch(git) is None
    packed, gone = (box.project / ".git/packed-refs").read_bytes(), sorted(expected)[1::2]
    box.host("git update-ref --stdin", input="".join(f"delete {n.decode()}\n" for n in gone))
    assert refs.packed_without(packed, gone) == (box.project / ".git/packed-refs").read_bytes()


def test_a_reflog_reads_as_git_and_dulwich_read_it(box):
    box.git_project({"a": "1"})
    box.host("git commit --allow-empty -m 'a > b'; git checkout -b other; git reset HEAD^")
    content = (box.project / ".git/logs/HEAD").read_bytes()
    found = [
        (*refs.logged_ids(line), refs.logged_time(line), refs.logged_message(line))
        for line in refs.reflog(b"damaged\n" + content + b"cut sho")
    ]
    other = map(dulwich.reflog.parse_reflog_line, content.splitlines())
    assert found == [(e.old_sha, e.new_sha, e.timestamp, e.message) for e in other]
    shown = box.host("git reflog --date=unix --format='%H %gd %gs'", text=False).splitlines()
    assert [b"%s HEAD@{%d} %s" % each[1:] for each in reversed(found)] == shown


def test_the_valid_names_are_those_that_git_and_dulwich_take(box):
    generator = random.Random(3)
    parts = [*"aab/./", ".lock", "@", "{", "\u00e9", *"~^:?*[\\ \x7f"]
    names = {"refs/" + "".join(generator.choices(parts, k=n % 4 + 1)) for n in range(200)}
    loop = 'while IFS= read -r n; do git check-ref-format "$n" && printf "%s\\n" "$n"; done; :'
    valid = set(box.host(loop, input="".join(name + "\n" for name in names)).splitlines())
    assert 0 < len(valid) < len(names)
    assert {name for name in names if refs.is_name(name.encode())} == valid
    assert {name for name in names if check_ref_format(name.encode())} == valid
