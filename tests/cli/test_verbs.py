import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

from tests.support.facilities import linux_only


def on_terminal(box, *arguments, env=None, status=0):
    """What a verb shows on a terminal of the usual 24 lines."""
    master, slave = pty.openpty()
    process = box.spawn(*arguments, stdout=slave, stderr=subprocess.STDOUT, env=env)
    os.close(slave)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(master, 65536):
            shown += chunk
    os.close(master)
    assert process.wait() == status, shown
    return shown.decode()


def test_a_script_given_as_one_word_is_pointed_to_the_shell_flag(box):
    assert "add --shell" in on_terminal(box, "run", "--", "echo hi > x", status=127)
    assert "--shell" not in on_terminal(box, "run", "--", "no-such-program", status=127)


def test_an_empty_diff_of_default_names_the_other_sessions(box):
    box.run("session", "start", "--name", "agent")
    assert "the others are: agent" in on_terminal(box, "diff")


def test_paths_are_relative_to_the_caller_and_reported_from_the_top(box):
    box.git_project({"top": "0", "sub/a": "0", "sub/b": "0"})
    sub = {"cwd": box.project / "sub"}
    for path in "a", "b", "../top":
        box.run("write", path, input="1", **sub)
    assert box.run("read", "default", "a", "--base", **sub).stdout == "0"
    assert box.run("diff", "--name-status", "--", ".", **sub).stdout == "M\tsub/a\nM\tsub/b\n"
    assert box.json("abort", "--", "b", **sub)["discarded"] == ["sub/b"]
    assert box.json("commit", "--", box.project / "top", **sub)["published"] == ["top"]
    assert box.changes() == {"sub/a": "modified"}


def test_an_absolute_path_may_reach_the_project_through_a_symlink(box):
    (box.root / "link").symlink_to(box.project)
    box.run("write", box.root / "link" / "x", input="x")
    assert box.changes() == {"x": "added"}


def test_the_session_comes_from_the_argument_the_flag_or_the_environment(box):
    box.run("session", "start", "--name", "a")
    box.run("write", "-s", "a", "--", "-dash", input="x")
    for arguments, env in (["a"], {}), (["-s", "a"], {}), ([], {"DELTABOX_SESSION": "a"}):
        assert box.json("status", *arguments, env=env)["changed"] == [{"path": "-dash"}]


def test_read_and_write_are_exact_and_can_be_guarded(box):
    data = bytes(range(256)) * 5000
    digest = json.loads(box.run("write", "--json", "x", input=data, text=False).stdout)["digest"]
    assert box.run("read", "x", text=False).stdout == data
    assert box.json("read", "x")["digest"] == digest
    box.run("write", "x", "--expect", digest, input="second")
    box.run("write", "x", "--expect", digest, input="third", status=3)


def test_a_refusal_has_the_json_of_a_commit_and_resolve_settles_it(box):
    box.write({"f": "base\n"})
    for name in "a", "b":
        box.run("session", "start", "--name", name)
        box.run("write", name, "f", input=f"{name}\n")
    landed, refused = box.json("commit", "a"), box.json("sync", "b", status=3)
    assert {"committed", "seq", "conflicts", "merged", "fast_forwarded", "held_back"} <= set(landed)
    assert set(refused) == {*landed, "error"}
    assert "unresolved f" in box.run("status", "b").stdout
    assert "1 unresolved" in box.run("session", "list").stdout
    assert box.run("read", "b", "f", "--theirs").stdout == "a\n"
    assert "kept the session's f" in box.run("resolve", "b", "--ours", "--", "f").stdout
    box.run("commit", "b")
    assert box.read("f") == "b\n"


def test_the_log_chains_digests_and_undo_walks_back(box):
    for text in "one", "two":
        box.run("write", "f", input=text)
        box.run("commit", "-m", f"\x1b[2J{text}")
    first, second = (entry["changes"][0] for entry in box.json("log")["entries"])
    assert (first["before"], second["before"]) == (None, first["after"])
    assert second["after"].startswith("blake3:")
    listed = box.run("log", "-n", "1").stdout
    assert "two" in listed and "one" not in listed and "\x1b" not in listed
    assert "+two" in box.run("log", "2", "--patch").stdout
    box.run("undo")
    assert box.read("f") == "one"
    box.write({"f": "person"})
    box.run("undo", "1", status=3)


def test_review_scopes_nest(box):
    for name in "outer", "inner":
        box.run("review", "begin")
        box.run("write", name, input=name)
    assert box.run("review", "diff", "--name-status").stdout == "A\tinner\n"
    box.run("review", "discard")
    box.run("review", "keep")
    assert box.changes() == {"outer": "added"}


