"""The cases of other people's work, with every session in a container of its own."""

import pytest

from tests.cases import test_siblings

# These need the host's Python, make a box of their own, or run no command.
_ON_THE_HOST = ("test_two_test_runs_", "test_a_session_goes_on_after_publishing_", "test_eight_")

globals().update(
    (name, test)
    for name, test in vars(test_siblings).items()
    if name.startswith("test_") and not name.startswith(_ON_THE_HOST)
)


@pytest.fixture
def view():
    return "fuse"


def test_container_and_plain_sessions_of_either_view_are_siblings(box):
    box.git_project({"x": "".join(f"{n}\n" for n in range(20))})
    box.sh("sed -i 1s/.*/A/ x; git commit -qam mine", "a")
    box.sh("sed -i 10s/.*/B/ x", "b", "--view", "clone")
    box.flags = ()
    box.sh("sed -i 20s/.*/C/ x", "c")
    for name in "abc":
        box.run("commit", name, "--sync")
    assert [line for line in box.read("x").split() if line.isalpha()] == ["A", "B", "C"]
    assert box.host("git log -1 --format='%s by %an'") == "mine by Test\n"
