"""Getting the inputs, and a place and a user to run as."""

import ctypes
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = {"django": "5.2", "sympy": "1.14.0"}
ORDINARY_ID = 54321
_CLONE_NEWNS, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 0x20000, 4, 36


def fetch_inputs(cache: Path) -> None:
    """Each source distribution as `NAME.tar`, and what Django's tests import."""
    pip = [sys.executable, "-m", "pip", "-q"]
    if not (cache / "django.tar").exists():
        requirements = ["--upgrade", "--target", str(cache / "requirements"), "asgiref", "sqlparse"]
        subprocess.run([*pip, "install", *requirements], check=True)
    for name, version in SOURCES.items():
        if (cache / f"{name}.tar").exists():
            continue
        with tempfile.TemporaryDirectory() as download:
            sdist = ["--no-deps", "--no-binary", name, f"{name}=={version}"]
            subprocess.run([*pip, "download", "-d", download, *sdist], check=True)
            with gzip.open(next(Path(download).iterdir())) as packed:
                (cache / f"{name}.part").write_bytes(packed.read())
        (cache / f"{name}.part").rename(cache / f"{name}.tar")


def move_in(root: Path, *, want_xfs: bool) -> Path | None:
    """Make `root` this process's world. Root becomes an ordinary user, and can offer an XFS."""
    libc = ctypes.CDLL(None, use_errno=True)
    home = root / "home"
    home.mkdir()
    identity = "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n"
    (home / ".gitconfig").write_text(identity)
    xfs = None
    if os.geteuid() == 0:
        if libc.unshare(_CLONE_NEWNS):
            raise OSError(ctypes.get_errno(), "cannot make a private mount namespace")
        _quietly("mount", "--make-rprivate", "/")
        _quietly("mknod", "-m", "666", root / "fuse", "c", "10", "229")
        _quietly("mount", "--bind", root / "fuse", "/dev/fuse")  # some hosts keep it for root
        entry = f"bench:x:{ORDINARY_ID}:{ORDINARY_ID}::{home}:/bin/sh\n"  # fusermount3 wants a name
        (root / "passwd").write_text(Path("/etc/passwd").read_text() + entry)
        _quietly("mount", "--bind", root / "passwd", "/etc/passwd")
        (root / "subuid").write_text("bench:200000:65536\n")  # for rootless podman
        for table in filter(os.path.exists, ("/etc/subuid", "/etc/subgid")):
            _quietly("mount", "--bind", root / "subuid", table)
        _quietly("mount", "--make-rshared", "/")  # as systemd has it, but not with the host
        if want_xfs and shutil.which("mkfs.xfs"):
            xfs, image = root / "xfs", root / "xfs.image"
            xfs.mkdir()
            _quietly("truncate", "-s", "2G", image)
            _quietly("mkfs.xfs", image)
            _quietly("mount", "-o", "loop", image, xfs)
        _quietly("chown", "-R", f"{ORDINARY_ID}:{ORDINARY_ID}", root)
        os.setgroups([])
        os.setgid(ORDINARY_ID)
        os.setuid(ORDINARY_ID)
        libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    path = [os.path.dirname(sys.executable), *os.get_exec_path()]
    kept = {k: v for k, v in os.environ.items() if k.startswith("DELTABOX_")}
    os.environ.clear()
    os.environ.update(kept, HOME=str(home), DELTABOX_STATE_DIR=str(root / "state"), LANG="C.UTF-8")
    os.environ["PATH"] = os.pathsep.join(entry for entry in path if os.access(entry, os.X_OK))
    return xfs


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((x.partition(": ")[2] for x in lines if x.startswith("model name")), "unknown CPU")
    return (
        f"{os.cpu_count()} cores of {model}, Linux {os.uname().release}, Python {sys.version[:6]}"
    )


def _quietly(*argv: str | Path) -> None:
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
