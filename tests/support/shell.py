"""An interactive shell on a pseudo-terminal, used as a person would."""

import fcntl
import os
import re
import select
import struct
import termios

from tests.support.background import PATIENCE

PROMPT = "outer>"


class Shell:
    def __init__(self, box, env=None):
        self.fd, terminal = os.openpty()
        self.resize(24, 80)
        self._seen = self._since_enter = ""
        self.process = box._popen(
            ["bash", "--norc", "--noprofile", "--noediting", "-i"],
            env={"PS1": PROMPT, "TERM": "xterm", "HISTFILE": "", **(env or {})},
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        self.expect(PROMPT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
        self.process.wait(PATIENCE)

    def type(self, text):
        os.write(self.fd, text.encode())

    def enter(self, line, at=PROMPT):
        """Type a line at a prompt, and read past its echo. A late prompt would split that."""
        while not re.search(at, self._since_enter):
            self._read(at)
        self.type(line + "\n")
        self.expect(re.escape(line[-20:]) + "\r\n")
        self._since_enter = self._seen

    def expect(self, pattern):
        """Read up to the pattern, and return all that was read."""
        while not (match := re.search(pattern, self._seen)):
            self._read(pattern)
        text, self._seen = self._seen[: match.end()], self._seen[match.end() :]
        return text

    def _read(self, awaited):
        assert select.select([self.fd], [], [], PATIENCE)[0], f"no {awaited!r} in {self._seen!r}"
        text = os.read(self.fd, 4096).decode(errors="replace")
        self._seen += text
        self._since_enter += text

    def status(self):
        """Wait for the prompt, and return the last command's status."""
        self.expect(PROMPT)
        self.enter("echo status=$?")
        return int(re.search(r"status=(\d+)", self.expect(PROMPT))[1])

    def resize(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.fd)
