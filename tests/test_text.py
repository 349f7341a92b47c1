import pytest

from deltabox.results import path_json
from deltabox.text import parse_duration, parse_size, printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("café 日本", "café 日本"),
        ("\x1b[2J\r\n", "\\x1b[2J\\r\\n"),
        ("\x9b\u202e", "\\u009b\\u202e"),
        (b"\xff\x9b", "\\xff\\x9b"),
    ],
)
def test_nothing_printable_acts_on_a_terminal(text, shown):
    assert printable(text) == shown


def test_a_path_that_is_not_utf8_also_comes_in_base64():
    assert path_json("é") == {"path": "é"}
    assert path_json(b"a\xff") == {"path": "a\ufffd", "path_b64": "Yf8="}


@pytest.mark.parametrize(
    ("text", "seconds"), [("30", 30), ("1.5s", 1.5), ("200ms", 0.2), ("1h 30M", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("2 GiB", 2 << 30), ("2g", 2 << 30), ("1.5 MB", 1_500_000), ("7B", 7)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "nan", "1e9", "1,5", "5 parsecs"])
@pytest.mark.parametrize("parse", [parse_duration, parse_size])
def test_anything_else_is_refused_with_an_example(parse, text):
    with pytest.raises(ValueError, match=r"(Write it|write a size) like"):
        parse(text)
