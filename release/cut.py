"""Set the version everywhere, commit and tag. If any step fails, nothing has changed."""

import argparse
import re
import subprocess
from pathlib import Path

from release.bundle import CHECKOUT

# An npm package's own version, and those of our other packages that it depends on.
_MANIFEST = r'(?m)^((?:  "version"| +"@?deltabox[/\w-]*"): ")(\d[^"]*)'
# The same in the lock file, which has our packages under their directories' names.
_LOCK = (
    r'(?m)^(    "\w+": \{\n(?:      "name": .*\n)?      "version": "'
    r'| +"@?deltabox[/\w-]*": ")(\d[^"]*)'
)

PLACES = {
    "deltabox/_version.py": r'(?m)^(__version__ = ")([^"]+)',
    "Formula/deltabox.rb": r'(?m)^(  version ")([^"]+)',
    "node/package-lock.json": _LOCK,
    **{
        f"node/{each.parent.name}/package.json": _MANIFEST
        for each in CHECKOUT.glob("node/*/package.json")
    },
}


def versions(checkout: Path) -> dict[str, str]:
    """The version that each file states, or "" if it states none, or several."""
    found = {
        name: {match[2] for match in re.finditer(place, (checkout / name).read_text())}
        for name, place in PLACES.items()
    }
    return {name: stated.pop() if len(stated) == 1 else "" for name, stated in found.items()}


def cut(version: str, checkout: Path = CHECKOUT) -> None:
    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=checkout, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"git {arguments[0]} failed, so nothing was changed:\n{done.stderr}")
        return done.stdout.strip()

    if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", version):
        raise SystemExit(f"{version!r} is not a version such as 1.2.3")
    for name, current in versions(checkout).items():
        if not current:
            raise SystemExit(f"{name} states no version, or several")
        if _numbers(version) < _numbers(current):
            raise SystemExit(f"{version} is older than the {current} in {name}")
    if git("status", "--porcelain", "--untracked-files=no"):
        raise SystemExit("the checkout has uncommitted changes; commit or stash them first")
    start = git("rev-parse", "HEAD")
    try:
        for name, place in PLACES.items():
            path = checkout / name
            path.write_text(re.sub(place, rf"\g<1>{version}", path.read_text()))
        git("commit", "--allow-empty", "-am", f"Release {version}")
        git("tag", "-a", f"v{version}", "-m", f"deltabox {version}")
    except BaseException:
        git("reset", "--quiet", "--soft", start)
        git("checkout", start, "--", *PLACES)
        raise
    print(f"Tagged v{version}. To release it: git push --atomic origin HEAD v{version}")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m release.cut", description=__doc__)
    parser.add_argument("version", help="such as 1.2.3")
    cut(parser.parse_args().version)
