"""One suite for the walker, and for each of the trees that is built on it."""

import os
from contextlib import closing

import pytest

from deltabox.store.tree import Tree as ProjectTree
from deltabox_fs.clone.tree import Tree as CloneTree
from deltabox_fs.delta.host import Host
from deltabox_fs.walker import MAX_OPEN, Walker, open_directory


@pytest.fixture
def root(tmp_path):
    for top, name in ("tree", "inside"), ("elsewhere", "secret"):
        (tmp_path / top / "a/b").mkdir(parents=True)
        (tmp_path / top / "a/b" / name).write_text(name)
    return tmp_path / "tree"


@pytest.fixture(params=["walker", "fuse", "clone", "store"])
def reader(request, root):
    """Gives `look(path)` and `names(path)`, and checks that no descriptor stays open."""
    top, before = bytes(root), open_descriptors()
    if request.param == "clone":
        tree = CloneTree({b"": top}, own=True)
        yield tree.entry, tree.names
    elif request.param == "store":
        with closing(ProjectTree(str(root))) as tree:
            yield tree.lstat, tree.names
    else:
        with closing(Host(top) if request.param == "fuse" else Walker()) as walker:
            yield (lambda path: walker.lstat(top, path)), (lambda path: walker.names(top, path))
    assert open_descriptors() <= before


def open_descriptors():
    return len(os.listdir("/dev/fd"))


def test_entries_are_found_in_any_order(reader):
    look, names = reader
    for path in b"a/b/inside", b"", b"a/b", b"a/b/inside", b"a":
        assert look(path)
    assert [names(path) for path in (b"a/b", b"", b"a")] == [[b"inside"], [b"a"], [b"b"]]


def test_a_name_that_starts_as_another_is_not_taken_for_it(root, reader):
    look, _ = reader
    (root / "a/bb").mkdir()
    assert look(b"a/b/inside")
    assert look(b"a/bb/inside") is None


@pytest.mark.parametrize("target", ["../elsewhere/a", "a", "link"])
def test_a_link_on_the_way_is_not_followed(root, reader, target):
    look, names = reader
    (root / "link").symlink_to(target)
    assert look(b"link")
    assert look(b"link/b") is None
    assert names(b"link") == names(b"link/b") == []


def test_nothing_lies_below_a_file_or_a_fifo(root, reader):
    look, names = reader
    os.mkfifo(root / "fifo")
    assert look(b"fifo/x") is look(b"a/b/inside/x") is None
    assert names(b"fifo") == names(b"a/b/inside") == []


def test_a_path_far_past_path_max_is_reached_with_few_descriptors(root, reader):
    look, names = reader
    parts, fd = [b"d" * 100] * 150, open_directory(None, bytes(root))
    for name in parts:
        os.mkdir(name, dir_fd=fd)
        above, fd = fd, open_directory(fd, name)
        os.close(above)
    os.close(fd)
    before = open_descriptors()
    assert look(b"/".join(parts))
    assert open_descriptors() <= before + 36  # the last 32, and one for each 32 above
    assert names(b"/".join(parts[:100])) == names(parts[0]) == parts[:1]


@pytest.mark.parametrize("rest", ["", "/gone/too", "/file/below"])
def test_the_nearest_directory_is_the_last_on_the_way(root, rest):
    (root / "x/y").mkdir(parents=True)
    (root / "x/y/file").touch()
    walker = Walker()
    assert walker.nearest(bytes(root), f"x/y{rest}".encode()).st_ino == (root / "x/y").stat().st_ino
    assert walker.nearest(bytes(root / "absent"), b"x") is None
    walker.close()


def test_the_way_back_up_a_deep_tree_opens_each_directory_about_once(root):
    entered = []
    walker = Walker(lambda at, name: entered.append(name) or open_directory(at, name))
    os.makedirs(root / ("d/" * 600))
    before = open_descriptors()
    for depth in range(600, 0, -1):
        assert walker.lstat(bytes(root), b"/".join([b"d"] * depth))
        assert open_descriptors() <= before + MAX_OPEN
    walker.close()
    assert len(entered) <= 2 * 600


@pytest.mark.parametrize(("swapped_at", "listed"), [(b"a", []), (b"b", [b"inside"])])
def test_a_directory_swapped_for_a_link_during_the_walk_leads_nowhere_else(
    root, swapped_at, listed
):
    def enter(at, name):
        if name == swapped_at and not (root / "moved").exists():
            (root / "a").rename(root / "moved")
            (root / "a").symlink_to("../elsewhere/a")
        return open_directory(at, name)

    with closing(Walker(enter)) as walker:
        assert walker.names(bytes(root), b"a/b/.") == listed
        assert walker.lstat(bytes(root), b"a/b/secret") is None


def test_a_replaced_directory_shows_after_a_close(root):
    with closing(Walker()) as walker:
        assert walker.lstat(bytes(root), b"a/b/inside")
        (root / "a").rename(root / "moved")
        (root / "../elsewhere/a").rename(root / "a")
        walker.close()
        assert walker.names(bytes(root), b"a/b") == [b"secret"]


def test_each_root_has_its_own_directories(root):
    with closing(Walker()) as walker:
        assert walker.names(bytes(root), b"a/b") == [b"inside"]
        assert walker.names(bytes(root.with_name("elsewhere")), b"a/b") == [b"secret"]


@pytest.mark.parametrize("path", [b"..", b"../elsewhere", b"a/../../elsewhere/a"])
def test_dot_dot_finds_nothing(root, path):
    with closing(Walker()) as walker:
        assert walker.lstat(bytes(root), path) is None
        assert walker.names(bytes(root), path) == []


def test_an_error_names_the_whole_path(root):
    with closing(Walker()) as walker, pytest.raises(FileNotFoundError) as caught:
        walker.directory(bytes(root), b"a/b/inside/x")
    assert caught.value.filename == bytes(root / "a/b/inside/x")
