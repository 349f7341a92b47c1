"""install.sh and a real bundle, served from loopback to an ordinary user with no compiler."""

import functools
import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading

import pytest

from release.bundle import CHECKOUT, platform_name
from release.npm import platform_package
from tests.support import node
from tests.support.facilities import require_program

SCRIPT = (CHECKOUT / "install.sh").read_text()
NAME = f"deltabox-{platform_name()}.tar.gz"
TOOLS = "sh cat chmod curl cut dirname getconf gzip ln mkdir mktemp mv readlink rm rmdir tar uname"


class Releases(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        cut = "/v0.0.2/" in self.path and self.path.endswith(".gz")
        output.write(source.read(4096 if cut else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def releases(tmp_path):
    """The latest is sound, 0.0.1 has a wrong checksum, and 0.0.2's download is cut off."""
    latest = tmp_path / "latest/download"
    build = [sys.executable, "-m", "release.bundle", "--extras", "", "--out", latest]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    for version in ("v0.0.1", "v0.0.2"):
        shutil.copytree(latest, tmp_path / "download" / version, copy_function=os.link)
    wrong = tmp_path / "download/v0.0.1" / f"{NAME}.sha256"
    wrong.unlink()
    wrong.write_text(hashlib.sha256().hexdigest())
    handler = functools.partial(Releases, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.timeout(900)
def test_a_bundle_installs_works_upgrades_and_outlasts_failed_upgrades(
    user_box, releases, tmp_path, tmp_path_factory
):
    box, tools = user_box, user_box.root / "tools"
    tools.mkdir()
    for tool in (*TOOLS.split(), "shasum" if sys.platform == "darwin" else "sha256sum"):
        (tools / tool).symlink_to(require_program(tool))
    box.write({"note": "one\n"})
    box.env["DELTABOX_BASE_URL"] = releases

    def shell(script, status=0, input=None):
        path = f"PATH={tools}:$HOME/.local/bin"
        return box.host(f"{path}; exec 2>&1; {script}", status=status, input=input)

    assert "Add it to your PATH" in shell(f"PATH={tools} sh", input=SCRIPT)
    shell("deltabox run -- sh -c 'echo two >> note'")
    assert "+two" in shell("deltabox diff")
    assert "fuse" in shell("deltabox status") or sys.platform == "darwin"

    installed = sorted((box.home / ".local/lib/deltabox").iterdir())
    (tools / "odd").mkdir()
    (tools / "odd/uname").write_text("#!/bin/sh\necho Plan9\n")
    (tools / "odd/uname").chmod(0o755)
    for setting, message in {
        "DELTABOX_VERSION=0.0.1": "does not match its checksum",
        "DELTABOX_VERSION=0.0.2": "could not download all of",
        "DELTABOX_VERSION=9.9.9": "could not download all of",
        f"PATH={tools}/odd:$PATH": "no bundle for Plan9",
    }.items():
        assert message in shell(f"{setting} sh", status=1, input=SCRIPT)
        assert sorted((box.home / ".local/lib/deltabox").iterdir()) == installed
        assert "+two" in shell("deltabox diff")

    assert "Add it to your PATH" not in shell("sh", input=SCRIPT)
    assert shell("deltabox run -- cat note") == "one\ntwo\n"
    assert box.read("note") == "one\n"
    shell("deltabox commit")
    assert box.read("note") == "one\ntwo\n"

    shell("sh -s -- --uninstall", input=SCRIPT)
    assert [path for path in (box.home / ".local").rglob("*") if not path.is_dir()] == []

    # The same bundle, through npm. A test of its own would have to build another.
    (client,) = node.installed(tmp_path_factory).glob("deltabox-[0-9]*.tgz")
    package = platform_package(tmp_path / "latest/download" / NAME, tmp_path)
    prefix = ("--global", "--prefix", box.home / ".local")
    node.install(*prefix, "--ignore-scripts", client, package, cwd=tmp_path)
    assert shell("deltabox run -- sh -c 'cat note; exit 7'", status=7) == "one\ntwo\n"


def test_a_script_that_is_cut_off_does_nothing(box):
    prefix = {"DELTABOX_INSTALL_DIR": str(box.home / "prefix")}
    lines = SCRIPT.splitlines(keepends=True)
    for count in range(len(lines)):
        said = box.host("sh", input="".join(lines[:count]), env=prefix, status=None)
        assert said == ""
        assert not (box.home / "prefix").exists()


def test_a_command_that_it_did_not_install_is_left_alone(box):
    command = box.home / ".local/bin/deltabox"
    command.parent.mkdir(parents=True)
    command.write_text("someone else's")
    assert "did not put it there" in box.host("sh 2>&1", input=SCRIPT, status=1)
    assert command.read_text() == "someone else's"


def test_a_checkout_that_another_user_set_up_is_explained(user_box):
    user_box.write({"scripts/setup.sh": (CHECKOUT / "scripts/setup.sh").read_text()})
    said = user_box.host("mkdir -m 555 .venv; sh scripts/setup.sh 2>&1", status=1)
    assert "sudo chown -R" in said


def test_under_rosetta_it_asks_for_the_arm64_bundle(box):
    for tool, body in {
        "uname": '[ "$1" = -s ] && echo Darwin || echo x86_64',
        "sysctl": "echo 1",
    }.items():
        (box.home / tool).write_text(f"#!/bin/sh\n{body}\n")
        (box.home / tool).chmod(0o755)
    script = f"PATH=$HOME:$PATH DELTABOX_BASE_URL=file://{box.home} sh 2>&1"
    assert "deltabox-macos-arm64.tar.gz" in box.host(script, input=SCRIPT, status=1)
