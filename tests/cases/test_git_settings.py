"""git in a session follows the person's config, also on a host without namespaces."""

import pytest

from tests.support.facilities import linux_only
from tests.support.hosts import lacking
from tests.support.trees import write_files

JOB = "[user]\nname = Job\nemail = job@example.invalid\n[commit]\ngpgSign = true\n"
COMMIT = "git commit -q --allow-empty -m x; git log -1 --format='%an %G?'"
SECRET = "made-up-s3cret"


@pytest.fixture(params=["namespaces", "none"])
def repo(request, box):
    if request.param == "namespaces":
        box.git_project({"log": "old\n"})
        yield box
    else:
        with lacking(namespaces=True) as box:
            box.git_project({"log": "old\n"})
            yield box


def at_home(box, files):
    write_files(box.home, files)
    box.write({})
    box.host("chmod -R u+x ~")


def said(box, session, *flags):
    return box.run("run", "-s", session, *flags, "--", "sh", "-ec", COMMIT)


def test_an_included_identity_wins_as_it_does_outside_and_signing_is_named_once(repo):
    plain = JOB + "[credential]\nhelper = store\n"
    at_home(repo, {"job.inc": JOB + f"[github]\ntoken = {SECRET}\n", "plain.inc": plain})
    original = repo.read(".git/config") + "[user]\nname = Earlier\n"
    includes = [
        "[include]\npath = ~/job.inc",
        f"[include]\npath = {repo.home}/plain.inc",
        "[include]\npath = ../../home/job.inc",
        f'[includeIf "gitdir:{repo.project}/"]\npath = ~/job.inc',
    ]
    for number, include in enumerate(includes):
        repo.write({".git/config": f"{original}{include}\n"})
        assert repo.host("git config user.name") == "Job\n"
        result = said(repo, f"s{number}")
        assert result.stdout == "Job N\n"
        assert ("commit --rebase" in result.stderr) == (number == 0)
        assert SECRET not in repo.sh("git config -l; cat ~/*.inc || :", f"s{number}")


@linux_only  # elsewhere no copy can stand at the file's path
def test_an_included_file_with_a_credential_stays_closed(box):
    box.git_project({})
    at_home(box, {"job.inc": JOB + f"[http]\nextraHeader = Basic {SECRET}\n"})
    box.host("git config include.path ~/job.inc")
    result = box.run("run", "--", "sh", "-c", f"cat {box.home}/job.inc; {COMMIT}")
    assert result.stdout == "Job N\n"
    assert f"--allow-read {box.home}/job.inc" in result.stderr


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_hooks_outside_the_project_are_named_once_and_run_if_allowed(repo, scope):
    at_home(repo, {"hooks/pre-commit": "#!/bin/sh\necho hook ran >&2\n"})
    repo.host(f"git config {scope} core.hooksPath '~/hooks'")
    first, second = (said(repo, name).stderr for name in ("first", "second"))
    assert f"--allow-read {repo.home}/hooks" in first
    assert "hook" not in second
    assert "hook ran" in said(repo, "third", "--allow-read", repo.home / "hooks").stderr


def test_hooks_in_the_project_run_however_they_are_named(repo):
    repo.write({"own/pre-commit": "#!/bin/sh\necho hook ran >&2\n"})
    repo.host("chmod +x own/*; git config --global core.hooksPath own")
    assert "hook ran" in said(repo, "relative").stderr
    repo.host("git config core.hooksPath $PWD/own")
    assert "hook ran" in said(repo, "absolute").stderr


def test_the_files_and_programs_that_settings_name_are_there(repo):
    join = '#!/bin/sh\ntail -n 1 "$2" >> "$1"\n'
    at_home(repo, {"rules": "out/\n", "kinds": "log merge=join\n", "my/join": join, "form": "F\n"})
    repo.host(
        "git config core.excludesFile '~/rules'; git config core.attributesFile ~/kinds;"
        "git config --global commit.template '~/form';"
        'git config --global merge.join.driver "sh $HOME/my/join %A %B"'
    )
    assert repo.sh("mkdir out; touch out/x; git status -s; echo first >> log", "first") == ""
    repo.sh("GIT_EDITOR='sed -i 1s/$/G/' git commit -q --allow-empty; echo second >> log", "second")
    repo.run("commit", "first")
    repo.run("commit", "second", "--sync")
    assert repo.host("cat log; git log -1 --format=%s") == "old\nfirst\nsecond\nFG\n"


def test_conditions_follow_the_remote_and_the_sessions_branch(box):
    box.git_project({})
    at_home(box, {"job.inc": JOB, "release.inc": "[user]\nname = Release\n"})
    box.host(
        "git remote add origin https://job.test/x;"
        "git config --global 'includeIf.hasconfig:remote.*.url:https://job.test/**.path' job.inc;"
        "git config --global includeIf.onbranch:release.path release.inc"
    )
    assert box.sh(f"{COMMIT}; git switch -qc release; {COMMIT}") == "Job N\nRelease N\n"


def test_a_submodule_has_its_own_included_identity(box):
    box.git_project({"a": ""})
    at_home(box, {"job.inc": JOB})
    box.host("git -c protocol.file.allow=always submodule -q add $PWD in")
    box.host("git -C in config include.path '~/job.inc'")
    assert box.sh(f"{COMMIT}; cd in; {COMMIT}") == "Test N\nJob N\n"


def test_config_from_the_environment_applies(box):
    box.git_project({})
    box.host("git config user.name Local")
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "O'Env"}
    assert box.sh(COMMIT, env=env) == "O'Env N\n"
