"""What the fast path answers by itself, and what it leaves to Python."""

import os

import pytest

from tests.fs.rig import GIT, SecretRules

TREE = {f"d{d}/e/f{f}": "text" for d in range(5) for f in range(20)}
MAKE = """
mkdir -p new/deep; cd new/deep
for i in $(seq 50); do echo $i >t; chmod 600 t; touch -d @5 t; mv t f$i; ln -s f$i l$i; done
"""


def test_reading_an_untouched_tree_needs_no_python(fast):
    fast.start(TREE)
    fast.sh("ls")
    assert fast.forwarded_by("test $(grep -r text . | wc -l) = 100; ls -lR") <= 6


def test_making_and_removing_files_needs_no_python(fast):
    fast.start(TREE)
    fast.sh("ls")
    assert fast.forwarded_by(MAKE) <= 3
    assert fast.view.look(b"new/deep/f7")[1:4] == (0o600, 2, 5 * 10**9)
    assert fast.forwarded_by("rm -r new d0 d1") <= 6
    assert set(fast.pending().values()) == {("text", None), ("directory", None)}
    assert len(fast.pending()) == 44


@pytest.mark.parametrize(
    ("edit", "name", "text"),
    [
        ("printf + >>$f", "f7", "text+"),
        ("printf new >$f", "f7", "new"),
        ("sed -i s/x/n/ $f", "f7", "tent"),
        ("rm $f; printf new >$f", "f7", "new"),
        ("chmod 600 $f; printf + >>$f", "f7", "text+"),
        ("mv $f $f.moved", "f7.moved", "text"),
        ("ln $f $f.link; printf + >>$f.link", "f7", "text+"),
    ],
)
def test_changing_project_files_needs_no_python_and_keeps_their_bases(fast, edit, name, text):
    fast.start(TREE)
    fast.sh("ls")
    assert fast.forwarded_by(f"for f in d*/e/*; do {edit}; done") <= 12
    fast.kill()
    fast.host("printf host >d3/e/f7")
    assert fast.pending()["d3/e/f7"][0] == "text"
    assert fast.pending()[f"d3/e/{name}"][1] == text


def test_linking_between_ignored_directories_needs_no_python_and_copies_nothing(fast):
    fast.overrides = {"ignored": lambda view: lambda directory: directory.startswith(b"d")}
    fast.start(TREE)
    fast.sh("ls")
    assert fast.forwarded_by("cp -rl d0 dst") <= 6
    assert fast.sh("stat -c %h d0/e/f7 dst/e/f7; cat dst/e/f7") == "2\n2\ntext"
    assert os.listdir(fast.directory / "data") == []
    fast.sh("cp -rl d1 dst/more; cp -rl d2 kept")
    fast.kill()
    fast.host("rm -r d2")
    assert fast.sh("printf + >>dst/more/e/f9; cat d1/e/f9 kept/e/f9") == "text+text"
    assert fast.text(b"d1/e/f9", base=True) == "text"


def test_a_link_is_a_copy_once_its_directory_is_no_longer_ignored(fast):
    def ignored(view):
        return lambda directory: not (fast.root / "tracked").exists()

    fast.overrides = {"ignored": ignored}
    fast.start(TREE)
    fast.sh("ln d0/e/f1 d0/e/first; ls -R")
    (fast.root / "tracked").touch()
    fast.sh("ln d0/e/f2 d0/e/second")
    fast.host("rm d0/e/f2")
    assert fast.sh("cat d0/e/second") == "text"


def test_gits_own_writes_need_no_python_and_leave_its_object_stores_live(fast):
    fast.start({**GIT, ".git/index": "old", ".git/logs/HEAD": "1", ".git/modules/m/objects/x": ""})
    fast.sh("cat .git/HEAD")
    script = "printf new >.git/index.lock; mv .git/index.lock .git/index; printf 2 >>.git/logs/HEAD"
    assert fast.forwarded_by(f"{script}; cat .git/refs/heads/*") <= 1
    fast.host("printf host | tee .git/index .git/logs/HEAD .git/modules/m/objects/x")
    assert fast.sh("cat .git/modules/m/objects/x") == "host"
    fast.kill()
    assert fast.pending() == {".git/index": ("old", "new"), ".git/logs/HEAD": ("1", "12")}


