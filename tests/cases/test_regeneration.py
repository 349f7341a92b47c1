"""Generated files that are in conflict are made again by their rule's script."""

import json
import os
import tarfile
import zipfile
from io import BytesIO

import pytest

from tests.support.facilities import require_program
from tests.support.faults import Pause

RULE = '[regenerate.index]\npaths = ["index", "cache/"]\nscript = "sh make-index"\n'
MAKE = "test ! -e broken && ls src > index && mkdir -p cache && ls src | wc -l > cache/count\n"


@pytest.fixture
def rivals(box, view):
    """Session `a` has landed a new source, and `b` has another. Both have made the index."""
    box.view = view
    box.write({"src/0": "", "make-index": MAKE, "deltabox.toml": RULE, ".gitignore": "cache/\n"})
    box.host("sh make-index")
    box.git_project({"notes": "none\n"})
    for name in "ab":
        box.sh(f"touch src/{name}; sh make-index; touch cache/{name}", name)
    box.run("commit", "a")
    return box


def is_regenerated(box):
    return (box.read("index"), box.read("cache/count")) == ("0\na\nb\n", "3\n")


@pytest.mark.parametrize("flags", [(), ("--ours",), ("--gate", "grep a index && grep b index")])
def test_the_script_runs_on_the_merged_sources(rivals, flags):
    assert "index" in rivals.json("commit", "b", *flags)["regenerated"]
    assert is_regenerated(rivals) and rivals.changes("b") == {}


def test_no_regenerate_leaves_an_ordinary_conflict(rivals):
    refused = rivals.json("commit", "b", "--sync", "--no-regenerate", status=3)
    assert [each["path"] for each in refused["conflicts"]] == ["index"]
    rivals.run("commit", "b")
    assert is_regenerated(rivals) and rivals.sh("ls", "b").count("index") == 2


def test_a_script_that_fails_changes_nothing(rivals):
    rivals.sh("touch broken", "b")
    before, digest = rivals.tree(), rivals.json("diff", "b")["digest"]
    error = rivals.run("commit", "b", status=3).stderr
    assert "the rule 'index' failed with status 1" in error and "--no-regenerate" in error
    assert (rivals.tree(), rivals.json("diff", "b")["digest"]) == (before, digest)
    rivals.sh("rm broken", "b")
    rivals.run("commit", "b")
    assert is_regenerated(rivals)


def test_the_script_waits_for_the_other_conflicts(rivals):
    rivals.sh("echo b > notes", "b")
    rivals.sh("echo a > notes", "a", "--commit")
    refused = rivals.json("commit", "b", status=3)
    assert [each["path"] for each in refused["conflicts"]] == ["notes"]
    rivals.run("resolve", "b", "--ours", "--", "notes")
    rivals.run("commit", "b")
    assert is_regenerated(rivals) and rivals.read("notes") == "b\n"


@pytest.mark.parametrize("point", ["regenerate.cleared", "settle.ledger", "regenerate.ran"])
def test_after_a_kill_the_next_commit_still_regenerates(rivals, point):
    rivals.run("commit", "b", env={"DELTABOX_FAULT": f"{point}=crash"}, status=-9)
    assert rivals.read("index") == "0\na\n"
    rivals.run("commit", "b")
    assert is_regenerated(rivals)


def test_a_sibling_that_lands_meanwhile_costs_one_more_run(rivals):
    with Pause("regenerate.ran") as pause:
        commit = rivals.spawn("commit", "b", env=pause.env)
        pause.wait()
        rivals.sh("touch src/c; sh make-index", "a", "--commit")
    assert commit.communicate()[1].count("regenerating index") == 2
    assert rivals.read("index") == "0\na\nb\nc\n"


def test_the_rule_is_the_projects_and_runs_confined(rivals):
    outside = rivals.home / "escaped"
    rivals.sh("sed -i 's/sh make-index/touch own/' deltabox.toml", "b")
    rivals.sh(f"echo 'touch {outside} || true' >> make-index", "b")
    rivals.run("commit", "b")
    assert is_regenerated(rivals) and not outside.exists() and not (rivals.project / "own").exists()


def test_a_reviewed_digest_covers_the_regeneration_and_no_more(rivals):
    digest = rivals.json("diff", "b")["digest"]
    with Pause("regenerate.ran") as pause:
        commit = rivals.spawn("commit", "b", "--expect", digest, env=pause.env)
        pause.wait()
        rivals.run("write", "b", "unseen", input="")
    assert "unseen is not what --expect names" in commit.communicate()[1]
    rivals.run("commit", "b", "--expect", rivals.json("diff", "b")["digest"])
    assert is_regenerated(rivals)


def npm_project(box):
    require_program("npm")
    (box.project / "vendor").mkdir()
    for name in ("left", "right"):
        manifest = json.dumps({"name": name, "version": "1.0.0"})
        with tarfile.open(box.project / f"vendor/{name}.tgz", "w:gz") as archive:
            for path, text in ("package.json", manifest), ("index.js", f"console.log('{name}')"):
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, BytesIO(text.encode()))
    npmrc = "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n"
    box.write({"package.json": '{"name": "app"}', ".npmrc": npmrc, ".gitignore": "node_modules\n"})
    box.host("npm install")
    return "npm install ./vendor/{}.tgz", 'node -e \'require("left"); require("right")\'', "npm ci"


def uv_project(box):
    require_program("uv")
    (box.project / "vendor").mkdir()
    for name in ("left", "right"):
        with zipfile.ZipFile(box.project / f"vendor/{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"print('{name}')")
            info = f"{name}-1.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", f"{name}.py,,\n{info}/METADATA,,\n{info}/RECORD,,\n")
    manifest = (
        '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = []\n'
        '\n# No registry.\n[tool.uv]\nno-index = true\nfind-links = ["vendor"]\n'
    )
    box.write({"pyproject.toml": manifest, ".gitignore": ".venv\n"})
    box.host("uv sync")
    return "uv add {}", ".venv/bin/python -c 'import left, right'", "uv sync --locked"


@pytest.mark.parametrize("set_up", [npm_project, uv_project])
def test_two_sessions_each_add_a_package_and_land_through_a_gate(box, view, set_up):
    box.view = view
    add, use_both, verify_lock = set_up(box)
    box.git_project({})
    for name in ("left", "right"):
        box.sh(add.format(name), name)
    box.run("commit", "left", "--gate", "true")
    assert box.json("commit", "right", "--gate", use_both)["regenerated"]
    assert box.host(use_both) == "left\nright\n"
    assert box.host(f"{verify_lock} >&2; {use_both}") == "left\nright\n"


def test_a_lock_file_that_merges_by_lines_needs_no_script(box):
    box.write({"go.mod": "module m\n", "go.sum": "a\n\n\nz\n"})
    box.sh("echo zz >> go.sum", "one")
    box.sh("sed -i 1iA go.sum", "two", "--commit")
    result = box.json("commit", "one", "--sync", env={"PATH": os.defpath})
    assert (result["merged"], result["regenerated"]) == (["go.sum"], [])
    assert box.read("go.sum") == "A\na\n\n\nz\nzz\n"
