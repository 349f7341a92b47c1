"""The user's git identity and habits, without credentials, signing keys or global hooks."""

import os
import subprocess
from collections.abc import Iterator

from deltabox.policy.credentials import without_credentials
from deltabox.policy.host import config_home, expand_home, git_program
from deltabox.policy.settings.seeds import Seeds

_SECTIONS = frozenset(
    """
    advice alias am apply author blame branch checkout color column committer delta diff fetch
    filter grep help init interactive log merge pager pretty pull push rebase rerere safe stash
    status submodule
    """.split()  # noqa: SIM905
)
_KEYS = frozenset(
    """
    user.name user.email user.useconfigonly commit.verbose commit.cleanup tag.sort url.insteadof
    core.abbrev core.autocrlf core.commentchar core.editor core.eol core.pager core.quotepath
    core.precomposeunicode core.safecrlf core.whitespace
    http.proxy http.sslcainfo http.sslverify http.sslbackend http.version http.postbuffer
    """.split()  # noqa: SIM905
)
_NEEDS_THE_HOST = frozenset({"init.templatedir", "push.gpgsign", "log.showsignature"})


def add_git(seeds: Seeds, project: str) -> None:
    directory = f"{config_home(seeds.environ)}/git"
    usual = [f"{directory}/config", f"{seeds.real_home}/.gitconfig"]
    chosen = seeds.environ.get("GIT_CONFIG_GLOBAL")
    listed = {"excludesfile": f"{directory}/ignore", "attributesfile": f"{directory}/attributes"}
    lines = []
    for file in [chosen] if chosen else usual:
        for key, value in _settings(seeds, file, project):
            section, _, rest = key.partition(".")
            subsection, _, name = rest.rpartition(".")
            if section == "core" and name in listed:
                listed[name] = expand_home(value, seeds.environ)
            elif line := _rendered(seeds, section, subsection, name, value):
                lines.append(line)
    seeds.add(".gitconfig", "".join(lines))
    seeds.add(".config/git/ignore", seeds.text(listed["excludesfile"]) + "\n*.deltabox-theirs\n")
    seeds.add(".config/git/attributes", seeds.text(listed["attributesfile"]))


def _settings(seeds: Seeds, file: str, project: str) -> Iterator[tuple[str, str]]:
    """One file with its includes, as git reads it in the project, so that `includeIf` holds."""
    if not seeds.watch(file):
        return
    try:
        git = git_program(project, seeds.environ)
        listing = subprocess.run(
            [git, "config", "--file", file, "--includes", "--list", "--show-origin", "-z"],
            cwd=project,
            env={"HOME": seeds.real_home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        seeds.sources[file] = None  # no git today: try again at the next start
        return
    fields = listing.decode(errors="surrogateescape").split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        seeds.watch(source := origin.removeprefix("file:"))
        key, has_value, value = setting.partition("\n")
        if key.startswith("include"):
            seeds.watch(os.path.join(os.path.dirname(source), expand_home(value, seeds.environ)))
        yield key, value if has_value else "true"


def _rendered(seeds: Seeds, section: str, subsection: str, name: str, value: str) -> str | None:
    key = f"{section}.{name}"
    if key in _NEEDS_THE_HOST or (section not in _SECTIONS and key not in _KEYS):
        return None
    if section == "url" and not subsection.startswith(("https://", "http://")):
        return None  # a rewrite to ssh would need the user's keys
    plain = section != "http"
    kept = without_credentials(value) if plain else seeds.setting(name, value)
    scope = without_credentials(subsection)
    if kept is None or scope is None:
        return None
    header = f"{section} {_quoted(scope)}" if scope else section
    return f"[{header}]\n\t{name} = {_quoted(kept)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
