"""What the private HOME takes from the real one."""

from collections.abc import Mapping, Sequence

from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.settings.agents import add_profile
from deltabox.policy.settings.git import add_git
from deltabox.policy.settings.seeds import Seeds
from deltabox.policy.settings.tools import add_tools


def gather(
    project: str, home: PrivateHome, profiles: Sequence[str], environ: Mapping[str, str]
) -> Seeds:
    seeds = Seeds(home, environ)
    add_git(seeds, project)
    add_tools(seeds)
    for name in profiles:
        add_profile(seeds, name, project)
    return seeds
