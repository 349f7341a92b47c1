"""A registry of each kind on the loopback. Each has `one` and `two`, with that value."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from contextlib import contextmanager

from tests.support.servers import web_server

PACKAGES = {"one": 1, "two": 2}


@contextmanager
def registry(directory, kind):
    """Serves packages of one kind, and gives its URL."""
    with web_server(directory) as port:
        url = f"http://127.0.0.1:{port}"
        for name, value in PACKAGES.items():
            for path, content in kind(name, value, url, directory).items():
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
                data = content.encode() if isinstance(content, str) else content
                (directory / path).write_bytes(data)
        yield url


def python(name, value, url, _):
    info, file = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
    wheel = _zip(
        {
            f"{name}.py": f"VALUE = {value}\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
    )
    link = f'<a href="{url}/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
    return {file: wheel, f"{name}/index.html": f"<!DOCTYPE html>{link}"}


def node(name, value, url, _):
    package = {"name": name, "version": "1.0.0", "bin": {name: "bin.js"}}
    archive = _tar(
        {
            "package/package.json": json.dumps(package),
            "package/index.js": f"module.exports = {value}",
            "package/bin.js": "#!/usr/bin/env node\nconsole.log(require('.'))",
        }
    )
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(archive).digest()).decode()}"
    shasum = hashlib.sha1(archive).hexdigest()
    dist = {"tarball": f"{url}/{name}-1.0.0.tgz", "integrity": integrity, "shasum": shasum}
    listing = {
        "name": name,
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**package, "dist": dist}},
        "time": {"1.0.0": "2020-01-01T00:00:00Z"},
    }
    return {f"{name}-1.0.0.tgz": archive, name: json.dumps(listing)}


def rust(name, value, url, _):
    crate = _tar(
        {
            f"{name}-1.0.0/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
            f"{name}-1.0.0/src/lib.rs": f"pub fn value() -> i32 {{ {value} }}",
        }
    )
    checksum = hashlib.sha256(crate).hexdigest()
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    return {
        "config.json": json.dumps({"dl": f"{url}/{{crate}}.crate"}),
        f"3/{name[0]}/{name}": json.dumps(entry),
        f"{name}.crate": crate,
    }


def go(name, value, url, _):
    module = f"example.invalid/{name}"
    files = {"go.mod": f"module {module}\n", "a.go": f"package {name}\nconst Value = {value}\n"}
    return {
        f"{module}/@v/list": "v1.0.0\n",
        f"{module}/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        f"{module}/@v/v1.0.0.mod": files["go.mod"],
        f"{module}/@v/v1.0.0.zip": _zip({f"{module}@v1.0.0/{n}": t for n, t in files.items()}),
    }


def java(name, value, url, directory):
    """Maven's own plugins are Debian's."""
    subprocess.run(["cp", "-rsn", "/usr/share/maven-repo/.", directory], check=True)
    pom = f"""<project><modelVersion>4.0.0</modelVersion>
        <groupId>made</groupId><artifactId>{name}</artifactId><version>1</version></project>"""
    stem = f"made/{name}/1/{name}-1"
    return {f"{stem}.pom": pom, f"{stem}.jar": _zip({name: str(value)})}


def c(name, value, url, _):
    files = {"CMakeLists.txt": f"add_library({name} SHARED a.c)"}
    files["a.c"] = f"int {name}(void) {{ return {value}; }}"
    return {f"{name}.tgz": _tar(files)}


def _zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()
