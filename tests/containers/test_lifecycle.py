"""One container for a session: made, stopped, started again, forked and removed."""

import json
import shutil

import pytest

from tests.support.background import PATIENCE, kill_helper, wait_until
from tests.support.containers import IMAGE, SMALL_IMAGE, containers, images, podman
from tests.support.faults import fault
from tests.support.servers import free_port


def name_of(box):
    (record,) = box.state.glob("projects/*/containers/*.json")
    return f"deltabox-{record.stem}"


def nothing_is_left(box):
    left = [*box.state.glob("projects/*/sessions/*"), *box.state.glob("projects/*/containers/*")]
    return not left and str(box.root) not in box.host("cat /proc/self/mountinfo")


def test_it_is_stopped_when_idle_started_with_what_was_installed_and_removed(box):
    box.env["DELTABOX_IDLE_SECONDS"] = "1"
    host = box.sh("echo tool > /bin/installed; echo kept > file; hostname", "s")
    name = name_of(box)
    wait_until(lambda: containers()[name] != "running")
    assert box.sh("cat /bin/installed file; hostname", "s") == f"tool\nkept\n{host}"
    assert (box.json("status", "s")["image"], box.json("status", "s")["engine"]) == (
        IMAGE,
        "podman",
    )
    box.run("commit", "s")
    box.run("session", "stop", "s")
    assert name not in containers() and nothing_is_left(box)


def test_a_run_that_ends_its_session_leaves_no_container(box):
    before = containers()
    box.run("run", "--", "true")
    box.run("run", "--commit", "--", "touch", "landed")
    assert box.read("landed") == "" and containers() == before and nothing_is_left(box)


def test_a_restored_session_gets_a_new_container(box):
    box.run("run", "--", "touch", "file")
    name, checkpoint = name_of(box), box.json("abort")["checkpoint"]
    assert name not in containers()
    box.run("restore", "default", checkpoint)
    assert box.sh("ls") == "file\n"


def test_forks_gates_and_swarms_have_what_was_installed(box):
    before = images()
    box.sh("echo 'test -e new' > /bin/check; chmod +x /bin/check; touch new", "s")
    box.run("fork", "s", "--name", "f")
    box.run("fork", "f", "--name", "g")  # of one whose container was never made
    box.run("session", "stop", "f", "--force")
    box.sh("check; rm /bin/check", "g")
    box.run("commit", "s", "--gate", "check && touch by-the-gate")
    assert set(box.tree()) == {"new"}
    box.run("swarm", "-s", "s", "-n", "2", "--gate", "check", "--", "touch", "won")
    for name in box.run("session", "list", "-q").stdout.split():
        box.run("session", "stop", name, "--force")
    assert images() == before and nothing_is_left(box)


def test_taking_on_a_profile_keeps_what_was_installed(box):
    (box.home / ".claude").mkdir()
    (box.home / ".claude/.credentials.json").write_text('{"made": "up"}')
    box.sh("printf '#!/bin/sh\ncat ~/.claude/.cred*' > /bin/claude; chmod +x /bin/claude", "s")
    assert "made" in box.run("run", "-s", "s", "--", "claude").stdout


def test_a_path_allowed_later_is_mounted_once_no_command_runs(box):
    (box.root / "data").mkdir()
    running = box.spawn("run", "-s", "s", "--", "sh", "-c", "touch /mine; echo; cat", stdin=-1)
    running.stdout.readline()
    allow = ("policy", "allow", "-s", "s", "--allow-read", box.root / "data")
    assert "while commands run" in box.run(*allow, status=1).stderr
    running.communicate(timeout=PATIENCE)
    box.run(*allow)
    box.sh(f"ls /mine {box.root}/data", "s")


@pytest.mark.parametrize("how", [("kill",), ("stop",), ("rm", "--force", "--time", "0")])
def test_a_container_ended_from_outside_is_said_so_and_comes_back(box, how):
    running = box.spawn("run", "-s", "s", "--", "sh", "-c", "touch /mine kept; echo; sleep 100")
    running.stdout.readline()
    podman(*how, name_of(box))
    assert "container" in running.communicate(timeout=PATIENCE)[1] and running.returncode == 125
    again = box.run("exec", "s", "--", "ls", "kept", "/mine", status=None)
    removed = how[0] == "rm"
    assert ("/mine" not in again.stdout, "made anew" in again.stderr) == (removed, removed)
    assert box.changes("s") == {"kept": "added"}


