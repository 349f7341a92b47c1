"""Build the release bundle for this machine: deltabox, its dependencies and a Python.

The bundle takes a copy of the Python that runs this, so on macOS use a relocatable one.
"""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
LIB = f"lib/python{sysconfig.get_python_version()}"
_PIP = (sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target")

# Parts of the standard library that deltabox never uses, and that would bring large libraries.
_LEFT_OUT = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "dist-packages", "sitecustomize.py", "config-*", "test"),
    *("idlelib", "tkinter", "turtledemo", "ensurepip", "lib2to3", "EXTERNALLY-MANAGED"),
    *("_test*", "_tkinter*", "_curses*", "_dbm*", "_gdbm*", "readline.*", "nis.*", "_crypt.*"),
)
# glibc belongs with the system's loader, so it is the one thing that a bundle does not bring.
_GLIBC = re.compile(r"(libc|libm|libdl|libpthread|librt|libutil|ld-linux.*)\.so")


def platform_name() -> str:
    machine = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
    return f"{'macos' if sys.platform == 'darwin' else 'linux'}-{machine}"


def build(out: Path, extras: str) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    archive = out / f"deltabox-{platform_name()}.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, "deltabox")
        _copy_python(top)
        _install(top, Path(scratch), extras)
        if sys.platform == "linux":
            _copy_libraries(top)
        else:
            _name_libraries(top)
            _check_for_mac(top, platform.machine())
        # Hashes, unlike times, still hold after unpacking.
        compileall = ["compileall", "-qqf", "-j0", "--invalidation-mode", "unchecked-hash"]
        _run(top / "bin/python3", "-I", "-m", *compileall, top / LIB)
        _run(top / "bin/deltabox", "--version")
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(top, "deltabox", filter=_unowned)
    with open(archive, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    Path(f"{archive}.sha256").write_text(f"{digest}  {archive.name}\n")
    return archive


def try_for_mac(extras: str) -> int:
    """Assemble the arm64 macOS bundle, but for its Python, and check it. Counts its binaries."""
    import tomllib

    import ziglang
    from packaging.requirements import Requirement

    from release import macho

    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    optional = (project["optional-dependencies"][extra] for extra in extras.split(",") if extra)
    wanted = [
        f"{each.name}{each.specifier}"
        for each in map(Requirement, [*project["dependencies"], *chain(*optional)])
        if not each.marker or each.marker.evaluate({"sys_platform": "darwin"})
    ]
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, "deltabox")
        zig = f"{ziglang.__path__[0]}/zig cc -target aarch64-macos.{macho.OLDEST_MACOS}.0"
        cross = {"SYSTEM": "Darwin", "CC": zig, "LINUX_CC": "false"}  # the guest is not for macOS
        _run(*_PIP, top, "--no-deps", _copy_source(Path(scratch)), WERROR="1", **cross)
        wheels = "--only-binary=:all:", f"--platform=macosx_{macho.OLDEST_MACOS}_0_arm64"
        _run(*_PIP, top / LIB, *wheels, "--python-version=3.12", *wanted)
        _check_for_mac(top, "arm64")
        return len(list(macho.binaries(top)))


def _name_libraries(top: Path) -> None:
    """Homebrew leaves a library alone only if its own name starts with @rpath."""
    from release import macho

    for path, _ in macho.binaries(top):
        if path.name != "guest" and not (macho.install_name(path) or "@rpath/").startswith(
            "@rpath/"
        ):
            _run("install_name_tool", "-id", f"@rpath/{path.name}", path)
            _run("codesign", "--force", "--sign", "-", path)


def _check_for_mac(top: Path, machine: str) -> None:
    from release import macho

    if problems := list(macho.problems(top, machine)):
        raise SystemExit("\n".join(problems))


def _unowned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def _run(*argv: str | Path, **variables: str) -> str:
    environment = {**os.environ, "DELTABOX_SERVER": "0", **variables}
    return subprocess.run(argv, check=True, stdout=-1, text=True, env=environment).stdout


