"""Random walks of real sessions beside a person who uses git and make.

Every edit adds a line that occurs nowhere else, a *mark*, and nothing but the person's own git
removes one. So the oracle needs no model of merging: it follows where each mark may and must be.
DELTABOX_EXAMPLES sets the number of seeds. A failure prints the steps that led to it.
"""

import itertools
import json
import os
import random
import re
import subprocess

import pytest

from tests.support.facilities import require_program

SOURCES = [f"src/{name}" for name in "abcd"]
SLOTS = 4
TEMPLATE = "".join(f"slot {slot}\n.\n.\n" for slot in range(SLOTS))
MAKEFILE = """\
all: $(patsubst src/%,out/%,$(wildcard src/*)) out/linked
out/linked: out/a out/b ; cat $^ > $@
out/%: src/% ; mkdir -p out && cp $< $@
"""
# The pause lets a coarse filesystem clock move on, as make needs it to anywhere.
BUILD = """make -s && sleep 0.01 && cat src/a src/b | diff out/linked - >&2 &&
for f in src/*; do diff out/${f#src/} $f >&2 || exit 1; done"""
HOLDER = """
import os, sys
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
print("open", flush=True)
for line in sys.stdin:
    try:
        os.write(fd, line.encode())
        os.fsync(fd)
        print("written", flush=True)
    except OSError as error:
        print(error, flush=True)
"""
# git refuses some of these in some states, which is part of the walk.
MOVES = {
    "switch": "git switch -q $([ $was = main ] && echo feat || echo main)",
    "pull": "git pull -q --ff-only ../upstream $was",
    "stash": "git stash -q",
    "stash -u": "git stash -qu",
    "pop": "git stash pop -q || git reset -q --hard",
    "reset": "git reset -q --hard",
    "rewind": "git reset -q --hard HEAD~",
    "clean": "git clean -qfd",
    "commit": "git add -A && git commit -qm person",
}


def marks(*texts):
    return set(re.findall(r"\bmark\d+\b", "\n".join(texts)))


def inserting(mark, path, slot):
    """A script that edits in place, so that a descriptor on the file stays good."""
    return f"text=$(sed '/^slot {slot}$/a\\\n{mark}\n' {path}); echo \"$text\" > {path}"


def parsed(listing):
    files = {}
    for line in listing.splitlines():
        path, _, text = line.partition(":")
        files[path] = files.get(path, "") + text + "\n"
    return files


class Agent:
    """What the oracle knows of a session, without having looked: a look could hide a fault."""

    def __init__(self, name):
        self.name = name
        self.files = {}  # what it must show
        self.loose = set()  # paths at which the person's uncommitted work may show instead
        self.lagging = set()  # open at its last sync, which a view may then leave as it was
        self.touched = set()
        self.work = set()  # its marks that have not landed
        self.committed = set()  # those of them in git commits made since its last sync
        self.carried = set()  # others' marks in files that it renamed
        self.holder = self.held = None


