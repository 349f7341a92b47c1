"""git's part of a private HOME: the person's identity and habits, without credentials or signing.

Global settings are written anew as one file. A repository's own config is in the view, but what it
names outside the project is not: a file under `~` gets a copy at the same place in the private
HOME, and any other is made readable.
"""

import os
import re
from collections.abc import Iterable, Iterator

from deltabox.policy.credentials import secret_name, without_credentials
from deltabox.policy.git_config import Setting, config_files, is_true, settings_in, written_path
from deltabox.policy.git_needs import GitNeeds
from deltabox.policy.host import config_home, leads_through, within, within_any
from deltabox.policy.secrets import is_secret
from deltabox.policy.seeds import Seeds
from deltabox_fs.git.commands import programs_in
from deltabox_fs.git.directories import outside_roots, work_trees

_SECTIONS = frozenset(
    """
    add advice alias am apply author blame branch checkout clean clone color column commit committer
    delta diff difftool feature fetch filter format gc grep help i18n index init interactive log
    mailmap merge mergetool notes pack pager pretty protocol pull push rebase remote rerere revert
    safe sequence sparse stash status submodule tag trailer transfer versionsort worktree
    """.split()  # noqa: SIM905
)
_KEYS = frozenset(
    """
    user.name user.email user.useconfigonly url.insteadof
    core.abbrev core.attributesfile core.autocrlf core.checkroundtripencoding core.commentchar
    core.commentstring core.editor core.eol core.excludesfile core.filemode core.ignorecase
    core.pager core.precomposeunicode core.quotepath core.safecrlf core.symlinks core.whitespace
    lfs.fetchexclude lfs.fetchinclude
    http.proxy http.sslcainfo http.sslverify http.sslbackend http.version http.postbuffer
    """.split()  # noqa: SIM905
)
_SIGNING = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign")
_NEEDS_THE_KEYS = (*_SIGNING, "log.showsignature", "merge.verifysignatures")
_HOOKS = "core.hookspath"
_USUAL = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_FILE_KEYS = frozenset(
    {*_USUAL, "commit.template", "blame.ignorerevsfile", "mailmap.file", "diff.orderfile"}
)
_PROGRAM_KEY = re.compile(
    r"merge\..+\.driver|filter\..+\.(clean|smudge|process)|diff\.(external|.+\.(textconv|command))"
)
_INCLUDE_KEY = re.compile(r"include\.path|includeif\..*\.path", re.DOTALL)
_ON_BRANCH = "includeif.onbranch:"
_CREDENTIAL_KEY = re.compile(r".*\.(extraheader|smtppass)", re.DOTALL)
_WORTH_A_LOOK = re.compile(r"~/|\[include|gpgsign", re.IGNORECASE)  # in a submodule's config
_SIDECARS = "\n*.deltabox-theirs\n"


