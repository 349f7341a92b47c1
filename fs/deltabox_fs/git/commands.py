"""The commands in git's settings, and the programs that they start. Nothing is run."""

import os
import re
import shlex
from collections.abc import Iterator

_COMMAND_KEY = re.compile(
    rb"""core\.(fsmonitor|editor|pager|askpass|gitproxy) | sequence\.editor | diff\.external
    | pager\..+ | interactive\.difffilter | imap\.tunnel | sendemail\.(.+\.)?smtpserver
    | (difftool|mergetool|browser|man|lfs\.customtransfer)\..+\.(path|args)
    | .+(cmd|command|hook) | filter\..+\.(clean|smudge|process) | instaweb\.httpd
    | .+\.(program|helper|driver|textconv|uploadpack|receivepack|browser)""",
    re.VERBOSE,
)
_COMMAND_AFTER_BANG = re.compile(rb"alias\..+|submodule\..+\.update")
_INTERPRETER = re.compile(
    r"\.|source|(ba|da|z|k|fi)?sh|(python|pypy|perl|ruby|php|lua)[\d.]*"
    r"|node|deno|bun|tsx|ts-node|pwsh|Rscript|[gm]?awk|sed|jq"
)
# The command proper comes after one of these.
_LEAD_IN = re.compile(
    r"[!{]|if|then|elif|else|do|while|until|exec|env|command|time|nice|nohup|xargs|timeout"
    r"|uv|poetry|pipenv|run|\d+|-.*|\w+=.*"
)
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
_COMPUTED_DIRECTORY = re.compile(r"""(\$\([^()\n]*\)|`[^`\n]*`|\$\{[^{}\n]*\}|\$\w+)(?="?/)""")
_PLACEHOLDER = re.compile(r"%\w")


def command_in(key: bytes, value: bytes) -> bytes | None:
    """The shell command that a setting holds, if it holds one."""
    if _COMMAND_KEY.fullmatch(key):
        return value.removeprefix(b"!")
    if value.startswith(b"!") and _COMMAND_AFTER_BANG.fullmatch(key):
        return value[1:]
    return value[5:] if key.endswith(b"url") and value.startswith(b"ext::") else None


def programs_in(script: bytes, search_path: list[str]) -> Iterator[bytes]:
    """The programs that a shell script starts, and the scripts that it gives to interpreters.

    A directory that the script computes, as in `$(dirname "$0")/lint`, is given as `.`.
    """
    text = _HOME.sub("~", os.fsdecode(script).replace("\\\n", ""))
    for line in _COMPUTED_DIRECTORY.sub(".", _PLACEHOLDER.sub("", text)).splitlines():
        for words in _simple_commands(line):
            for name in _programs(words, search_path):
                yield os.fsencode(name)


def _programs(words: list[str], search_path: list[str]) -> Iterator[str]:
    while words and _LEAD_IN.fullmatch(words[0]):
        words = words[1:]
    if not words:
        return
    program, *arguments = words
    yield from [program] if "/" in program else (f"{each}/{program}" for each in search_path)
    if not _INTERPRETER.fullmatch(os.path.basename(program)):
        return
    for before, word in zip(words, arguments, strict=False):
        if before == "-c" and program.endswith("sh"):
            for inner in _simple_commands(word):
                yield from _programs(inner, search_path)
        elif before == "-m":  # Python looks in the working directory first
            parts = word.split(".")
            for path in ("/".join(parts[: depth + 1]) for depth in range(len(parts))):
                yield from (f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py")
        elif word.startswith("-") or word == "run" or before in ("-X", "-W", "-o", "-v"):
            continue
        else:
            yield word
        if before not in ("-r", "--require", "--import"):
            return


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()`")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:  # a quotation that goes on in the next line
        tokens = line.split()
    words: list[str] = []
    for token in (*tokens, ";"):
        if token.strip(";&|()`"):
            words.append(token)
        elif token:
            yield words
            words = []
