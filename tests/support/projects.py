"""A small project for each toolchain. In any text, @URL@ stands for its registry.

Each is set up with the dependency `one`. Once its file `source` names `two` instead,
its test passes only if the code that runs is that one, with the new dependency.
"""

import json
import sys
from collections.abc import Callable
from glob import glob
from typing import NamedTuple

from tests.support import registry


class Project(NamedTuple):
    program: str
    registry: Callable
    settings: dict[str, str]  # files in the real home
    files: dict[str, str]
    set_up: str  # outside
    add: str  # adds `two`, inside
    source: str
    test: str  # builds, and passes if the program's value is $WANT
    go_on: str = ""  # a further step outside, after the landing


# In the tree, so that an editable install needs no download.
_BACKEND = """import os, zipfile
def build_editable(directory, config_settings=None, metadata_directory=None):
    name, info = "app-1.0-py3-none-any.whl", "app-1.0.dist-info"
    with zipfile.ZipFile(f"{directory}/{name}", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\\ncheck = app:check\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
_PYPROJECT = """[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["one"]
scripts = {check = "app:check"}
"""
_APP = "import os, one\ndef check():\n    assert one.VALUE == int(os.environ['WANT'])\n"
_PYTHON = {
    "pyproject.toml": _PYPROJECT
    + '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": _BACKEND,
    "src/app.py": _APP,
}
_SCRIPTS = {"test": "one && cp app.js out.js && node out.js"}
_NODE = {
    "package.json": json.dumps({"name": "app", "version": "1.0.0", "scripts": _SCRIPTS}),
    "app.js": "require('assert').equal(require('one'), process.env.WANT)",
}


def _node(tool, go_on, settings=None):
    settings = settings or {".npmrc": "registry=@URL@/\naudit=false\nupdate-notifier=false\n"}
    steps = f"{tool} add one", f"{tool} add two", "app.js", f"{tool} run test", go_on
    return Project(tool, registry.node, settings, _NODE, *steps)


_PLUGIN = "<plugin><artifactId>maven-{}-plugin</artifactId><version>{}</version></plugin>"
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>made</groupId><artifactId>app</artifactId><version>1</version>
<properties><maven.compiler.release>11</maven.compiler.release></properties>
<dependencies>
{_DEPENDENCY.format("made", "one", 1)}</dependency>
{_DEPENDENCY.format("junit", "junit", "4.x")}</dependency>
</dependencies>
<build><plugins>PLUGINS</plugins></build></project>
"""


def _debians_plugins():

    top = "/usr/share/maven-repo/org/apache/maven/plugins"
    found = (
        (n, glob(f"{top}/maven-{n}-plugin/*.*.*")) for n in ("resources", "compiler", "surefire")
    )
    return "".join(_PLUGIN.format(n, paths[0].rpartition("/")[2]) for n, paths in found if paths)


_JAVA_TEST = """public class AppTest { @org.junit.Test public void value() throws Exception {
    byte[] found = AppTest.class.getResourceAsStream("/one").readAllBytes();
    org.junit.Assert.assertEquals(System.getenv("WANT"), new String(found));
} }"""
_CMAKE = """cmake_minimum_required(VERSION 3.24)
project(app C)
include(FetchContent)
FetchContent_Declare(one URL @URL@/one.tgz)
FetchContent_MakeAvailable(one)
add_executable(app app.c)
target_link_libraries(app one)
install(TARGETS app)
enable_testing()
add_test(NAME value COMMAND app)
"""

PROJECTS = {
    "pip": Project(
        "python",
        registry.python,
        {".config/pip/pip.conf": "[global]\nindex-url=@URL@/\ndisable-pip-version-check=true\n"},
        _PYTHON,
        f"{sys.executable} -m venv .venv && .venv/bin/pip install one -e .",
        ".venv/bin/pip install two",
        "src/app.py",
        ".venv/bin/check",
        ".venv/bin/pip uninstall -y two",
    ),
    "uv": Project(
        "uv",
        registry.python,
        {".config/uv/uv.toml": 'index-url = "@URL@/"\n'},
        _PYTHON,
        "uv sync",
        "uv add two",
        "src/app.py",
        "uv run check",
        "uv remove two",
    ),
    "Poetry": Project(
        "poetry",
        registry.python,
        {".config/pypoetry/config.toml": "keyring.enabled = false\n"},
        {
            "pyproject.toml": _PYPROJECT
            + '[[tool.poetry.source]]\nname = "made"\nurl = "@URL@/"\n',
            "src/app.py": _APP,
        },
        "poetry install",
        "poetry add two && poetry install",
        "src/app.py",
        "poetry run check",
    ),
    "npm": _node("npm", "npm remove two"),
    "pnpm": _node("pnpm", "pnpm remove two && pnpm add two"),
    "Yarn": _node("yarn", "yarn remove two", {".yarnrc": 'registry "@URL@/"\n'}),
    "bun": _node("bun", "bun remove two", {".bunfig.toml": '[install]\nregistry = "@URL@/"\n'}),
    "Cargo": Project(
        "cargo",
        registry.rust,
        {".cargo/config.toml": '[registries.made]\nindex = "sparse+@URL@/"\n'},
        {
            "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n',
            "src/main.rs": "fn main() {}\n#[test] fn value() {\n"
            'assert_eq!(one::value().to_string(), std::env::var("WANT").unwrap()) }',
        },
        "cargo add --registry made one",
        "cargo add --registry made two",
        "src/main.rs",
        "cargo test",
    ),
    "Go": Project(
        "go",
        registry.go,
        {".config/go/env": "GOPROXY=@URL@\nGOSUMDB=off\nGOFLAGS=-modcacherw\nCGO_ENABLED=0\n"},
        {
            "go.mod": "module app\ngo 1.19\n",
            "main.go": 'package main\nimport "example.invalid/one"\n'
            "func main() { print(one.Value) }",
        },
        "go get example.invalid/one",
        "go get example.invalid/two",
        "main.go",
        'go build && test "$(./app 2>&1)" = $WANT',
    ),
    "Maven": Project(
        "mvn",
        registry.java,
        {
            ".m2/settings.xml": "<settings><mirrors><mirror><id>made</id><url>@URL@</url>"
            "<mirrorOf>*</mirrorOf></mirror></mirrors></settings>"
        },
        {
            "pom.xml": _POM.replace("PLUGINS", _debians_plugins()),
            ".mvn/jvm.config": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "src/test/java/AppTest.java": _JAVA_TEST,
        },
        "true",
        "sed -i '/>one</{p;s/>one</>two</}' pom.xml",
        "src/test/java/AppTest.java",
        "mvn -B -q test -DforkCount=0",
    ),
    "CMake": Project(
        "cmake",
        registry.c,
        {},
        {
            "CMakeLists.txt": _CMAKE,
            "app.c": "#include <stdlib.h>\nint one(void);\n"
            'int main() { return one() != atoi(getenv("WANT")); }',
        },
        "cmake -B build -DCMAKE_BUILD_TYPE=Debug",
        "sed -i '/one/{p;s/one/two/g}' CMakeLists.txt",
        "app.c",
        "cmake --build build && ctest --test-dir build",
        "cmake --install build --prefix ~/installed",
    ),
}