def test_a_copy_in_the_kernel_counts_as_a_read_and_towards_the_limit(rig):
    rig.overrides = {"max_storage_bytes": 6_000_000}
    rig.start({"a": "one"}, "head -c 5000000 /dev/urandom >big")
    rig.sh("ls; cp a b; cp big copy; cmp big copy")
    assert "No space left" in rig.sh("cp big second 2>&1 || true")
    rig.host("printf two >a")
    rig.sh("rm -f second; cat a >c; printf mine >a")
    assert rig.change(b"a").base_gone  # it has read both versions
    assert (rig.text(b"b"), rig.text(b"c")) == ("one", "two")


def test_a_hidden_name_in_a_leased_directory_stays_hidden(rig):
    rig.start({"a/b/.env": "secret", "a/b/vault/key": "secret", "a/b/c": ""})
    assert rig.sh("find . | sort; test ! -e a/b/.env; mkdir a/b/vault; ls a/b/vault").split() == [
        *(".", "./a", "./a/b", "./a/b/c")
    ]
    assert not (rig.top / "a/b/vault/key").exists()


def test_a_listing_that_changes_hands_loses_and_repeats_nothing(rig):
    names = {f"file-{i}" for i in range(900)}
    rig.start({f"d/{name}": "" for name in names})
    rig.sh("chmod 600 d/file-*77; touch d/new-1 d/new-2")
    seen = []
    with os.scandir(rig.top / "d") as entries:
        for entry in entries:
            seen.append(entry.name)
            os.unlink(entry.path)
    assert sorted(seen) == sorted(names | {"new-1", "new-2"})
    assert os.listdir(rig.top / "d") == []


def test_a_sealed_file_is_copied_before_the_next_write(rig):
    rig.start()
    with open(rig.top / "f", "wb", buffering=0) as file:
        file.write(b"one")
        (sealed,) = rig.view.changes(seal=True)
        file.write(b"two")
    assert open(sealed.now.source).read() == "one"  # noqa: SIM115
    assert rig.change(b"f").token != sealed.token
    assert rig.text(b"f") == "onetwo"


def test_touched_names_each_path_once_per_command(rig):
    rig.start({"a": "", "b": "", "c": ""})
    rig.sh("echo >>a; rm b; cat c; echo >new")
    assert rig.ask("touched") == ["a", "b", "new"]
    assert rig.ask("touched") == []
    rig.sh("echo >>new")
    assert rig.ask("touched") == ["new"]


def test_storage_past_the_limit_is_refused_until_some_is_freed(rig):
    rig.overrides = {"max_storage_bytes": 300_000}
    rig.start({"big": "x" * 400_000})
    full = "No space left"
    rig.sh("head -c 200000 /dev/zero >a")
    assert full in rig.sh("mv big moved 2>&1 || true")
    assert full in rig.sh("head -c 200000 /dev/zero 2>&1 >b || true")
    assert full in rig.sh("truncate -s 1G a 2>&1 || true")
    assert full in rig.sh("echo more | tee -a big 2>&1 || true")
    rig.sh("rm a b; head -c 250000 /dev/zero >c")


class ReadOnlyDocs(SecretRules):
    restricts_writes = True

    def read_only(self, path, is_dir):
        return path.startswith(b"top/docs")


def test_a_read_only_path_cannot_be_changed_by_any_route(rig):
    rig.overrides = {"rules": ReadOnlyDocs()}
    rig.start({"top/docs/a": "text", "free": ""})
    for script in (
        *("echo x | tee -a top/docs/a", "truncate -s0 top/docs/a", "chmod 600 top/docs/a"),
        *("rm top/docs/a", "mkdir top/docs/b", "mv free top/docs/a", "mv top other"),
        "ln top/docs/a alias",
    ):
        assert "Read-only" in rig.sh(f"ls -R >/dev/null; ({script}) 2>&1 || true"), script
    rig.sh("echo x >top/new")
    assert list(rig.pending()) == ["top/new"]


def test_a_removed_file_counts_against_the_limit_while_it_is_open(rig):
    rig.overrides = {"max_storage_bytes": 300_000}
    rig.start()
    fill = "head -c 200000 /dev/zero 2>&1"
    assert "No space left" in rig.sh(f"{fill} >a; exec 3<a; rm a; {fill} >b || true")
    rig.sh(f"{fill} >b")


def test_a_lookup_that_renews_its_directorys_lease_gives_a_live_node(fast):
    fast.start(TREE)
    fast.sh("ls; mkdir new; printf one >new/f")
    fast.ask("evict new/f")  # as the kernel may at any time
    os.setxattr(fast.top / "new", "user.ends-the-lease", b"")
    fd = os.open(fast.top / "new/f", os.O_WRONLY)
    try:
        os.pwrite(fd, b"two", 0)
    finally:
        os.close(fd)
    assert fast.sh("cat new/f") == "two"
