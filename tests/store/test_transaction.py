"""The transaction by itself: steps in, a project that is all old or all new out."""

import os
import shutil
import signal
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from deltabox.changes.undo import undo
from deltabox.errors import BusyError, ConflictError, DeltaboxError, NotFoundError
from deltabox.state.layout import ProjectPaths
from deltabox.store import moves, transaction
from deltabox.store.kept import pin, prune
from deltabox.store.log import Log, Step
from deltabox.store.stage import Staging
from deltabox.store.transaction import publishing, recover
from deltabox.store.tree import Tree
from deltabox_fs.version import Stale, same
from tests.support.box import ORDINARY_ID
from tests.support.faults import Pause
from tests.support.mounts import tmpfs
from tests.support.trees import tree, write_files


class Scene:
    """A project, and beside it the tree that a publication should turn it into."""

    def __init__(self, root, state=None):
        self.root, self.goal = root / "project", root / "goal"
        self.paths = ProjectPaths.of(str(self.root), str(state or root / "state"))
        for directory in (self.root, self.goal, self.paths.directory):
            os.makedirs(directory)
        self.log = Log(self.paths)

    def with_every_kind_of_change(self):
        old = {"edit": "1", "gone": "2", "d/e/x": "3", "to_dir": "4", "to_file/y": "5", "ro/z": "6"}
        write_files(self.root, {**old, "to_link": "7", "mode": "8", "lock/ref": "9"})
        new = {"edit": "one", "new/deep/n": "n", "to_dir/in": "i", "to_file": "f", "ro/z": "z"}
        write_files(self.goal, {**new, "mode": "8", "lock/ref": "nine", "sealed/s": "s"})
        (self.goal / "to_link").symlink_to("edit")
        os.mkfifo(self.goal / "fifo")
        (self.goal / "mode").chmod(0o755)
        for directory in (self.root / "ro", self.goal / "ro", self.goal / "sealed"):
            directory.chmod(0o555)
        return self

    def steps(self):
        now, goal = Tree(str(self.root)), Tree(str(self.goal))
        paths = sorted(map(os.fsencode, tree(self.root).keys() | tree(self.goal).keys()))
        steps = [Step(p, now.look(p, digest=True), goal.look(p, digest=True)) for p in paths]
        now.close()
        goal.close()
        return [step for step in steps if not same(step.before, step.after)]

    def publish(self, steps=None, **options):
        steps = self.steps() if steps is None else steps
        with Staging(self.paths) as staging:
            steps = [s._replace(after=s.after and staging.add(s.after)) for s in steps]
            with publishing(self.paths) as held:
                return held.publish(steps, staging, session="a", session_id="1", **options)

    def change(self, files):
        write_files(self.goal, files)
        return self.publish()


@pytest.fixture
def scene(box):
    return Scene(box.root / "scene")


def fork(work, fault, user=None):
    pid = os.fork()
    if pid:
        return pid
    try:
        os.environ["DELTABOX_FAULT"] = fault
        if user:
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)
        work()
        os._exit(0)
    except Stale:
        os._exit(3)
    except (OSError, DeltaboxError):
        os._exit(1)
    finally:
        os._exit(99)


def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


class Sweep:
    """Fresh scenes, worked on by an ordinary user so that directory modes count."""

    def __init__(self, root, state_root=None):
        self.root, self.state_root, self.count = root, state_root or root, 0
        self.user = ORDINARY_ID if os.geteuid() == 0 else None
        root.chmod(0o777)

    def scene(self):
        self.count += 1
        top, state = self.root / str(self.count), self.state_root / f"state{self.count}"
        scene = Scene(top, state).with_every_kind_of_change()
        for root in (top, state) if self.user else ():
            for path in (root, *root.rglob("*")):
                os.lchown(path, self.user, self.user)
        return scene

    def run(self, work, fault=""):
        return status(fork(work, fault, self.user))

    def publish(self, scene, fault):
        return self.run(lambda: scene.publish(lock_files=[b"lock/ref.lock"], durable=True), fault)

    def points(self, work):
        trace = self.root / "trace"
        assert work(f"*=trace:{trace}") == 0
        points = trace.read_text().split()
        trace.unlink()
        return points


