import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltabox.git.config import Config, is_harmless
from deltabox.git.tree_reader import Unsupported

AWKWARD = b"""\xef\xbb\xbf# a comment
[Core] bare
\tEditor = "a # b"  c\\t\\"d\\" \\
  e ; comment
[remote "Or\\"ig.in"]\r
 fetch = 1\r
 fetch=2
[old.Style]
 empty =
[core]
 last = no newline"""


def as_git_reads(content):
    command = ["git", "config", "--file", "-", "--no-includes", "--null", "--list"]
    listing = subprocess.check_output(command, input=content, env={"PATH": os.environ["PATH"]})
    values = {}
    for item in listing.split(b"\0")[:-1]:
        key, has_value, value = item.partition(b"\n")
        values[key] = (*values.get(key, ()), value if has_value else b"true")
    return values


def test_awkward_syntax_reads_as_git_reads_it():
    assert Config(AWKWARD).values == as_git_reads(AWKWARD)


keys = st.sampled_from([*Config(AWKWARD).values, b"core.new", b'branch.a"]\\ #.merge', b"x.y"])
value = st.lists(st.sampled_from([*(bytes([b]) for b in b'a \t\n\r"\\#;\xff'), b"[core]"]))


@settings(max_examples=60)
@given(st.dictionaries(keys, st.lists(value.map(b"".join), max_size=2).map(tuple)))
def test_git_reads_exactly_the_values_that_were_set(changes):
    written = Config(AWKWARD).with_values(changes)
    expected = {key: values for key, values in (as_git_reads(AWKWARD) | changes).items() if values}
    assert as_git_reads(written) == expected
    assert written.startswith(b"# a comment\n")


@pytest.mark.parametrize("content", [b"x = 1", b"[a", b'[a]\nx = "open', b"[a]\nx = \\q", b"\0"])
def test_what_git_would_refuse_is_refused(content):
    with pytest.raises(Unsupported):
        Config(content)


@pytest.mark.parametrize(
    ("key", "value", "harmless"),
    [
        ("user.email", "a@example.invalid", True),
        ("branch.a.b.remote", "origin", True),
        ("branch.main.remote", "directory", False),
        ("remote.origin.url", None, False),
        ("remote.origin.url", "https://user:pw@example.invalid/r.git", True),
        ("remote.origin.url", "git@example.invalid:r.git", True),
        ("remote.origin.url", "/elsewhere/r.git", True),
        ("remote.origin.url", "/project/r.git", False),
        ("remote.origin.url", "file:///project/r.git", False),
        ("remote.origin.url", "r.git", False),
        ("remote.origin.url", "ext::sh -c x", False),
        ("remote.origin.url", "helper://x", False),
        ("remote.origin.url", "ssh://-oProxyCommand=x/r", False),
        ("branch.main.pushremote", "ext::x", False),
        ("remote.origin.uploadpack", "x", False),
        ("submodule.a.update", "!x", False),
        ("core.hookspath", "x", False),
        ("core.fsmonitor", "x", False),
        ("include.path", "x", False),
        ("alias.st", "!x", False),
        ("filter.a.clean", "x", False),
        ("some.futurekey", "x", False),
    ],
)
def test_only_known_keys_and_plain_addresses_are_harmless(key, value, harmless):
    old = Config(b'[remote "origin"]\nurl = https://example.invalid/r\n')
    new = Config(old.with_values({key.encode(): (value.encode(),) if value else ()}))
    assert is_harmless(key.encode(), old, new, lambda path: b"project" not in path) is harmless
