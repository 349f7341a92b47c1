import io
import os

import pytest

import deltabox


def test_files_written_here_and_by_commands_are_the_same_files(box, project, view):
    session = project.create(view=view)
    files = session.files
    session.exec("cat a.txt; chmod 755 src/b.py")
    files.write("deep/er/new", io.BytesIO(b"\0\xff"))
    files.write("src/b.py", "b = 2\n")
    files.delete("a.txt")
    assert session.exec("cat deep/er/new src/b.py; ls").stdout == b"\0\xffb = 2\ndeep\nsrc\n"
    assert files.stat("src/b.py").mode == 0o755
    assert [(each.path, each.kind) for each in files.list("deep")] == [("deep/er", "directory")]
    assert files.read("src/b.py", side="base") == b"b = 1\n"
    assert box.read("src/b.py") == "b = 1\n"


def test_an_edit_is_refused_once_the_digest_is_stale(project, view):
    session = project.create(view=view)
    digest = session.files.stat("a.txt").digest
    digest = session.files.edit("a.txt", "one", "1", expect=digest).digest
    session.files.edit("a.txt", "two", "2", expect=digest)
    session.exec("echo six >> a.txt")
    for change in (
        lambda: session.files.edit("a.txt", "three", "3", expect=digest),
        lambda: session.files.write("a.txt", "all", expect=digest),
        lambda: session.files.write("absent", "all", expect=digest),
    ):
        with pytest.raises(deltabox.ConflictError):
            change()
    assert session.files.read("a.txt") == b"1\n2\nthree\nfour\nfive\nsix\n"


def test_an_edit_must_match_exactly_once(session):
    for old, times in ("absent", 0), ("f", 2):
        with pytest.raises(deltabox.UsageError, match=f"{times} times"):
            session.files.edit("a.txt", old, "F")
    session.files.edit("a.txt", "f", "F", replace_all=True)
    assert session.files.read("a.txt").endswith(b"Four\nFive\n")


def test_links_are_followed_only_inside_the_project(box, project):
    (box.root / "outside").write_text("made-up secret")
    links = {"in": "src", "abs": box.project / "a.txt", "out": box.root, "up": "..", "loop": "loop"}
    for name, target in links.items():
        os.symlink(target, box.project / name)
    files = project.create().files
    files.write("in/b.py", "through")
    assert files.read("src/b.py") == b"through"
    assert files.read("abs").startswith(b"one")
    for path in "out/outside", "up/outside":
        for side in "ours", "base", "theirs":
            with pytest.raises(deltabox.PolicyError):
                files.read(path, side=side)
        with pytest.raises(deltabox.PolicyError):
            files.write(path, "spoilt")
    with pytest.raises(deltabox.UsageError, match="loop"):
        files.read("loop")
    files.delete("out")
    assert (box.root / "outside").read_text() == "made-up secret"


@pytest.mark.parametrize("path", ["../x", "/etc/x", "", "a\0b", "x" * 256, "a.txt/below", "src"])
def test_an_impossible_path_is_a_usage_error(session, path):
    with pytest.raises(deltabox.UsageError):
        session.files.write(path, "x")
    assert not session.diff()


def test_secrets_and_denied_paths_are_absent_on_every_side(box, project, view):
    box.write({".env": "MADE_UP=1", "private/notes": "x"})
    (box.root / "policy.toml").write_text('[filesystem]\ndeny = ["private/"]\n')
    files = project.create(view=view, policy=box.root / "policy.toml").files
    assert [each.path for each in files.list()] == ["a.txt", "src"]
    for path in ".env", "private/notes":
        for side in "ours", "base", "theirs":
            with pytest.raises(deltabox.NotFoundError):
                files.read(path, side=side)


def test_read_only_paths_refuse_every_change(box, project):
    (box.root / "policy.toml").write_text('[filesystem]\nread_only = ["src/*.py"]\n')
    session = project.create(policy=box.root / "policy.toml")
    for change in (
        lambda: session.files.write("src/new.py", "x"),
        lambda: session.files.edit("src/b.py", "1", "2"),
        lambda: session.files.delete("src", recursive=True),
        lambda: session.files.upload(box.project),
    ):
        with pytest.raises(deltabox.PolicyError):
            change()
    assert not session.diff()


def test_the_storage_limit_applies_and_leaves_the_session_whole(box, project):
    from tests.support.facilities import require_view

    require_view("fuse")
    (box.root / "policy.toml").write_text('[limits]\nmax_storage_bytes = "1 MiB"\n')
    session = project.create(view="fuse", policy=box.root / "policy.toml")
    session.files.write("small", "x")
    with pytest.raises(deltabox.DeltaboxError, match="space"):
        session.files.write("large", b"x" * (2 << 20))
    assert session.status().changed == ("small",)


def test_a_directory_with_entries_needs_a_recursive_delete(session):
    with pytest.raises(deltabox.UsageError, match="not empty"):
        session.files.delete("src")
    with pytest.raises(deltabox.UsageError):
        session.files.delete(".", recursive=True)
    session.files.delete("src", recursive=True)
    assert session.status().changed == ("src", "src/b.py")