@contextmanager
def sweeping(box, layout, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)  # it would wait for every other test's writes
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    if layout == "no exchange":
        monkeypatch.setattr(moves, "exchange", lambda *_: False)
    if layout == "two filesystems":
        with tmpfs("64m") as other:
            yield Sweep(box.root, other)
    else:
        yield Sweep(box.root)


@pytest.mark.parametrize("layout", ["one filesystem", "two filesystems", "no exchange"])
@pytest.mark.parametrize("action", ["crash", "ENOSPC", "EACCES"])
def test_a_fault_at_any_point_leaves_all_old_or_all_new(box, monkeypatch, layout, action):
    with sweeping(box, layout, monkeypatch) as sweep:
        first = sweep.scene()
        old, new = tree(first.root), tree(first.goal)
        points = sweep.points(lambda fault: sweep.publish(first, fault))
        assert tree(first.root) == new
        for n, name in enumerate(points, 1):
            scene = sweep.scene()
            code = sweep.publish(scene, f"*@{n}={action}")
            landed = n > points.index("publish.commit") + 1
            assert code == (-signal.SIGKILL if action == "crash" else 0 if landed else 1), name
            assert sweep.run(lambda scene=scene: recover(scene.paths)) == 0, name
            assert tree(scene.root) == (new if landed else old), name
            assert scene.log.head == landed
            assert not list(Path(scene.paths.directory).glob("stage/*")), name


@pytest.mark.parametrize("layout", ["one filesystem", "no exchange"])
def test_recovery_can_itself_be_killed_at_any_point(box, monkeypatch, layout):
    with sweeping(box, layout, monkeypatch) as sweep:

        def crashed():
            scene = sweep.scene()
            assert sweep.publish(scene, "publish.commit=crash") == -signal.SIGKILL
            return scene, lambda: recover(scene.paths)

        old = tree(sweep.scene().root)
        _, first = crashed()
        for n, name in enumerate(sweep.points(lambda fault: sweep.run(first, fault)), 1):
            scene, work = crashed()
            assert sweep.run(work, f"*@{n}=crash") == -signal.SIGKILL
            assert sweep.run(work) == 0
            assert tree(scene.root) == old, name


def test_recovery_uses_kept_versions_if_the_staging_was_cleaned_away(box, monkeypatch):
    with sweeping(box, "two filesystems", monkeypatch) as sweep:
        scene = sweep.scene()
        old = tree(scene.root)
        sweep.publish(scene, "publish.commit=crash")
        (area,) = scene.root.glob(".deltabox-stage-*")
        shutil.rmtree(area)
        assert sweep.run(lambda: recover(scene.paths)) == 0
        assert tree(scene.root) == old


def test_recovery_leaves_an_edit_made_after_the_crash_and_saves_what_it_hides(scene, capsys):
    write_files(scene.root, {"a": "old a", "b": "old b"})
    write_files(scene.goal, {"a": "new a", "b": "new b"})
    status(fork(scene.publish, "publish.commit=crash"))
    (scene.root / "a").write_text("a person's")
    recover(scene.paths)
    assert [(scene.root / name).read_text() for name in "ab"] == ["a person's", "old b"]
    with open(capsys.readouterr().err.split(" is in ")[1].strip()) as rescued:
        assert rescued.read() == "old a"


def same_size_and_time(path):
    st = path.stat()
    path.write_text("OLD")
    os.utime(path, ns=(st.st_atime_ns, st.st_mtime_ns))