def test_it_ends_with_a_killed_helper(box):
    box.sh("touch /mine kept", "s")
    kill_helper(box, "s")
    wait_until(lambda: containers()[name_of(box)] != "running")
    assert box.sh("ls /mine kept", "s") == "/mine\nkept\n"
    kill_helper(box, "s")
    box.run("session", "stop", "s", "--force")
    assert nothing_is_left(box)


@pytest.mark.parametrize("label", ["owner", "configuration"])
def test_a_container_that_is_not_the_sessions_is_refused_and_never_removed(box, label):
    box.sh("touch kept", "s")
    box.stop_helpers()
    name = name_of(box)
    labels = json.loads(podman("inspect", name))[0]["Config"]["Labels"]
    podman("rm", name)
    labels[f"deltabox.{label}"] = "other"
    podman(
        "create", "--name", name, *(f"-l{k}={v}" for k, v in labels.items()), SMALL_IMAGE, "true"
    )
    assert "left alone" in box.run("exec", "s", "--", "true", status=125).stderr
    box.run("commit", "s")
    box.run("session", "stop", "s")
    box.run("gc")
    assert name in containers() and box.read("kept") == ""
    podman("rm", name)


def test_gc_removes_what_a_killed_stop_left(box):
    box.sh("true", "s")
    name = name_of(box)
    box.run("session", "stop", "s", env=fault("stop.container"), status=-9)
    assert name in containers()
    box.run("gc")
    assert name not in containers() and nothing_is_left(box)


def test_repair_takes_back_a_container_whose_record_is_damaged(box):
    box.sh("touch /mine kept", "s")
    box.stop_helpers()
    next(box.state.glob("projects/*/containers/*.json")).write_text("{")
    assert "deltabox repair" in box.run("exec", "s", "--", "true", status=125).stderr
    assert "container" in box.run("repair").stdout
    assert box.sh("ls /mine kept", "s") == "/mine\nkept\n"


def test_a_start_that_fails_leaves_nothing(box):
    before, port = containers(), free_port()
    twice = ("--publish", f"{port}:1", "--publish", f"{port}:2")
    assert "cannot publish" in box.run("session", "start", *twice, status=1).stderr
    done = box.run("session", "start", "--tmpfs", "/bin/busybox/below", status=1)
    assert "podman could not start the container" in done.stderr
    assert containers() == before and nothing_is_left(box)


def test_with_no_engine_it_says_what_to_install(box):
    (box.root / "bin").mkdir()
    box.write({"bin/podman": "#!/bin/sh\ntouch ../ran\n"})
    (box.project / "bin/podman").chmod(0o755)
    (box.root / "bin/git").symlink_to(shutil.which("git"))
    done = box.run(
        "run", "--", "true", env={"PATH": f"{box.project}/bin:{box.root}/bin"}, status=125
    )
    assert "Install podman" in done.stderr and nothing_is_left(box)


def test_a_missing_image_is_pulled_aloud_and_then_named(box):
    box.flags = ("--image", image := f"127.0.0.1:{free_port()}/absent")
    done = box.run("run", "--", "true", status=125)
    assert f"pulling {image} with podman" in done.stderr and "Trying to pull" in done.stderr
    assert f"the image {image} is not here" in done.stderr and nothing_is_left(box)


def test_an_image_with_no_shell_runs_programs_and_says_what_it_cannot(box):
    box.write({"Containerfile": f"FROM scratch\nCOPY --from={SMALL_IMAGE} /bin/busybox /\n"})
    box.flags = ("--image", "Containerfile")
    assert "no /bin/sh" in box.run("run", "-s", "s", "--", "/busybox", "touch", "file").stderr
    assert "/bin/sh" in box.run("exec", "s", "--shell", "--", "true", status=127).stderr
    assert box.changes("s") == {"file": "added"}
