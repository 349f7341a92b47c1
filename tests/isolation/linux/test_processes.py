"""Signals, sockets, system calls and limits, against processes and sockets of the test's own."""

import errno
import os
import signal
import socket
import subprocess
import sys
import uuid

import pytest

from deltabox_isolation.confinement import Limits, Network
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.linux import bpf
from tests.support.facilities import require_root

CONNECT = "socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', chr(0)))"
WAIT = ("sh", "-c", "echo $$; read _")


def init_of(box):
    with open(f"/proc/{box.helper}/task/{box.helper}/children") as children:
        return int(children.read())


def listening(address):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(address).replace("@", "\0"))
    listener.listen()
    return listener


@pytest.mark.parametrize("namespaces", [True, False])
@pytest.mark.parametrize("abi", [2, 5, 6, None])
def test_a_gap_is_named_exactly_when_the_host_can_be_reached(make_world, namespaces, abi):
    world = make_world(namespaces=namespaces, abi=abi)
    path, abstract = world.root / "service", f"@deltabox-test-{uuid.uuid4()}"
    outsider = subprocess.Popen(["cat"], stdin=-1, preexec_fn=world.become_user)
    with outsider, listening(path), listening(abstract), world.sandbox() as box:
        reached = {
            "unix-sockets": not box.error_of(CONNECT, path),
            "abstract-sockets": not box.error_of(CONNECT, abstract),
            "signals": not box.error_of("os.kill(int(sys.argv[1]), 0)", outsider.pid),
        }
        assert reached == {gap: gap in box.gaps for gap in reached}
        assert not box.can('cat "/proc/$1/environ"', str(outsider.pid))
        limit = "import resource; resource.prlimit(int(sys.argv[1]), resource.RLIMIT_CORE, (0, 0))"
        assert box.error_of(limit, outsider.pid) in ("ESRCH", "EPERM")


def test_a_network_of_its_own_shuts_out_abstract_sockets_on_an_old_kernel(make_world):
    abstract = f"@deltabox-test-{uuid.uuid4()}"
    with listening(abstract), make_world(abi=2).sandbox(network=Network("none")) as box:
        assert box.error_of(CONNECT, abstract) == "ECONNREFUSED"
        assert box.gaps == set()


def test_a_listed_socket_is_reached_and_its_neighbour_is_not(world):
    listed, other = world.root / "listed", world.root / "other"
    with listening(listed), listening(other), world.sandbox(sockets=[listed]) as box:
        assert not box.error_of(CONNECT, listed)
        assert box.error_of(CONNECT, other) or "unix-sockets" in box.gaps


def test_a_command_reaches_a_socket_that_another_bound_in_the_view(world):
    serve = "import socket; s = socket.socket(1); s.bind('s'); s.listen(); print(); open(0).read()"
    with world.sandbox() as box:
        assert box.start(sys.executable, "-uISc", serve).stdout.readline() == "\n"
        assert not box.error_of(CONNECT, "s")


def test_commands_of_one_session_signal_each_other(namespaced):
    with namespaced.sandbox() as box:
        server = box.start(*WAIT)
        box.sh('kill "$1"', server.stdout.readline().strip())
        assert server.wait(60) == -signal.SIGTERM & 0xFF


def test_the_init_survives_signals_and_holds_no_capability_or_descriptor(namespaced):
    with namespaced.sandbox() as box:
        box.sh("for s in INT TERM HUP KILL; do kill -s $s 1; done")
        assert "CapPrm:\t0000000000000000" in box.sh("cat /proc/1/status")
        assert box.error_of("open('/proc/1/mem')") == "EACCES"
        require_root()
        assert sorted(os.listdir(f"/proc/{init_of(box)}/fd")) == ["0", "1", "2"]


def test_the_init_cannot_be_traced_even_without_landlock(make_world):
    with make_world(abi=1).sandbox() as box:
        assert box.error_of("open('/proc/1/mem')") == "EACCES"


def test_orphans_are_reaped(namespaced):
    with namespaced.sandbox() as box:
        orphan = box.sh("sh -c 'exec 3<&0; (read _ <&3) >/dev/null 2>&1 & echo $!'").strip()
        box.sh('timeout 60 sh -c "while [ -e /proc/$1 ]; do :; done"', orphan)


def test_commands_die_with_the_helper(namespaced):
    with namespaced.sandbox() as box:
        command = box.start(*WAIT)
        command.stdout.readline()
        os.kill(box.helper, signal.SIGKILL)
        assert command.wait(60) == -signal.SIGKILL & 0xFF


def test_threads_subprocesses_and_shared_memory_work_under_the_filter(world):
    code = (
        "import concurrent.futures as f, multiprocessing as m\n"
        "print(f.ThreadPoolExecutor().submit(abs, -1).result(), m.Pool(1).apply(abs, [-2]))"
    )
    with world.sandbox() as box:
        assert box.python(code) == "1 2"


def test_each_refused_system_call_fails_with_its_error(make_world):
    import pyseccomp

    # Arguments of -1 make each of these calls fail harmlessly, were it ever let through.
    calls = {
        pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, refusal.call): refusal.error
        for refusal in bpf.refusals(bpf.Filter())
        if not refusal.when and refusal.call != "vhangup"
    }
    numbers = [number for number in calls if number >= 0]
    code = (
        "import ctypes, sys; libc = ctypes.CDLL(None, use_errno=True)\n"
        "for number in sys.argv[1:]:\n"
        "    libc.syscall(int(number), *[ctypes.c_long(-1)] * 6); print(ctypes.get_errno())"
    )
    with make_world().sandbox() as box:
        assert box.python(code, *numbers).split() == [str(calls[number]) for number in numbers]
        assert box.error_of("socket.socket(socket.AF_VSOCK)") == "EAFNOSUPPORT"
        assert not box.can("unshare --user true")


