import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import deltabox


def names(project):
    return [session.name for session in project.sessions()]


def test_changes_are_private_until_commit(box, project, view):
    with project.create(view=view) as session:
        session.exec("echo six >> a.txt; rm src/b.py; echo c > src/c.txt")
        diff = session.diff()
        kinds = {change.path: change.kind for change in diff.changes}
        assert kinds == {"a.txt": "modified", "src/b.py": "deleted", "src/c.txt": "added"}
        assert "six" not in box.read("a.txt")
        assert session.commit(message="work", expect=diff.digest).seq == 1
    assert box.read("a.txt").endswith("six\n")
    assert names(project) == []
    [entry] = project.log()
    assert (entry.session, entry.message) == (session.name, "work")
    assert b"+six" in project.diff(1).patch()
    project.undo()
    assert box.read("src/b.py") == "b = 1\n"
    assert [entry.undoes for entry in project.log(limit=1)] == [1]


def test_leaving_the_block_ends_commands_and_keeps_pending_work(project):
    with pytest.raises(LookupError), project.create("kept") as session:
        session.files.write("new", "work")
        session.detach("sleep 100")
        raise LookupError
    again = project.connect("kept")
    assert again.files.read("new") == b"work"
    assert again.status().running == ()


def test_a_conflict_is_a_typed_error_with_three_readable_sides(box, project, session):
    other = project.create("other")
    session.files.write("src/b.py", "ours\n")
    other.files.write("src/b.py", "theirs\n")
    other.commit()
    with pytest.raises(deltabox.ConflictError) as refused:
        session.commit(sync=True)
    assert [(each.path, each.sessions) for each in refused.value.conflicts] == [
        ("src/b.py", ("other",))
    ]
    sides = [session.files.read("src/b.py", side=side) for side in ("base", "ours", "theirs")]
    assert sides == [b"b = 1\n", b"ours\n", b"theirs\n"]
    session.resolve(["src/b.py"], "ours")
    session.commit()
    assert box.read("src/b.py") == "ours\n"


def test_one_path_is_not_taken_for_a_list_of_letters(box, session):
    session.files.write("new", "1")
    session.files.write("n", "2")
    assert session.commit("new").published == ("new",)


def test_stop_needs_force_to_drop_work(project, session):
    session.files.write("new", "work")
    with pytest.raises(deltabox.BusyError, match="pending"):
        session.stop()
    session.stop(force=True)
    assert names(project) == []


def test_a_handle_does_not_pass_to_a_later_session_of_the_same_name(project, session):
    session.stop()
    project.create("work").files.write("new", "someone else's")
    for call in session.diff, session.abort, lambda: session.stop(force=True):
        with pytest.raises(deltabox.NotFoundError):
            call()
    assert project.connect("work").status().changed == ("new",)


def test_a_time_to_live_ends_only_a_session_with_nothing_pending(project):
    project.create("idle", ttl=0)
    project.create("young", ttl=3600)
    project.create("busy", ttl=0).files.write("new", "work")
    assert names(project) == ["busy", "young"]


def test_default_starts_when_needed_and_ends_when_empty(project):
    default = project.connect()
    empty = default.diff().digest
    assert default.status().state == "empty"
    assert default.files.read("src/b.py") == b"b = 1\n"
    assert names(project) == []
    default.exec("echo x > x")
    assert names(project) == ["default"]
    default.commit()
    assert names(project) == []
    assert project.create("named").diff().digest == empty


def test_a_stale_digest_is_refused_even_once_default_has_ended(project):
    default = project.connect()
    default.files.write("new", "x")
    digest = default.diff().digest
    default.abort()
    with pytest.raises(deltabox.ConflictError):
        default.commit(expect=digest)


def test_a_restarted_default_cannot_lose_the_policy_that_was_asked_for(project):
    offline = project.create("default", policy=deltabox.PolicyOptions(network="none"))
    offline.stop()
    project.connect().files.write("new", "starts another, with an open network")
    with pytest.raises(deltabox.PolicyError):
        offline.exec("true")


def test_threads_can_share_one_session(box, session):
    def work(number):
        session.files.write(f"w{number}", "written")
        assert session.exec(f"cat w{number} > c{number}").ok
        session.diff()
        return session.commit([f"w{number}", f"c{number}"]).seq

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(work, range(6))) == [1, 2, 3, 4, 5, 6]
    assert {box.read(f"c{number}") for number in range(6)} == {"written"}


def test_threads_can_start_and_end_default_over_each_other(box, project):
    def work(number):
        default = project.connect()
        for step in range(4):
            default.files.write(f"f{number}-{step}", "x")
            default.commit()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(list(box.project.glob("f*"))) == 16
    assert names(project) == []


def test_projects_lists_those_that_have_had_a_session(box, project):
    assert deltabox.projects() == []
    assert not box.state.exists()
    project.create()
    assert [each.root for each in deltabox.projects()] == [str(box.project)]
    assert box.state.stat().st_mode & 0o777 == 0o700


def test_results_turn_into_json_even_with_names_that_are_not_utf8(project, session):
    outcome = session.exec(r"printf '\377'; echo > $(printf 'caf\351')")
    assert outcome.to_json()["stdout_b64"] == "/w=="
    results = [outcome, session.status(), session.diff(), *session.files.list()]
    results += [session.checkpoint(), session.commit(), *project.log(), project.gc()]
    for result in results:
        json.dumps(result.to_json(), ensure_ascii=False).encode()


def test_an_empty_list_of_paths_does_not_mean_everything(box, session):
    session.files.write("new", "work")
    for call in session.commit, session.abort, session.diff:
        with pytest.raises(deltabox.UsageError, match="empty"):
            call(path for path in ["new"] if path.endswith(".md"))
    assert session.status().changed == ("new",)
    assert not (box.project / "new").exists()


def test_the_log_is_paged_as_the_history_is(project, session):
    for number in range(5):
        session.files.write("n", str(number))
        session.commit()

    def page(**bounds):
        return [entry.seq for entry in project.log(**bounds)]

    assert page() == page(limit=9) == page(before=99) == [1, 2, 3, 4, 5]
    assert page(limit=2) == page(after=3) == [4, 5]
    assert page(after=0, limit=2) == page(before=3) == [1, 2]
    assert page(before=4, limit=2) == page(after=1, before=4) == [2, 3]
    assert page(limit=0) == page(before=0) == page(after=5) == []
