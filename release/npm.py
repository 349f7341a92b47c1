"""Turn each release bundle in a directory into the npm package for its platform."""

import argparse
import io
import json
import tarfile
from pathlib import Path

from release.bundle import CHECKOUT


def platform_package(bundle: Path, out: Path) -> Path:
    system, machine = bundle.name.removesuffix(".tar.gz").split("-")[1:]
    system, machine = system.replace("macos", "darwin"), machine.replace("x86_64", "x64")
    manifest = {
        "name": f"@deltabox/{system}-{machine}",
        **json.loads((CHECKOUT / "node/platform/package.json").read_text()),
        "os": [system],
        "cpu": [machine],
        **({"libc": ["glibc"]} if system == "linux" else {}),
    }
    package = out / f"deltabox-{system}-{machine}-{manifest['version']}.tgz"
    with tarfile.open(bundle) as source, tarfile.open(package, "w:gz", compresslevel=6) as tar:
        text = json.dumps(manifest, indent=2).encode()
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(text)
        tar.addfile(entry, io.BytesIO(text))
        for entry in source:
            if entry.issym() or entry.islnk():
                raise SystemExit(f"{bundle} has a link, which npm would drop: {entry.name}")
            if entry.isfile():
                content = source.extractfile(entry)
                entry.name, entry.pax_headers = f"package/{entry.name.partition('/')[2]}", {}
                tar.addfile(entry, content)
    return package


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m release.npm", description=__doc__)
    parser.add_argument("dist", type=Path, help="it holds the bundles, and gets the packages")
    dist = parser.parse_args().dist
    if not (bundles := sorted(dist.glob("deltabox-*.tar.gz"))):
        raise SystemExit(f"{dist} holds no bundle; build one with: python -m release.bundle")
    for each in bundles:
        print(platform_package(each, dist))
