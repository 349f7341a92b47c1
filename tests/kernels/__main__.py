"""Run tests on other kernels, as root on x86-64 Debian: `python -m tests.kernels [--help]`.

QEMU emulates a machine that boots Debian's newest kernel of each series. It has no network, sees
this machine's files read-only, and keeps its temporary files on an ext4 disk of its own.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.facilities import require_program

CHECKOUT = Path(__file__).resolve().parent.parent.parent
TESTS = [
    "tests/kernels/doctor.py",
    "tests/cases/test_confinement.py",
    "tests/kernels/power_cuts.py",
]
MODULES = [
    "virtio_pci",
    "virtio_blk",
    "9pnet_virtio",
    "9p",
    "crc32c_generic",
    "ext4",
    "fuse",
    "loop",
]
VERDICT = "pytest exited with"
INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t 9p -o ro,cache=loose,msize=512000 host /host
exec /busybox switch_root /host /bin/sh -c "$(/busybox cat /job)"
"""
JOB = """
export PATH={path} LANG=C.UTF-8 CI=true HOME=/run
mount -t proc none /proc; mount -t sysfs none /sys
mount -t devtmpfs none /dev; mount -t tmpfs none /run
mkdir /dev/pts /dev/shm; mount -t devpts none /dev/pts; mount -t tmpfs none /dev/shm
ln -s /proc/self/fd /dev/fd; ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
busybox ip link set lo up
mount /dev/vda /tmp; chmod 1777 /tmp; cd {checkout}; uname -r
{pytest} </dev/null | cat
echo o >/proc/sysrq-trigger; sleep 60
"""


def output(*argv, **options):
    return subprocess.check_output(argv, text=True, **options)


def unpack_kernel(series, top):
    """Returns its release."""
    pattern = rf"^linux-image-{series}\.[0-9]+(-[0-9]+|\+deb[0-9]+)-amd64$"
    found = output("apt-cache", "search", "--names-only", pattern)
    if not found:
        sys.exit(f"apt offers no Linux {series}. Run apt-get update, or name another series.")
    package = output("sort", "--version-sort", input=found).splitlines()[-1].split()[0]
    output("apt-get", "download", "-qq", package, cwd=top)
    output("dpkg", "--extract", *top.glob("*.deb"), top)
    if not (top / "lib").exists():
        (top / "lib").symlink_to("usr/lib")
    return package.removeprefix("linux-image-")


def make_initrd(top, release, job):
    root = top / "initrd"
    for name in ("modules", "host"):
        (root / name).mkdir(parents=True)
    output("depmod", "--basedir", top, release)
    steps = output("modprobe", "--show-depends", "-ad", top, "-S", release, *MODULES).splitlines()
    files = dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))
    for order, file in enumerate(files):
        (root / f"modules/{order:02}.ko").write_bytes(subprocess.check_output(["xz", "-dcf", file]))
    shutil.copy(require_program("busybox"), root)
    (root / "job").write_text(job)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    output("sh", "-c", "find . | busybox cpio -o -H newc >../initrd.cpio 2>&-", cwd=root)


def passes_on(series, arguments, top):
    release = unpack_kernel(series, top)
    pytest = shlex.join([sys.executable, "-m", "pytest", "-v", "-pno:cacheprovider", *arguments])
    job = JOB.format(
        path=shlex.quote(f"{os.environ['PATH']}:/usr/sbin"),
        checkout=shlex.quote(str(CHECKOUT)),
        pytest=f"({pytest} --timeout 0; echo {VERDICT} $?)",
    )
    make_initrd(top, release, job)
    output("mkfs.ext4", "-q", top / "disk", "4G")
    qemu = [
        require_program("qemu-system-x86_64"),
        *shlex.split("-accel tcg -cpu max -smp 2 -m 3G -nic none -nographic -vga none -no-reboot"),
        *("-kernel", f"boot/vmlinuz-{release}", "-initrd", "initrd.cpio"),
        *("-append", "console=ttyS0 loglevel=0 panic=-1"),
        *("-drive", "file=disk,format=raw,if=virtio"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
    ]
    passed = False
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(qemu, cwd=top, text=True, errors="replace", **streams) as guest:
        for line in guest.stdout:
            print(line.replace("\x1b", ""), end="", flush=True)
            passed |= line.strip() == f"{VERDICT} 0"
    return passed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.kernels", description=__doc__)
    parser.add_argument("--series", action="append", help="repeatable (default: 6.1 and 6.12)")
    parser.add_argument("pytest", nargs="*", default=TESTS, help="its arguments, after --")
    given, failed = parser.parse_args(), []
    for series in given.series or ["6.1", "6.12"]:
        with tempfile.TemporaryDirectory(prefix="kernel-") as top:
            if not passes_on(series, given.pytest, Path(top)):
                failed.append(series)
    return f"failed on {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
