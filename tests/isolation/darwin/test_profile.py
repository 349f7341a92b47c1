"""The Seatbelt renderer, against the stand-in for Seatbelt.

Only a Mac can tell whether a profile compiles. `deltabox doctor` tries that there.
"""

import os
import re

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from deltabox_isolation.confinement import Bind, Confinement, FuseMount, Limits, Network
from deltabox_isolation.darwin import sandbox as darwin
from deltabox_isolation.darwin.profile import render_profile
from deltabox_isolation.errors import FuseUnavailableError, IsolationError
from deltabox_isolation.layout import Grant, Layout, in_place, lay_out
from deltabox_isolation.process import Command
from tests.mac.seatbelt import Seatbelt

VIEW = Bind("/Users/u/state/view", "/Users/u/project", view=True)
LAYOUT = in_place(
    Layout(
        (
            Grant("/Users/u/.cargo", "read"),
            Grant("/Users/u/.cargo/credentials", "deny", is_dir=False),
            Grant("/Users/u/agent.sock", "socket", is_dir=False),
            Grant("/Users/u/out", "write"),
            Grant("/Users/u/out/a/b/secret", "deny"),
            Grant("/Users/u/out/c/frozen", "read"),
            Grant(VIEW.target, "bind", bind=VIEW),
            Grant("/Users/u/state", "deny"),
        )
    )
)


def rules(profile):
    return Seatbelt.of(profile.wrapper("mark")[1:]).rules


def allows(profile, operation, subject):
    return Seatbelt.of(profile.wrapper("mark")[1:]).allows(operation, subject)


@pytest.mark.parametrize(
    "rule",
    [
        "(allow file-reed*)",
        '(allow mach-lookup (subpath "/a"))',
        '(allow file-read* (subpath "/a/"))',
        '(allow network-outbound (remote ip "a.test:80"))',
        '(allow file-read* (literal (param "P0")))',
        "(allow signal (target same-sandbox)",
    ],
)
def test_the_stand_in_refuses_what_seatbelt_would(rule):
    with pytest.raises(ValueError):
        Seatbelt(f"(version 1) {rule}", {})


@pytest.mark.parametrize(
    ("path", "access"),
    [
        ("state/view/file", "rw"),
        ("project/file", ""),
        ("state/other/file", ""),
        ("notes", ""),
        (".cargo/bin/cargo", "r"),
        (".cargo/credentials", ""),
        ("out/file", "rw"),
        ("out/a/b/secret/file", ""),
        ("out/c/frozen/file", "r"),
    ],
)
def test_the_deepest_grant_decides_for_every_exact_operation(path, access):
    profile, path = render_profile(LAYOUT, "open"), f"/Users/u/{path}"
    for operation in ("data", "metadata", "xattr"):
        assert allows(profile, f"file-read-{operation}", path) == ("r" in access)
    for operation in ("data", "create", "unlink", "mode", "times", "xattr"):
        assert allows(profile, f"file-write-{operation}", path) == ("w" in access)


@pytest.mark.parametrize("network", ["open", "none", "allowlist"])
def test_an_empty_list_gives_no_rule_that_matches_everything(network):
    unfiltered = {
        operation
        for _, operations, filters in rules(render_profile(Layout(()), network))
        for operation in operations
        if not filters
    }
    assert unfiltered == {
        *("default", "process-exec", "process-fork", "process-info*"),
        *("ipc-posix-sem", "ipc-posix-shm*", "ipc-sysv-sem", "ipc-sysv-shm", "pseudo-tty"),
    }


def test_no_parent_of_a_protected_path_can_be_renamed_nor_a_writable_root():
    profile = render_profile(LAYOUT, "open")
    for name in ("out", "out/a", "out/a/b", "out/c", "state/view"):
        assert not allows(profile, "file-write-unlink", f"/Users/u/{name}")
        assert allows(profile, "file-write-unlink", f"/Users/u/{name}/file")


def test_a_read_only_bind_can_offer_its_sockets():
    bind = Bind("/Users/u/state/run/inside", "/run/inside", writable=False, sockets=True)
    grants = Grant("/Users/u/state", "deny"), Grant(bind.target, "bind", bind=bind)
    profile = render_profile(in_place(Layout(grants)), "none")
    assert allows(profile, "network-outbound", f"{bind.source}/socket")
    assert allows(profile, "file-read-data", f"{bind.source}/key")
    assert not allows(profile, "file-write-unlink", f"{bind.source}/socket")
    assert not allows(profile, "network-outbound", "/Users/u/state/run/helper.sock")


