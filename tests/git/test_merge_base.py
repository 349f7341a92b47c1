import time

import pytest

from deltabox.git.merge_base import base_from_git
from deltabox.state.layout import ProjectPaths

HOUR = 3600 * 10**9


@pytest.fixture
def blob(box, tmp_path):
    def blob(path, since_ns):
        version = base_from_git(
            ProjectPaths.of(str(box.project), str(box.state)), path, since_ns, tmp_path
        )
        return version and (tmp_path / version.source.decode()).read_bytes().decode()

    return blob


def test_what_was_staged_before_the_session_began_stands_in(box, blob):
    box.git_project({"a": "committed"})
    box.host("printf staged > a; git add a; printf edited > a; echo x > untracked")
    assert blob(b"a", time.time_ns() + HOUR) == "staged"
    assert blob(b"untracked", time.time_ns() + HOUR) is None


def test_an_edit_committed_since_never_stands_in_for_its_own_base(box, blob):
    box.write({"a": "old"})
    box.host("git init; git add .; GIT_COMMITTER_DATE='2020-01-01 00:00' git commit -m old")
    box.host("printf new > a; echo b > b; git add .; git commit -m new")
    assert blob(b"a", time.time_ns() - HOUR) == "old"
    assert blob(b"b", time.time_ns() - HOUR) is None


def test_a_file_whose_line_ends_git_converted_has_them_back(box, blob):
    box.git_project({".gitattributes": "* text\n", "a": "one\r\ntwo\r\n"})
    assert blob(b"a", time.time_ns() + HOUR) == "one\r\ntwo\r\n"


def test_a_blob_from_which_a_filter_dropped_something_does_not_stand_in(box, blob):
    box.host("git init -q; git config filter.x.clean 'grep -v output'")
    box.git_project({".gitattributes": "a filter=x\n", "a": "code\noutput\n"})
    assert blob(b"a", time.time_ns() + HOUR) is None


def test_the_projects_config_runs_nothing_but_a_smudge_filter(box, blob):
    box.git_project({"a": "1", ".gitattributes": "* filter=x diff=x\n"})
    for key in "core.fsmonitor", "diff.x.textconv", "core.pager":
        box.host(f"git config {key} 'touch {box.root}/ran'")
    assert blob(b"a", time.time_ns() + HOUR) == "1"
    assert not (box.root / "ran").exists()
