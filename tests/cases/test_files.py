"""File operations that break tools of this kind, through the real command on every view."""

import json
import os
import shlex
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.fs.variants import VARIANTS, box_for, with_new_project
from tests.support.background import kill_helper
from tests.support.facilities import require_program
from tests.support.trees import tree, write_files


@pytest.fixture(scope="module", params=VARIANTS)
def shared(request):
    with box_for(request.param) as box:
        yield box


@pytest.fixture
def box(shared):
    return with_new_project(shared)


def python(code):
    return f"{shlex.quote(sys.executable)} -S -c {shlex.quote(code)}"


def texts(box):
    return {path: what[2].decode() for path, what in box.tree().items() if what[0] == "file"}


def test_rename_of_an_existing_directory(box):
    box.write({"old/a": "one", "old/in/b": "two"})
    box.sh(python("import os; os.rename('old', 'new')"))
    box.run("commit")
    assert texts(box) == {"new/a": "one", "new/in/b": "two"}
    assert os.listdir(box.project) == ["new"]


def test_rmdir_fails_on_a_directory_that_has_files_in_the_project(box):
    box.write({"d/a": "one"})
    assert "not empty" in box.sh("! rmdir d 2>&1")
    assert box.changes() == {}


def test_a_directory_that_is_removed_and_made_again_starts_empty(box):
    box.write({"d/a": "one", "d/in/b": "two"})
    assert box.sh("rm -r d; mkdir d; echo new >d/c; ls d") == "c\n"
    assert {"d/a": "deleted", "d/in/b": "deleted", "d/c": "added"}.items() <= box.changes().items()
    box.run("commit")
    assert set(box.tree()) == {"d", "d/c"}


def test_files_directories_and_symlinks_turn_into_one_another(box):
    prepare = "mkdir -p df/in dl; for f in fd fl df/in/a dl/a; do echo $f >$f; done"
    prepare += "; ln -s fd lf; ln -s dl ld"
    turn = "rm -r fd fl df dl lf ld; mkdir fd ld; echo 1 >fd/a; echo 2 >df; echo 3 >lf"
    turn += "; echo 4 >ld/a; ln -s df fl; ln -s fd dl"
    box.host(f"{prepare}; mkdir ../plain; cd ../plain; {prepare}; {turn}")
    box.sh(turn)
    box.run("commit")
    assert box.tree() == tree(box.root / "plain")


def test_temporary_files_leave_no_trace(box):
    box.sh("echo one >a; sed -i.bak s/one/two/ a; rm a.bak; echo x >b; rm b")
    assert box.changes() == {"a": "added"}
    box.run("commit")
    assert texts(box) == {"a": "two\n"}


def test_a_rename_and_a_link_outlive_a_killed_helper(box):
    box.write({"a": "one"})
    box.sh("mv a b; ln -s b a", "s")
    kill_helper(box, "s")
    assert box.sh("cat a", "s") == "one"
    box.run("commit", "s")
    assert (os.readlink(box.project / "a"), texts(box)) == ("b", {"b": "one"})


def test_a_removed_file_works_through_its_descriptor(box):
    box.write({"old": "one"})
    code = """
import os
for name in "old", "new":
    fd = os.open(name, os.O_RDWR | os.O_CREAT)
    os.unlink(name)
    os.pwrite(fd, b"+", os.fstat(fd).st_size)
    print(os.listdir(), os.pread(fd, 9, 0), os.fstat(fd).st_nlink)
"""
    assert box.sh(python(code)) == "[] b'one+' 0\n[] b'+' 0\n"
    assert box.changes() == {"old": "deleted"}


def test_appending_and_linking_keep_the_inode(box):
    box.write({"a": "1", "b": "1"})
    code = """
import os
a, b = os.stat("a").st_ino, os.stat("b").st_ino
os.link("b", "c")
for name in "abcb":
    with open(name, "a") as file:
        file.write(name)
assert [os.stat(name).st_ino for name in "abc"] == [a, b, b]
print(*(open(name).read() for name in "abc"), os.stat("b").st_nlink)
"""
    assert box.sh(python(code)) == "1a 1bcb 1bcb 2\n"
    box.run("commit")
    assert texts(box) == {"a": "1a", "b": "1bcb", "c": "1bcb"}


