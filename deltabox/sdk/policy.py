"""The values of a session's policy, or of a policy file, and where each came from."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from deltabox.policy.landing import PROJECT_FILE
from deltabox.policy.loader import combine, load_policy, requested_sources
from deltabox.policy.model import Origin, PolicyOptions, session_policy
from deltabox.sdk.api import Project
from deltabox.session.access import holding
from deltabox.session.project_root import require_directory


class PolicyReport(NamedTuple):
    values: Sequence[Origin]
    notices: list[str]
    file: str | None = None  # the one that was checked

    def to_json(self) -> dict[str, Any]:
        values = [origin._asdict() for origin in self.values]
        file = {} if self.file is None else {"file": self.file}
        return {**file, "values": values, "notices": self.notices}


def show_policy(project: Project, name: str | None, options: PolicyOptions) -> PolicyReport:
    """The policy of the named session, which must agree with `options`, or else of a new one."""
    from deltabox.policy.reconcile import reconcile
    from deltabox.policy.table import all_values

    require_directory(project.root)
    if name is not None:
        with holding(session := project._paths.session(name)) as held:
            reconcile(session, options)
            policy, view = session_policy(session), held.record.backend
    else:
        policy, view = load_policy(project._paths, options), None
    return PolicyReport(all_values(policy), [*policy.notices, *policy.warnings(view)])


def check_policy(project: Project, file: str) -> PolicyReport:
    """The values that a file sets. Raises PolicyError if it is invalid."""
    require_directory(project.root)
    (source,) = requested_sources(project._paths, PolicyOptions(file=file), os.environ)
    policy = combine([source])
    notices = [*policy.notices, *policy.warnings()]
    if os.path.basename(source.name) == PROJECT_FILE:
        notices += combine([source._replace(trusted=False)]).notices
    return PolicyReport(policy.origins, list(dict.fromkeys(notices)), source.name)
