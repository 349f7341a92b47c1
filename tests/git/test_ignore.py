import contextlib

import pytest

from deltabox.git.ignore import IgnoredDirectories
from deltabox.store.tree import Tree

RULES = "node_modules/\n/build\n*.egg-info\ndocs/**/out\ncache/*\n!cache/keep\nv[0-9]\nt*\n!tools\n"
DIRECTORIES = [
    *("node_modules", "a/node_modules", "build", "a/build", "x.egg-info", "docs/out", "docs/a/out"),
    *("docs", "cache", "cache/x", "cache/keep", "v1", "vv", "tmp", "tools", "tools/lib", "a/own"),
    *("own", "excluded"),
]


class Unchanged:
    """A view of a session that has changed nothing."""

    def __init__(self, tree):
        self.look = lambda path, base=False: tree.look(path)
        self.names = tree.names


@pytest.fixture
def ignored(box):
    with contextlib.closing(Tree(str(box.project))) as tree:
        yield IgnoredDirectories(Unchanged(tree), bytes(box.project)).of


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_directories_are_ignored_as_git_ignores_them(box, ignored, start, end):
    rules = (start + RULES.replace("\n", end)).encode()
    box.git_project({".gitignore": rules, "a/.gitignore": "own\n"})
    box.write({".git/info/exclude": "excluded\n"} | {f"{d}/.f": "" for d in DIRECTORIES})
    expected = box.host(f"git check-ignore {' '.join(DIRECTORIES)}").split()
    assert [d for d in DIRECTORIES if ignored(d.encode())] == expected


@pytest.mark.parametrize(
    "setting",
    [
        "git config --global core.excludesFile '~/rules'",
        "git config core.excludesFile ../home/rules",
        "git config -f ~/inc core.excludesFile ~/rules; git config include.path '~/inc'",
    ],
)
def test_the_excludes_file_replaces_the_usual_one(box, ignored, monkeypatch, setting):
    monkeypatch.setenv("HOME", str(box.home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    box.git_project({})
    box.host("mkdir -p out usual ~/.config/git; echo usual > ~/.config/git/ignore")
    box.host(f"echo out/ > ~/rules; {setting}")
    assert (ignored(b"out"), ignored(b"usual")) == (b"out", None)


def test_the_outermost_ignored_directory_is_named(box, ignored):
    box.git_project({".gitignore": "node_modules\n*.log\n", "node_modules/a/node_modules/b": ""})
    box.write({"x.log": ""})
    assert ignored(b"node_modules/a/node_modules/b") == b"node_modules"
    assert ignored(b"x.log") is None


def test_a_directory_that_ignores_itself_counts(box, ignored):
    box.git_project({})
    box.write({".venv/.gitignore": "# made by a tool\n*\n"})
    assert ignored(b".venv/bin") == b".venv"


def test_a_directory_with_a_tracked_file_never_counts(box, ignored):
    box.git_project({"src/deep/code.py": ""})
    box.write({".gitignore": "src\n"})
    assert ignored(b"src/deep/code.py") is None


def test_a_pattern_that_could_take_for_ever_is_skipped(box, ignored):
    box.git_project({".gitignore": "*a" * 30 + "*[b]\n"})
    assert ignored(b"a" * 200) is None
