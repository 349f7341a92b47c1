import os
import random
import subprocess
from types import SimpleNamespace

import pytest

from deltabox.changes import merge as merging
from deltabox.changes.merge import FileMerger, Unmergeable
from deltabox.changes.scratch import Scratch
from deltabox.state.layout import ProjectPaths
from deltabox_fs.content import digested
from deltabox_fs.version import Kind, Version


@pytest.fixture
def merged(tmp_path):
    session = ProjectPaths("/no/project", "", str(tmp_path)).session("s")
    os.makedirs(session.directory)

    def run(*sides, modes=(0o644,) * 3, prefer_ours=False):
        versions = []
        for name, data, mode in zip(("base", "ours", "theirs"), sides, modes, strict=True):
            (path := tmp_path / name).write_bytes(data)
            versions.append(digested(Version(Kind.FILE, mode, len(data), source=bytes(path))))
        with Scratch(session) as scratch:
            merger = FileMerger(SimpleNamespace(target=b"/no/project"), scratch)
            version, overrode = merger.merge(b"file", *versions, prefer_ours=prefer_ours)
            with open(version.source, "rb") as file:
                return file.read(), version.mode, overrode

    return run


@pytest.mark.parametrize(
    "template",
    [
        b"%s\nb\nc\nd\n%s\n",
        b"%s\r\nb\r\nc\r\nd\r\n%s\r\n",
        b"%s\r\nb\nc\rd\n%s\r\n",
        b"%s\nb\nc\nd\n%s",
        b"\xef\xbb\xbf%s\ncaf\xe9\n\x85\x0c\n\xff\xfe\n%s\n",
        b"%s\n<<<<<<< ours\n=======\n>>>>>>> theirs\n%s\n",
    ],
    ids=["lf", "crlf", "mixed", "no last newline", "not utf-8", "markers"],
)
def test_every_other_byte_survives_a_merge(merged, template):
    base, ours, theirs = (template % pair for pair in ((b"a", b"e"), (b"A", b"e"), (b"a", b"E")))
    assert merged(base, ours, theirs) == (template % (b"A", b"E"), 0o644, False)


def test_overlapping_edits_do_not_merge(merged):
    with pytest.raises(Unmergeable, match="overlap"):
        merged(b"a\n", b"b\n", b"c\n")


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b""])
def test_ours_wins_only_the_hunks_that_overlap(merged, end):
    result = merged(
        b"a\nb\nc\nd\ne" + end, b"a\nb\nc\nd\nours" + end, b"A\nb\nc\nd\nE\n", prefer_ours=True
    )
    assert result == (b"A\nb\nc\nd\nours" + end, 0o644, True)


def test_a_mode_merges_with_content_even_in_a_binary(merged):
    assert merged(b"\0a", b"\0a", b"\0b", modes=(0o644, 0o755, 0o644)) == (b"\0b", 0o755, False)
    assert merged(b"\0a", b"\0b", b"\0a", modes=(0o644, 0o644, 0o755)) == (b"\0b", 0o755, False)


def test_two_new_modes_do_not_merge(merged):
    with pytest.raises(Unmergeable, match="modes"):
        merged(b"a", b"a", b"a", modes=(0o644, 0o755, 0o600))


def test_binaries_do_not_merge(merged):
    with pytest.raises(Unmergeable, match="binary"):
        merged(b"a\n\0\n\n\nb\n", b"A\n\0\n\n\nb\n", b"a\n\0\n\n\nB\n")


def test_a_file_past_the_limit_is_refused_without_running_git(merged, monkeypatch):
    monkeypatch.setattr(merging, "MAX_MERGE_BYTES", 8)
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(Unmergeable, match="too large"):
        merged(b"a\nb\nc\nd\ne\n", b"A\nb\nc\nd\ne\n", b"a\nb\nc\nd\nE\n")


def test_without_git_a_merge_says_so(merged, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(Unmergeable, match="not installed"):
        merged(b"a\n", b"b\n", b"c\n")


def test_a_merge_that_outlasts_its_time_is_given_up(merged, monkeypatch):
    def too_slow(argv, *, timeout, **_):
        raise subprocess.TimeoutExpired(argv, timeout)

    monkeypatch.setattr(subprocess, "run", too_slow)
    with pytest.raises(Unmergeable, match="took over"):
        merged(b"a\n", b"b\n", b"c\n")


def test_git_settings_cannot_break_a_merge(merged, tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[merge]\nconflictStyle = nonsense\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert merged(b"a\nb\nc\n", b"A\nb\nc\n", b"a\nb\nC\n")[0] == b"A\nb\nC\n"


def test_a_long_file_of_few_distinct_lines_merges(merged):
    body = b"".join(random.Random(1).choices([b"{\n", b"}\n", b"\n"], k=300_000))
    base, ours, theirs = (
        a + body + z for a, z in ((b"a\n", b"z\n"), (b"A\n", b"z\n"), (b"a\n", b"Z\n"))
    )
    assert merged(base, ours, theirs)[0] == b"A\n" + body + b"Z\n"
