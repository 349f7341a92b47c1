import json


def live(box):
    return box.run("session", "list", "-q").stdout.split()


def run_script(box, script, *flags, **options):
    """Returns the finished process and what --result wrote."""
    file = box.root / "result.json"
    done = box.run("run", *flags, "--result", file, "--shell", "--", script, **options)
    return done, json.loads(file.read_text())


def test_the_command_owns_standard_output_and_starts_where_the_caller_is(box):
    box.git_project({"sub/a": "a"})
    done = box.run(
        "run", "--commit", "--", "sh", "-c", "ls; cat > b", input="in", cwd=box.project / "sub"
    )
    assert done.stdout == "a\n"
    assert "published 1 path" in done.stderr
    assert box.read("sub/b") == "in"
    assert live(box) == []


def test_flags_after_the_command_are_the_commands(box):
    assert box.run("run", "echo", "--commit", "--help").stdout == "--commit --help\n"


def test_with_no_command_it_runs_the_users_shell(box):
    assert box.run("run", input="echo $0", env={"SHELL": "/bin/sh"}).stdout == "/bin/sh\n"


def test_env_sets_a_value_or_passes_the_callers(box):
    flags = "--env", "A=1=2", "--env", "MADE_UP_TOKEN"
    done, _ = run_script(box, "echo $A $MADE_UP_TOKEN", *flags, env={"MADE_UP_TOKEN": "t"})
    assert done.stdout == "1=2 t\n"


def test_commit_and_abort_runs_never_touch_default(box):
    box.sh("echo pending > pending")
    run_script(box, "test ! -e pending; echo x > landed", "--commit", "-m", "why")
    run_script(box, "echo x > dropped", "--abort")
    assert list(box.tree()) == ["landed"]
    assert box.changes() == {"pending": "added"}
    assert live(box) == ["default"]
    assert box.json("log")["entries"][0]["message"] == "why"


def test_a_failed_command_publishes_nothing_and_names_its_session(box):
    done, result = run_script(box, "echo x > x; exit 3", "--commit", status=3)
    assert (result["exit_code"], result["commit"], result["error"]) == (3, None, None)
    assert result["session"] in done.stderr
    assert box.tree() == {}
    box.run("commit", result["session"])
    assert (box.read("x"), live(box)) == ("x\n", [])


def test_a_failed_throw_away_run_can_be_brought_back(box):
    done, result = run_script(box, "echo x > x; false", "--abort", status=1)
    assert live(box) == []
    box.run(*done.stderr.split("deltabox ")[-1].split())
    assert box.changes(result["session"]) == {"x": "added"}


def test_a_refused_commit_exits_3_and_the_result_tells_it_from_the_command(box):
    box.write({"a": "old\n"})
    script = "echo session > a; echo go; read _"
    run = box.spawn("run", "--commit", "--json", "--shell", "--", script, stdin=-1)
    run.stdout.readline()
    box.write({"a": "person\n"})
    *lines, last = run.communicate("\n")[1].splitlines()
    result = json.loads(last)
    assert (run.returncode, result["exit_code"], result["error"]["kind"]) == (3, 0, "conflict")
    assert [each["path"] for each in result["commit"]["conflicts"]] == ["a"]
    assert result["session"] in lines[-1]
    assert (box.read("a"), live(box)) == ("person\n", [result["session"]])


def test_the_result_tells_a_timeout_and_a_failure_of_deltabox_from_the_same_statuses(box):
    _, late = run_script(box, "sleep 100", "--timeout", "100ms", status=124)
    _, own = run_script(box, "exit 125", status=125)
    _, failed = run_script(box, "true", "--policy", box.root / "absent.toml", status=None)
    assert (late["timed_out"], late["exit_code"]) == (True, None)
    assert (own["exit_code"], own["error"]) == (125, None)
    assert failed["exit_code"] is None and "absent.toml" in failed["error"]["message"]


def test_a_published_symlink_cannot_redirect_the_result(box):
    victim = box.root / "victim"
    victim.write_text("untouched")
    box.run("run", "--commit", "--result", "r.json", "--", "ln", "-s", victim, "r.json")
    assert victim.read_text() == "untouched"
    assert json.loads(box.read("r.json"))["status"] == 0


def test_checkpoint_lets_one_command_be_undone(box):
    box.sh("echo good > a")
    _, result = run_script(box, "echo bad > a; touch b", "--checkpoint")
    box.run("restore", result["checkpoint"])
    assert box.sh("cat *") == "good\n"


def test_a_session_keeps_the_view_and_policy_that_it_started_with(box):
    box.sh("true", "a", "--view", "clone")
    assert "view" in box.run("run", "-s", "a", "--view", "direct", "--", "true", status=2).stderr
    refused = box.run("run", "-s", "a", "--network", "none", "--", "touch", "ran", status=125)
    assert "network" in refused.stderr
    assert box.changes("a") == {}


def test_a_run_that_waited_for_a_claim_starts_from_what_landed(box):
    box.write({"src/n": "0\n"})
    claim = "run", "--commit", "--lock-paths", "src/**"
    script = "--shell", "--", "echo go; read _; echo $(($(cat src/n) + 1)) > src/n"
    first = box.spawn(*claim, "--lock-owner", "alpha", *script, stdin=-1)
    first.stdout.readline()
    assert "alpha" in box.run(*claim, "--", "true", status=125).stderr
    second = box.spawn(*claim, "--lock-wait", "1m", *script, stdin=-1)
    assert "alpha" in second.stderr.readline()
    for run in first, second:
        run.communicate("\n")
        assert run.returncode == 0
    assert box.read("src/n") == "2\n"


def test_a_detached_command_lasts_until_stop(box):
    box.run("session", "start", "--name", "a")
    started = json.loads(box.run("exec", "a", "--detach", "--json", "--", "sleep", "100").stdout)
    [running] = box.json("status", "a")["running"]
    assert (running["id"], running["detached"]) == (started["id"], True)
    box.run("session", "stop", "a")
    assert live(box) == []
