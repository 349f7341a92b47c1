"""Random git commands in a session, with syncs and commits between, against a plain copy."""

import random

from tests.support.repository import assert_sound
from tests.support.trees import tree

COMMANDS = [
    "echo {n} >> {file}",
    "echo {n} >> {file}; git add {file}",
    "echo {n} >> {file}; git add {file}; git commit -m {n}",
    "echo {n} >> {file}; git add {file}; git commit -m {n}",
    "git commit --amend -m {n}",
    "git rm -f {file}",
    "git mv {file} moved{n}",
    "git reset --hard HEAD~",
    "git reset --soft HEAD~",
    "git switch -c {branch}",
    "git switch {branch}",
    "git switch --detach",
    "git branch -D {branch}",
    "git branch -M {branch}",
    "git tag -fam {n} {branch}-tag",
    "git merge --no-edit {branch} || git merge --abort",
    "git stash -u -m {n}",
    "git stash drop",
    "git pack-refs --all",
    "git repack -adk",
    "git update-index --split-index",
    "git config branch.{branch}.description {n}",
]
REPORT = """
    git for-each-ref; git stash list; git status -sb; git ls-files --stage
    git config --local --list | sort
"""


def script(generator):
    lines = ["export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z"]
    for command in generator.choices(COMMANDS, k=8):
        file, branch = generator.choice("abcd"), generator.choice(["main", "x", "x/y", "z"])
        command = command.format(n=generator.randrange(10**6), file=file, branch=branch)
        lines.append(f"({command}) > /dev/null 2>&1 || true")
    return "\n".join(lines)


def compare_with_plain(repo, seed, rounds):
    generator, plain = random.Random(seed), repo.root / "plain"
    repo.host("cp -a . ../plain")
    for number in range(rounds):
        work = script(generator)
        expected = repo.host(work + REPORT, cwd=plain)
        assert repo.sh(work + REPORT, "S") == expected, work
        if generator.random() < 0.4 and number < rounds - 1:
            repo.run("sync", "S")
        else:
            assert repo.json("commit", "S")["held_back"] == [], work
            assert (repo.host(REPORT), repo.tree()) == (expected, tree(plain)), work
            assert_sound(repo)
        assert repo.sh(REPORT, "S") == expected, work


def test_the_project_ends_as_a_plain_repository_would(repo):
    compare_with_plain(repo, seed=1, rounds=6)