@pytest.mark.parametrize("where", ["publish.locked", "keep.create", "publish.announce"])
@pytest.mark.parametrize(
    "save",
    [
        lambda root: same_size_and_time(root / "edit"),
        lambda root: (root / "d" / "gone").write_text("saved"),
        lambda root: (root / "d" / "added").write_text("saved"),
        lambda root: (root / "new").write_text("saved"),
        lambda root: (root / "edit").unlink(),
        lambda root: (root / "edit").chmod(0o600),
    ],
)
def test_a_racing_save_wins_and_nothing_lands(scene, where, save):
    write_files(scene.root, {"a": "old", "d/gone": "old", "edit": "old"})
    write_files(scene.goal, {"a": "new", "edit": "new", "new": "new"})
    with Pause(where) as pause:
        pid = fork(scene.publish, pause.rule)
        pause.wait()
        save(scene.root)
        saved = tree(scene.root)
    assert status(pid) == 3
    assert tree(scene.root) == saved
    assert scene.log.head == 0


def test_a_directory_swapped_for_a_link_is_not_followed(scene, box):
    write_files(scene.root, {"d/x": "old"})
    write_files(scene.goal, {"d/x": "new", "d/y": "new"})
    steps = scene.steps()
    (scene.root / "d").rename(box.home / "d")
    (scene.root / "d").symlink_to(box.home / "d")
    with pytest.raises(Stale):
        scene.publish(steps)
    assert tree(box.home / "d") == {"x": ("file", 0o644, b"old")}


def test_views_learn_of_a_publication_before_it_touches_the_project(scene):
    write_files(scene.root, {"a": "old"})
    write_files(scene.goal, {"a": "new"})
    with open(scene.log.counter, "rb", buffering=0) as counter, Pause("apply.place") as pause:
        first = counter.read()
        pid = fork(scene.publish, pause.rule)
        pause.wait()
        assert os.pread(counter.fileno(), 8, 0) != first
        (replaced,) = scene.log.since(0)
        assert (replaced.seq, replaced.done) == (1, False)
        with open(replaced.before[b"a"].source) as kept:
            assert kept.read() == "old"
        recover(scene.paths)  # a live commit is neither waited for nor undone
    assert status(pid) == 0
    assert [r.done for r in scene.log.since(0)] == [True]


def test_a_full_disk_refuses_the_commit_and_leaves_no_litter(box):
    with tmpfs("256k") as small:
        scene = Scene(small, box.state)
        scene.goal = box.project
        write_files(scene.root, {"a": "old"})
        write_files(scene.goal, {"a": "new", "big": b"x" * 300_000})
        with pytest.raises(OSError, match="No space"):
            scene.publish()
        assert tree(scene.root) == {"a": ("file", 0o644, b"old")}


def test_a_mount_inside_the_project_is_published_to(box):
    with tmpfs() as inner:
        paths = ProjectPaths.of(str(inner.parent), str(box.state))
        os.makedirs(paths.directory)
        with Staging(paths) as staging, publishing(paths) as held:
            step = Step(os.fsencode(inner.name) + b"/d/x", None, staging.add_bytes(b"new"))
            held.publish([step], staging, session="a", session_id="1")
        assert sorted(tree(inner)) == ["d", "d/x"]


def test_a_lock_that_git_holds_is_respected_and_left(scene, monkeypatch):
    monkeypatch.setattr(transaction, "GIT_LOCK_SECONDS", 0.05)
    write_files(scene.root, {"index.lock": "git's"})
    write_files(scene.goal, {"index.lock": "git's", "index": "new"})
    with pytest.raises(BusyError, match=r"index\.lock"):
        scene.publish(lock_files=[b"index.lock"])
    assert list(tree(scene.root)) == ["index.lock"]


def test_a_replaced_file_keeps_its_group_and_leaves_its_other_names_alone(scene, box):
    write_files(scene.root, {"a": "old"})
    os.link(scene.root / "a", box.home / "store")
    group = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(scene.root / "a", -1, group)
    entry = scene.change({"a": "new"})
    assert (scene.root / "a").stat().st_gid == group
    assert (box.home / "store").read_text() == "old"
    (box.home / "store").write_text("the store moves on")
    with open(entry.steps[0].before.source) as kept:
        assert kept.read() == "old"


