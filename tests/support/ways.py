"""The three ways from the command line to a command, which must not differ."""

import pytest

from tests.support.box import Box

# Options for `exec`, and the environment. The launcher leaves `--result` to Python.
WAYS = {
    "launcher": ((), {}),
    "worker": (("--result", "/dev/null"), {}),
    "python": (("--result", "/dev/null"), {"DELTABOX_SERVER": "0"}),
}


class Way:
    def __init__(self, box, name):
        self.box = box
        self.flags, self.env = WAYS[name]
        self.line = " ".join(["deltabox exec s", *self.flags])

    def run(self, *command, flags=(), env=None, **options):
        arguments = ("exec", "s", *self.flags, *flags, "--", *command)
        return self.box.run(*arguments, env={**self.env, **(env or {})}, **options)

    def spawn(self, script, **options):
        """Start a script, and return once it has printed a line."""
        arguments = ("exec", "s", *self.flags, "--", "sh", "-c", script)
        process = self.box.spawn(*arguments, env=self.env, **options)
        assert process.stdout.readline(), process.stderr.read()
        return process


@pytest.fixture(scope="module")
def live():
    """A box whose session `s` has a helper."""
    with Box() as box:
        box.git_project({"sub/file": "text\n"})
        box.sh("true", "s")
        yield box


@pytest.fixture(params=WAYS)
def way(request, live):
    return Way(live, request.param)
