import os
import random
import subprocess
from io import BytesIO

import dulwich.config
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import Config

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


def test_random_settings_read_as_git_and_dulwich_read_them():
    generator, lines = random.Random(1), []
    for number in range(200):
        section = generator.choice(["core", "Core", 'remote "a b"', 'branch "X.y"'])
        space = generator.choice(["", " ", "\t "])
        value = generator.choice(["1", "a b", '"a # b"', "a\\tb", '" a"', "a\\\\", '""'])
        end = generator.choice(["", " ", " # x = 1", " ; x"])
        lines.append(f"[{section}]\n{space}Key{number}{space}={space}{value}{end}\n")
    content = "".join(lines).encode()
    values, other = Config(content).values, dulwich.config.ConfigFile.from_file(BytesIO(content))
    assert len(values) == 200
    assert values == as_git_reads(content)
    for key, found in values.items():
        section, _, name = key.rpartition(b".")
        assert found == (other.get(tuple(section.split(b".", 1)), name),)
