"""Ubuntu's restrictions, with stand-ins for its settings, its sudo and its fusermount3."""

import os
import re
import subprocess
from fnmatch import fnmatchcase

import pytest

from deltabox_isolation.linux.fixes import apparmor_fix
from tests.support.facilities import linux_only, require_program, require_view
from tests.support.hosts import lacking

pytestmark = linux_only

INIT = "lib/python3.{}/site-packages/deltabox_isolation/_native/init"


@pytest.fixture
def ubuntu():
    with lacking(namespaces=True) as box:
        box.as_root(
            f"""mount -t tmpfs tmpfs /proc/sys; mkdir /proc/sys/kernel
            echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
            mount -t tmpfs -o mode=755 tmpfs /usr/local/sbin; cd /usr/local/sbin
            printf '#!/bin/sh\\n(echo "$*"; cat) >> {box.root}/asked; exit $REFUSE' > sudo
            chmod 755 sudo"""
        )
        box.env["PATH"] = f"{box.project}:/usr/local/sbin:{box.env['PATH']}"
        box.host("printf '#!/bin/sh\\nexit 9' > sudo; chmod +x sudo")
        yield box


def test_fix_prints_the_profile_and_applies_it_only_on_consent(ubuntu):
    assert "doctor --fix" in ubuntu.run("doctor").stdout
    for answer in ("", "\n", "no\n"):
        shown = ubuntu.run("doctor", "--fix", input=answer, status=1).stdout
        assert not (ubuntu.root / "asked").exists()
    ubuntu.run("doctor", "--fix", input="y\n")
    load, profile = (ubuntu.root / "asked").read_text().split("tee ")[0].split("\n", 1)
    assert load == "apparmor_parser --replace" and profile in shown
    assert '/_native/init" flags=(unconfined) {\n  userns,' in profile
    assert "\ntee /etc/apparmor.d/deltabox-" in (ubuntu.root / "asked").read_text()


def test_a_profile_that_does_not_load_is_not_saved(ubuntu):
    done = ubuntu.run("doctor", "--fix", input="y\n", env={"REFUSE": "1"}, status=1)
    assert "apparmor_parser" in done.stderr and "Traceback" not in done.stderr
    assert "tee " not in (ubuntu.root / "asked").read_text()


def test_a_container_on_ubuntu_gets_dockers_advice(ubuntu):
    filtered = (
        "import os, sys, pyseccomp; pyseccomp.SyscallFilter(pyseccomp.ALLOW).load(); "
        "os.execvp('deltabox', ['deltabox', 'doctor', '--fix'])"
    )
    shown = ubuntu.host(f'python -c "{filtered}"')
    assert "--security-opt" in shown and "userns," not in shown


def test_the_profile_outlasts_an_upgrade():
    old, new = (
        f"/home/a/.local/lib/deltabox/v.{version}/{INIT.format(python)}"
        for version, python in (("Ab12Cd", 11), ("zzZZ99", 13))
    )
    assert apparmor_fix(old) == apparmor_fix(new)
    pattern = re.search('"(.*)"', apparmor_fix(old).content)[1]
    assert fnmatchcase(new, pattern) and not fnmatchcase(new.replace("/a/", "/b/"), pattern)


@pytest.mark.parametrize("home", ["/home/a", '/home/é "b" {c,d} @{HOME} [\\#\n'])
def test_apparmor_parser_takes_the_profile(home, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin:/sbin")
    parser = require_program("apparmor_parser")
    profile = apparmor_fix(f"{home}/{INIT.format(12)}").content
    if not os.path.exists("/etc/apparmor.d/abi/4.0"):  # older ones do not know the rule
        profile = profile.replace("abi/4.0", "abi/3.0").replace("userns,", "")
    check = [parser, "--skip-kernel-load", "--skip-cache", "--quiet"]
    subprocess.run(check, input=profile.encode(), check=True)
    names = subprocess.run([*check, "--names"], input=profile.encode(), capture_output=True)
    assert re.fullmatch(rb"deltabox-\w{8}\n", names.stdout)


def test_where_fusermount_may_not_mount_the_state_sessions_get_a_clone():
    require_view("fuse")
    with lacking(namespaces=True) as box:
        box.as_root(
            f"""mount -t tmpfs -o mode=755 tmpfs /usr/local/bin; cd /usr/local/bin
            echo '#!/bin/sh
            case "$*" in *{box.root}*) echo mount failed: Permission denied >&2; exit 1;; esac
            exec /usr/bin/fusermount3 "$@"' > fusermount3; chmod 755 fusermount3"""
        )
        assert "clone view" in box.run("run", "--", "touch", "file").stderr
        report = box.json("doctor", "--self-test")
        assert report["view"] == "clone" and "clone" in report["self_test"][0]["detail"]
        assert "DELTABOX_STATE_DIR" in report["facilities"][1]["remedy"]
