"""Write a release's own install.sh and Homebrew formula, with its address and checksums."""

import argparse
import re
from pathlib import Path

from release.bundle import CHECKOUT


def render(url: str, dist: Path, checkout: Path = CHECKOUT) -> None:
    """`url` is the project's home, and `dist` holds every bundle's sha256 file."""
    url = url.rstrip("/")
    if not re.fullmatch(r"https://[\w.-]+(:\d+)?(/[\w.~-]+)*", url, re.ASCII):
        raise SystemExit(f"{url!r} is not a plain https address")

    def checksum(match: re.Match[str]) -> str:
        file = dist / f"deltabox-{match[1]}.tar.gz.sha256"
        found = re.match(r"[0-9a-f]{64}\b", file.read_text()) if file.exists() else None
        if not found:
            raise SystemExit(f"{file} is missing or holds no checksum; build that bundle first")
        return found[0]

    formula = (checkout / "Formula/deltabox.rb").read_text().replace("@PROJECT_URL@", url)
    formula = re.sub(r"@SHA256 ([\w-]+)@", checksum, formula)
    script = (checkout / "install.sh").read_text()
    (dist / "deltabox.rb").write_text(formula)
    (dist / "install.sh").write_text(script.replace('PROJECT_URL=""', f'PROJECT_URL="{url}"'))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m release.render", description=__doc__)
    parser.add_argument("url", help="the project's home, such as its GitHub repository")
    parser.add_argument("dist", type=Path, help="the directory that holds the bundles")
    render(**vars(parser.parse_args()))