class GitDotfiles:
    def __init__(self, seeds: Seeds, project: str) -> None:
        self._seeds, self._project = seeds, project
        self._in_view = (project, *map(os.fsdecode, outside_roots(os.fsencode(project))))
        self._read: list[str] = []
        self._withheld: list[str] = []
        self._overrides: dict[str, str] = {}

    def add(self) -> GitNeeds:
        """Add git's files to the seeds, and return what else it needs."""
        seeds, project = self._seeds, self._project
        settings = self._settings(project)
        seeds.watch(f"{project}/.git/config")  # even if there is no repository yet
        # The system's config is readable as it is, unless a variable has moved it.
        shared = {"global", "command", *["system"] * ("GIT_CONFIG_SYSTEM" in seeds.environ)}
        own = [each for each in settings if each.scope in shared]
        in_place = [each for each in settings if each.scope not in shared]
        effective = {each.key: each for each in settings}
        included = self._add_repository([s for s in in_place if s.scope != "system"], project)
        for each in (*included, *(each for each in own if each.scope == "command")):
            is_shadowed = any(other.key == each.key and other not in included for other in in_place)
            if is_shadowed and effective[each.key] == each and (value := self._kept(each)):
                self._overrides[each.key] = value
        for top, dirs in work_trees(os.fsencode(project)).items():
            if top and _WORTH_A_LOOK.search(seeds.text(os.fsdecode(dirs.common + b"/config"))):
                inner = os.path.join(project, os.fsdecode(top))
                local = [s for s in self._settings(inner) if s.scope in ("local", "worktree")]
                self._add_repository(local, inner)
                in_place += local
        self._add_global([*own, *included])
        for each in in_place:
            if each.key in _NEEDS_THE_KEYS and is_true(each.value):
                self._overrides[each.key] = "false"
        hooks = self._hooks(effective[_HOOKS]) if _HOOKS in effective else None
        if_moved = {
            key: each.value
            for key, each in effective.items()
            if key == _HOOKS or key in _FILE_KEYS or _PROGRAM_KEY.fullmatch(key)
            if f"{project}/" in each.value and without_credentials(each.value) == each.value
        }
        signs = any(is_true(effective[key].value) for key in _SIGNING[:2] if key in effective)
        read = list(dict.fromkeys(self._read))
        return GitNeeds(read, self._overrides, if_moved, signs, hooks, self._withheld)

    def _settings(self, top: str, only: str | None = None) -> list[Setting]:
        """The settings in a work tree or a file, whose sources are watched from now on."""
        seeds, project = self._seeds, self._project
        for file in [only] if only else config_files(project, top, seeds.environ):
            seeds.watch(file)
        found = settings_in(project, top, seeds.environ, only=only)
        if found is None and not only:  # the repository's config may be what git refuses
            found = settings_in(project, "/", seeds.environ)
            if found is None:
                seeds.sources["/"] = None  # no git today: try again at the next start
        for each in found or ():
            if each.file:
                seeds.watch(each.file)
            if _INCLUDE_KEY.fullmatch(each.key):
                seeds.watch(self._path(each.value, os.path.dirname(each.file)))
        return found or []

    def _add_global(self, settings: list[Setting]) -> None:
        seeds, lines, conditional = self._seeds, [], set()
        files = {key: f"{config_home(seeds.environ)}/git/{name}" for key, name in _USUAL.items()}
        for number, each in enumerate(settings):
            if each.file in conditional:
                continue
            if each.key.startswith(_ON_BRANCH):  # it must follow the session's branch
                copy = f".config/git/on-branch/{number}"
                conditional |= self._copy_config(each, copy, self._project)
                lines.append(_line(each.key, f"~/{copy}"))
            elif each.key in files and each.value and within_any(self._named(each), self._in_view):
                is_relative = not each.value.startswith(("~", "/"))
                lines.append(_line(each.key, each.value if is_relative else self._named(each)))
            elif each.key in files:
                files[each.key] = self._named(each)
            else:
                lines += self._lines([each], self._project)
        seeds.add(".gitconfig", "".join(lines))
        seeds.add(".config/git/ignore", seeds.text(files["core.excludesfile"]) + _SIDECARS)
        seeds.add(".config/git/attributes", seeds.text(files["core.attributesfile"]))

    def _add_repository(self, settings: list[Setting], top: str) -> list[Setting]:
        """Supply what a repository's config names. Returns the included settings that it may miss.

        A file of the work tree names nothing here, since whoever wrote the project chose it.
        """
        missed, copied = [], set()
        for each in settings:
            file = os.path.realpath(each.file)
            if not within_any(file, self._in_view):
                missed += [] if each.file in copied else [each]
                self._supply(each, top)
            elif _INCLUDE_KEY.fullmatch(each.key):
                holds_inside = each.key == "include.path" or each.key.startswith(_ON_BRANCH)
                if (copy := self._place_in_home(each.value)) and holds_inside:
                    copied |= self._copy_config(each, copy, top)
                elif os.path.isabs(each.value):
                    self._show_config(each.value, top)
            elif "/.git/" in file or not within(file, self._project):
                self._supply(each, top)
        return missed

    def _copy_config(self, include: Setting, copy: str, top: str) -> set[str]:
        """Write an included file's harmless settings at `copy`. Returns the files that had them."""
        found = self._settings(top, self._path(include.value, os.path.dirname(include.file)))
        self._seeds.add(copy, "".join(self._lines(found, top)))
        return {each.file for each in found}

    def _show_config(self, file: str, top: str) -> None:
        """Make an included file readable, if it can be: git stops at one that it may not read."""
        found = self._settings(top, file)
        files = {each.file for each in found}
        texts = (self._seeds.text(each).replace("ssh://git@", "") for each in files)
        if all(map(_is_plain, found)) and all(without_credentials(text) == text for text in texts):
            self._read += (*files, *map(os.path.realpath, files))
        else:
            self._withheld.append(file)

    def _lines(self, settings: Iterable[Setting], top: str) -> Iterator[str]:
        for each in settings:
            if (value := self._kept(each)) is not None:
                self._supply(each, top)
                yield _line(each.key, value)

    def _kept(self, setting: Setting) -> str | None:
        """A setting's value in the private HOME, or None to leave it out."""
        section, _, rest = setting.key.partition(".")
        subsection, _, name = rest.rpartition(".")
        key = f"{section}.{name}"
        if key == _HOOKS:
            return setting.value if within_any(self._named(setting), self._in_view) else None
        if key in (*_NEEDS_THE_KEYS, "init.templatedir") or without_credentials(subsection) is None:
            return None
        if section not in _SECTIONS and key not in _KEYS:
            return None
        if section == "url" and not subsection.startswith(("https://", "http://")):
            return None  # a rewrite to ssh would need the user's keys
        if section == "http":
            return self._seeds.setting(name, setting.value)
        return without_credentials(setting.value)

    def _supply(self, setting: Setting, top: str) -> None:
        """Let a session read the file that a setting names, or the programs that it runs."""
        names = [setting.value] if setting.key in _FILE_KEYS else []
        if _PROGRAM_KEY.fullmatch(setting.key):
            names += map(os.fsdecode, programs_in(os.fsencode(setting.value), []))
        for name in names:
            path, copy = self._path(name, top), self._place_in_home(name)
            if not copy and (within_any(path, self._in_view) or not os.path.isfile(path)):
                continue
            real = os.path.realpath(path)
            if leads_through(path, self._project) or is_secret(os.fsencode(real), None):
                continue
            if copy:
                sidecars = _SIDECARS.encode() * (setting.key == "core.excludesfile")
                content = (self._seeds.read(path) or b"") + sidecars
                self._seeds.add(copy, content, 0o700 if os.access(path, os.X_OK) else 0o600)
            else:
                self._read += path, real
                if setting.key in _FILE_KEYS and top == self._project and not os.path.isabs(name):
                    self._overrides[setting.key] = path  # the view may lie elsewhere

    def _hooks(self, setting: Setting) -> str | None:
        """The hooks directory, if there is one outside the view."""
        path = self._named(setting)
        if within_any(path, self._in_view):
            if setting.value.startswith("~"):
                self._overrides[_HOOKS] = path
            return None
        if not self._seeds.watch(path) or not os.path.isdir(path):
            return None
        if setting.scope != "global":  # git fails if it sees a hook that it may not run
            self._overrides[_HOOKS] = os.devnull
        return path

    def _place_in_home(self, written: str) -> str | None:
        place = os.path.normpath(written.removeprefix(":(optional)")[2:])
        is_below = written.removeprefix(":(optional)").startswith("~/") and place[:1] != "/"
        return place if is_below and place.partition("/")[0] not in (".", "..") else None

    def _named(self, setting: Setting) -> str:
        return self._path(setting.value, self._project)

    def _path(self, written: str, start: str) -> str:
        return os.path.normpath(os.path.join(start, written_path(written, self._seeds.environ)))


def _is_plain(setting: Setting) -> bool:
    """Whether a setting holds no credential. The mere name of a helper or an account is none."""
    if re.fullmatch(r"credential\.(.*\.)?(helper|username|usehttppath)", setting.key):
        return bool(re.fullmatch(r"[\w@./-]*|!\S*gh auth git-credential", setting.value))
    is_named_so = any(map(secret_name, setting.key.split("."))) and setting.key != "user.signingkey"
    return not is_named_so and not _CREDENTIAL_KEY.fullmatch(setting.key)


def _line(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    scope = without_credentials(subsection)
    header = f"{section} {_quoted(scope)}" if scope else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
