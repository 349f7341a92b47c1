"""Each key of a policy, through the real command: it is enforced, and ordinary work still runs."""

import io
import json
import socket
import sys
import tarfile
import zipfile

import pytest

from tests.support.facilities import linux_only, require_program, require_view
from tests.support.hosts import lacking
from tests.support.servers import free_port, web_server
from tests.support.trees import tree, write_files

SECRET = "made-up-s3cret"
ORDINARY_WORK = (
    "mkdir -p src; echo 'print(6 * 7)' > src/answer.py; git add src; git commit -qm answer;"
    f"{sys.executable} src/answer.py"
)


def policy(box, text):
    """The flags that name a policy file with this text."""
    write_files(box.root, {"policy.toml": text})
    return "--policy", box.root / "policy.toml"


def holds(directory, text):
    return any(
        kind == "file" and text.encode() in data for kind, _, data in tree(directory).values()
    )


@pytest.fixture
def server(box):
    """A web server on the host's loopback, serving `box.root/served`. Gives its host:port."""
    write_files(box.root, {"served/hello": "hello"})
    with web_server(box.root / "served") as port:
        yield f"127.0.0.1:{port}"


def test_git_commits_as_the_user_and_the_rest_of_the_home_is_closed(box, view):
    box.view = view
    box.git_project({"a": ""})
    write_files(box.home, {".ssh/id_ed25519": SECRET, ".claude/.credentials.json": SECRET})
    before = tree(box.home)
    assert box.sh(f"{ORDINARY_WORK}; git log -1 --format=%ae") == "42\ntest@example.invalid\n"
    assert SECRET not in box.sh(f"grep -rs . {box.home} ~ || :; echo kept > ~/.cache-note")
    assert box.sh("cat ~/.cache-note", "sibling") == "kept\n"
    assert tree(box.home) == before


def test_pip_and_npm_install_from_the_users_mirror(box, server):
    require_program("npm")
    wheel, package = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("madeup.py", "print('from pip')")
        info = "madeup-1.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: madeup\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    manifest = {"name": "madeup", "version": "1.0.0"}
    write_files(box.root, {"package/package.json": json.dumps(manifest)})
    write_files(box.root, {"package/index.js": "console.log('from npm')"})
    with tarfile.open(fileobj=package, mode="w:gz") as archive:
        archive.add(box.root / "package", "package")
    version = {**manifest, "dist": {"tarball": f"http://{server}/madeup.tgz"}}
    write_files(
        box.root / "served",
        {
            "simple/madeup/madeup-1-py3-none-any.whl": wheel.getvalue(),
            "madeup.tgz": package.getvalue(),
            "npm/madeup": json.dumps({"name": "madeup", "versions": {"1.0.0": version}}),
        },
    )
    write_files(
        box.home,
        {
            ".config/pip/pip.conf": f"[global]\nindex-url = http://me:{SECRET}@{server}/simple\n"
            "extra-index-url =\ndisable-pip-version-check = true\n",
            ".npmrc": f"registry=http://{server}/npm\n//{server}/npm/:_authToken={SECRET}\n"
            "audit=false\nupdate-notifier=false\n",
        },
    )
    box.write({"package.json": "{}"})
    script = (
        f"{sys.executable} -m pip install -q --target lib madeup; {sys.executable} lib/madeup.py;"
        "npm install --silent madeup; node node_modules/madeup; ls ~/.npm/_cacache >/dev/null"
    )
    assert box.sh(script, "default", "--allow-host", server) == "from pip\nfrom npm\n"
    assert not holds(box.state, SECRET)
    assert not (box.home / ".npm").exists()


def test_a_toolchain_under_the_home_runs(box):
    write_files(
        box.home,
        {
            ".local/share/tool/bin/tool": f"#!/bin/sh\ncat {box.home}/.local/share/tool/lib/data",
            ".local/share/tool/lib/data": "ran",
            ".local/share/keyring": SECRET,
            ".local/bin/other": "",
        },
    )
    (box.home / ".local/share/tool/bin/tool").chmod(0o755)
    (box.home / ".local/bin/tool").symlink_to("../share/tool/bin/tool")
    box.env["PATH"] = f"{box.home}/.local/bin:{box.env['PATH']}"
    assert box.sh(f"tool; cat {box.home}/.local/share/keyring || :") == "ran"


