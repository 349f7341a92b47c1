"""Hosts that lack something, arranged inside namespaces of the test's own. They need root."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.box import ORDINARY_ID, Box, entering
from tests.support.facilities import require_program, require_root
from tests.support.trees import write_files

# This limit belongs to the user namespace that sets it. The machine's own is out of its reach.
_REFUSE_NAMESPACES = "echo 0 > /proc/sys/user/max_user_namespaces"
# fusermount3 serves only a user who has a name.
_OPEN_FUSE = f"""
mount --bind "$0/fuse" /dev/fuse
(cat /etc/passwd; echo ordinary:x:{ORDINARY_ID}:{ORDINARY_ID}::/:/bin/sh) > "$0/passwd"
mount --bind "$0/passwd" /etc/passwd
"""
_REMOVE_FUSE = """
mkdir "$0/dev"; mount -t tmpfs tmpfs "$0/dev"; cd "$0/dev"
for name in full null random tty urandom zero; do touch $name; mount --bind /dev/$name $name; done
mkdir pts shm; mount --rbind /dev/shm shm; mount -t devpts -o ptmxmode=666 devpts pts
ln -s pts/ptmx ptmx; ln -s /proc/self/fd fd
mount --rbind . /dev
"""


@contextmanager
def lacking(*, namespaces=False, fuse=False, ordinary_user=True, view=None, under=None):
    """A `Box` on a host that refuses user namespaces, or has no /dev/fuse, or both.

    Its `as_root` runs a script as that host's root.
    """
    require_root()
    holding = [require_program("unshare"), "--user", "--mount", "sh", "-c", "echo; read _"]
    with (
        subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
        Box(under, ordinary_user=ordinary_user, view=view) as box,
    ):
        assert holder.stdout.readline(), "could not make the test's namespaces"
        for name in ("uid_map", "gid_map"):
            with open(f"/proc/{holder.pid}/{name}", "w") as mapping:
                mapping.write("0 0 65536")
        enter = [require_program("nsenter"), f"--target={holder.pid}", "--user", "--mount"]
        steps = [_REMOVE_FUSE] if fuse else [_OPEN_FUSE] if ordinary_user else []
        steps += [_REFUSE_NAMESPACES] if namespaces else []
        subprocess.run([*enter, "sh", "-ec", "\n".join(steps), box.root], check=True)
        box.prefix = entering(holder.pid, ORDINARY_ID if ordinary_user else 0, "--user", "--mount")
        box.as_root = lambda script: subprocess.run([*enter, "sh", "-ec", script], check=True)
        yield box


@contextmanager
def next_project(box):
    """The box with a new home and project, which spares starting its host and servers again."""
    place, settings = Path(tempfile.mkdtemp(dir=box.root)), (box.home / ".gitconfig").read_text()
    box.home, box.project = place / "home", place / "project"
    write_files(box.home, {".gitconfig": settings})
    box.project.mkdir()
    before, box.env = box.env, {**box.env, "HOME": str(box.home)}
    try:
        yield box
    finally:
        box.env = before
