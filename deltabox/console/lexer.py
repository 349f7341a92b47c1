"""The program behind `highlighter`: a JSON line `[name, text]` in, a line of colours out.

The space that begins each answer is sent as soon as the lexer is loaded.
"""

import json
import signal
import sys

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.token import Token
from pygments.util import ClassNotFound

_ORPHAN_SECONDS = 30  # ends a stuck lexer whose console was killed
_CLASSES = {
    Token.Comment: "comment",
    Token.Comment.Preproc: "keyword",
    Token.Generic.Heading: "name",
    Token.Generic.Subheading: "name",
    Token.Keyword: "keyword",
    Token.Keyword.Constant: "constant",
    Token.Keyword.Type: "type",
    Token.Name.Attribute: "constant",
    Token.Name.Builtin: "constant",
    Token.Name.Class: "type",
    Token.Name.Decorator: "name",
    Token.Name.Exception: "type",
    Token.Name.Function: "name",
    Token.Name.Tag: "name",
    Token.Number: "constant",
    Token.Operator.Word: "keyword",
    Token.String: "string",
}


def lexer_for(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return None


def colours(lexer: Lexer, text: str) -> list[list[tuple[int, str]]]:
    """Each line's runs. They hold only lengths, so no lexer can change what a reviewer reads."""
    lines: list[list[tuple[int, str]]] = [[]]
    for _, token, value in lexer.get_tokens_unprocessed(text + "\n"):
        while token.parent is not None and token not in _CLASSES:
            token = token.parent
        style = _CLASSES.get(token, "")
        for number, part in enumerate(value.split("\n")):
            if number:
                lines.append([])
            runs = lines[-1]
            if runs and runs[-1][1] == style:
                runs[-1] = (runs[-1][0] + len(part), style)
            elif part:
                runs.append((len(part), style))
    return lines


if __name__ == "__main__":
    for question in sys.stdin:
        signal.alarm(_ORPHAN_SECONDS)
        name, text = json.loads(question)
        lexer = lexer_for(name)
        print(end=" ", flush=True)
        print(json.dumps(colours(lexer, text) if lexer else []), flush=True)
        signal.alarm(0)
