"""Widen an existing session's policy, as `deltabox policy allow` does."""

import os
from collections.abc import Mapping
from typing import Any

from deltabox.errors import PolicyError, UsageError
from deltabox.policy.loader import requested_sources
from deltabox.policy.model import ALLOWED_LATER, Origin, Policy, PolicyOptions
from deltabox.policy.schema import KEYS
from deltabox.state.layout import ProjectPaths


def widened(
    project: ProjectPaths,
    policy: Policy,
    options: PolicyOptions,
    environ: Mapping[str, str] = os.environ,
) -> tuple[Policy, list[Origin], list[str]]:
    """The wider policy, the values that are new in it, and notices. It is never the tighter."""
    asked = [o for source in requested_sources(project, options, environ) for o in source.origins]
    if not asked:
        raise UsageError(
            "there is nothing to allow",
            "Give --allow-read, --allow-write, --allow-host, --allow-socket or --publish.",
        )
    added, notices = [], []
    for key, value, flag in asked:
        is_needed = policy.image and key == "network.publish"
        if key.startswith("network.") and policy.network == "open" and not is_needed:
            notices.append(f"{flag} has no effect: the session's network is open")
        elif policy.has(key, value):
            notices.append(f"the session has {flag} {value} already")
        else:
            _refuse_denied(policy, key, str(value))
            item = tuple(map(int, str(value).split(":"))) if key == "network.publish" else value
            field = KEYS[key].field
            added.append(Origin(key, value, ALLOWED_LATER))
            wider: dict[str, Any] = {field: (*getattr(policy, field), item)}
            policy = policy._replace(**wider, origins=(*policy.origins, added[-1]))
            if key == "filesystem.write":
                notices.append(policy.warnings()[-1])
    if policy.network == "none" and any(origin.key == "network.allow" for origin in added):
        policy = _with_allowlist(policy)
        notices.append("the session had no network, so commands that are running still have none")
    return policy, added, notices


def _with_allowlist(policy: Policy) -> Policy:
    """Give a policy that had no network the hosts allowed later, and not those that it ignored."""
    origins = [
        origin
        for origin in policy.origins
        if origin.source == ALLOWED_LATER or origin.key not in ("network.mode", "network.allow")
    ]
    return policy._replace(
        network="allowlist",
        allow_hosts=tuple(str(o.value) for o in origins if o.key == "network.allow"),
        origins=(*origins, Origin("network.mode", "allowlist", ALLOWED_LATER)),
    )


def _refuse_denied(policy: Policy, key: str, value: str) -> None:
    """Refuse a host that would stay out of reach all the same."""
    if key != "network.allow":
        return
    from deltabox_isolation.network.rules import Allowlist, parse_rule

    host, port = parse_rule(value)
    first = host if isinstance(host, str) else host.network_address
    if Allowlist((), policy.deny_hosts).refuses(first, port or 0) == "denied" and host != "*":
        raise PolicyError(
            f"the session's network.deny refuses {value}, and that wins over any --allow-host",
            "Change the policy's file, and start another session.",
        )
