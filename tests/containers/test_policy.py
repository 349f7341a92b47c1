"""What a container can reach, and what it cannot."""

import json
import os
import re
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.cases.test_secrets import ASK, KEY, api
from tests.support.background import wait_until
from tests.support.containers import podman
from tests.support.servers import company_proxy, free_port, web_server
from tests.support.trees import write_files


def inspect(box):
    (record,) = box.state.glob("projects/*/containers/*.json")
    return json.loads(podman("inspect", f"deltabox-{record.stem}"))[0]


def test_the_view_and_the_private_home_have_the_real_paths(box, view):
    box.project = box.home / 'a b,c:d="é'
    box.project.mkdir()
    box.git_project({"file": "real\n"})
    write_files(box.home, {"notes": "made up"})
    box.write({".env": "MADE_UP=secret\n"})
    script = (
        f"pwd; echo $HOME; git config user.name; echo mine > file; ! ls .env ~/notes {box.state}"
    )
    seen = box.sh(script, "s", "--view", view)
    assert seen == f"{box.project}\n{box.home}\nTest\n" and box.read("file") == "real\n"
    (session,) = box.state.glob("projects/*/sessions/s")
    for mount in inspect(box)["Mounts"]:
        source = Path(mount["Source"])
        assert session in source.parents or source.parent == session.parent.parent / "home"


def test_a_linked_worktrees_git_directory_is_in_the_view(box, view):
    box.git_project({"file": "one\n"})
    box.host(f"git worktree add -q -b side {(linked := box.root / 'linked')}")
    script = f"echo two > file; git commit -qam second; ! cat {box.project}/file"
    box.sh(script, "s", "--view", view, cwd=linked)
    assert box.host("git log --format=%s side").split() == ["initial"]
    box.run("commit", "s", cwd=linked)
    assert box.host("git log --format=%s side").split() == ["second", "initial"]


def test_the_environment_is_the_images_and_no_secret_reaches_the_engine(box):
    box.env |= {"MADE_UP_TOKEN": "t0ken", "VIRTUAL_ENV": "/host", "TZ": "Asia/Tokyo", "CC": "xcc"}
    box.env["https_proxy"] = "http://user:pa55word@127.0.0.1:9"
    seen = box.sh("env; cat /proc/1/environ", "s", "--env", "GIVEN=g1ven", "--network", "none")
    assert "GIVEN=g1ven" in seen and "TZ=Asia/Tokyo" in seen
    assert not re.findall(r".*(?:t0ken|pa55word|/host|xcc|venv/bin).*", seen)
    assert not any(word in json.dumps(inspect(box)) for word in ("g1ven", "t0ken", "pa55word"))


def test_allowed_paths_are_mounts_and_sockets_are_led_through(box):
    write_files(box.home, {"data/in": "given", "out/.keep": "", "one": "file"})
    flags = ["--allow-read", "~/data", "--allow-read", "~/one", "--allow-write", "~/out"]
    with socket.create_server(str(box.home / "s.sock"), family=socket.AF_UNIX) as server:
        talk = "import socket as s; c = s.socket(s.AF_UNIX); c.connect('s.sock'); c.send(b'hi')"
        script = f'cd; cat data/in one > out/made; ! touch data/new; python3 -c "{talk}"'
        box.sh(script, "s", *flags, "--allow-socket", "~/s.sock")
        assert server.accept()[0].recv(9) == b"hi"
    assert (box.home / "out/made").read_text() == "givenfile"
    assert not (box.home / "data/new").exists()


def test_nothing_that_holds_the_project_the_state_or_the_home_is_mounted(box):
    for path in (box.root, "~"):
        done = box.run("run", "--allow-read", path, "--", "true", status=125)
        assert "a container cannot be given" in done.stderr
    assert "project itself" in box.run("run", "--view", "direct", "--", "true", status=2).stderr


def test_a_link_left_in_the_private_home_leads_no_mount_astray(box):
    write_files(box.home, {"deep/data/in": "given"})
    (elsewhere := box.root / "elsewhere").mkdir()
    box.sh(f"ln -s {elsewhere} ~/deep", "a")
    assert box.sh("cat ~/deep/data/in", "b", "--allow-read", "~/deep/data") == "given"
    assert not os.listdir(elsewhere)


def test_an_allowlist_goes_through_the_proxy_and_nothing_else_leaves(box):
    write_files(box.root, {"site/page": "served"})
    with web_server(box.root / "site") as listed, web_server(box.root / "site") as other:
        script = f"""
            ls /sys/class/net
            curl -sf localhost:{listed}/page; curl -sf --noproxy '' 127.0.0.1:{listed}/page
            ! curl -sf localhost:{other}/page; curl -sf --noproxy '' 127.0.0.1:{other}/page
        """
        flags = ("-s", "s", "--allow-host", f"127.0.0.1:{listed}")
        done = box.run("run", *flags, "--", "sh", "-ec", script, status=22)
    assert done.stdout == "lo\nservedserved" and f"--allow-host 127.0.0.1:{other}" in done.stderr


def test_a_key_is_added_outside_the_container(box):
    with api() as own:
        flags = ("--secret", f"TOKEN=127.0.0.1:{own.port}")
        said = box.sh(
            f"{ASK} --noproxy '' 127.0.0.1:{own.port}; env", "s", *flags, env={"TOKEN": KEY}
        )
    assert own.seen[0]["Authorization"] == f"Bearer {KEY}" and KEY not in said


