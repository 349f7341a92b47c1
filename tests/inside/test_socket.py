"""The inside socket of a session that the test starts, given what no client would send."""

import random
import socket
from contextlib import ExitStack, chdir, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deltabox.cli.inside import OFFERED, Call, checked
from deltabox.cli.parsers import HelpShown, parser_for
from deltabox.client import wire
from deltabox.errors import BusyError, DeltaboxError
from deltabox.inside import server
from tests.support.box import Box


class Inside:
    def __init__(self, box):
        self.box = box
        (self.directory,) = box.state.glob("projects/*/sessions/s/run/inside")
        self.key = (self.directory / "key").read_bytes()

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        with chdir(self.directory):
            connection.connect("socket")
        return connection

    def send(self, data):
        """All that comes back."""
        with self.connect() as connection, suppress(ConnectionError):
            with suppress(BrokenPipeError):
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
            return connection.recv(1 << 16)
        return b""

    def assert_unharmed(self):
        assert "changed a" in self.box.sh("deltabox status", "s")
        assert len(self.box.json("status", "s")["running"]) == 1
        assert "Traceback" not in (self.directory.parent / "helper.log").read_text()


@pytest.fixture(scope="module")
def inside():
    with Box() as box:
        box.sh("touch a", "s")
        box.run("exec", "s", "--detach", "--", "sleep", "600")
        yield Inside(box)


def test_garbled_requests_harm_nothing(inside):
    dice = random.Random(0)
    sound = wire.pack("verb", inside.key, "", "/", wire.join(["nothing"]), "")
    for _ in range(1500):
        data = bytearray(sound)
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(data) + 1)
            data[at : at + dice.choice([0, 1, 1, 1, 9])] = dice.randbytes(dice.choice([0, 1, 1, 4]))
        inside.send(data)
    inside.assert_unharmed()


@pytest.mark.parametrize("kind", ["begin", "stop", "pause", "cancel", "hold", "running"])
def test_it_is_not_the_control_socket(inside, kind):
    assert b"not a request for this socket" in inside.send(wire.pack(kind, inside.key, *"abcd"))
    inside.assert_unharmed()


def test_a_request_needs_the_key(inside):
    request = wire.pack("verb", "0" * 32, "", "/", wire.join(["status"]), "")
    assert b"not this session's key" in inside.send(request)


def test_open_connections_are_limited(inside):
    with ExitStack() as held:
        for _ in range(server.MAX_CONNECTIONS):
            held.enter_context(inside.connect())
        assert b"which is the limit" in held.enter_context(inside.connect()).recv(1000)
    inside.assert_unharmed()


def test_the_rate_is_limited(monkeypatch):
    monkeypatch.setattr(server.time, "monotonic", lambda: now)
    now = 0
    allowance = server.Allowance(5, 2)
    for pause, expected in (0, 5), (1, 2), (3600, 5):
        now += pause
        for _ in range(expected):
            allowance.spend()
        with pytest.raises(BusyError):
            allowance.spend()


FLAGS = sorted({flag for verb in OFFERED for flag in parser_for(verb).flags})
PLAIN = st.sampled_from(["--", "s", "other", "..", "/", "/p", "/p2", "/view/x", "a/../..", "1", ""])
WORDS = st.one_of(
    st.sampled_from(FLAGS),
    PLAIN,
    st.builds("{}={}".format, st.sampled_from(FLAGS), PLAIN),
    st.text(max_size=8),
)


@settings(max_examples=600)
@given(st.sampled_from(list(OFFERED)), st.lists(WORDS, max_size=4), PLAIN)
def test_no_command_line_reaches_beyond_the_session(verb, words, directory):
    call = Call([verb, *words], directory, "/p", "s", "/view", True, "gate", {})
    with suppress(DeltaboxError, HelpShown):
        args = checked(call)
        assert args.project is None and {args.session, args.session_flag} <= {"s", None}
        assert all(f"{path}/".startswith("/p/") and "/../" not in f"{path}/" for path in args.rest)
        for name in ("gate", "on_conflict", "ours", "allow_git_hooks", "drop", "rounds"):
            assert getattr(args, name, None) in (None, False)
