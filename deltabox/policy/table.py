"""A whole policy as the rows of `policy show`, the defaults included."""

import os

from deltabox.policy.host import SYSTEM
from deltabox.policy.model import Origin, Policy
from deltabox.policy.profiles import PROFILES
from deltabox.policy.rules import DISPOSABLE
from deltabox.policy.schema import KEYS


def all_values(policy: Policy) -> list[Origin]:
    given = {origin.key for origin in policy.origins}
    rows = [
        *(Origin("filesystem.read", path, "default") for path in SYSTEM if os.path.exists(path)),
        *(Origin("filesystem.read", path, "toolchain") for path in policy.toolchains),
        Origin("filesystem.deny", "(secrets that git does not track)", "default"),
        *(Origin("filesystem.disposable", name, "default") for name in DISPOSABLE),
        Origin("env.pass", "(terminal, locale and tool settings)", "default"),
        *(Origin("env.set", f"{name}={path}", "toolchain") for name, path in policy.toolchain_env),
        *policy.origins,
    ]
    if policy.image:  # it has none of the host's system
        rows = [row for row in rows if not (row.source == "toolchain" or row.value in SYSTEM)]
    for name in policy.profiles:
        source, profile = f"profile {name}", PROFILES[name]
        rows += [Origin("env.pass", variable, source) for variable in profile.variables]
        rows += [Origin("env.set", "=".join(pair), source) for pair in profile.env]
    for key, spec in KEYS.items():
        if not spec.many and key not in given and not key.startswith(("container.", "browser")):
            rows.append(Origin(key, getattr(policy, spec.field) or "unlimited", "default"))
    order = [*KEYS, "profile"]
    return sorted(rows, key=lambda row: order.index(row.key))
