"""Images built from a Containerfile or a devcontainer.json."""

import json

import pytest

from deltabox.errors import PolicyError
from deltabox.images import devcontainer
from deltabox.images.context import Context
from tests.support.containers import SMALL_IMAGE
from tests.support.trees import write_files


def build_and_run(box, image, script, **options):
    box.flags = ("--image", image)
    return box.run("run", "--", "sh", "-ec", script, **options)


def test_a_containerfile_is_built_once_and_again_when_it_or_what_it_copies_changes(box):
    box.git_project({"Containerfile": f"FROM {SMALL_IMAGE}\nCOPY wanted /\n", "wanted": "one"})
    first = build_and_run(box, "Containerfile", "cat /wanted")
    assert first.stdout == "one" and "building" in first.stderr and "STEP 2/2" in first.stderr
    box.write({"other": "is not copied"})
    assert build_and_run(box, ".", "cat /wanted").stderr == ""
    box.write({"wanted": "two"})
    assert build_and_run(box, "Containerfile", "cat /wanted").stdout == "two"
    box.write({"Containerfile": f"\ufeffFROM {SMALL_IMAGE}\r\nCOPY other \\\r\n /wanted\r\n"})
    assert build_and_run(box, "Containerfile", "cat /wanted").stdout == "is not copied"


def test_a_build_gets_no_hidden_secret(box):
    box.git_project({"Dockerfile": f"FROM {SMALL_IMAGE}\nCOPY . /app\n", ".dockerignore": ".git\n"})
    box.write({".env": "MADE_UP=secret\n", "sub/.env": "MADE_UP=secret\n"})
    seen = build_and_run(box, "Dockerfile", "cd /app; find . -type f | sort").stdout
    assert seen.split() == ["./.dockerignore", "./Dockerfile"]


def test_a_failed_build_shows_its_step_and_leaves_no_session(box):
    box.write({"Containerfile": f"FROM {SMALL_IMAGE}\nRUN echo the-cause; false\n"})
    said = build_and_run(box, "Containerfile", "true", status=125).stderr
    assert "the-cause" in said and "cannot make an image" in said
    assert not list(box.state.glob("projects/*/sessions/*"))


def test_a_devcontainer_gives_its_build_and_environment_and_says_what_is_ignored(box):
    document = """{ // a comment, "with a quote
        "name": "x", "build": {"dockerfile": "File", "context": "..", "args": {"A": "a // b",},},
        /* more */
        "containerEnv": {"AT": "${containerWorkspaceFolder}", "K": "${localEnv:KEY:none}"},
        "remoteEnv": {"PATH": "/mine:${containerEnv:PATH}"},
        "postCreateCommand": "touch ran", "mounts": [], "privileged": true,
    }"""
    file = f"FROM {SMALL_IMAGE}\nARG A\nENV A=$A PATH=/bin\nCOPY top /\n"
    box.write({".devcontainer/devcontainer.json": document, ".devcontainer/File": file, "top": "t"})
    script = 'echo "$A|$AT|$K|$(cat /top)"; echo $PATH'
    done = build_and_run(box, ".devcontainer", script, env={"KEY": "made-up"})
    assert (
        done.stdout.startswith(f"a // b|{box.project}|none|t\n") and ":/mine:/bin:" in done.stdout
    )
    assert "ignored: mounts, postCreateCommand, privileged, ${localEnv:KEY}" in done.stderr


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"build": {"dockerfile": "File", "context": "../home"}}, "cannot build from"),
        ({"build": {"dockerfile": "../home/.gitconfig"}}, "cannot build from"),
        ({"image": "--privileged"}, "not the name of an image"),
    ],
)
def test_a_projects_devcontainer_reaches_nothing_outside_it(box, document, cause):
    box.write({"devcontainer.json": json.dumps(document), "File": "FROM scratch\nCOPY . /\n"})
    assert cause in build_and_run(box, "devcontainer.json", "true", status=None).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n/* a\nb */\n"image": “x”}', "d.json:4: this is not JSON"),
        ("", "not JSON"),
        ("[]", "a JSON object"),
        ("[" * 100_000, "nests too deeply"),
        ('"' + "\\" * 200_001, "not JSON"),
        ("/*" * 100_000, "not JSON"),
        ('{"dockerComposeFile": "c.yml"}', "names no image"),
        ('{"image": 7}', "not text"),
        ('{"image": "x", "containerEnv": {"A=B": "c"}}', "bad variable"),
        ('{"image": "x", "containerEnv": {"A": "\\u0000"}}', "NUL"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_devcontainer_is_refused_with_its_cause(text, cause):
    with pytest.raises(PolicyError, match=cause):
        devcontainer.parse(text, "d.json", "/project")


@pytest.mark.parametrize(
    ("instructions", "ignored", "copied"),
    [
        ("RUN true\n# COPY a /", "", ""),
        ("copy --chown=1 ./a d/x*.py /", "", "a d/x.py"),
        ('ADD ["with space", "/"]\nCOPY --from=other a /', "", "with space"),
        ("RUN --mount=type=bind,source=d/e,target=/e true", "", "d/e/y.py"),
        ("COPY $ANY /", "d\nwith*", "a"),
        ("COPY . /", "*\n!**/y.py\n# a", "d/e/y.py"),
        ("COPY d /", "x.py\n/d/e/", "d/x.py"),
    ],
)
def test_the_context_has_what_the_instructions_take(tmp_path, instructions, ignored, copied):
    write_files(
        top := tmp_path / "top", dict.fromkeys(("a", "with space", "d/x.py", "d/e/y.py"), "")
    )
    (tmp_path / "File.dockerignore").write_text(ignored)
    Context(str(top), str(tmp_path / "File"), instructions, lambda *_: False).copy_to(
        out := tmp_path / "out"
    )
    files = sorted(str(path.relative_to(out)) for path in out.rglob("*") if path.is_file())
    assert " ".join(files) == copied
