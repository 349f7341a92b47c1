import os

import pytest

import deltabox


@pytest.fixture
def project(box, monkeypatch):
    """A small project, used from this process under the box's made-up home."""
    for name in [name for name in os.environ if name.startswith(("DELTABOX_", "XDG_"))]:
        monkeypatch.delenv(name)
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    box.write({"a.txt": "one\ntwo\nthree\nfour\nfive\n", "src/b.py": "b = 1\n"})
    return deltabox.Project(box.project)


@pytest.fixture
def session(project):
    return project.create("work")
