"""What a command can do to files, in layouts that put one kind of path under another."""

import os
import pwd
import tempfile

import pytest

from deltabox_isolation import system
from deltabox_isolation.confinement import Bind
from deltabox_isolation.errors import IsolationError
from tests.support.box import ORDINARY_ID
from tests.support.facilities import require_root
from tests.support.trees import tree

READ, WRITE = 'cat "$1"', 'echo changed >> "$1"'


def test_the_view_home_and_tmp_are_written_in_the_state_directory(world):
    with world.sandbox() as box:
        box.sh('mkdir d; mv file d; echo h > "$HOME/h"; echo t > "$TMPDIR/t"')
    assert (world.state / "view/d/file").read_text() == "view"
    assert (world.state / "home/h").exists() and (world.state / "tmp/t").exists()
    assert os.listdir(world.project) == ["file"]


def test_the_deepest_entry_decides(world):
    names = ("file", "out/file", "out/frozen/file", "out/secret", "no/file", "no/yes/file")
    world.write({f"tools/{name}": "text" for name in names})
    tools = world.root / "tools"
    with world.sandbox(
        read=[tools, tools / "no/yes", tools / "out/frozen"],
        write=[tools / "out"],
        deny=[tools / "no", tools / "out/secret"],
    ) as box:
        readable = {name for name in names if box.can(READ, tools / name)}
        writable = {name for name in names if box.can(WRITE, tools / name)}
        assert not box.can('ls "$1" | grep file', tools / "no")
    assert readable == {"file", "out/file", "out/frozen/file", "no/yes/file"}
    assert writable == {"out/file"}


@pytest.mark.parametrize("readable", ["its parent", "/"])
def test_the_home_state_and_real_project_stay_hidden_under_a_readable_directory(world, readable):
    world.write({"tool": "tool"})
    with world.sandbox(read=[world.root, *(["/"] if readable == "/" else [])]) as box:
        assert box.sh('cat "$1" file', world.root / "tool") == "toolview"
        assert not box.can(READ, world.home / "notes")
        assert not box.can(READ, world.state / "other/file")
        assert not box.can('grep real "$1"', world.project / "file")


def test_a_listed_path_in_the_project_does_not_show_the_real_one(world):
    world.write({"home/my project, too/bin/tool": "real"})
    with world.sandbox(write=[world.project / "bin"]) as box:
        assert not box.can(READ, world.project / "bin/tool")
    assert os.listdir(world.state / "view") == ["file"]


def test_a_toolchain_is_reached_through_the_links_that_lead_to_it(world):
    world.write({"store/v2/bin/tool": "tool", "store/v1/bin/tool": "old"})
    (world.root / "store/current").symlink_to("v2")
    (world.home / ".tools").symlink_to(world.root / "store")
    with world.sandbox(read=[world.home / ".tools/current/bin", world.root / "missing"]) as box:
        assert box.sh(READ, world.home / ".tools/current/bin/tool") == "tool"
        assert not box.can(READ, world.home / ".tools/v1/bin/tool")


@pytest.mark.parametrize("obstacle", ["ln -s {elsewhere}", "touch"])
def test_what_a_session_left_in_the_private_home_cannot_redirect_a_mount(namespaced, obstacle):
    world = namespaced
    world.write({"home/.tools/bin/tool": "tool", "elsewhere/kept": ""})
    with world.sandbox() as box:
        box.sh(obstacle.format(elsewhere=world.root / "elsewhere") + ' "$HOME/.tools"')
    with world.sandbox(read=[world.home / ".tools/bin"]) as box:
        assert box.sh('cat "$HOME/.tools/bin/tool"') == "tool"
    assert os.listdir(world.root / "elsewhere") == ["kept"]


@pytest.mark.parametrize("abi", [None, 0], ids=["landlock", "mounts alone"])
@pytest.mark.parametrize("root", [False, True], ids=["user", "root"])
def test_a_readable_file_keeps_its_content_mode_times_and_xattrs(make_world, root, abi):
    world = make_world(root=root, abi=abi)
    world.write({"tools/file": "text"})
    file = world.root / "tools/file"
    with world.sandbox(read=[file.parent]) as box:
        before = file.stat()
        assert ("landlock" in box.gaps) == (abi == 0)
        for call in (
            "open(f, 'a')",
            "os.truncate(f, 0)",
            "os.chmod(f, 0o777)",
            "os.fchmod(os.open(f, os.O_RDONLY), 0o777)",
            "os.utime(f, (1, 1))",
            "os.setxattr(f, 'user.note', b'x')",
            "os.unlink(f)",
        ):
            assert box.error_of(f"f = sys.argv[1]; {call}", file) == "EROFS", call
        assert not box.can('ln "$1" linked', file)
    assert file.stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("abi", [2, 3, None])
def test_in_place_the_gaps_tell_what_can_be_done_to_a_file_outside(make_world, abi):
    world = make_world(namespaces=False, abi=abi)
    notes = world.home / "notes"
    with world.sandbox() as box:
        assert not box.can(WRITE, notes)
        for gap, call in (("truncate", "os.truncate"), ("metadata", "os.chmod")):
            worked = not box.error_of(f"{call}(sys.argv[1], 0o600)", notes)
            assert worked == (gap in box.gaps), gap


def test_a_read_only_bind_cannot_be_written(world):
    world.write({"home/state/note": "note"})
    bind = Bind(str(world.state / "note"), "/run/note", writable=False)
    with world.sandbox(binds=[bind]) as box:
        path = bind.target if world.route.namespaces else bind.source
        assert box.sh(READ, path) == "note"
        assert not box.can(WRITE, path)