class Workday:
    def __init__(self, box):
        self.box, self.counter, self.saved = box, itertools.count(), set()
        box.git_project(
            {"Makefile": MAKEFILE, ".gitignore": "out/\n"} | dict.fromkeys(SOURCES, TEMPLATE)
        )
        for branch, paths in (("feat", ["src/a", "src/b"]), ("main", ["src/b", "src/c"])):
            box.host(f"git switch -qC {branch} main")
            box.write({f"src/{branch}": f"{self.mark()}\n"})
            edits = [inserting(self.mark(), path, 0) for path in paths]
            box.host("; ".join([*edits, f"git add -A; git commit -qm {branch}"]))
        box.host(BUILD)
        self.agents = [self.start(), self.start()]

    def mark(self):
        return f"mark{next(self.counter)}"

    def project(self):
        sources = (self.box.project / "src").iterdir()
        return {f"src/{path.name}": path.read_text() for path in sources}

    def dirty(self):
        listing = self.box.host("git --no-optional-locks status --porcelain --no-renames")
        return {line[3:] for line in listing.splitlines()}

    def start(self):
        agent = Agent(self.box.run("session", "start").stdout.strip())
        agent.files, agent.loose = self.project(), self.dirty()
        return agent

    def inside(self, agent, script):
        return self.box.run("exec", agent.name, "--", "sh", "-ec", script).stdout

    def loosen(self):
        dirty = self.dirty()
        for agent in self.agents:
            agent.loose |= dirty

    # The person

    def save(self, path, slot):
        self.saved.add(mark := self.mark())
        self.box.host(f"[ -e {path} ] || echo '{TEMPLATE}' > {path}; {inserting(mark, path, slot)}")
        self.loosen()

    def git(self, move, path, slot):
        if move == "pull":
            self.box.host(
                "rm -rf ../upstream; git clone -q . ../upstream; cd ../upstream; "
                f"[ ! -e {path} ] || {{ {inserting(self.mark(), path, slot)}; }}; "
                f"echo {self.mark()} > src/{self.mark()}.new; git add -A; git commit -qm upstream"
            )
        self.box.host(f"was=$(git branch --show-current); {MOVES[move]}", status=None)
        self.loosen()

    def build(self):
        self.box.host(BUILD)

    # The sessions

    def edit(self, who, path, slot):
        agent, mark = self.agents[who], self.mark()
        if self.inside(agent, f"[ -e {path} ] || exit 0; {inserting(mark, path, slot)}; echo y"):
            line = f"slot {slot}\n"
            agent.files[path] = agent.files.get(path, "").replace(line, f"{line}{mark}\n")
            agent.work.add(mark)
            agent.touched.add(path)

    def rename(self, who):
        agent, old, new = self.agents[who], "src/d", f"src/moved{next(self.counter)}"
        if old in agent.files and old not in agent.loose and old != agent.held:
            self.inside(agent, f"mv {old} {new}")
            agent.files[new] = agent.files.pop(old)
            agent.carried |= marks(agent.files[new])
            agent.touched |= {old, new}

    def hold(self, who, path):
        """Open a file, or write to the one that is open."""
        agent = self.agents[who]
        if agent.holder is None:
            argv = "exec", agent.name, "--", "python3", "-S", "-c", HOLDER, path
            agent.holder, agent.held = self.box.spawn(*argv, stdin=subprocess.PIPE), path
            assert agent.holder.stdout.readline() == "open\n", agent.holder.stderr.read()
            return
        print(mark := self.mark(), file=agent.holder.stdin, flush=True)
        if (answer := agent.holder.stdout.readline()) != "written\n":
            assert agent.held in agent.loose and "Stale" in answer, answer
            self.release(who)
            return
        agent.files[agent.held] = agent.files.get(agent.held, "") + f"{mark}\n"
        agent.work.add(mark)
        agent.touched.add(agent.held)

    def release(self, who):
        agent = self.agents[who]
        if agent.holder is not None:
            agent.holder.communicate(timeout=60)
            agent.holder = agent.held = None

    def make(self, who):
        self.inside(self.agents[who], BUILD)

    def look(self, who):
        agent = self.agents[who]
        files = parsed(self.inside(agent, "grep -r '' src"))
        for path in sorted({*files, *agent.files} - agent.loose - agent.lagging):
            assert files.get(path) == agent.files.get(path), f"{path} moved under the session"
        assert agent.work <= marks(*files.values()), "the session lost its own work"

    def git_commit(self, who):
        agent = self.agents[who]
        script = "git add -A; git diff --cached --name-only --no-renames; git commit -qm agent || :"
        paths = set(re.findall(r"^src/\S+$", self.inside(agent, f"{script} >&2"), re.MULTILINE))
        assert paths <= agent.touched | agent.loose | agent.lagging, (
            "its files and its HEAD disagree"
        )
        agent.committed |= agent.work
        agent.touched |= paths

    def sync(self, who):
        before = self.project()
        done = self.deltabox(who, "sync")
        assert self.project() == before
        self.caught_up(who, refused=done.returncode == 3)

    def commit(self, who, flags):
        agent, before, history = self.agents[who], self.project(), self.in_history()
        branch = "git branch --show-current"
        elsewhere = agent.committed and self.inside(agent, branch) != self.box.host(branch)
        gate = ["--gate", BUILD] if flags == "--gate" else flags.split()
        done = self.deltabox(who, "commit", "--json", *gate)
        assert "the gate failed" not in done.stdout + done.stderr, f"stale build: {done.stderr}"
        had, has = marks(*before.values()), marks(*(after := self.project()).values())
        assert history <= self.in_history(), "a git commit was lost"
        if done.returncode == 3:
            assert after == before
            if not flags:
                return self.look(who)
        else:
            assert had <= has, "the commit destroyed work in the project"
            assert has - had <= agent.work | agent.carried | self.saved, "it brought foreign work"
            agent.work -= has | self.in_history()
            held_back = json.loads(done.stdout)["held_back"]
            if not any(each["reason"] == "git_branch" for each in held_back):
                assert not agent.work, "the session's work did not land"
            if elsewhere:
                assert not agent.committed & has - had, "a commit went to another branch's checkout"
            self.loosen()
        return self.caught_up(who, refused=done.returncode == 3)

    def deltabox(self, who, verb, *flags):
        agent = self.agents[who]
        done = self.box.run(verb, agent.name, *flags, status=None)
        if self.box.view == "clone" and agent.held and f"{agent.held} is open for" in done.stderr:
            self.release(who)  # this view merges nothing into a file that is open for writing
            done = self.box.run(verb, agent.name, *flags, status=None)
        assert done.returncode in (0, 3), done.stderr
        return done

    def in_history(self):
        return marks(self.box.host("git log --all -p --format="))

    def caught_up(self, who, *, refused):
        agent = self.agents[who]
        if agent.touched or refused:
            files = parsed(self.inside(agent, "grep -r '' src"))
            agent.work -= (absent := agent.work - marks(*files.values()))
            assert absent <= marks(self.inside(agent, "git log --all -p --format=")), "work is lost"
        if refused:  # conflicts have their own state machine
            self.release(who)
            self.box.run("session", "stop", agent.name, "--force")
            self.agents[who] = self.start()
            return
        agent.files = files if agent.touched else self.project()
        agent.loose, agent.committed = self.dirty(), set()
        agent.lagging = {agent.held}
        if agent.files == self.project():
            agent.touched, agent.carried = set(), set()


