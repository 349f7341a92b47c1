import os
import sys
from functools import partial

import pytest

from deltabox.changes.aliases import Substitution
from deltabox.changes.mentions import find_mentions
from deltabox.state.layout import ProjectPaths
from deltabox_fs.content import CHUNK
from tests.support.crew import symlink
from tests.support.hosts import lacking

VIEW = "/state/view/0"


@pytest.fixture
def s(box, crew):
    session = crew.start("s")
    session.overrides = {"aliases": ((VIEW.encode(), os.fsencode(box.project)),)}
    return session


def test_scripts_and_links_are_rewritten_to_the_project(box, s):
    s.write({"bin/pip": f"#!{VIEW}/bin/python\r\nroot='{VIEW}'"}, 0o755)
    s.write({"link": symlink(f"{VIEW}/bin"), "plain": f"{VIEW}1 {VIEW}.bak"})
    assert s.commit(expect=s.digest()).rewritten == ("bin/pip", "link")
    script = f"#!{box.project}/bin/python\r\nroot='{box.project}'".encode()
    assert box.tree()["bin/pip"] == ("file", 0o755, script)
    assert os.readlink(box.project / "link") == f"{box.project}/bin"
    assert box.read("plain") == f"{VIEW}1 {VIEW}.bak"
    assert s.pending() == []


def test_a_path_across_two_reads_is_found(box, s):
    padding = "x" * (CHUNK - 5)
    s.write({"big": padding + VIEW}).commit()
    assert box.read("big") == padding + str(box.project)


def test_a_binary_that_names_the_view_is_held_back(box, s):
    result = s.write({"a.out": f"\0{VIEW}/main.c", "clean.o": "\0", "main.c": "x"}).commit()
    assert result.published == ("clean.o", "main.c")
    assert [(held.path, held.reason) for held in result.held_back] == [("a.out", "view_path")]
    assert s.pending() == ["a.out"]


def test_an_interpreter_line_is_not_given_a_space(s):
    s.overrides = {"aliases": ((VIEW.encode(), b"/my project"),)}
    result = s.write({"tool": f"#!{VIEW}/python\n"}).commit()
    assert not result.committed and "#!" in result.held_back[0].detail


def test_a_venv_made_at_another_path_works_on_the_host(view):
    script = "#!%s\\nimport sys; print(sys.prefix)\\n"
    with lacking(namespaces=True, ordinary_user=False, view=view) as box:
        box.sh(
            f"{sys.executable} -m venv --without-pip .venv; cd .venv/bin\n"
            f"printf '{script}' $PWD/python > tool; chmod +x tool"
        )
        assert ".venv/bin/activate" in box.json("commit")["rewritten"]
        assert box.host(". .venv/bin/activate; tool") == f"{box.project}/.venv\n"


def test_a_rewritten_file_is_not_taken_from_a_running_command(box, s):
    s.write({"log": f"serving {VIEW}\n"})
    s.overrides["running"] = lambda: ["server"]
    s.commit()
    assert (s.read("log"), box.read("log")) == (f"serving {VIEW}\n", f"serving {box.project}\n")
    del s.overrides["running"]
    assert not s.commit().committed and s.pending() == []


def test_a_program_too_short_for_the_projects_path_names_the_flag_that_avoids_it(s):
    s.write({"app": f"\x7fELF\0{VIEW}/main.go\0Go buildinf:"})
    assert "go build -trimpath" in s.commit().held_back[0].detail


def test_a_build_is_held_back_whole(s):
    build = {"out/CMakeCache.txt": VIEW, "out/stamp": "", "out/bin/app": f"\0{VIEW}"}
    result = s.write({**build, "main.c": "x"}).commit()
    assert result.published == ("main.c",)
    assert [held.path for held in result.held_back] == ["out"]
    assert "out/bin/app" in result.held_back[0].detail


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        *((text, True) for text in ("/a/b", "x=/a/b/c", "cc -I/a/b", "file:///a/b", '"/a/b".')),
        *(
            (text, False)
            for text in ("/mnt/a/b", "../a/b", "/a/bc", "/a/b.old", "/a/bé", "x-y/a/b")
        ),
    ],
)
def test_only_a_whole_path_is_relocated(text, is_whole):
    moved = Substitution({b"/a/b": b"/view"}, whole=True)(text.encode()).decode()
    assert moved == (text.replace("/a/b", "/view") if is_whole else text)


def test_a_large_project_is_searched_again_for_a_change_near_its_top_or_on_request(box):
    project = ProjectPaths.of(str(box.project), str(box.state))
    os.makedirs(project.directory)
    box.write({f"a/{n}/deep/file": "" for n in range(600)})
    search = partial(find_mentions, project, {b"/view": os.fsencode(box.project)})
    assert search().paths == []
    box.write({"a/7/deep/a.pth": str(box.project)})
    assert search().paths == []
    assert search(thorough=True).paths == search().paths == [b"a/7/deep/a.pth"]
    box.write({"b.pth": str(box.project)})
    assert search().paths == [b"b.pth", b"a/7/deep/a.pth"]
