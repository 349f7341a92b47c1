"""Widen a live session's policy, with its work and its running commands kept."""

from contextlib import closing, suppress
from typing import NamedTuple

from deltabox.client.command import ask_helper
from deltabox.client.control import stop_helper
from deltabox.errors import DeltaboxError
from deltabox.policy.host import within
from deltabox.policy.model import Origin, PolicyOptions, save_policy, session_policy
from deltabox.policy.widening import widened
from deltabox.session.access import Held
from deltabox.session.stop import keep
from deltabox.session.view_config import view_config
from deltabox.state.locks import operation_lock
from deltabox.store.transaction import reading


class AllowResult(NamedTuple):
    """What is new in the session's policy, and what a person should be told."""

    added: tuple[Origin, ...]
    notices: tuple[str, ...]


def allow(held: Held, options: PolicyOptions) -> AllowResult:
    session, backend = held.paths, held.record.backend
    with operation_lock(session):
        before = session_policy(session)
        policy, added, notices = widened(session.project, before, options)
        if added:
            if policy.image and (policy.read, policy.write) != (before.read, before.write):
                stop_helper(session, only_if_idle=True)  # the next container has the new mounts
            save_policy(session, policy)
            try:  # this starts a helper if need be, so that no policy is kept that none can enforce
                ask_helper(session, "policy")
            except BaseException:
                save_policy(session, before)
                with suppress(DeltaboxError):
                    ask_helper(session, "policy")
                raise
            keep(session)
        shown = (str(each.value) for each in added if each.key == "filesystem.read")
        if backend.copies and any(within(path, session.project.root) for path in shown):
            view = backend.open(view_config(session, held.record, policy))
            with closing(view), reading(session.project):
                view.update([], baseline=view.baseline)  # which copies what is hidden no more
    return AllowResult(tuple(added), tuple(notices))