def test_the_root_holds_nothing_writable_of_its_own(namespaced):
    with namespaced.sandbox() as box:
        for path in ("/new", "/dev/new"):
            assert box.error_of("os.mkdir(sys.argv[1])", path) == "EROFS"
        devices = set(box.sh("find /dev ! -type l -exec test -c {} -o -b {} \\; -print").split())
    harmless = ("full", "null", "random", "tty", "urandom", "zero", "pts/ptmx")
    assert devices == {f"/dev/{name}" for name in harmless}


def test_root_gets_the_kernels_settings_read_only(make_world):
    with make_world(root=True).sandbox() as box:
        code = "import os; print(*(os.statvfs(p).f_flag & os.ST_RDONLY for p in ('/proc', '/sys')))"
        assert box.python(code) == "1 1"


def test_standard_output_can_be_opened_again_though_it_lies_outside(world):
    log = world.root / "log"
    log.touch()
    with world.sandbox() as box, open(log, "a") as file:
        box.sh("echo one; echo two >> /dev/stdout", stdout=file)
    assert log.read_text() == "one\ntwo\n"


def test_a_file_given_as_input_cannot_be_opened_again_for_writing(world):
    with world.sandbox() as box, open(world.project / "file") as file:
        assert box.sh("cat /dev/stdin; ! (echo x >> /dev/stdin) 2>/dev/null", stdin=file) == "real"
    assert tree(world.project)["file"][2] == b"real"


def test_a_missing_bind_or_a_relative_path_stops_the_sandbox(world):
    missing = Bind(str(world.state / "gone"), "/gone")
    with pytest.raises(IsolationError, match=r"gone.*missing"), world.sandbox(binds=[missing]):
        pass
    with pytest.raises(IsolationError, match="absolute"), world.sandbox(read=["tools"]):
        pass


def test_a_link_that_a_command_could_have_made_widens_nothing(world):
    world.write({"cache/kept": ""})
    cache = world.root / "cache"
    wishes = {"write": [cache, cache / "out"], "read": [cache / "tool"]}
    with world.sandbox(**wishes) as box:
        box.sh('ln -s "$1/notes" "$2/tool"; ln -s "$1/state/other" "$2/out"', world.home, cache)
    with world.sandbox(**wishes) as box:
        assert not box.can(READ, cache / "tool")
        assert not box.can(READ, cache / "out/file")
        assert box.can(WRITE, cache / "kept")


def test_renaming_a_parent_does_not_carry_a_denied_path_out(world):
    world.write({"out/a/b/secret": "text", "out/a/beside/file": ""})
    out = world.root / "out"
    with world.sandbox(write=[out], deny=[out / "a/b/secret"]) as box:
        for parent in ("a", "a/b"):
            assert box.error_of("os.rename(*sys.argv[1:])", out / parent, out / f"{parent}2")
        assert box.can(WRITE, out / "a/beside/file")


def test_shutting_a_parent_does_not_hide_a_denied_path_from_the_next_sandbox(world):
    world.write({"out/a/secret": "text", "out/beside/file": ""})
    out = world.root / "out"
    (out / "a").chmod(0)
    with world.sandbox(write=[out], deny=[out / "a/secret"]) as box:
        box.can('chmod 700 "$1"', out / "a")
        assert not box.can(READ, out / "a/secret")
        assert box.can(WRITE, out / "beside/file")


def test_root_cannot_read_a_secret_of_the_system(make_world, monkeypatch):
    for namespaces in (True, False):
        world = make_world(root=True, namespaces=namespaces)
        world.write({"etc/shadow": "made up", "etc/hosts": "text"})
        etc = world.root / "etc"
        monkeypatch.setattr(system, "LINUX_SECRETS", (str(etc / "shadow"),))
        with world.sandbox(read=[etc]) as box:
            assert not box.can(READ, etc / "shadow")
            assert box.sh('cd "$1"; ls; cat hosts', etc).split() == ["hosts", "shadow", "text"]


def test_a_system_file_that_links_elsewhere_is_readable_and_a_missing_one_is_skipped(
    world, monkeypatch
):
    world.write({"run/resolve/stub": "nameserver", "run/beside": "", "etc/hosts": ""})
    (link := world.root / "etc/resolv.conf").symlink_to("../run/resolve/stub")
    listed = (str(link.parent), str(link), str(world.root / "lib64"))
    monkeypatch.setattr(system, "LINUX_READ", (*system.LINUX_READ, *listed))
    with world.sandbox() as box:
        assert box.sh(READ, link) == "nameserver"
        assert not box.can(READ, world.root / "run/beside")


def test_a_user_that_only_a_directory_service_knows_has_a_name(make_world, monkeypatch):
    require_root()
    entry = pwd.struct_passwd(("remote", "x", ORDINARY_ID, ORDINARY_ID, "", "/", "/bin/sh"))
    monkeypatch.setattr(pwd, "getpwuid", lambda _: entry)
    with make_world().sandbox() as box:
        assert box.sh("whoami; id -u root").split() == ["remote", "0"]


def test_var_tmp_is_the_private_tmp_too(namespaced):
    with namespaced.sandbox() as box:
        assert box.sh("echo same > /var/tmp/file; cat /tmp/file") == "same\n"


def test_a_policy_can_ask_for_the_hosts_tmp(world):
    with tempfile.TemporaryDirectory(dir="/tmp") as shared, world.sandbox(write=["/tmp"]) as box:
        assert box.env["TMPDIR"] == "/tmp"
        assert box.can('test -d "$1"', shared)
        assert not box.can(READ, world.state / "other/file")