def test_only_a_terminal_gets_colour_and_only_long_output_a_pager(box):
    pager = {"DELTABOX_PAGER": "sed s/^/paged:/"}
    box.run("write", "f", input="line\n")
    short = on_terminal(box, "diff", env=pager)
    assert "\x1b[" in short and "paged:" not in short
    assert "\x1b[" not in on_terminal(box, "diff", env={"NO_COLOR": "1"})
    box.run("write", "f", input="\x1b]0;title\a\n" * 100)
    long = on_terminal(box, "diff", "--patch", env=pager)
    assert long.count("paged:") > 100 and "\x1b]" not in long
    assert "paged:" not in on_terminal(box, "diff", "--no-pager", env=pager)
    assert on_terminal(box, "diff", env={"PAGER": "no-such-pager"}).count("title") == 100
    assert "\x1b[" not in box.run("diff", env=pager).stdout


def test_an_ignored_directory_folds_on_a_terminal_unless_it_is_named(box):
    box.git_project({".gitignore": "build/\n"})
    box.sh("mkdir build; echo 1 > build/one; echo 2 > build/two")
    assert "build/one" not in on_terminal(box, "diff")
    assert "build/one" in on_terminal(box, "diff", "--", "build")
    assert "build/one" in box.run("diff").stdout


def test_ignore_rules_count_as_the_session_has_left_them(box, view):
    box.view = view
    box.git_project({"kept/.gitignore": "out\n", "removed/.gitignore": "out\n", "added/x": ""})
    box.sh("rm removed/.gitignore; echo out > added/.gitignore")
    box.sh("for d in kept removed added; do mkdir $d/out; : > $d/out/f; done")
    changes = box.json("diff", "--", "kept/out", "removed/out", "added/out")["changes"]
    assert {change["path"]: change.get("ignored_directory") for change in changes} == {
        "added/out/f": "added/out",
        "kept/out/f": "kept/out",
        "removed/out/f": None,
    }


def test_on_a_terminal_run_points_to_what_is_pending(box):
    assert "changes are pending" in on_terminal(box, "run", "--", "touch", "x")


def test_the_self_test_passes_and_leaves_nothing(box, view):
    (box.root / "tmp").mkdir()
    report = box.json(
        "doctor", "--self-test", "--view", view, env={"TMPDIR": str(box.root / "tmp")}
    )
    steps = {step["id"]: step["ok"] for step in report["self_test"]}
    assert report["ok"] and all(steps.values())
    assert {"run", "diff", "commit", "abort", "confinement"} <= set(steps)
    assert not list((box.root / "tmp").iterdir())
    assert not list(box.state.glob("projects/*"))


def test_the_self_test_and_doctor_can_fail(box):
    failing = box.run("doctor", "--self-test", env={"DELTABOX_FAULT": "keep.file=EIO"}, status=1)
    assert "FAILED  commit" in failing.stdout
    box.state.mkdir(exist_ok=True)
    (box.state / "format").write_text("99")
    assert "Upgrade" in box.run("doctor", status=1).stdout


@linux_only
def test_after_warming_the_main_job_imports_none_of_our_modules(box, view):
    """If this fails, add the module to cli/verbs.py."""
    box.git_project({"d/a": "a\n"})
    box.run("session", "start")  # a project's first session does more, once
    script = f"""
import sys
from deltabox.cli.main import main
from deltabox.cli.verbs import warm
warm()
before = set(sys.modules)
for verb in "diff", "status", "commit", "abort":
    assert main(["run", "--view", "{view}", "--shell", "--", "echo b >> d/a"]) == 0
    assert main([verb]) == 0
print("late:", *sorted(name for name in set(sys.modules) - before if "deltabox" in name))
"""
    assert box.host(f"'{sys.executable}' -", input=script).splitlines()[-1] == "late:"


def test_a_large_directory_buries_no_other_path_in_a_listing(box):
    install = "mkdir -p .venv/lib src; for n in $(seq 30); do touch .venv/lib/$n; done"
    box.sh(f"{install}; touch .venv/cfg src/a src/b z", "s")
    listed = [line.strip() for line in box.run("status", "s").stdout.splitlines() if line[0] == " "]
    names = ".venv/cfg", ".venv/lib/ (31 paths)", "src/a", "src/b", "z"
    assert listed == [f"changed {name}" for name in names]
    box.sh("touch .venv/a .venv/b", "s")
    assert "changed .venv/ (35 paths)\n  changed src/a" in box.run("status", "s").stdout
    box.sh("for n in $(seq 30); do touch $n; done", "s")
    assert "changed 15 more" in box.run("status", "s").stdout


def test_restore_with_only_a_sessions_name_asks_for_a_checkpoint(box):
    box.sh("touch a", "api")
    assert "deltabox checkpoint api --list" in box.run("restore", "api", status=2).stderr
