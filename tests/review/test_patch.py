import os
import random
import shutil
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from deltabox.errors import BusyError, DeltaboxError
from deltabox.review.compare import compare
from deltabox.review.display import render
from deltabox.review.patch import patch
from deltabox_fs import blobs
from deltabox_fs.version import Kind, Version
from tests.support.pairs import diff_of_files, diff_of_trees
from tests.support.trees import tree, write_files

NAMES = [
    b"a",
    b"b",
    b"sp ace",
    b"end ",
    b"new\nline",
    b"-dash",
    b'q"\\',
    b"t\tab",
    b"\xff\x1b",
    "é".encode(),
]
POEM = b"".join(b"line %d\n" % n for n in range(12))
LINES = [b"x\n", b"y\r\n", b"\n", b"\xe9\n", b"--- a\n", b"\\ No\n", b"z", b"\r", POEM, POEM]
text = st.lists(st.sampled_from(LINES), max_size=6).map(b"".join)
content = text | text | st.binary(max_size=200).map(b"\0".__add__)
leaf = st.tuples(st.sampled_from([0o644, 0o755]), content) | st.sampled_from(
    [b".", b"x", b"../\xff\n"]
)
names = st.sampled_from(NAMES)
trees = st.dictionaries(
    names, leaf | st.dictionaries(names, leaf, min_size=1, max_size=3), max_size=6
)


def build(directory, entries):
    os.mkdir(directory)
    for name, entry in entries.items():
        path = os.path.join(os.fsencode(directory), name)
        if isinstance(entry, dict):
            build(path, entry)
        elif isinstance(entry, bytes):
            os.symlink(entry, path)
        else:
            with open(path, "wb") as file:
                file.write(entry[1])
            os.chmod(path, entry[0])


def git(directory, *arguments, **options):
    environment = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(directory.parent)}
    done = subprocess.run(
        ["git", *arguments], cwd=directory, env=environment, capture_output=True, **options
    )
    assert done.returncode == 0, (done.stderr, options)


def check_applies(root, text):
    shutil.copytree(root / "old", root / "work", symlinks=True)
    if text:
        git(root / "work", "apply", "--whitespace=nowarn", input=text, umask=0o22)
    assert tree(root / "work") == tree(root / "new")


@settings(max_examples=100)
@given(trees, trees)
@example({b"a": b"target"}, {b"a": {b"b": (0o644, b"text")}, b"moved": b"target"})
def test_git_apply_turns_the_old_tree_into_the_new(old, new):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        build(root / "old", old)
        build(root / "new", new)
        check_applies(root, b"".join(patch(diff_of_trees(root / "old", root / "new"))))


def test_a_rename_with_an_edit_and_a_new_mode_is_one_entry(tmp_path):
    write_files(tmp_path, {"old/a b": POEM, "new/dir/c": POEM + b"more\n"})
    (tmp_path / "new/dir/c").chmod(0o755)
    text = b"".join(patch(diff_of_trees(tmp_path / "old", tmp_path / "new")))
    assert text.count(b"diff --git") == 1
    assert b"new mode 100755\nsimilarity index 94%\nrename from a b\nrename to dir/c\n" in text
    check_applies(tmp_path, text)


def test_a_binary_patch_applies_in_reverse_too(tmp_path):
    text = b"".join(patch(diff_of_files(tmp_path, {"f": b"\0old"}, {"f": b"\0new" * 99})))
    git(tmp_path / "new", "apply", "--reverse", input=text)
    assert (tmp_path / "new/f").read_bytes() == b"\0old"


def test_a_binary_patch_applies_in_a_sha256_repository(tmp_path):
    diff = diff_of_files(tmp_path, {"f": b"\0old"}, {"f": b"\0new"}, project=tmp_path / "old")
    git(tmp_path / "old", "init", "--object-format=sha256")
    git(tmp_path / "old", "apply", input=b"".join(patch(diff)))
    assert (tmp_path / "old/f").read_bytes() == b"\0new"


def test_a_file_over_the_limit_is_streamed_as_binary(tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "MAX_TEXT_BYTES", 1000)
    monkeypatch.setattr(blobs, "CHUNK", 4096)
    big = random.Random(3).randbytes(1000).hex().encode() * 2000
    diff = diff_of_files(tmp_path, {"big": "small\n"}, {"big": big})
    tracemalloc.start()
    pieces = sum(1 for _ in patch(diff))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pieces > 100
    assert peak < len(big) / 2
    check_applies(tmp_path, b"".join(patch(diff)))


def test_a_lost_base_is_an_error_before_any_output(tmp_path):
    after = diff_of_files(tmp_path, {}, {"a": "1\n"}).changes[0].after
    diff = compare([(b"a", None, after), (b"z", Version(Kind.FILE, 0o644, 5), after)])
    with pytest.raises(DeltaboxError, match="a version of z is gone"):
        next(patch(diff))
    assert "the old content is gone" in "".join(render(diff))


def test_a_file_rewritten_since_the_diff_is_never_passed_off_as_it(tmp_path):
    diff = diff_of_files(tmp_path, {}, {"a": "1\n"})
    (tmp_path / "new/a").write_text("other\n")
    with pytest.raises(BusyError, match="a has changed since"):
        b"".join(patch(diff))
