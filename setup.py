"""Builds the C parts. All else about the package is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys

from setuptools import Command, Distribution, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOTS = {
    "deltabox": "deltabox",
    "deltabox_fs": "fs/deltabox_fs",
    "deltabox_isolation": "isolation/deltabox_isolation",
}
LAUNCHER = "deltabox/_native/deltabox"


def make():
    if not shutil.which("make") or not shutil.which(os.environ.get("CC", "cc").split()[0]):
        raise SystemExit(
            "Building deltabox needs make and a C compiler.\n"
            "Debian, Ubuntu: sudo apt-get install build-essential. macOS: xcode-select --install."
        )
    subprocess.run(
        ["make", "-C", "native", f"ZIG={shlex.quote(sys.executable)} -m ziglang"], check=True
    )


class BuildPackages(build_py):
    def run(self):
        make()
        for package in () if self.editable_mode else ROOTS:
            # A module that an earlier build left here would be installed with the rest.
            shutil.rmtree(os.path.join(self.build_lib, package), ignore_errors=True)
        super().run()
        for package, root in () if self.editable_mode else ROOTS.items():
            if os.path.isdir(built := os.path.join(root, "_native")):
                to = os.path.join(self.build_lib, package, "_native")
                skip = shutil.ignore_patterns("*.flags", ".*")
                shutil.copytree(built, to, ignore=skip, dirs_exist_ok=True)


class BuildLauncher(Command):
    """Takes the place of build_scripts, which would read the program as text."""

    user_options = ()

    def initialize_options(self):
        self.build_dir = None

    def finalize_options(self):
        self.set_undefined_options("build", ("build_scripts", "build_dir"))

    def get_source_files(self):
        return []

    def run(self):
        make()
        self.mkpath(self.build_dir)
        shutil.copy(LAUNCHER, self.build_dir)


class PlatformWheel(bdist_wheel):
    def get_tag(self):
        return ("py3", "none", super().get_tag()[2])  # the C does not link against Python


class NativeDistribution(Distribution):
    def has_ext_modules(self):
        return True


setup(
    packages=[
        name
        for package, root in ROOTS.items()
        for name in find_packages(os.path.dirname(root) or ".", include=[package, f"{package}.*"])
    ],
    package_dir=ROOTS,
    package_data={
        "": ["py.typed", "**/*.toml", "**/*.?js", "assets/**", "Containerfile", "completions/*"]
    },
    scripts=[LAUNCHER],
    distclass=NativeDistribution,
    cmdclass={
        "build_py": BuildPackages,
        "build_scripts": BuildLauncher,
        "bdist_wheel": PlatformWheel,
    },
)
