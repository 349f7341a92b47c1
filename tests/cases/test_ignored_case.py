"""On a disk that ignores case, what is protected stays so under every spelling."""

import pytest

from tests.support.box import Box
from tests.support.hosts import lacking
from tests.support.mounts import ignoring_case
from tests.support.repository import held_back

FILES = {".env": "SECRET", "keys/id_rsa": "SECRET", "Privé/notes": "SECRET", "vendor/lib": "v\n"}
POLICY = '[filesystem]\ndeny = ["Privé/"]\nread_only = ["Vendor/"]\n'
SPELLINGS = [".env", ".ENV", ".Env", "KEYS/ID_RSA", "privé/notes", "PRIVÉ/NOTES"]


@pytest.fixture(params=["namespaces", "no namespaces"])
def box(request, view):
    with ignoring_case() as disk:
        refused = request.param != "namespaces"
        with lacking(namespaces=True, view=view, under=disk) if refused else Box(disk) as box:
            box.view = view
            box.git_project({"deltabox.toml": POLICY, "Certs/Test.key": "public"})
            box.write(FILES)
            yield box


def test_hidden_and_read_only_paths_are_so_under_every_spelling(box):
    assert box.sh(f"cat {' '.join(SPELLINGS)} || true; cat certs/test.key") == "public"
    for spelling in SPELLINGS[1::2]:
        assert "SECRET" not in box.run("read", "default", spelling, status=2).stdout
    refusal = box.run("write", "default", "VENDOR/LIB", input="changed", status=None)
    assert refusal.returncode and "read-only" in refusal.stderr
    box.sh("for d in VENDOR vendor; do (mkdir -p $d; echo changed > $d/lib) || true; done")
    box.run("commit", status=None)
    assert box.read("vendor/lib") == "v\n"


def test_a_readable_parent_does_not_show_the_real_project_under_another_spelling(box):
    box.host("mkdir ../work; printf open > ../work/beside; cp -a . ../work/inner")
    work = box.root / "work"
    script = f"cat {work}/beside; cat {work}/INNER/.env || true"
    assert box.sh(script, "default", "--allow-read", work, cwd=work / "inner") == "open"


def test_the_repository_cannot_be_changed_under_another_spelling(box):
    box.sh("mkdir -p .GIT/hooks GIT~1/hooks; touch .GIT/hooks/pre-commit GIT~1/hooks/pre-commit")
    assert "git_file" in dict(held_back(box.json("commit"))).values()
    assert not [*box.project.rglob("pre-commit")]
