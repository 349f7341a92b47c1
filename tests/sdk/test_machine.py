"""The siblings' state machine, with sessions that also go back to checkpoints and are forked."""

import copy
import os

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from deltabox.session.start import fork
from tests.changes.test_machine import Siblings, flags, marks, names, numbers, paths


class Branching(Siblings):
    def __init__(self, view, monkeypatch):
        super().__init__(view, monkeypatch)
        self.saved = {name: [] for name in self.sessions}
        self.once_published = set()

    def state(self, name):
        """What is the session's own. The rest may show a person's edits."""
        session = self.sessions[name]
        return {
            path: session.look(path) and session.read(path)
            for path in session.pending()
            if path != "d"
        }

    def published(self, after):
        """A fork or a checkpoint may hold the same mark, which is no longer its own to land."""
        super().published(after)
        self.once_published.update(*map(marks, after.values()))
        for work in self.work.values():
            work -= self.once_published

    @rule(name=names)
    def checkpoint(self, name):
        label = f"c{next(self.counter)}"
        self.sessions[name].checkpoint(label)
        self.saved[name].append(
            (label, self.state(name), {*self.work[name]}, {*self.given_up[name]})
        )

    @rule(name=names, back=st.integers(0, 2))
    def restore(self, name, back):
        if saved := self.saved[name]:
            label, state, work, given_up = saved[-1 - back % len(saved)]
            self.sessions[name].restore(label)
            assert self.state(name) == state
            self.work[name], self.given_up[name] = work - self.once_published, {*given_up}

    @rule(pair=st.permutations("abc"))
    def fork(self, pair):
        source, name, _ = pair
        self.sessions[name] = twin = copy.copy(self.sessions[source])
        twin.paths = self.crew.project.session(f"fork{next(self.counter)}")
        fork(self.sessions[source].paths, None, twin.paths)
        assert self.state(name) == self.state(source)
        assert twin.unresolved() == self.sessions[source].unresolved()
        self.work[name], self.given_up[name] = {*self.work[source]}, {*self.given_up[source]}
        self.saved[name] = []

    @rule(pair=st.permutations("abc"), path=paths, mine=numbers, other=numbers, options=flags)
    def go_back_behind_a_sync(self, pair, path, mine, other, options):
        """What the sync took in must not be overwritten by the older state."""
        name, sibling, _ = pair
        self.edit(name, path, mine)
        self.checkpoint(name)
        self.edit_and_commit(sibling, path, other, {"ours": True})
        self.sync(name)
        self.fork(pair)
        self.restore(name, 0)
        self.commit(name, options)
        self.commit(sibling, options)


def test_no_checkpoint_restore_or_fork_loses_an_update(view, monkeypatch):
    examples = int(os.environ.get("DELTABOX_EXAMPLES", 8))
    run_state_machine_as_test(
        lambda: Branching(view, monkeypatch),
        settings=settings(max_examples=examples, stateful_step_count=15, phases=[Phase.generate]),
    )
