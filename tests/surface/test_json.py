"""The keys that each verb prints with --json. RPC's results come from the same `to_json()`."""

import json
from collections import defaultdict


def keys(value, above=""):
    """For each object, where it lies and what it holds."""
    if isinstance(value, list):
        for each in value:
            yield from keys(each, f"{above}[]")
    elif isinstance(value, dict):
        yield above, set(value)
        for key, each in value.items():
            yield from keys(each, f"{above}.{key}")


def test_the_json_is_as_promised(pinned, box):
    seen = defaultdict(set)

    def note(verb, value):
        for place, names in keys(value):
            seen[f"{verb} {place}".strip()] |= names
        return value

    def call(verb, *arguments, **options):
        return note(verb, box.json(verb, *arguments, **options))

    box.git_project({"a": "a\n", "moved": "moved\n", ".gitignore": "out/\n"})
    (box.root / "policy.toml").write_text('[network]\nmode = "none"\n')
    call("doctor", "--self-test")
    call("policy check", box.root / "policy.toml")
    call("policy show")
    call("session start", "--name", "one")
    call("fork", "one", "--name", "two")
    call("write", "two", "a", input="two\n")
    call("read", "two", "a")
    label = call("checkpoint", "two", "--label", "first")["label"]
    call("checkpoint", "two", "--list")
    call("restore", "two", label)
    call("checkpoint", "two", "--drop", label)
    for action in "begin", "diff", "keep", "begin", "discard":
        call(f"review {action}", "two")

    box.sh(
        "echo one > a; git mv moved here; git commit -qam work; ln -s a link; "
        "mkdir out; echo > out/x; mkdir -p .git/hooks; echo > .git/hooks/pre-push",
        "one",
    )
    call("diff", "one")
    box.host("git commit -qm outside --allow-empty")
    call("commit", "one", "--gate", "false", status=3)
    box.sh("git commit -qam again", "one")
    box.host("git commit -qm further --allow-empty")
    call("commit", "one")
    call("commit", "two", status=3)
    call("sync", "two", status=3)

    call("exec", "two", "--detach", "--", "sleep", "600")
    call("status", "two")
    call("session list")
    call("session pause", "two")
    call("session resume", "two")
    call("resolve", "two", "--ours", "--", "a")
    call("abort", "two")
    call("session stop", "two")
    call("log")
    call("undo")
    call("swarm", "-n", "1", "--gate", "true", "--", "touch", "b")
    note("run", json.loads(box.run("run", "--json", "--", "true").stderr.splitlines()[-1]))
    call("history")
    call("gc")
    call("repair")
    note("any failure", box.json("diff", "nobody", status=2))
    pinned("json.txt", (f"{place}: {' '.join(sorted(seen[place]))}" for place in sorted(seen)))