def test_numbers_have_no_gap_and_an_empty_entry_is_a_lost_one(scene):
    for n in range(1, 12):
        assert scene.change({"a": str(n)}).seq == n == scene.log.head
    os.truncate(os.path.join(scene.log.directory, "11"), 0)
    assert [entry.session == "(lost)" for entry in scene.log.entries(9)] == [False, True]
    assert scene.change({"a": "again"}).seq == 12


def test_a_damaged_entry_in_the_middle_is_named(scene):
    scene.change({"a": "1"})
    scene.change({"a": "2"})
    os.truncate(os.path.join(scene.log.directory, "1"), 40)
    with pytest.raises(DeltaboxError, match="log/1 is damaged"):
        list(scene.log.entries())


def test_undo_brings_back_every_kind_of_change_and_can_be_undone(scene):
    scene.with_every_kind_of_change()
    old, new = tree(scene.root), tree(scene.goal)
    scene.publish()
    assert undo(scene.paths).seq == 2
    assert tree(scene.root) == old
    undo(scene.paths, 2)
    assert tree(scene.root) == new
    undo(scene.paths)
    assert tree(scene.root) == old


def test_repeated_undo_walks_back(scene):
    for text in "12":
        scene.change({"a": text})
    undo(scene.paths)
    assert (scene.root / "a").read_text() == "1"
    undo(scene.paths)
    assert tree(scene.root) == {}
    with pytest.raises(NotFoundError):
        undo(scene.paths)


@pytest.mark.parametrize("later", [{"d/x": "edited"}, {"d/more": "added"}])
def test_undo_refuses_to_replace_later_work(scene, later):
    scene.change({"d/x": "published", "other": "published"})
    write_files(scene.root, later)
    before = tree(scene.root)
    with pytest.raises(ConflictError, match="outside deltabox"):
        undo(scene.paths)
    assert tree(scene.root) == before


def test_undo_takes_caches_along_with_their_directory(scene):
    scene.change({"d/x.py": "published"})
    write_files(scene.root, {"d/__pycache__/x.pyc": "cache", "__pycache__/y.pyc": "cache"})
    assert undo(scene.paths).published == ("d", "d/x.py")
    assert sorted(tree(scene.root)) == ["__pycache__", "__pycache__/y.pyc"]


def test_pruning_spares_what_a_session_needs(scene):
    for text in "123":
        scene.change({"a": text})
    session = scene.paths.session("s")
    os.makedirs(session.directory)
    assert prune(scene.paths, keep_seconds=0).publications == 0
    pin(session, 2)
    assert prune(scene.paths).publications == 0
    assert prune(scene.paths, keep_seconds=0).publications == 2
    with pytest.raises(DeltaboxError, match="pruned"):
        undo(scene.paths, 2)
    undo(scene.paths, 3)
    assert (scene.root / "a").read_text() == "2"


def test_size_prunes_the_oldest_first_but_never_the_last(scene):
    for text in "123":
        scene.change({"a": text * 1000})
    prune(scene.paths, keep_bytes=1)
    assert [name[0] for name in os.listdir(scene.paths.file("kept"))] == ["3"]


def test_a_set_id_file_is_not_handed_to_another_owner(scene):
    write_files(scene.root, {"a": "old"})
    write_files(scene.goal, {"a": "new"})
    if os.geteuid() == 0:
        os.chown(scene.root / "a", ORDINARY_ID, -1)
    (scene.goal / "a").chmod(0o4755)
    scene.publish()
    st = (scene.root / "a").stat()
    assert (st.st_uid, stat.S_IMODE(st.st_mode)) == (os.geteuid(), 0o4755)
