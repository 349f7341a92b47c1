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
from contextlib import suppress
from typing import TypeAlias

from deltabox.console.cache import LruCache

MAX_CHARACTERS = 400_000
MAX_SECONDS = 3.0

# For each line, its runs: a length in characters, and a class of the style sheet or "".
Colours: TypeAlias = list[list[tuple[int, str]]]


class Highlighter:
    def __init__(self, patience: float = MAX_SECONDS) -> None:
        self._patience = patience
        self._recent: LruCache[tuple[str, str], Colours] = LruCache(16)
        self._lock = threading.Lock()  # guards the worker
        self._worker: subprocess.Popen[bytes] | None = None

    def colours(self, path: str, text: str) -> Colours:
        """The text's colours: none if its language is unknown, or it is too long or too slow."""
        if not 0 < len(text) <= MAX_CHARACTERS:
            return []
        key = os.path.basename(path), text
        with self._lock:
            if (found := self._recent.get(key)) is None:
                self._recent.put(key, found := self._ask(json.dumps(key).encode()))
        return found

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.kill()
            with suppress(OSError, ValueError):
                worker.communicate()

    def _ask(self, question: bytes) -> Colours:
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
            worker.stdin.write(question + b"\n")
            worker.stdin.flush()
            # Loading a lexer can be slow on a busy host, and is not the text's fault.
            is_loaded = os.read(worker.stdout.fileno(), 1)
            if is_loaded and select.select([worker.stdout], [], [], self._patience)[0]:
                answer: Colours = json.loads(worker.stdout.readline())
                return answer
        self.close()
        return []
