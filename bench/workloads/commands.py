"""What commands cost inside a sandbox."""

import io
import json
import os
import sys
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import Result, Sampler, Target, check, compare, run, sh
from bench.sandboxes import CLONE, NATIVE, OVERLAY, Sandbox, Shell, sandboxes
from bench.site import Site

EMPTY = ":"
GREP = "grep -r --exclude-dir=.git -l import . | wc -l"
AS_OVERLAY = Target(OVERLAY, 1)
CLONE_AS_NATIVE = Target(NATIVE, 1.05, CLONE)


def _checked(shell: Shell, script: str, expected: str) -> float:
    elapsed, output = shell(script)
    check(output.strip() == expected.strip(), f"{expected!r}, not {output[-200:]!r}")
    return elapsed


def _warm(
    site: Site, project: Path, work: str, script: str, out: str, rounds: int, *targets: Target
) -> Result:
    """One sandbox of each kind, which has run the script twice before it is timed."""
    with ExitStack() as stack:
        shells: dict[str, Shell] = {}

        def sample(name: str, sandbox: Sandbox) -> float | list[float]:
            if name not in shells:
                shells[name] = stack.enter_context(sandbox(site, project))
                shells[name](script)
            if script == EMPTY:  # so short that the last contender's clean-up would swamp it
                return [_checked(shells[name], script, out) for _ in range(20)][10:]
            return _checked(shells[name], script, out)

        samplers = {name: partial(sample, name, box) for name, box in sandboxes(site).items()}
        return compare(work, samplers, site.rounds(rounds), *targets)


def fresh(site: Site, project: Path, script: str, out: str, first: str = "") -> dict[str, Sampler]:
    """A new sandbox for each sample, in which `first` runs untimed."""

    def sample(sandbox: Sandbox) -> float:
        with sandbox(site, project) as shell:
            if first:
                shell(first)
            os.sync()
            return _checked(shell, script, out)

    boxes = sandboxes(site)
    if first:
        boxes.pop("sandlock", None)  # its changes do not outlast a command
    return {name: partial(sample, sandbox) for name, sandbox in boxes.items()}


def empty_command(site: Site) -> Iterator[Result]:
    yield _warm(site, site.django, "sh -c :", EMPTY, "", 10, Target(NATIVE, 4))


def reading(site: Site) -> Iterator[Result]:
    project = site.django
    count = sh(project, GREP)[1]
    status = "git status --porcelain"
    yield _warm(site, project, "git status, warm", status, "", 15, Target(NATIVE, 1.15))
    yield _warm(site, project, "grep -r, warm", GREP, count, 11, Target(NATIVE, 1.6))
    yield compare("grep -r, first", fresh(site, project, GREP, count), site.rounds(3), AS_OVERLAY)


def writing(site: Site) -> Iterator[Result]:
    with site.copy_of(site.django) as project:
        os.link(site.root / "django.tar", project / "tree.tar")
        untar = "mkdir new && tar xf tree.tar -C new --strip-components=1 --no-same-owner"
        size = str((project / "tests/runtests.py").stat().st_size)
        for work, samplers in {
            "untar": fresh(site, project, f"{untar}; wc -c < new/tests/runtests.py", size),
            "rm -r, untarred files": fresh(site, project, "rm -r new; ! test -e new", "", untar),
            "rm -r, the project's files": fresh(site, project, "rm -r ./*; ls", ""),
        }.items():
            yield compare(work, samplers, site.rounds(3), AS_OVERLAY, warm=False)


def django_tests(site: Site) -> Iterator[Result]:
    with site.copy_of(site.django) as project:
        run(project, "cp", "-r", site.root / "requirements", ".requirements")
        python = os.path.realpath(sys.executable)
        runner = f"PYTHONPATH=$PWD:$PWD/.requirements {python} tests/runtests.py --parallel 1"
        # Which tests pass depends on the Python; the same ones must do so in each sandbox.
        script = f"{runner} utils_tests 2>&1 | grep -E '^(OK|FAILED|Found)'"
        verdict = sh(project, script)[1]
        targets = Target(NATIVE, 1.15), CLONE_AS_NATIVE
        yield _warm(site, project, "Django's utils_tests", script, verdict, 3, *targets)


def c_build(site: Site) -> Iterator[Result]:
    units = range(40)
    with site.scratch() as project:
        for n in units:
            header = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
            body = "".join(
                f"int f{n}_{k}(const char *s) {{ int h = {k}; while (*s) h = h * 31 + *s++;"
                " return h % 7; }\n"
                for k in range(15)
            )
            (project / f"u{n}.c").write_text(header + body)
        (project / "main.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
        objects = " ".join(f"u{n}.o" for n in units)
        (project / "Makefile").write_text(f"CFLAGS = -O2 -MD\nmain: main.o {objects}\n")
        samplers = fresh(site, project, "make -s -j2 && ./main", "built")
        targets = Target(NATIVE, 1.15), CLONE_AS_NATIVE
        yield compare("make -j2, 41 C files", samplers, site.rounds(5), *targets, warm=False)


def npm_ci(site: Site) -> Iterator[Result]:
    names = [f"p{n}" for n in range(300)]
    with site.scratch() as project:
        (project / "vendor").mkdir()
        for name in names:
            _write_package(project / "vendor" / f"{name}.tgz", name)
        dependencies = {name: f"file:vendor/{name}.tgz" for name in names}
        (project / "package.json").write_text(json.dumps({"dependencies": dependencies}))
        flags = "--offline --no-audit --no-fund --no-update-notifier --silent --cache .npm"
        sh(project, f"npm install {flags} && rm -r node_modules")
        samplers = fresh(site, project, f"npm ci {flags} && ls node_modules | wc -l", "300")
        targets = Target(NATIVE, 1.1), AS_OVERLAY, CLONE_AS_NATIVE
        yield compare("npm ci, 300 packages", samplers, site.rounds(15), *targets, warm=False)


def _write_package(path: Path, name: str) -> None:
    files = {f"lib/m{n}.js": f"exports.{name} = {n};\n" * 100 for n in range(14)}
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
    with tarfile.open(path, "w:gz") as archive:
        for member, text in files.items():
            info = tarfile.TarInfo(f"package/{member}")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