def test_the_callers_proxy_on_the_hosts_loopback_is_reached(box):
    with company_proxy("a:b") as (port, heads):
        box.sh("curl -s http://site.test/", "s", env={"http_proxy": f"127.0.0.1:{port}"})
    assert heads[0].startswith(b"GET http://site.test")


@pytest.mark.parametrize("network", ["open", "none"])
def test_two_sessions_use_one_port_and_publish_it_on_the_loopback(box, network):
    ports = {"a": free_port(), "b": free_port()}
    for name, port in ports.items():
        flags = ("--network", network, "--publish", f"{port}:8000")
        devices = box.sh(f"echo {name} > page; httpd -p 8000; ls /sys/class/net", name, *flags)
        assert (devices == "lo\n") == (network == "none")
        box.run("exec", name, "--detach", "--", "httpd", "-p", "127.0.0.1:8000")
    for name, port in ports.items():
        assert wait_until(lambda port=port: _get(port)) == f"{name}\n"


def _get(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/page") as page:
            return page.read().decode()
    except OSError:
        return None


def test_limits_a_read_only_root_and_capabilities_hold(box):
    box.write({"deltabox.toml": "[limits]\nmax_processes = 50\nmax_open_files = 99\n"})
    flags = ["--cpus", "0.5", "--memory", "64M", "--read-only", "--tmpfs", "/scratch"]
    flags += ["--cap-drop", "ALL", "--cap-add", "cap_net_raw", "--platform", os.uname().machine]
    script = (
        "! touch /bin/x; touch /scratch/x ~/x /tmp/x x; ulimit -n; grep CapEff /proc/self/status"
    )
    assert box.sh(script, "s", *flags).split() == ["99", "CapEff:", "0000000000002000"]
    made = inspect(box)["HostConfig"]
    assert (made["NanoCpus"], made["PidsLimit"]) == (500_000_000, 50)
    box.run("exec", "s", "--", "python3", "-c", "b'x' * (200 << 20)", status=137)
    assert box.json("status", "s")["gaps"] == [] and box.sh("echo on", "s") == "on\n"


def test_a_powerful_capability_is_a_gap_that_a_policy_can_refuse(box):
    assert "(unprivileged)" in box.run("run", "--cap-add", "SYS_ADMIN", "--", "true").stderr
    box.write({"deltabox.toml": 'require = ["unprivileged"]\n'})
    assert "lacks" in box.run("run", "--cap-add", "SYS_ADMIN", "--", "true", status=125).stderr


def test_a_projects_own_file_can_tighten_a_container_and_not_widen_it(box):
    (box.home / ".config/deltabox").mkdir(parents=True)
    own = '[container]\ncpus = 1\nmemory = "1G"\nread_only = true\n'
    (box.home / ".config/deltabox/policy.toml").write_text(own)
    box.write(
        {
            "deltabox.toml": '[container]\nimage = "other"\nengine = "docker"\ncpus = 2\n'
            'memory = "64M"\nread_only = false\ncap_add = ["ALL"]\ncap_drop = ["KILL"]\n'
            'tmpfs = ["/usr"]\nplatform = "arm64"\n'
        }
    )
    shown = box.json("policy show", *box.flags)
    values = {each["key"]: each["value"] for each in shown["values"] if "container" in each["key"]}
    assert values == {
        "container.image": box.flags[1],
        "container.cpus": 1,
        "container.memory": 64 << 20,
        "container.read_only": True,
        "container.cap_drop": "KILL",
    }
    assert "Ignored: container.image" in shown["notices"][0]


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--image", "--privileged", "an image's name"),
        ("--image", "a b", "an image's name"),
        ("--image", "./absent", "no such Containerfile"),
        ("--engine", "podmen", "did you mean 'podman'"),
        ("--cpus", "0", "number of CPUs"),
        ("--cpus", "nan", "number of CPUs"),
        ("--cpus", "1,5", "number of CPUs"),
        ("--memory", "512", "at least 6M"),
        ("--platform", "windows/amd64", "linux/ARCHITECTURE"),
        ("--tmpfs", "/x:suid", "no options"),
        ("--tmpfs", "relative", "absolute"),
        ("--cap-add", "ROOT", "capability"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(box, flag, value, cause):
    assert cause in box.run("session", "start", f"{flag}={value}", status=2).stderr


def test_a_limit_without_an_image_is_refused(box):
    box.flags = ()
    assert "--cpus needs --image" in box.run("session", "start", "--cpus", "1", status=2).stderr


def test_the_sdk_and_the_rpc_take_the_same_options(box):
    policy = {"image": box.flags[1], "cpus": 1, "memory": "64M", "read_only": True, "tmpfs": ["/t"]}
    request = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "session.create",
        "params": {"name": "s", "policy": policy},
    }
    server = box.spawn("serve", stdin=subprocess.PIPE)
    server.stdin.write(json.dumps(request) + "\n")
    server.stdin.flush()
    assert "result" in json.loads(server.stdout.readline())
    assert box.sh("! touch /x; touch /t/x; echo ok", "s") == "ok\n"
