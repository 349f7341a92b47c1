import pytest

import deltabox


def kinds(diff):
    return {change.path: change.kind for change in diff.changes}


@pytest.fixture
def session(project, view):
    return project.create("work", view=view)


def test_a_restore_can_itself_be_taken_back(session):
    session.files.write("a.txt", "first")
    session.checkpoint("first")
    session.exec("echo second > a.txt; mkdir build; echo o > build/o")
    way_back = session.restore("first")
    assert session.exec("cat a.txt; ls").text == "firsta.txt\nsrc\n"
    session.restore(way_back.id)
    assert session.exec("cat a.txt build/o").text == "second\no\n"


def test_a_checkpoint_covers_git_state_and_ignored_files(box, session):
    box.git_project({".gitignore": "*.o\n"})
    session.sync()
    session.exec("echo kept > x.o")
    before = session.checkpoint()
    assert session.exec("git switch -qc topic && git rm -q a.txt && git commit -qm x; rm x.o").ok
    session.restore(before.id)
    seen = session.exec("git branch --list; git status --short; cat x.o")
    assert seen.text == "* main\nkept\n"


def test_a_diff_runs_between_any_two_states(session):
    session.files.write("one", "1\n")
    session.files.write("a.txt", "edited\n")
    first = session.checkpoint()
    session.abort(["a.txt"])
    session.files.write("two", "22222\n")
    second = session.checkpoint()
    session.files.delete("one")
    assert kinds(session.diff(since=first.id, until=second.id)) == {
        "a.txt": "modified",
        "two": "added",
    }
    assert kinds(session.diff(since=second.id)) == {"one": "deleted"}
    assert kinds(session.diff(until=first.id)) == {"a.txt": "modified", "one": "added"}
    assert kinds(session.diff(["two"], since=first.id)) == {"two": "added"}


def test_a_diff_from_a_checkpoint_sees_through_commits(session):
    session.files.write("draft", "v1\n")
    session.files.write("same", "unchanged\n")
    before = session.checkpoint()
    session.files.write("draft", "v2\n")
    session.files.write("later", "later\n")
    session.commit()
    diff = session.diff(since=before.id)
    assert kinds(diff) == {"draft": "modified", "later": "added"}
    assert b"-v1\n+v2\n" in diff.patch()


def test_unresolved_paths_follow_restores_and_forks(project, session):
    session.files.write("src/b.py", "ours\n")
    with project.create() as sibling:
        sibling.files.write("src/b.py", "theirs\n")
        sibling.commit()
    with pytest.raises(deltabox.ConflictError):
        session.sync()
    contested = session.checkpoint()
    session.resolve(["src/b.py"], "ours")
    session.restore(contested.id)
    for each in session, session.fork():
        assert each.status().unresolved == ("src/b.py",)
        with pytest.raises(deltabox.ConflictError):
            each.commit(sync=True)


def test_a_checkpoint_keeps_the_versions_that_its_baseline_needs(box, project, session):
    from deltabox.store.kept import prune
    from deltabox.store.transaction import publishing

    old = session.checkpoint()
    session.files.write("src/b.py", "b = 2\n")
    session.commit()
    with publishing(project._paths):
        prune(project._paths, keep_seconds=0)
    session.restore(old.id)
    assert session.files.read("src/b.py") == b"b = 1\n"


def test_a_fork_is_independent_and_outlives_its_source(box, session):
    session.exec("echo shared > new")
    session.checkpoint()
    fork = session.fork("twin")
    fork.exec("echo fork >> new")
    assert session.files.read("new") == b"shared\n"
    session.stop(force=True)
    assert (fork.checkpoints(), fork.status().forked_from) == ([], "work")
    fork.commit()
    assert box.read("new") == "shared\nfork\n"


def test_a_review_scope_judges_one_task_alone(session):
    session.files.write("earlier", "x")
    with session.begin() as scope:
        session.files.write("good", "y")
        assert kinds(scope.diff()) == {"good": "added"}
    with pytest.raises(LookupError), session.begin():
        session.files.write("bad", "z")
        raise LookupError
    assert session.status().changed == ("earlier", "good")
    with pytest.raises(deltabox.NotFoundError):
        scope.discard()


def test_an_abort_can_be_taken_back_until_gc_which_spares_other_checkpoints(project, session):
    session.checkpoint("mine")
    assert session.abort().checkpoint is None
    session.files.write("new", "work")
    aborted = session.abort()
    session.restore(aborted.checkpoint)
    assert session.files.read("new") == b"work"
    assert project.gc().checkpoints == 2
    with pytest.raises(deltabox.NotFoundError):
        session.restore(aborted.checkpoint)
    assert session.status().changed == ("new",)
    session.drop_checkpoint("mine")
    assert session.checkpoints() == []
