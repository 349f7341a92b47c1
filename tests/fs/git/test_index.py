import contextlib
import os
import random

import dulwich.index
import pytest

from deltabox.git.tree_reader import TreeReader
from deltabox.store.tree import Tree
from deltabox_fs.git import Unsupported
from deltabox_fs.git.index import Entry, same_tree, spells_out_names
from deltabox_fs.version import Stamp

FILES = {f"dir{n % 3}/sub/file {n}": str(n) for n in range(200)} | {"top": "1"}
SHAPES = {
    "plain": "true",
    "version 4": "git update-index --index-version 4",
    "intent to add": "touch later; git add -N later",
    "split": "git config splitIndex.maxPercentChange 100; git update-index --split-index;"
    "git rm -qr dir1; echo 2 > top; touch new; git add .",
    "sparse": "git sparse-checkout set --cone --sparse-index dir0",
}


def read(box, object_format="sha1"):
    with contextlib.closing(Tree(str(box.project))) as tree:
        return TreeReader.of_project(tree).index(b".git", object_format)


def listing(index):
    entries = ((p, Entry.of(r, index.object_format)) for p, s in index.entries.items() for r in s)
    return [f"{e.mode:06o} {e.id.decode()} {e.stage}\t{p.decode()}" for p, e in sorted(entries)]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_form_of_index_reads_as_git_reads_it_and_writes_back(box, shape, object_format):
    box.write(FILES)
    box.host(f"git init --object-format={object_format}; git add .; git commit -m 1")
    box.host(SHAPES[shape])
    show = "git ls-files --stage --sparse"
    expected, status = box.host(show), box.host("git status --porcelain")
    index = read(box, object_format)
    assert listing(index) == expected.splitlines()
    box.write({".git/index": index.with_staged({b"top": index.entries[b"top"]})})
    assert (box.host(show), box.host("git status --porcelain")) == (expected, status)


def test_the_cached_tree_is_kept_only_where_nothing_was_staged(box):
    box.git_project(FILES)
    old = read(box)
    box.host("echo changed > 'dir1/sub/file 1'; git rm -q top; git add .")
    new, expected = read(box), box.host("git write-tree")
    staged = {path: stages for path, (_, stages) in old.differences(new).items()}
    assert sorted(staged) == [b"dir1/sub/file 1", b"top"]
    box.write({".git/index": old.with_staged(staged)})
    assert b"dir0\x0067 1\n" in read(box).cache_tree
    assert box.host("git write-tree") == expected


def test_an_edit_as_new_as_the_old_index_is_still_noticed(box):
    box.git_project({"racy": "1", "other": "1"})
    box.host("git config core.trustctime false; touch -t 202001010000 racy; git add racy")
    box.host("printf 2 > racy; touch -t 202001010000 racy .git/index")
    box.write({".git/index": read(box).with_staged({})})
    assert box.host("git status --porcelain") == " M racy\n"


def test_a_refresh_is_recognised_without_parsing_and_staging_is_not(box):
    box.git_project(FILES)
    index = box.project / ".git/index"
    before = index.read_bytes()
    box.host("touch -t 202001010000 top; git status")
    assert index.read_bytes() != before
    assert same_tree(before, index.read_bytes(), "sha1")
    box.host("echo 2 > top; git add top")
    staged = index.read_bytes()
    box.host("echo 3 > top; git add top")
    assert not same_tree(before, staged, "sha1")
    assert not same_tree(staged, index.read_bytes(), "sha1")


@pytest.mark.parametrize("shape", ["plain", "version 4", "split"])
def test_a_damaged_index_is_refused_or_read_but_never_crashes(box, shape):
    box.git_project({"dir1/a": "1", "top": "2"})
    box.host(SHAPES[shape])
    good, generator, refused = (box.project / ".git/index").read_bytes(), random.Random(4), 0
    for _ in range(300):
        at = generator.randrange(len(good))
        box.write({".git/index": good[:at] + os.fsencode(chr(at % 128)) + good[at + at % 3 :]})
        try:
            read(box)
        except Unsupported:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("path", [b"../x", b"/x", b".git/hooks/x", b"a/.GIT/x", b"a//b", b"a/"])
def test_an_entry_that_leads_out_of_the_work_tree_is_refused(path):
    entry = Entry(0o100644, b"0" * 40, 0, False, Stamp(0, 0, 0, 0))
    assert entry.is_valid_at(b"a/b")
    assert not entry.is_valid_at(path)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_random_entries_read_as_dulwich_reads_them(box, version):
    generator = random.Random(version)
    parts = ["a", "b c", "\u00e9", "x" * 70, "new\nline"]
    box.git_project(
        {"/".join([*generator.choices(parts, k=n % 4), f"f{n}"]): "x" * n for n in range(80)}
    )
    box.host(f"touch later; git add -N later; git update-index --index-version {version}")
    entries = {path: Entry.of(raw, "sha1") for path, (raw,) in read(box).entries.items()}
    assert len(entries) == 81
    assert {
        path: (e.mode, e.id, e.stamp.ino, e.stamp.size, divmod(e.stamp.mtime_ns, 10**9))
        for path, e in entries.items()
    } == {
        path: (e.mode, e.sha, e.ino, e.size, e.mtime)
        for path, e in dulwich.index.Index(box.project / ".git/index").items()
    }
    box.write({"written": read(box).with_staged({b"later": ()})})
    assert set(dulwich.index.Index(box.project / "written")) == entries.keys() - {b"later"}


@pytest.mark.parametrize("shape", ["plain", "version 4", "split"])
def test_a_search_of_the_bytes_is_trusted_only_where_it_finds_every_path(box, shape):
    box.git_project(FILES)
    box.host(SHAPES[shape])
    data = (box.project / ".git/index").read_bytes()
    finds_all = all(path + b"\0" in data for path in read(box).entries)
    assert spells_out_names(data, bytes(box.project / ".git")) == finds_all == (shape == "plain")
