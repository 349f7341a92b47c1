import json
import shutil
import subprocess

import pytest

from release.bundle import CHECKOUT
from release.cut import PLACES, cut, versions
from release.render import render
from tests.support.box import COMMAND
from tests.support.facilities import require_program
from tests.support.trees import write_files

PLATFORMS = ("linux-x86_64", "linux-arm64", "macos-x86_64", "macos-arm64")


@pytest.fixture
def checkout(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.home))
    box.git_project({name: (CHECKOUT / name).read_text() for name in PLACES})
    return box


def test_every_place_states_the_same_version():
    (version,) = set(versions(CHECKOUT).values())
    assert version


def test_cutting_sets_the_version_commits_and_tags(checkout):
    cut("98.7.6", checkout.project)
    assert set(versions(checkout.project).values()) == {"98.7.6"}
    assert checkout.host("git describe --dirty") == "v98.7.6\n"
    locked = json.loads(checkout.read("node/package-lock.json"))["packages"]
    ours = {path for path in locked if path and "node_modules" not in path}
    assert ours == {path for path in locked if locked[path].get("version") == "98.7.6"}
    for path in ours:
        manifest = json.loads(checkout.read(f"node/{path}/package.json"))
        for key in ("version", "dependencies", "optionalDependencies"):
            assert manifest.get(key) == locked[path].get(key)


def test_the_lock_file_names_no_registry():
    locked = json.loads((CHECKOUT / "node/package-lock.json").read_text())["packages"]
    assert not [path for path in locked if "://" in locked[path].get("resolved", "")]


@pytest.mark.parametrize(
    ("trouble", "version"),
    [
        ("git tag v98.7.6", "98.7.6"),
        ("ln -s /usr/bin/false .git/hooks/pre-commit", "98.7.6"),
        ("echo '#' >> Formula/deltabox.rb", "98.7.6"),
        (":", "0.0.0"),
        (":", "next"),
    ],
)
def test_a_failed_cut_changes_nothing(checkout, trouble, version):
    checkout.host(trouble)
    look = "git rev-parse HEAD; git status --porcelain; git diff; git tag"
    before = checkout.host(look)
    with pytest.raises(SystemExit):
        cut(version, checkout.project)
    assert checkout.host(look) == before


def test_rendering_writes_the_address_and_each_checksum(tmp_path):
    for digit, name in enumerate(PLATFORMS):
        with pytest.raises(SystemExit, match="build that bundle"):
            render("https://example.invalid/deltabox", tmp_path)
        (tmp_path / f"deltabox-{name}.tar.gz.sha256").write_text(str(digit) * 64 + "  x\n")
    render("https://example.invalid/deltabox/", tmp_path)
    formula = (tmp_path / "deltabox.rb").read_text()
    assert "@" not in formula
    for digit, name in enumerate(PLATFORMS):
        assert f'{name}.tar.gz"\n      sha256 "{str(digit) * 64}"' in formula
    subprocess.run([require_program("ruby"), "-c", tmp_path / "deltabox.rb"], check=True)
    assert 'URL="https://example.invalid/deltabox"' in (tmp_path / "install.sh").read_text()
    with pytest.raises(SystemExit, match="plain https"):
        render('https://example.invalid/"$(id)', tmp_path)


def action(box, status=0, **inputs):
    output = box.root / "output"
    env = {f"INPUT_{n.upper()}": "" for n in ("run", "policy", "network", "timeout", "env")}
    env |= {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
    env |= {"DELTABOX": COMMAND, "RUNNER_TEMP": str(box.root), "GITHUB_OUTPUT": str(output)}
    printed = box.host(shutil.which("action.sh", path=CHECKOUT / "scripts"), env=env, status=status)
    return dict(line.split("=", 1) for line in output.read_text().splitlines()) | {
        "printed": printed
    }


def test_the_action_hands_back_a_patch_and_leaves_the_workspace_alone(box):
    box.git_project({"a": "old\n"})
    box.env["API_TOKEN"] = "it's $(made up)"
    outputs = action(box, status=7, run='echo "$API_TOKEN" > a; exit 7', env="API_TOKEN")
    assert (outputs["status"], outputs["changed"], box.read("a")) == ("7", "true", "old\n")
    box.host(f"git apply {outputs['patch']}")
    assert box.read("a") == "it's $(made up)\n"


def test_the_actions_inputs_are_data(box):
    assert action(box, status=2, run=":", timeout="1s; touch ran")["status"] == "2"
    assert box.tree() == {}


def test_the_action_prints_on_one_stream_between_its_guards(box):
    printed = action(box, run="echo ::error::made-up >&2")["printed"].splitlines()
    token = printed[0].removeprefix("::stop-commands::")
    assert 0 < printed.index("::error::made-up") < printed.index(f"::{token}::")


def test_the_action_lifts_ubuntus_restriction_while_it_runs(box):
    stand_ins = {"sysctl": "#!/bin/sh\necho 1", "sudo": '#!/bin/sh\necho "sudo $*"'}
    write_files(box.root / "bin", stand_ins)
    box.host(f"chmod +x {box.root}/bin/*")
    box.env["PATH"] = f"{box.root}/bin:{box.env['PATH']}"
    printed = action(box, run="echo ran")["printed"].splitlines()
    lift = "sudo -n sysctl -qw kernel.apparmor_restrict_unprivileged_userns="
    assert (printed[0], printed[-1]) == (f"{lift}0", f"{lift}1") and "ran" in printed
