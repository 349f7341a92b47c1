"""Siblings, a person and crashes, in any order, against a model of promises 2 and 3.

Every edit puts a mark that was never used before on one line of a file. The model knows only who
wrote each mark, and who has knowingly given it up. It does not know how deltabox merges.
"""

import itertools
import os
import signal
from collections import defaultdict

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from deltabox.changes.undo import undo
from deltabox.errors import ConflictError, NotFoundError
from deltabox.store.transaction import recover
from tests.support.box import Box
from tests.support.crew import Crew, lines

PATHS = ("top", "d/in")
LINES = (1, 5, 9)  # far enough apart to merge
CRASHES = (
    "commit.captured",
    "sync.decided",
    "commit.synced",
    "settle.note",
    "publish.announce",
    "publish.commit",
    "commit.published",
    "settle.ledger",
)
names, paths, numbers = (st.sampled_from(each) for each in ("abc", PATHS, LINES))
flags = st.sampled_from([{}, {"sync": True}, {"ours": True}, {"sync": True, "merge": False}])


def marks(text):
    return {line for line in (text or "").split() if line.startswith("mark")}


class Siblings(RuleBasedStateMachine):
    def __init__(self, view, monkeypatch):
        super().__init__()
        self.box = Box()
        for name, value in self.box.env.items():
            monkeypatch.setenv(name, value)
        self.counter = itertools.count()
        self.box.write({"d/keep": "", "top": self.edited(None, 1)})
        self.crew = Crew(self.box, view)
        self.sessions = dict(zip("abc", self.crew.start(*"abc"), strict=True))
        self.work = defaultdict(set)  # by session: marks that it wrote and has yet to land
        self.given_up = defaultdict(set)  # by session: marks that it saw and chose to replace
        self.persons = set()  # marks that a person put in the project
        self.history = []  # the project before and after each publication
        self.expected = self.project()

    def teardown(self):
        self.box.close()

    def project(self):
        files = {path: self.box.project / path for path in PATHS}
        return {path: file.read_text() if file.exists() else None for path, file in files.items()}

    def seen_by(self, name):
        return {path: self.sessions[name].read(path) for path in PATHS}

    def edited(self, text, number):
        rows = (text or lines()).splitlines(keepends=True)
        rows[number - 1] = f"mark{next(self.counter)}\n"
        return "".join(rows)

    def replace(self, name, path, text, *, removing_first=False):
        old = marks(self.sessions[name].read(path))
        self.given_up[name] |= old - marks(text)
        self.work[name] = (self.work[name] - (old - marks(text))) | (marks(text) - old)
        if removing_first:
            self.sessions[name].write({path: None})
        self.sessions[name].write({path: text})

    @rule(name=names, path=paths, number=numbers)
    def edit(self, name, path, number):
        self.replace(name, path, self.edited(self.sessions[name].read(path), number))

    @rule(name=names, path=paths)
    def delete(self, name, path):
        self.replace(name, path, None)

    @rule(name=names, path=paths, number=numbers, options=flags)
    def edit_and_commit(self, name, path, number, options):
        self.edit(name, path, number)
        self.commit(name, options)

    @rule(
        pair=st.permutations("abc"),
        path=paths,
        mine=numbers,
        other=numbers,
        person=st.booleans(),
        options=st.just({"ours": True}) | flags,
        then=st.sampled_from(["edit", "settle_by_hand", "recreate", "person_edits"]),
    )
    def clash(self, pair, path, mine, other, person, options, then):
        """Chance alone seldom gets this far into a conflict."""
        name, sibling, _ = pair
        self.edit(name, path, mine)
        self.edit_and_commit(sibling, path, other, {"ours": True})
        if person:
            self.person_edits(path, mine)
        self.commit(name, options)
        getattr(self, then)(*([] if then == "person_edits" else [name]), path, mine)
        self.commit(name, options)

    def recreate(self, name, path, number):
        text = self.edited(self.sessions[name].read(path), number)
        self.replace(name, path, text, removing_first=True)

    @rule(path=paths, number=st.none() | numbers)
    def person_edits(self, path, number):
        old = self.expected[path]
        self.expected[path] = text = number and self.edited(old, number)
        if text:
            self.persons |= marks(text) - marks(old)
            self.box.write({path: text})
        elif old:
            (self.box.project / path).unlink()

    @rule(name=names)
    def sync(self, name):
        session = self.sessions[name]
        contested = {conflict.path for conflict in session.sync().conflicts}
        assert contested == set(session.unresolved())
        for path, text in self.seen_by(name).items():
            if path not in session.pending():
                assert text == self.expected[path]

    @rule(name=names, path=paths, number=numbers)
    def settle_by_hand(self, name, path, number):
        session, sidecar = self.sessions[name], f"{path}.deltabox-theirs"
        if shown := session.read(sidecar):
            self.given_up[name] |= marks(shown)
            self.edit(name, path, number)
            session.write({sidecar: None})

    @rule(name=names, path=paths)
    def clean(self, name, path):
        """As `git clean` would. It is no consent, so the next thing tried is a commit."""
        session, sidecar = self.sessions[name], f"{path}.deltabox-theirs"
        if shown := session.read(sidecar):
            session.write({sidecar: None})
            if path not in session.unresolved():
                self.given_up[name] |= marks(shown)  # it had been edited since
            self.commit(name, {"sync": True})

    @rule(name=names, path=paths, ours=st.booleans())
    def resolve(self, name, path, ours):
        session = self.sessions[name]
        mine, shown = marks(session.read(path)), session.read(f"{path}.deltabox-theirs")
        try:
            session.resolve(path, ours=ours)
        except NotFoundError:
            return
        if ours:
            self.given_up[name] |= marks(shown or self.expected[path])
        else:
            self.work[name] -= mine

    @rule(name=names)
    def abort(self, name):
        self.sessions[name].abort()
        self.work[name].clear()
        assert self.sessions[name].pending() == []

    @rule(name=names, options=flags)
    def commit(self, name, options):
        try:
            self.sessions[name].commit(**options)
        except ConflictError as error:
            assert error.conflicts
            for conflict in error.conflicts:
                assert self.sessions[name].read(conflict.path) != self.expected[conflict.path]
        else:
            self.landed(name, options)

    @rule(name=names, options=flags, point=st.sampled_from(CRASHES))
    def crash(self, name, options, point):
        if not (pid := os.fork()):
            try:
                os.environ["DELTABOX_FAULT"] = f"{point}=crash"
                self.sessions[name].commit(**options)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(pid, 0)
        recover(self.crew.project)
        if self.crew.log.head > len(self.history):
            self.landed(name, options)

    def landed(self, name, options):
        before, after = self.expected, self.project()
        for path in PATHS:
            lost = marks(before[path]) - marks(after[path]) - self.given_up[name]
            assert not (lost & self.persons if options.get("ours") else lost)
        self.published(after)
        assert self.work.pop(name, set()) <= set().union(*map(marks, after.values()))
        assert self.sessions[name].pending() == []

    def published(self, after):
        for path in PATHS:
            self.persons -= marks(after[path]) - marks(self.expected[path])
        if self.crew.log.head > len(self.history):
            self.history.append((self.expected, dict(after)))
            self.expected = after

    @rule(back=st.integers(0, 2))
    def undo(self, back):
        if (seq := len(self.history) - back) < 1:
            return
        before, after = self.history[seq - 1]
        changed = [path for path in PATHS if before[path] != after[path]]
        moved_on = any(self.expected[p] not in (before[p], after[p]) for p in changed)
        try:
            undo(self.crew.project, seq)
        except ConflictError:
            assert moved_on
        else:
            assert not moved_on
            self.published({**self.expected, **{path: before[path] for path in changed}})

    @invariant()
    def only_publications_and_the_person_change_the_project(self):
        assert self.project() == self.expected
        assert self.crew.log.head == len(self.history)
        assert set(self.box.tree()) <= {"d", "d/keep", *PATHS}

    @invariant()
    def no_session_loses_its_work(self):
        for name, work in self.work.items():
            if work:
                assert work <= set().union(*map(marks, self.seen_by(name).values()))


def test_no_order_of_events_loses_an_update(view, monkeypatch):
    examples = int(os.environ.get("DELTABOX_EXAMPLES", 15))
    run_state_machine_as_test(
        lambda: Siblings(view, monkeypatch),
        settings=settings(max_examples=examples, stateful_step_count=15, phases=[Phase.generate]),
    )
