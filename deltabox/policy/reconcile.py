"""Check new flags against an existing session's policy."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deltabox.errors import PolicyError
from deltabox.policy.home import seed_home
from deltabox.policy.loader import chosen_profiles, requested_sources, with_profiles
from deltabox.policy.model import Origin, Policy, PolicyOptions, session_policy
from deltabox.policy.profiles import NO_PROFILE, why_no_profile
from deltabox.state.layout import SessionPaths


class Reconciled(NamedTuple):
    policy: Policy | None = None  # to replace the session's, once its helper has stopped
    notices: tuple[str, ...] = ()


def reconcile(
    session: SessionPaths,
    options: PolicyOptions,
    *,
    command: Sequence[str] = (),
    adopt: bool = False,
    environ: Mapping[str, str] = os.environ,
) -> Reconciled:
    """Refuse flags that the session's policy does not meet. Repeating its own is fine.

    One thing can change: with `adopt`, the session takes another agent's profile in place of its
    own. Give that only for a person's `run`, while nothing runs in the session.
    """
    chosen = chosen_profiles(options, command)
    sources = requested_sources(session.project, options, environ)
    if not chosen and not sources:
        return Reconciled()
    policy = session_policy(session)
    has = {origin[:2] for origin in policy.origins} | {("network.mode", policy.network)}
    asked = [origin for source in sources for origin in source.origins]
    last = {origin.key: origin for origin in asked}
    for origin in asked:
        overridden = origin.key == "network.mode" and origin != last[origin.key]
        if origin[:2] not in has and not overridden:
            raise _fixed(session, f"it lacks {_described(origin)}", origin)
    if options.file is not None:
        values = {origin[:2] for origin in asked}
        for origin in policy.origins:
            if origin.source.rpartition(":")[0] == sources[0].name and origin[:2] not in values:
                raise _fixed(session, f"it still has {_described(origin)}")

    if NO_PROFILE in chosen and policy.profiles:
        raise _fixed(session, f"it has the profile {' and '.join(policy.profiles)}")
    lacking = [str(o.value) for o in chosen if o != NO_PROFILE and o.value not in policy.profiles]
    if not lacking:
        if adopt and policy.profiles:  # the person may have logged in again since it started
            seed_home(session.project, policy, environ)
        return Reconciled()
    if adopt and NO_PROFILE not in policy.origins:
        changed = with_profiles(policy._replace(notices=()), chosen, environ)
        return Reconciled(changed, changed.notices)
    if chosen[0].source == "--profile":
        raise PolicyError(
            why_no_profile(policy, session.name, lacking[0]), "Use another session, with -s NAME."
        )
    return Reconciled()  # the agent can run all the same, and `missing_login` tells the person


def _described(origin: Origin) -> str:
    value = str(origin.value).partition("=")[0] if origin.key == "env.set" else origin.value
    return f"{origin.key} = {value} ({origin.source})"


def _fixed(session: SessionPaths, difference: str, lacking: Origin | None = None) -> PolicyError:
    hint = "Use another session, with -s NAME, or commit or abort this one's work and stop it."
    if lacking and lacking.source.startswith(("--allow-", "--publish")):
        words = shlex.join([session.name, lacking.source, str(lacking.value)])
        hint = f"To widen it: deltabox policy allow {words}\nOr use another session, with -s NAME."
    return PolicyError(
        f"the policy of session {session.name} was fixed when it started, and {difference}",
        hint,
    )