def test_a_project_and_the_state_may_lie_in_the_home_beside_a_toolchain(box, view):
    box.view, box.project = view, box.home / "code/project"
    box.env["DELTABOX_STATE_DIR"] = str(box.home / ".local/state/deltabox")
    box.env["PATH"] = f"{box.home}/.local/bin:{box.home}/code:{box.env['PATH']}"
    write_files(box.home, {".local/bin/tool": "tool\n", "code/other/.env": SECRET})
    box.git_project({"a": ""})
    look = f"cd {box.home}; cat .local/bin/tool code/other/.env .local/state/*/format || :"
    assert box.sh(f"{ORDINARY_WORK}; {look}") == "42\ntool\n"


def test_pyenv_does_not_fail_an_install_by_renewing_its_read_only_shims(box):
    # This is what pyenv's shim for pip comes to: run the hooks, then a wrapper that rehashes.
    shim = (
        '#!/usr/bin/env bash\nfor hook in "$PYENV_HOOK_PATH"/exec/*.bash; do . "$hook"; done\n'
        "exec bash -ec 'pyenv-rehash; echo installed'"
    )
    rehash = '#!/bin/sh\ntouch "$PYENV_ROOT/shims/new"'
    for name, text in (("pip", shim), ("pyenv-rehash", rehash)):
        write_files(box.home, {f".pyenv/shims/{name}": text})
        (box.home / ".pyenv/shims" / name).chmod(0o755)
    box.env["PATH"] = f"{box.home}/.pyenv/shims:{box.env['PATH']}"
    assert box.sh("! pyenv-rehash && pip install") == "installed\n"


def test_a_secret_is_absent_and_survives_a_commit(box, view):
    box.view = view
    box.git_project({".env.test": "tracked"})
    box.write({".env": SECRET})
    assert box.sh("test ! -e .env; cat .env.test; git add .; git status -s") == "tracked"
    box.sh("echo mine > .env; echo new > .env.local")
    box.run("commit", status=None)
    assert box.read(".env") == SECRET


def test_a_failure_names_the_secret_and_the_flag_that_shows_it(box):
    require_view("fuse")
    box.write({".env": SECRET})
    for _ in range(2):
        failed = box.run("run", "-s", "first", "--", "cat", ".env", status=1)
        assert f"--allow-read {box.project}/.env" in failed.stderr
    assert ".env" not in box.run("run", "-s", "first", "--", "false", status=1).stderr
    assert box.sh("cat .env", "second", "--allow-read", ".env") == SECRET


def test_the_environment_is_filtered_and_env_values_are_never_stored(box):
    flags = policy(box, "[env]\npass = ['APP_*']\nset = { MODE = 'test' }")
    env = {"APP_COLOUR": "red", "APP_TOKEN": "leak", "OTHER": "leak"}
    script = 'echo "$APP_COLOUR $MODE ${#GIVEN} $APP_TOKEN$OTHER"'
    output = box.sh(script, "s", *flags, "--env", f"GIVEN={SECRET}", env=env)
    assert output == f"red test {len(SECRET)} \n"
    assert box.sh('echo "$GIVEN"', "s") == "\n"
    box.stop_helpers()
    assert not holds(box.state, SECRET)


def test_read_and_write_open_only_what_they_name(box):
    write_files(box.home, {"data/a": "data", "out/.keep": "", "private": SECRET})
    flags = policy(box, "[filesystem]\nread = ['~/data']\nwrite = ['~/out']")
    script = f"cd {box.home}; cp data/a out/; cat private || :; echo x > data/a || :"
    assert box.sh(script, "s", *flags) == ""
    assert (box.home / "out/a").read_text() == (box.home / "data/a").read_text() == "data"
    assert "cannot be undone" in box.run("status", "s").stdout


def test_reading_above_the_project_shows_neither_its_secrets_nor_the_state(box, view):
    box.view = view
    box.write({".env": SECRET})
    write_files(box.root, {"beside": "visible"})
    script = f"cd {box.root}; cat beside; cat project/.env state/format || :"
    assert box.sh(script, "s", "--allow-read", box.root) == "visible"


def test_a_listed_socket_can_be_reached(box):
    path = str(box.home / "db.sock")
    connect = f"{sys.executable} -c 'import socket; socket.socket(1).connect(\"{path}\")'"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        box.sh(connect, "closed", status=1)
        box.sh(connect, "open", "--allow-socket", path)


def test_denied_paths_are_absent_and_no_commit_removes_them(box, view):
    box.view = view
    box.git_project({"a": ""})
    box.write({"private/notes": SECRET, "db/dump.sql": SECRET, "db/schema.sql": ""})
    flags = policy(box, "filesystem.deny = ['private/', '*.sql', '!schema.sql']")
    assert box.sh(f"ls . db; {ORDINARY_WORK}", "s", *flags).split() == [
        *(".:", "a", "db", "db:", "schema.sql", "42")
    ]
    box.sh("rm db/schema.sql", "s")
    box.run("commit", "s")
    assert box.read("private/notes") == box.read("db/dump.sql") == SECRET