def test_the_filter_does_not_switch_on_speculation_mitigations(box):
    script = "grep -i speculation /proc/self/status || :"
    assert box.sh(script) == subprocess.check_output(script, shell=True, text=True)


def test_the_open_file_and_memory_limits_hold_and_leave_room_for_work(world):
    allocate = "import mmap; mmap.mmap(-1, int(sys.argv[1]) << 20, mmap.MAP_PRIVATE)"
    hold = "[os.dup(0) for _ in range(int(sys.argv[1]))]"
    with world.sandbox(limits=Limits(max_open_files=64, max_memory_bytes=256 << 20)) as box:
        assert [box.error_of(hold, count) for count in (40, 70)] == ["", "EMFILE"]
        assert [box.error_of(allocate, size) for size in (100, 300)] == ["", "ENOMEM"]
        assert not box.can("ulimit -n 65")


def test_the_process_limit_holds_or_is_named(world):
    spawn = "import subprocess as s; [s.Popen('cat', stdin=-1) for _ in range(int(sys.argv[1]))]"
    with world.sandbox(limits=Limits(max_processes=12)) as box:
        assert ("process-limit" in box.gaps) == (world.route.root or not world.route.namespaces)
        assert box.error_of(spawn, 4) == ""
        assert box.error_of(spawn, 16) == ("" if "process-limit" in box.gaps else "EAGAIN")


@pytest.mark.parametrize(
    ("route", "wishes", "complaint"),
    [
        ({"namespaces": False, "abi": 0}, {}, "writes cannot be confined"),
        ({"namespaces": False, "abi": 1}, {}, "writes cannot be confined"),
        ({"namespaces": False, "abi": 3}, {"network": Network("allowlist")}, "port rules"),
        ({"namespaces": False}, {"require": ("metadata",)}, "lacks: metadata"),
        ({"abi": 0}, {"require": ("landlock",)}, "lacks: landlock"),
        ({}, {"require": ("lanlock",)}, "unknown protection"),
    ],
)
def test_it_fails_closed(make_world, route, wishes, complaint):
    with pytest.raises(IsolationError, match=complaint), make_world(**route).sandbox(**wishes):
        pass


def test_without_seccomp_the_gap_is_named_and_an_in_place_network_is_refused(
    make_world, monkeypatch
):
    monkeypatch.setitem(sys.modules, "pyseccomp", None)
    monkeypatch.setattr(bpf, "compile_filter", bpf.compile_filter.__wrapped__)
    with make_world().sandbox() as box:
        assert "seccomp" in box.gaps
    in_place = make_world(namespaces=False)
    with pytest.raises(IsolationError, match="seccomp"), in_place.sandbox(network=Network("none")):
        pass


def test_shared_memory_counts_against_the_memory_limit_too(make_world):
    fill = "os.posix_fallocate(os.open('/dev/shm/a', os.O_CREAT | os.O_RDWR), 0, 65 << 20)"
    with make_world().sandbox(limits=Limits(max_memory_bytes=64 << 20)) as box:
        assert box.error_of(fill) == "ENOSPC"


def test_the_helper_gives_up_a_sandbox_whose_init_was_killed(make_world):
    with make_world().sandbox() as box:
        os.kill(init_of(box), signal.SIGKILL)
        assert os.waitid(os.P_PID, box.helper, os.WEXITED | os.WNOWAIT).si_status == 0


def test_an_old_kernel_shuts_all_unix_sockets_for_a_policy_that_requires_it(make_world):
    world, require = make_world(namespaces=False, abi=2), ("unix-sockets",)
    path = world.root / "service"
    with listening(path), world.sandbox(require=require) as box:
        assert box.error_of(CONNECT, path) == "EACCES"
        assert box.error_of("socket.socketpair(type=socket.SOCK_DGRAM)") == "EACCES"
        assert box.python("import asyncio; print(asyncio.run(asyncio.sleep(0, 'ran')))") == "ran"
    listed = world.sandbox(require=require, sockets=[path])
    with pytest.raises(IsolationError, match="lacks: unix-sockets"), listed:
        pass


def test_in_place_the_temporary_directory_leaves_room_for_a_sockets_address(make_world):
    world = make_world(namespaces=False)
    with world.sandbox() as box:
        tmp = box.env["TMPDIR"]
        assert not box.error_of("socket.socket(1).bind(sys.argv[1])", f"{tmp}/{'s' * 70}")
        assert not box.can('rm "$TMPDIR"')
    assert os.listdir(world.state / "tmp") == ["s" * 70]
    assert not os.path.lexists(tmp)

    os.symlink(world.home, tmp)
    try:
        with world.sandbox() as box:
            assert box.env["TMPDIR"] == str(world.state / "tmp")
    finally:
        os.unlink(tmp)


def test_the_filter_holds_for_32_bit_programs_too(make_world):
    # chroot(NULL) by `int 0x80`, which fails with EFAULT if it is let through.
    code = """if True:
        import ctypes, mmap
        page = mmap.mmap(-1, 4096, prot=7)
        page.write(bytes.fromhex("53 b83d000000 31db cd80 5b c3"))
        print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))())
    """
    command = [sys.executable, "-ISc", code]
    if os.uname().machine != "x86_64" or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this host runs no 32-bit x86 code")
    with make_world().sandbox() as box:
        assert box.python(code) == str(-errno.EPERM)
    with make_world(namespaces=False).sandbox(network=Network("none")) as box:
        assert box.run(*command).returncode == -signal.SIGSYS & 0xFF
