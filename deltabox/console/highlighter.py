"""The syntax highlighter, which runs its lexers in another process.

A lexer is a set of regular expressions, and a session writes their input. One that backtracks for
ever cannot be interrupted in a thread, and would freeze every request. A process can be killed.
"""

import json
import os
import select
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

MAX_CHARACTERS = 400_000
MAX_LINE_CHARACTERS = 5000
MAX_SECONDS = 3.0

# For each line, its runs: a length in characters, and a class of the style sheet or "".
Colours: TypeAlias = list[list[tuple[int, str]]]
Spans: TypeAlias = list[tuple[str, str]]  # text, and its class


class Highlighter:
    def __init__(self, patience: float = MAX_SECONDS) -> None:
        self._patience = patience
        self._remembered = lru_cache(16)(self._ask)
        self._lock = threading.Lock()  # guards the worker
        self._worker: subprocess.Popen[bytes] | None = None

    def colours(self, path: str, text: str) -> Colours:
        """The text's colours: none if its language is unknown, or it is too long or too slow."""
        if not 0 < len(text) <= MAX_CHARACTERS:
            return []
        with self._lock:
            return self._remembered(os.path.basename(path), text)

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.kill()
            with suppress(OSError, ValueError):
                worker.communicate()

    def _ask(self, name: str, text: str) -> Colours:
        with suppress(OSError, ValueError):
            # -E and -P keep PYTHONPATH and the current directory off the import path.
            worker = self._worker = self._worker or subprocess.Popen(
                [sys.executable, "-EP", os.path.join(os.path.dirname(__file__), "lexer.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd="/",
                start_new_session=True,
            )
            assert worker.stdin and worker.stdout
            worker.stdin.write(json.dumps([name, text]).encode() + b"\n")
            worker.stdin.flush()
            # Loading a lexer can be slow on a busy host, and is not the text's fault.
            is_loaded = os.read(worker.stdout.fileno(), 1)
            if is_loaded and select.select([worker.stdout], [], [], self._patience)[0]:
                answer: Colours = json.loads(worker.stdout.readline())
                return answer
        self.close()
        return []


class Painter:
    """Colours the lines of one text."""

    def __init__(self, highlighter: Highlighter, path: str, text: str) -> None:
        self._colours: Colours = highlighter.colours(path, text)

    def spans(self, number: int, line: str) -> Spans:
        """The line, counted from 1, in full unless a last span says how much was cut."""
        runs: Sequence[tuple[int, str]] = ()
        if number <= len(self._colours):
            runs = self._colours[number - 1]
        shown, spans, at = line[:MAX_LINE_CHARACTERS], [], 0
        for length, style in (*runs, (len(shown), "")):
            if part := shown[at : at + length]:
                spans.append((part, style))
            at += length
        if cut := len(line) - len(shown):
            spans.append((f"{cut:,} more characters", "cut"))
        return spans
