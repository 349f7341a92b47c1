from contextlib import closing

from deltabox.console.highlighter import MAX_LINE_CHARACTERS, Highlighter, Painter


def test_colour_never_changes_the_text():
    lines = ["\ufeffimport os\r", 's = """é😀', "\udcff\x1b[0m\f", '"""', "", "\tpass"]
    with closing(Highlighter(patience=60)) as highlighter:
        for name in "a.py", "a.md", "a.yaml", "unknown":
            painter = Painter(highlighter, name, "\n".join(lines))
            spans = [painter.spans(number, line) for number, line in enumerate(lines, 1)]
            assert ["".join(text for text, _ in each) for each in spans] == lines
            assert name != "a.py" or spans[2] == [(lines[2], "string")]


def test_a_lexer_that_is_too_slow_is_ended_and_the_text_is_shown_plain():
    painter = Painter(Highlighter(patience=0), "a.py", "import os\n" * 39_000)
    assert painter.spans(1, "import os") == [("import os", "")]
    assert painter.spans(1, "x" * (MAX_LINE_CHARACTERS + 7))[-1] == ("7 more characters", "cut")