def test_ancestors_show_their_metadata_and_only_a_views_show_their_names():
    profile = render_profile(LAYOUT, "open")
    for path in ("/Users", "/Users/u", "/Users/u/state"):
        assert allows(profile, "file-read-metadata", path)
        assert allows(profile, "file-read-data", path)
        assert not allows(profile, "file-read-data", f"{path}/other")
    no_view = render_profile(Layout((Grant("/Users/u/.cargo", "read"),)), "open")
    assert allows(no_view, "file-read-metadata", "/Users/u")
    assert not allows(no_view, "file-read-data", "/Users/u")


def test_fcntls_that_write_terminal_input_and_the_keychain_are_denied():
    profile = render_profile(LAYOUT, "open")
    assert rules(profile)[-2:] == [
        ("deny", ["system-fcntl"], [["fcntl-command", "80", "110"]]),
        ("deny", ["file-ioctl"], [["ioctl-command", "TIOCSTI"]]),
    ]
    for service in ("secd", "securityd.xpc", "security.keychaind", "security.agent"):
        assert not allows(profile, "mach-lookup", f"com.apple.{service}")


@pytest.mark.parametrize("network", ["open", "none", "allowlist"])
def test_secure_transport_has_its_service_where_there_is_a_network(network):
    profile = render_profile(LAYOUT, network)
    assert allows(profile, "mach-lookup", "com.apple.SecurityServer") == (network != "none")


def test_other_processes_arguments_are_closed_by_both_ways():
    profile = render_profile(LAYOUT, "open")
    assert ("deny", ["process-info*"], []) in rules(profile)  # the default would allow it
    for target, allowed in ("same-sandbox", True), ("others", False):
        assert allows(profile, "process-info-pidinfo", target) == allowed
        assert allows(profile, "signal", target) == allowed
    for name in ("kern.procargs", "kern.procargs2.1", "kern.proc.all", ""):
        assert not allows(profile, "sysctl-read", name)
    for name in ("hw.ncpu", "kern.osproductversion", "kern.argmax", "sysctl.proc_translated"):
        assert allows(profile, "sysctl-read", name)


def test_a_toolchain_gets_what_it_needs():
    profile = render_profile(LAYOUT, "allowlist", [3128])
    for service in ("system.opendirectoryd.libinfo", "bsd.dirhelper", "trustd.agent", "FSEvents"):
        assert allows(profile, "mach-lookup", f"com.apple.{service}")
    assert allows(profile, "file-write-data", "/dev/null")
    assert allows(profile, "ipc-sysv-sem", "any")


@pytest.mark.parametrize(
    ("network", "reached"),
    [
        ("none", set()),
        ("allowlist", {"localhost:3128"}),
        (
            "open",
            {"localhost:3128", "localhost:22", "a.test:3128", "/private/var/run/mDNSResponder"},
        ),
    ],
)
def test_outbound_goes_by_remote_address_and_unix_sockets_count_as_network(network, reached):
    profile = render_profile(LAYOUT, network, [3128])
    own = {"/Users/u/agent.sock", "/Users/u/state/view/s"}
    others = {"localhost:3128", "localhost:22", "a.test:3128", "/private/var/run/mDNSResponder"}
    others |= {"/Users/u/state/helper.sock", "/Users/u/out/c/frozen/s", "/Users/u/.cargo/s"}
    assert {to for to in own | others if allows(profile, "network-outbound", to)} == own | reached


@given(st.text('")(\\\n;# =é', min_size=1, max_size=12))
def test_a_path_never_reaches_the_profiles_text(name):
    plain, odd = (render_profile(Layout((Grant(f"/{n}", "write"),)), "none") for n in ("a", name))
    assert odd.text == plain.text
    assert f"-DP0=/{name}" in odd.wrapper()


def test_a_path_too_long_for_a_parameter_is_a_clear_error():
    render_profile(Layout((Grant("/" + "a" * 1023, "read"),)), "none")
    with pytest.raises(IsolationError, match="1024 bytes"):
        render_profile(Layout((Grant("/" + "é" * 512, "read"),)), "none")


