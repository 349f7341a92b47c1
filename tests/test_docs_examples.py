"""Each page's examples, run in order as one program."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import deltabox
from deltabox.cli.verbs import VERBS
from tests.support.facilities import require

DOCS = Path(__file__).parent.parent / "docs"


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert blocks
    return "".join(blocks)


def test_the_usage_examples_run(box):
    box.host(examples("usage.md", "sh"))
    assert sorted(box.host("ls demo").split()) == ["VERSION", "app.py", "notes.txt"]
    assert box.read("demo/app.py") == 'print("hello")\nprint("bye")\n'


def test_the_sdk_examples_run(box):
    (box.root / "examples.py").write_text(examples("sdk.md", "python"))
    box.host(f"'{sys.executable}' ../examples.py")
    assert box.read("app.py") == "PORT = 8080\nDEBUG = False\n"
    assert box.json("session list") == {"sessions": []}


def test_the_loop_examples_run(box):
    box.host(examples("loops.md", "sh"))
    assert (box.read("demo/list.txt"), box.read("demo/choice")) == ("plums\npears\napples\n", "2\n")


def test_the_integration_examples_run(box):
    require(find_spec("mcp") and find_spec("deepagents"), "the mcp and deepagents extras")
    box.host(examples("integrations.md", "sh"))
    model = (
        "from tests.integrations.test_deepagents import scripted\n"
        "model = scripted(('write_file', {'file_path': '/README', 'content': 'Hello'}))\n"
    )
    (box.root / "examples.py").write_text(model + examples("integrations.md", "python"))
    box.host(f"PYTHONPATH='{DOCS.parent}' '{sys.executable}' ../examples.py")
    assert (box.read("hi.txt"), box.read("README")) == ("hi\n", "Hello")


def test_the_manual_names_every_verb_and_every_method():
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    assert [verb for verb in VERBS if not re.search(rf"(`|deltabox ){verb}\b", manual)] == []
    for kind in deltabox.Project, deltabox.Session, deltabox.Files, deltabox.Process:
        methods = [name for name, it in vars(kind).items() if callable(it) and name[0] != "_"]
        assert [name for name in methods if not re.search(rf"[`.]{name}\b", manual)] == []
