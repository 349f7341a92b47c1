"""Run tests through the macOS code on Linux, as root: `python -m tests.mac PYTEST_ARGUMENTS...`.

It installs a copy of the checkout, tests included, that takes the platform for Darwin. That copy
has stand-ins for Apple's libraries and for `sandbox-exec`, a warm server that never forks, and its
temporary directory on a disk that ignores case.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
CC = ["cc", "-O2", "-pthread", "-Wall", "-Wextra", "-Werror"]


def install(top):
    source, library = top / "lib/source", top / "lib/libSystem.so"
    wrapper = top / "bin/sandbox-exec"
    venv.create(top, symlinks=True)
    (top / "git").symlink_to(Path(sys.prefix, "git"))
    left_out = shutil.ignore_patterns(".*", "__pycache__", "node", "build", "results")
    shutil.copytree(CHECKOUT, source, ignore=left_out)
    replacements = {
        "sys.platform": '"darwin"',
        "/usr/lib/libSystem.B.dylib": library,
        "/System/Library/Frameworks/CoreServices.framework/CoreServices": library,
        "/usr/bin/sandbox-exec": wrapper,
    }
    for file in source.rglob("*.py"):
        text = file.read_text()
        for old, new in replacements.items():
            text = text.replace(old, str(new))
        file.write_text(text)
    stand_in = CHECKOUT / "tests/fs/darwin/stand_in.c"
    subprocess.run([*CC, "-shared", "-fPIC", "-DSILENT", stand_in, "-o", library], check=True)
    packages = sysconfig.get_path("purelib")
    paths = [source, source / "fs", source / "isolation", packages, "import tests.mac.system"]
    (top / os.path.relpath(packages, sys.prefix) / "mac.pth").write_text("\n".join(map(str, paths)))
    shutil.copy(source / "deltabox/_native/deltabox", top / "bin")
    program = f"import sys; sys.path.append({packages!r})\n{(HERE / 'seatbelt.py').read_text()}"
    wrapper.write_text(f"#!{sys.executable} -IS\n{program}")
    wrapper.chmod(0o755)
    return source


@contextmanager
def disk_that_ignores_case(top):
    for name in ("disk", "store/tree", "store/open"):
        (top / name).mkdir(parents=True)
    fuse = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True)
    subprocess.run([*CC, HERE / "disk.c", *fuse.split(), "-o", top / "store/serve"], check=True)
    with subprocess.Popen([top / "store/serve", top / "disk"], cwd=top / "store") as server:
        while not os.path.ismount(top / "disk"):
            assert server.poll() is None, "the disk did not mount"
            time.sleep(0.01)
        try:
            yield top / "disk"
        finally:
            server.terminate()  # it unmounts


def main():
    with tempfile.TemporaryDirectory(prefix="mac-") as scratch:
        top = Path(scratch)
        top.chmod(0o755)
        (top / "folders").mkdir()
        (top / "folders").chmod(0o1777)  # where each user's temporary directories lie
        source = install(top / "venv")  # a session may read a venv that holds no project
        with disk_that_ignores_case(top) as disk:
            env = {**os.environ, "TMPDIR": str(disk), "DELTABOX_SERVER": "spawn"}
            pytest = [top / "venv/bin/python3", "-m", "pytest", "-q", *sys.argv[1:]]
            return subprocess.run(pytest, cwd=source, env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