def test_paths_are_resolved_and_one_that_is_not_there_yet_is_denied(tmp_path):
    (real := tmp_path.resolve() / "private/tmp").mkdir(parents=True)
    (link := tmp_path.resolve() / "tmp").symlink_to("private/tmp")
    confinement = Confinement("/", write=(str(link),), deny=(f"{link}/.env",))
    profile = render_profile(lay_out(confinement, (), (), deny_missing=True), "none")
    assert allows(profile, "file-write-create", f"{real}/file")
    assert allows(profile, "file-read-metadata", str(link))
    assert not allows(profile, "file-write-create", f"{real}/.env")


@pytest.fixture
def outer_sandbox(monkeypatch):
    """Stands in for the two things that Linux lacks. Holds what `sandbox_check` answers."""
    answer = [0]
    monkeypatch.setattr(darwin, "SANDBOX_EXEC", "/bin/sh")
    monkeypatch.setattr(darwin, "_is_sandboxed", lambda: answer[0])
    return answer


def test_the_entry_wraps_the_command_and_names_what_macos_cannot_give(tmp_path, outer_sandbox):
    confinement = Confinement(
        str(tmp_path),
        binds=(Bind(str(tmp_path), "/project"),),
        network=Network("allowlist", ("a.test", "127.0.0.1:5432")),
        limits=Limits(1, 2, 3),
    )
    sandbox = darwin.SeatbeltSandbox(confinement).open()
    entry = trio.run(sandbox.build)
    sandbox.close()
    proxy_port = dict(entry.env)["https_proxy"].rpartition(":")[2]
    assert entry.wrapper[:2] == ("/usr/bin/sandbox-exec", "-p") and entry.wrapper[-1] == "--"
    assert set(re.findall(r"localhost:(\d+)", entry.wrapper[2])) == {"5432", proxy_port}
    assert sandbox.locate("/project/src") == f"{tmp_path}/src"
    assert {"loopback", "process-limit", "memory-limit"} < {gap.id for gap in sandbox.gaps}


def test_fuse_and_an_outer_sandbox_are_refused_with_a_hint(tmp_path, outer_sandbox):
    with pytest.raises(FuseUnavailableError):
        darwin.SeatbeltSandbox(Confinement(str(tmp_path), fuse=FuseMount("/m"))).open()
    outer_sandbox[0] = 1
    with pytest.raises(IsolationError, match="do not nest") as refusal:
        darwin.SeatbeltSandbox(Confinement(str(tmp_path))).open()
    assert "plain terminal" in refusal.value.hint


def test_an_old_macos_is_refused(tmp_path, outer_sandbox, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Darwin", "", "21.6.0", "", "")))
    with pytest.raises(IsolationError, match="needs macOS 13"):
        darwin.SeatbeltSandbox(Confinement(str(tmp_path))).open()


def test_apples_directories_are_the_sessions_own_and_keychains_stay_closed(
    tmp_path, outer_sandbox, monkeypatch
):
    top = tmp_path.resolve()
    monkeypatch.setattr(os, "confstr", lambda number: f"{top}/folders/{number}/")
    monkeypatch.setenv("HOME", str(top / "home"))
    (top / "home").mkdir()
    sandbox = darwin.SeatbeltSandbox(Confinement(f"{top}/s", read=(f"{top}/home",))).open()
    own = top / "folders/65537" / dict(trio.run(sandbox.build).env)["DIRHELPER_USER_DIR_SUFFIX"]
    (own / "tmp.1").touch()
    assert allows(sandbox._profile, "file-write-create", f"{own}/tmp.2")
    assert not allows(sandbox._profile, "file-read-data", f"{own.parent}/xcrun_db")
    assert allows(sandbox._profile, "file-read-data", f"{top}/home/notes")
    assert not allows(sandbox._profile, "file-read-data", f"{top}/home/Library/Keychains/login")
    sandbox.close()
    assert not own.exists()


def test_each_command_has_a_mark_of_its_own(tmp_path, outer_sandbox):
    sandbox, sent = darwin.SeatbeltSandbox(Confinement(str(tmp_path))).open(), []
    trio.run(sandbox.build)
    launcher = type("Launcher", (), {"send": lambda _, *fields, fds: sent.append(fields[4])})()
    for _ in range(2):
        sandbox.spawn(Command("1", b"", "/", b"true\0", b""), launcher)
    sandbox.close()
    assert len({re.findall(rb"\0-DCOMMAND=([^\0]+)", argv)[0] for argv in sent}) == 2
    assert allows(sandbox._profile, "mach-lookup", "mark")
    assert not allows(sandbox._profile, "mach-lookup", "deltabox.nobody")