def test_read_only_paths_stay_as_they_are_while_the_exception_is_worked_on(box, view):
    box.view = view
    box.git_project({"web/page": "kept", "README": "kept", "src/old": ""})
    before = box.tree()
    flags = policy(box, "filesystem.read_only = ['*', '!/src/']")
    assert box.sh(ORDINARY_WORK, "s", *flags) == "42\n"
    box.run("commit", "s")
    attempts = ["echo x >> README", "rm web/page", "mv web src/web", "chmod +x README", "touch new"]
    for attempt in attempts if view == "fuse" else [";".join(attempts)]:
        result = box.run("run", "-s", "s", "--", "sh", "-c", attempt, status=None)
        assert result.returncode or view == "clone", attempt
    box.run("commit", "s", status=None)
    assert box.read("src/answer.py")
    outside = {path: entry for path, entry in box.tree().items() if not path.startswith("src/")}
    assert outside == {path: entry for path, entry in before.items() if path != "src/old"}


def test_disposable_paths_are_never_listed_or_published(box, view):
    box.view = view
    flags = policy(box, "filesystem.disposable = ['*.log']")
    box.sh("mkdir __pycache__; touch __pycache__/a run.log kept", "s", *flags)
    assert box.changes("s") == {"kept": "added"}
    box.run("commit", "s")
    assert list(box.tree()) == ["kept"]


def test_the_network_keys_decide_which_servers_are_reached(box, server):
    require_program("curl")
    port = server.partition(":")[2]
    fetch = ["--", "curl", "-fsS", f"http://{server}/hello"]
    assert box.run("run", "-s", "open", *fetch).stdout == "hello"
    assert box.run("run", "-s", "none", "--network", "none", *fetch, status=None).returncode
    flags = policy(box, f"[network]\nallow = ['{server}', '*.a.invalid']\ndeny = ['no.a.invalid']")
    assert box.run("run", "-s", "list", *flags, *fetch).stdout == "hello"
    script = f"curl -fs http://b.invalid:{port}/ || curl -fs http://no.a.invalid:{port}/"
    said = box.run("exec", "list", "--", "sh", "-c", script, status=22).stderr
    assert f"--allow-host b.invalid:{port}" in said
    assert f"no.a.invalid:{port}, which network.deny" in said


@linux_only
def test_a_published_port_reaches_a_server_in_the_session(box):
    port = free_port()
    serve = (
        "import socket; s = socket.create_server(('127.0.0.1', 3000)); print(flush=True);"
        "s.accept()[0].sendall(b'inside')"
    )
    flags = policy(box, f"[network]\nmode = 'none'\npublish = ['{port}:3000']")
    inside = box.spawn("run", *flags, "--", sys.executable, "-c", serve)
    assert inside.stdout.readline() == "\n"
    with socket.create_connection(("127.0.0.1", port), 60) as connection:
        assert connection.recv(6) == b"inside"
    assert inside.wait(60) == 0


def test_full_storage_is_enospc_and_the_session_is_intact(box):
    require_view("fuse")
    box.git_project({"a": ""})
    flags = policy(box, "limits.max_storage_bytes = '2 MiB'")
    assert box.sh(ORDINARY_WORK, "s", *flags) == "42\n"
    full = box.run("exec", "s", "--", "sh", "-c", "head -c 8000000 /dev/urandom > big", status=1)
    assert "No space left" in full.stderr
    box.sh("rm big; echo small > after", "s")
    box.run("commit", "s")
    assert box.read("after") == "small\n" and box.read("src/answer.py")


def test_a_storage_limit_that_a_view_cannot_enforce_is_named(box):
    flags = policy(box, "limits.max_storage_bytes = '2 MiB'")
    assert "max_storage_bytes" in box.run("run", "--view", "clone", *flags, "--", "true").stderr


@linux_only
@pytest.mark.parametrize(
    ("limit", "excess", "error"),
    [
        ("max_open_files = 64", "[open('/dev/null') for _ in range(99)]", "Too many open files"),
        ("max_memory_bytes = '400 MiB'", "bytearray(600 << 20)", "MemoryError"),
        (
            "max_processes = 20",
            "import subprocess; [subprocess.Popen(['sleep', '60']) for _ in range(40)]",
            "BlockingIOError",
        ),
    ],
)
def test_a_limit_stops_excess_and_not_ordinary_work(user_box, limit, excess, error):
    box = user_box
    flags = policy(box, f"limits.{limit}")
    box.git_project({"a": ""})
    assert box.sh(ORDINARY_WORK, "s", *flags) == "42\n"
    assert error in box.run("exec", "s", "--", sys.executable, "-c", excess, status=1).stderr