def test_a_store_that_a_file_is_hard_linked_to_stays_unchanged(box):
    if box.view == "direct":
        pytest.skip("commands write the project's own inodes")
    box.host("printf one >../store; ln ../store a")
    before = (box.root / "store").stat().st_mode
    box.sh("printf + >>a; chmod 700 a")
    box.run("commit")
    assert (box.host("cat a ../store"), (box.root / "store").stat().st_mode) == ("one+one", before)


def test_modes_and_empty_directories_survive_a_commit(box):
    box.write({"a": "one", "d/b": "two"})
    box.sh("chmod 751 a; chmod 750 d; mkdir -m 700 private; mkdir -m 755 empty")
    box.run("commit")
    modes = {path: what[1] for path, what in box.tree().items() if path != "d/b"}
    assert modes == {"a": 0o751, "d": 0o750, "private": 0o700, "empty": 0o755}


def test_make_on_the_host_agrees_with_make_in_the_session(box):
    require_program("make")
    box.write({"Makefile": "out: mid\n\tcp mid out\nmid: src\n\tcp src mid\n", "src": "one"})
    box.sh("make")
    box.run("commit")
    box.host("make --question")
    box.sh("printf two >src")
    box.run("commit")
    box.host("make")
    assert box.read("out") == "two"


def test_a_fifo_and_a_socket_work_and_no_socket_is_published(box):
    code = """
import socket
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("socket")
server.listen()
client.connect("socket")
client.send(b"by socket")
print(server.accept()[0].recv(9).decode())
"""
    said = box.sh(f"mkfifo pipe; echo by pipe >pipe & cat pipe; {python(code)}")
    assert said == "by pipe\nby socket\n"
    assert box.changes() == {"pipe": "added"}
    box.run("commit")
    assert box.tree()["pipe"][0] == "fifo"
    assert box.view == "direct" or "socket" not in box.tree()


def test_a_lock_holds_across_the_first_write(box):
    box.write({"flock": "one", "lockf": "one"})
    code = """
import fcntl, os
def is_held(lock):
    if os.fork() == 0:
        try:
            lock(os.open(lock.__name__, os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.wait()[1] != 0
for lock in fcntl.flock, fcntl.lockf:
    fd = os.open(lock.__name__, os.O_RDWR)
    lock(fd, fcntl.LOCK_EX)
    before = is_held(lock)
    os.write(fd, b"two")
    after = is_held(lock)
    os.close(fd)
    print(before, after, is_held(lock))
"""
    assert box.sh(python(code)) == "True True False\n" * 2


def test_awkward_names_are_exact_in_diff_json_patch_and_commit(box):
    names = ["two words", "new\nline", "café", "-dash", "n" * 255, 'quo"te\\', "tab\t"]
    if sys.platform == "linux":
        names.append(os.fsdecode(b"latin-\xe9"))
    files = {name: f"{n}\n" for n, name in enumerate(names)}
    box.sh("; ".join(f"echo {n} >{shlex.quote(name)}" for n, name in enumerate(names)))
    changes = box.json("diff")["changes"]
    assert {c["path"] for c in changes if "path_b64" not in c} == set(names[:7])
    assert [c["path_b64"] for c in changes if "path_b64" in c] == ["bGF0aW4t6Q=="] * len(names[7:])
    assert len(box.run("diff", "--name-status").stdout.splitlines()) == len(names)
    box.host("mkdir ../patched; cd ../patched; git apply", input=box.run("diff", "--patch").stdout)
    box.run("commit")
    assert texts(box) == files
    assert tree(box.root / "patched") == box.tree()