def walk(seed, length):
    """Steps, each a method of `Workday` and its arguments."""
    chance = random.Random(seed)
    pick = chance.choice
    for _ in range(length):
        who, path, slot = pick((0, 0, 1)), pick(SOURCES), chance.randrange(SLOTS)
        weights = {
            ("save", path, slot): 1,
            ("git", pick([*MOVES, "switch", "switch", "pull", "commit"]), path, slot): 7,
            ("build",): 2,
            ("edit", who, path, slot): 4,
            ("rename", who): 0.5,
            ("hold", who, pick(SOURCES[:3])): 3,
            ("release", who): 0.5,
            ("make", who): 2,
            ("look", who): 1.5,
            ("git_commit", who): 1.5,
            ("sync", who): 1.5,
            ("commit", who, pick(("", "--sync", "--sync", "--gate"))): 3,
        }
        yield chance.choices(list(weights), weights.values())[0]
    for who in (0, 1):
        yield from (("look", who), ("release", who), ("commit", who, "--sync"), ("make", who))
    yield ("build",)


def follow(box, steps):
    day = Workday(box)
    for name, *arguments in steps:
        print(name, *arguments)
        getattr(day, name)(*arguments)
    assert box.host("git fsck --no-dangling --no-progress 2>&1") == ""


@pytest.mark.parametrize("seed", range(int(os.environ.get("DELTABOX_EXAMPLES", 5))))
def test_no_work_is_lost_and_no_build_is_stale_beside_a_person_who_uses_git(box, view, seed):
    require_program("make")
    box.view = view
    follow(box, walk(seed, 40))


def test_a_source_that_git_takes_back_from_a_save_is_built_again(box, view):
    box.view = view
    moves = [("git", move, "src/d", 1) for move in ("commit", "switch")]
    follow(box, [("save", "src/d", 1), ("make", 0), *moves, ("make", 0)])


def test_an_open_file_that_a_commit_merges_takes_further_writes(box, view):
    box.view = view
    write = ("hold", 0, "src/c")
    merge = [("save", "src/c", 1), ("commit", 0, "--sync")]
    follow(box, [write, write, *merge, write, ("look", 0), ("release", 0), ("commit", 0, "--sync")])


def test_published_lines_of_an_open_file_stay_gone_once_the_person_discards_them(box, view):
    box.view = view
    write, commit = ("hold", 1, "src/b"), ("commit", 1, "--sync")
    rewind, discard = (("git", move, "src/b", 0) for move in ("rewind", "reset"))
    follow(box, [rewind, write, write, commit, write, discard, ("release", 1), commit])
