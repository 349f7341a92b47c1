"""Rootless podman, and docker's client on a rootful engine: whose the files are, and failures."""

import os

import pytest

from tests.support import containers
from tests.support.background import session_directory
from tests.support.box import ORDINARY_ID


@pytest.fixture(scope="module")
def rootless():
    with containers.rootless() as box:
        yield box


@pytest.fixture
def docker():
    with containers.docker_client() as box:
        yield box


def owners(top):
    return {path.lstat().st_uid for path in top.rglob("*")}


def test_rootless_commands_are_root_and_their_files_the_persons(rootless, view):
    box = rootless
    script = f"id -u; touch /bin/installed ~/mine; mkdir {view}; touch {view}/file"
    script += "; mkdir /tmp/d; touch /tmp/d/f; chown -R 7 /tmp/d"
    assert box.sh(script, "s", "--view", view) == "0\n"
    box.run("commit", "s")
    assert (box.project / view / "file").stat().st_uid == ORDINARY_ID
    box.stop_helpers()
    assert owners(session_directory(box, "s")) == {ORDINARY_ID}
    box.sh("ls /bin/installed", "s")
    box.run("session", "stop", "s")
    assert box.host("podman ps -aq") == ""


def test_rootless_prefers_fuse_and_names_a_limit_that_it_cannot_enforce(rootless):
    rootless.sh("true", "s", "--memory", "64M")
    status = rootless.json("status", "s")
    rootless.run("session", "stop", "s")
    enforced = "memory" in rootless.host("podman info --format '{{.Host.CgroupControllers}}'")
    enforced &= os.path.exists("/sys/fs/cgroup/cgroup.controllers")
    assert status["view"] == "fuse"
    assert [gap.split(":")[0] for gap in status["gaps"]] == ["total-memory-limit"] * (not enforced)


def test_with_a_rootful_engine_commands_are_the_person_and_have_sudo(docker):
    script = """
        id -u; whoami; touch mine; echo out > /dev/stdout; ! touch /bin/installed
        sudo -E A=b sh -c 'touch /bin/installed; mkdir -m 700 by-root ~/root; touch by-root/$A'
    """
    done = docker.run("run", "-s", "s", "--", "sh", "-ec", script)
    assert done.stdout.split() == [str(ORDINARY_ID), "deltabox", "out"]
    assert "clone view" in done.stderr and owners(docker.state) == {ORDINARY_ID}
    docker.run("commit", "s")
    assert set(docker.tree()) == {"mine", "by-root", "by-root/b"}
    assert "another user" in docker.run("run", "--view", "fuse", "--", "true", status=125).stderr


def test_with_no_capabilities_commands_are_still_the_person(docker):
    assert (
        docker.sh("touch file; id -u; ! sudo true", "s", "--cap-drop", "ALL") == f"{ORDINARY_ID}\n"
    )


def test_a_stopped_daemon_is_named_and_costs_no_work(docker):
    docker.sh("echo kept > file", "s")
    docker.stop_helpers()
    docker.service.terminate()
    docker.service.wait()
    for verb in (("exec", "s"), ("run", "-s", "new")):
        assert "daemon must be running" in docker.run(*verb, "--", "true", status=125).stderr
    docker.run("commit", "s")
    docker.run("session", "stop", "s")
    assert docker.read("file") == "kept\n" and "docker" in docker.json("gc")["skipped"][0]