def _copy_python(top: Path) -> None:
    (top / "bin").mkdir(parents=True)
    shutil.copy(os.path.realpath(sys.executable), top / "bin/python3")
    shutil.copytree(sysconfig.get_path("stdlib"), top / LIB, ignore=_LEFT_OUT)
    if sys.platform == "darwin":
        for library in Path(sys.base_prefix, "lib").glob("libpython*.dylib"):
            shutil.copy(library, top / "lib")
    # With this file, Python ignores the user's own packages and settings.
    paths = [f"../{LIB}", f"../{LIB}/lib-dynload", f"../{LIB}/site-packages"]
    (top / "bin/python3._pth").write_text("".join(f"{path}\n" for path in paths))


def _copy_source(scratch: Path) -> Path:
    """A copy is built, so that no leftover of the checkout's own builds gets in."""
    source = scratch / "source"
    leftovers = shutil.ignore_patterns(
        ".*", "_native", "build", "dist", "*.egg-info", "results", "node_modules"
    )
    shutil.copytree(CHECKOUT, source, ignore=leftovers)
    return source


def _install(top: Path, scratch: Path, extras: str) -> None:
    source, packages = _copy_source(scratch), top / LIB / "site-packages"
    target = f"{source}[{extras}]" if extras else str(source)
    _run(*_PIP, packages, target)
    shutil.move(packages / "bin/deltabox", top / "bin")
    shutil.rmtree(packages / "bin")
    for origin in packages.glob("*.dist-info/direct_url.json"):
        origin.unlink()
    shutil.copy(CHECKOUT / "LICENSE", top)


def _copy_libraries(top: Path) -> None:
    libraries = {"libseccomp.so.2": _loaded("libseccomp.so.2")}  # opened by name, at run time
    for binary in (Path(os.path.realpath(sys.executable)), *top.rglob("*.so")):
        libraries.update(_needed(binary))
    notices = top / "licenses"
    notices.mkdir()
    for name, path in libraries.items():
        if top not in path.parents and not _GLIBC.match(name):
            shutil.copy(path, top / "lib" / name)
            if notice := _copyright(path):
                shutil.copy(notice, notices / name)
    # An RPATH, unlike LD_LIBRARY_PATH, reaches all that Python loads and none of what it runs.
    patchelf = shutil.which("patchelf") or shutil.which(
        "patchelf", path=Path(sys.executable).parent
    )
    if not patchelf:
        raise SystemExit("Building a bundle needs patchelf: pip install patchelf")
    _run(patchelf, "--force-rpath", "--set-rpath", "$ORIGIN/../lib", top / "bin/python3")


def _needed(binary: Path) -> Iterator[tuple[str, Path]]:
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
    for name, path in re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE):
        yield name, Path(path).resolve()


def _loaded(name: str) -> Path:
    import ctypes

    ctypes.CDLL(name)
    maps = Path("/proc/self/maps").read_text().split()
    return Path(next(word for word in maps if name in word))


def _copyright(library: Path) -> Path | None:
    if not shutil.which("dpkg"):
        return None
    owner = subprocess.run(["dpkg", "-S", f"*/{library.name}"], capture_output=True, text=True)
    notice = Path("/usr/share/doc", owner.stdout.partition(":")[0], "copyright")
    return notice if notice.is_file() else None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m release.bundle", description=__doc__)
    parser.add_argument("--out", type=Path, default=CHECKOUT / "dist")
    parser.add_argument("--extras", default="console,mcp", help="(default: %(default)s)")
    parser.add_argument("--try-for-mac", action="store_true", help="on Linux; needs ziglang")
    args = parser.parse_args()
    if args.try_for_mac:
        print(f"{try_for_mac(args.extras)} binaries are fit for a Mac")
    else:
        print(build(args.out, args.extras))


if __name__ == "__main__":
    main()
