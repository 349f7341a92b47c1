"""The Pi extension, in the real Pi."""

import json
import subprocess

import pytest

from release.bundle import CHECKOUT
from tests.support.facilities import require_program
from tests.support.model import Shell, scripted_model, use_model


@pytest.fixture
def pi(box, installed):
    """The start of Pi's command line, with the extension."""
    box.git_project({"a.txt": "one\n", ".gitignore": ".env\nbuilt\n"})
    box.write({".env": "TOKEN=made-up-secret\n"})
    box.run("status")  # shares the warm servers
    box.env["PI_OFFLINE"] = "1"
    plugin = installed / "node_modules/@deltabox/pi"
    return [require_program("pi"), "-e", plugin, "--deltabox-session", "mine"]


def results(model):
    """What the model was told after each of its steps."""
    talks = [request.body["messages"] for request in model.requests[1:]]
    return [json.dumps([it for it in talk if it["role"] == "user"][-1]) for talk in talks]


def test_every_tool_acts_in_the_session_and_only_what_passes_the_gate_lands(box, pi):
    (box.home / "private").write_text("made-up-secret")

    def finish(_):
        assert box.host("git status --porcelain") == ""
        return "finished"

    steps = {
        "Successfully": ("write", {"path": "new/.b.txt", "content": "needle 1\n"}),
        "replaced": ("edit", {"path": "a.txt", "edits": [{"oldText": "one", "newText": "bad"}]}),
        "bad\\nneedle": Shell("cat a.txt new/.b.txt; echo needle 2 > built"),
        'new/.b.txt:1: needle 1"': ("grep", {"pattern": r"needle \d"}),
        "a.txt\\nnew/.b.txt": ("find", {"pattern": "*.txt"}),
        "built": ("ls", {}),
        "needle 2": ("read", {"path": "built"}),
        "No such file": ("read", {"path": ".env"}),
        str(box.home): ("read", {"path": str(box.home / "private")}),
        "outside": ("write", {"path": str(box.root / "outside"), "content": ""}),
        "timed out": ("bash", {"command": "sleep 600", "timeout": 0.1}),
        "bad word": finish,
        "mended": Shell("echo mended | tee a.txt"),
    }
    gate = "touch from-gate; ! grep bad a.txt || { echo bad word; exit 1; }"
    flags = ["--deltabox-mode", "auto", "--deltabox-gate", gate, "-p", "Do it"]
    with scripted_model(*steps.values()) as model:
        use_model(box, model)
        done = box._complete([*pi, "--tools", "read,write,edit,bash,grep,find,ls", *flags])
    for expected, told in zip(steps, results(model), strict=True):
        assert expected in told
        assert "made-up-secret" not in told
    assert "Committed" in done.stderr and not (box.root / "outside").exists()
    assert box.read("a.txt") == "mended\n" and not (box.project / "from-gate").exists()
    assert box.json("session list") == {"sessions": []}


def test_after_the_last_round_the_work_stays_pending(box, pi):
    flags = ["--deltabox-mode", "auto", "--deltabox-gate", "false", "--deltabox-rounds", "2"]
    with scripted_model(Shell("touch b")) as model:
        use_model(box, model)
        done = box._complete([*pi, *flags, "-p", "Do it"], status=3)
    assert ["the gate failed" in told for told in results(model)] == [False, True, True]
    assert "deltabox diff mine" in done.stderr and box.changes("mine") == {"b": "added"}


def test_the_person_is_asked_after_each_task_and_has_commands(box, pi):
    steps = (Shell("touch no"), "1", Shell("touch yes"), "2", Shell("touch later"), "3")
    with scripted_model(*steps) as model:
        use_model(box, model)
        process = box._popen([*pi, "--mode", "rpc"], stdin=subprocess.PIPE)

        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        def until(kind):
            events = map(json.loads, process.stdout)
            return next(each for each in events if kind in (each["type"], each.get("method")))

        def command(line):
            send(type="prompt", message=line)
            return until("notify")["message"]

        for answer, path in ("Discard", "no"), ("Commit", "yes"), ("Keep pending", "later"):
            assert path in command("Do it")
            send(type="extension_ui_response", id=until("select")["id"], value=answer)
            until("agent_settled")
        assert "rolled back" in model.requests[2].text
        assert "later" in command("/deltabox-status") and "later" in command("/deltabox-review")
        assert "Discarded 1" in command("/deltabox-abort")
        send(type="bash", command="touch typed")
        while until("response")["command"] != "bash":
            pass
        assert not (box.project / "typed").exists()
        assert "typed" in command("/deltabox-commit By hand")
        process.stdin.close()
        assert process.wait(60) == 0
    assert box.host("git status --porcelain") == "?? typed\n?? yes\n"


def test_with_no_session_no_tool_runs(box, pi):
    with scripted_model(Shell("touch ran")) as model:
        use_model(box, model)
        done = box._complete([*pi, "--deltabox-policy", "absent.toml", "-p", "Do it"])
    assert "absent.toml" in done.stderr and "absent.toml" in results(model)[0]
    assert not (box.project / "ran").exists()


def test_the_demo_lands_both_edits_and_cleans_up(box, installed):
    require_program("pi")
    (scratch := box.root / "tmp").mkdir()
    demo = f"'{CHECKOUT}/examples/two-pi-agents.mjs' {installed}/node_modules/@deltabox/pi"
    output = box.host(demo, env={"TMPDIR": str(scratch)})
    assert "version is shop.py.deltabox-theirs" in output and "PRICE = 12 * 1.2" in output
    assert list(scratch.glob("deltabox-*")) == []
