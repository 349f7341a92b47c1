"""`files.mkdir` and `files.rename`."""

import contextlib
import os

import pytest

import deltabox


@pytest.mark.parametrize("kind", ["fuse", "clone", "direct"])
def test_what_is_made_and_moved_is_seen_by_commands_and_published(box, project, kind):
    session = project.create(view=kind)
    files = session.files
    session.exec("chmod 755 src/b.py; ln -s b.py src/link; mkdir src/empty; echo new > src/new")
    assert files.mkdir("x/y").kind == files.mkdir("x/y").kind == "directory"
    files.rename("src", "lib/code")
    files.rename("lib/code/link", "lib/code/alias")
    files.rename("a.txt", "a.txt")
    files.rename("a.txt", "lib/code/new", overwrite=True)
    seen = session.exec("test -x lib/code/b.py && cat lib/code/alias && head -1 lib/code/new; ls")
    assert seen.text == "b = 1\none\nlib\nx\n"
    session.commit()
    assert sorted(os.listdir(box.project / "lib/code")) == ["alias", "b.py", "empty", "new"]
    assert sorted(os.listdir(box.project)) == ["lib", "x"] and (box.project / "x/y").is_dir()


def test_a_refusal_changes_nothing(box, project):
    box.write({"locked/f": "", ".env": "TOKEN=made-up\n"})
    (box.root / "policy.toml").write_text('[filesystem]\nread_only = ["locked"]\n')
    (box.project / "out").symlink_to(box.home)
    session = project.create(policy=box.root / "policy.toml")
    for old, new, overwrite, why in (
        ("absent", "x", False, "there is no"),
        (".env", "x", False, "there is no"),
        ("a.txt", "src/b.py", False, "exists"),
        ("a.txt", "src", True, "is a directory"),
        ("src", "locked", True, "not empty"),
        ("src/b.py", "a.txt/x", True, "not a directory"),
        ("src", "src/in", False, "into itself"),
        (".", "in", False, "into itself"),
        ("a.txt", "../x", False, "outside"),
        ("a.txt", "out/x", False, "leads out"),
        ("a.txt", "locked/x", False, "read-only"),
        ("locked", "x", False, "read-only"),
    ):
        with pytest.raises(deltabox.DeltaboxError, match=why):
            session.files.rename(old, new, overwrite=overwrite)
    for path, why in ("a.txt", "is a file"), ("locked/x", "read-only"), ("out/x", "leads out"):
        with pytest.raises(deltabox.DeltaboxError, match=why):
            session.files.mkdir(path)
    assert not session.diff()


def test_a_moved_directory_keeps_its_repository_and_loses_no_secret(box, project, view):
    box.write({"app/f": "f\n"})
    box.host("cd app; git init -q; git add f; git commit -qm first")
    box.write({"src/.env": "TOKEN=made-up\n"})
    session = project.create(view=view)
    session.files.rename("app", "moved")
    assert session.exec("git -C moved log --format=%s").text == "first\n"
    session.commit()
    assert box.host("git -C moved log --format=%s") == "first\n"
    session.files.rename("src", "lib")
    with contextlib.suppress(deltabox.ConflictError):
        session.commit()
    assert box.read("src/.env") == "TOKEN=made-up\n"
