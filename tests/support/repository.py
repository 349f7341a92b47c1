"""A box whose project is a git repository, and questions to ask of it."""

import sys

import pytest

from tests.support.box import REF_FORMAT

FILES = {"a": "a\n", "b": "b\n", "c": "c\n"}

# For behaviour that lies wholly above the views.
one_view = pytest.mark.parametrize(
    "view", ["fuse" if sys.platform == "linux" else "clone"], indirect=True
)


def with_refs_in_files(box):
    """Turn a repository that the tests have made in reftable back, to work on its files."""
    if REF_FORMAT != "files":
        box.host("git refs migrate --ref-format=files")


@pytest.fixture
def repo(box, view):
    box.view = view
    box.git_project(FILES)
    return box


def edit_and_commit(name, subject=None):
    """A script that appends a line to a file, and commits that file alone."""
    subject = subject or f"edit-{name}"
    return f"echo {subject} >> {name}; git add {name}; git commit -qm {subject} -- {name}"


def set_line(number, text, subject=None):
    """A script that replaces a line of the file `long`, and with a subject commits that."""
    script = f"sed -i.old '{number}s/.*/{text}/' long; rm long.old"
    return f"{script}; git commit -qam {subject}" if subject else script


def subjects(box, revision="HEAD", **options):
    return box.host(f"git log --format=%s {revision} --", **options).split()


def status(box, **options):
    return box.host("git status --porcelain", **options)


def assert_sound(box, **options):
    """git finds nothing wrong, and deltabox has left no lock or staging directory behind."""
    assert box.host("git fsck --full --strict --no-dangling --no-progress 2>&1", **options) == ""
    assert not [*box.project.rglob("*.lock"), *box.project.rglob(".deltabox-stage-*")]


def git_changes(box, session="default", **options):
    return [(c["kind"], c["name"]) for c in box.json("diff", session, **options)["git"]]


def held_back(result):
    return [(held["path"], held["reason"]) for held in result["held_back"]]