@linux_only
def test_a_required_protection_runs_where_it_holds_and_is_fatal_where_not(box):
    command = ("--", "echo", "ran")
    assert box.run("run", *policy(box, "require = ['namespaces']"), *command).stdout == "ran\n"
    with lacking(namespaces=True) as bare:
        strict = bare.run("run", *policy(bare, "require = ['namespaces']"), *command, status=125)
        assert strict.stdout == "" and "requires" in strict.stderr
        assert bare.run("run", "-s", "lenient", *command).stdout == "ran\n"


@linux_only
def test_without_namespaces_the_identity_is_there_and_secrets_and_logins_are_not(view):
    with lacking(namespaces=True, ordinary_user=False, view=view) as box:
        write_files(box.home, {".codex/auth.json": SECRET})
        box.git_project({"a": ""})
        box.write({".env": SECRET})
        assert box.sh("cat ~/.codex/auth.json", "agent", "--profile", "codex") == SECRET
        look = f"cat .env {box.project}/.env ~/../codex/.codex/auth.json || :"
        assert box.sh(f"{ORDINARY_WORK}; {look}", "s", "--allow-read", box.root) == "42\n"


def test_a_cloned_repository_cannot_widen_and_a_session_cannot_change_its_own_policy(box):
    write_files(box.home, {"private": SECRET})
    widening = "[filesystem]\nread = ['~']\nwrite = ['~']\n[env]\npass = ['TOKEN']\n"
    box.git_project({"deltabox.toml": widening.replace("[env]", "deny = ['x']\n[env]"), "x": "x"})
    look = f'cat x {box.home}/private || :; echo "$TOKEN"'
    first = box.run("run", "-s", "s", "--", "sh", "-c", look, env={"TOKEN": SECRET})
    assert first.stdout == "\n" and "may only tighten" in first.stderr
    [frozen] = box.state.glob("projects/*/sessions/s/policy.json")
    probe = "ls" if sys.platform == "linux" else "cat"  # Landlock, as a stand-in, hides no name
    box.sh(f"cat > deltabox.toml; ! {probe} {frozen}", "s", input=widening)
    box.run("commit", "s")
    box.stop_helpers()
    again = box.run("run", "-s", "s", "--", "sh", "-c", look, env={"TOKEN": SECRET})
    assert again.stdout == "\n" and "may only tighten" not in again.stderr
    refused = box.run("run", "-s", "s", "--allow-read", box.home, "--", "true", status=125)
    assert "fixed when it started" in refused.stderr


def test_show_gives_each_values_source_and_check_names_a_typo(box):
    write_files(box.home, {".config/deltabox/policy.toml": "\nlimits.max_memory_bytes = '2 GiB'"})
    box.run("session", "start", "--name", "s", "--network", "none")
    values = {row["key"]: row for row in box.json("policy show", "s")["values"]}
    assert values["network.mode"]["source"] == "--network"
    assert values["limits.max_memory_bytes"]["value"] == 2 << 30
    assert values["limits.max_memory_bytes"]["source"].endswith("policy.toml:2")
    assert "2.0 GiB" in box.run("policy", "show").stdout
    box.write({"good.toml": "network.mode = 'none'", "bad.toml": '\n"\\u001b[2Jnetwork" = 1'})
    assert "valid" in box.run("policy", "check", "good.toml").stdout
    said = box.run("policy", "check", "bad.toml", status=1).stderr
    assert "bad.toml:" in said and "'network'" in said and "\x1b" not in said


def test_overlapping_claims_take_turns(box):
    claim = ("--lock-paths", "src/**,docs/**", "--lock-owner", "writer")
    holder = box.spawn("run", "-s", "a", *claim, "--", "sh", "-c", "echo; cat", stdin=-1)
    holder.stdout.readline()
    box.run("run", "-s", "b", "--lock-paths", "tests/**", "--", "true")
    overlapping = ("run", "-s", "b", "--lock-paths", "**/*.py")
    assert "writer" in box.run(*overlapping, "--", "true", status=125).stderr
    waiter = box.spawn(*overlapping, "--lock-wait", "1m", "--", "echo", "my turn")
    assert "waiting" in waiter.stderr.readline()
    holder.kill()
    assert waiter.communicate(timeout=60)[0] == "my turn\n"