def test_diff_is_never_cut_short(box):
    box.write({f"old{n}": f"old {n}\n" for n in range(5)})
    box.sh("rm old*; for n in $(seq 200); do echo $n >new$n; done")
    assert sorted(box.changes().values()) == ["added"] * 200 + ["deleted"] * 5
    shown = box.run("diff").stdout
    assert all(f"new{n}" in shown for n in range(1, 201))
    assert all(f"old{n}" in shown for n in range(5))


def test_thirty_thousand_files_need_no_more_than_1024_descriptors(box):
    code = """
import os, sys
names = [f"{n % 100}/{n}" for n in range(int(sys.argv[1]))]
for n in range(100):
    os.mkdir(str(n))
for name in names:
    fd = os.open(name, os.O_WRONLY | os.O_CREAT)
    os.write(fd, name.encode())
    os.close(fd)
for name in names:
    fd = os.open(name, os.O_RDONLY)
    assert os.read(fd, 99) == name.encode()
    os.close(fd)
"""
    box.stop_helpers()  # so that the limit binds them too
    box.prefix = ["sh", "-c", 'ulimit -n 1024; exec "$@"', "sh"]
    # Without the fast path the full count takes minutes, and twice the limit shows as much.
    count = 30_000 if box.env["DELTABOX_FAST_PATH"] == "1" else 2048
    assert box.sh(f"{python(code)} {count}; rm -r *; ls") == ""
    assert box.changes() == {}


def make_wheel(directory):
    info = "greet-1.dist-info"
    with zipfile.ZipFile(directory / "greet-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greet.py", "def main():\n    print('hello')\n")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\ngreet = greet:main\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_venv_made_in_a_session_works_there_and_on_the_host(box):
    make_wheel(box.project)
    # pip is borrowed from the tests' own environment: installing it would take most of the time.
    pip = f"{shlex.quote(sys.executable)} -m pip --python .venv/bin/python --isolated"
    said = box.sh(
        f"{shlex.quote(sys.executable)} -m venv --without-pip .venv\n"
        f"{pip} install -q --disable-pip-version-check --no-index *.whl\n"
        ".venv/bin/greet"
    )
    assert said == "hello\n"
    box.run("commit")
    assert box.host(".venv/bin/greet") == "hello\n"
    box.sh("rm -rf .venv")
    box.run("commit")
    assert not (box.project / ".venv").exists()


def test_npm_packages_installed_in_a_session_work_there_and_on_the_host(box):
    require_program("npm")
    manifest = json.dumps({"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"}})
    script = "#!/usr/bin/env node\nconsole.log('hello')\n"
    write_files(box.root / "package", {"package.json": manifest, "cli.js": script})
    with tarfile.open(box.project / "greet.tgz", "w:gz") as archive:
        archive.add(box.root / "package", "package")
    box.write({"package.json": "{}"})
    install = "npm install --silent --offline --no-audit --no-fund --no-update-notifier ./greet.tgz"
    assert box.sh(f"{install}; node_modules/.bin/greet") == "hello\n"
    box.run("commit")
    assert os.readlink(box.project / "node_modules/.bin/greet") == "../greet/cli.js"
    assert box.host("node_modules/.bin/greet") == "hello\n"
    box.sh("rm -rf node_modules")
    box.run("commit")
    assert not (box.project / "node_modules").exists()


def test_an_editable_install_never_passes_the_projects_code_off_as_the_sessions(box):
    box.write({"src/answer.py": "VALUE = 42\n"})
    box.host(f"{shlex.quote(sys.executable)} -m venv --without-pip .venv")
    (packages,) = Path(box.project).glob(".venv/lib/*/site-packages")
    (packages / "answer.pth").write_text(f"{box.project}/src\n")
    check = ".venv/bin/python -B -c 'import answer; assert answer.VALUE == 42, answer.VALUE'"
    box.host(check)
    assert "AssertionError: 7" in box.sh(f"echo 'VALUE = 7' >src/answer.py; ! {check} 2>&1")
