"""The keys of a policy, and the check that each value goes through, from a file or a flag."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from deltabox.policy import containers
from deltabox.policy.host import expand_home, leads_through, within
from deltabox.policy.model import NETWORK_MODES
from deltabox.policy.secrets import named_like_secret
from deltabox.state.layout import ProjectPaths
from deltabox.text import parse_size

MAX_VALUE_LENGTH = 4096
MAX_STARS = 8  # matching time grows with the length of a path to this power, at worst


class Context(NamedTuple):
    project: ProjectPaths
    environ: Mapping[str, str]
    directory: str  # what a relative path is relative to


class Key(NamedTuple):
    field: str  # of Policy
    check: Callable[[object, Context], str | float]  # normalises, or raises ValueError
    many: bool = True
    widens: bool = False  # so a file in the project may not set it


def nearest(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), list(choices), n=1, cutoff=0.6)), None)


def one_of(value: object, choices: Iterable[str]) -> str:
    word, choices = _text(value).strip().lower(), list(choices)
    if word not in choices:
        close = nearest(word, choices)
        raise ValueError(f"did you mean '{close}'?" if close else f"use {', '.join(choices)}")
    return word


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("it must be a string, in quotes")
    if not value.strip() or "\0" in value or len(value) > MAX_VALUE_LENGTH:
        raise ValueError(f"it must have 1 to {MAX_VALUE_LENGTH} characters, and no NUL")
    return value


def _readable(value: object, context: Context) -> str:
    text = expand_home(_text(value), context.environ)
    if text.startswith(("$", "~")):
        raise ValueError("only ~ is expanded, for a home that exists")
    path = os.path.normpath(os.path.join(context.directory, text))
    root = context.project.root
    if any(char in text for char in "*?") and not os.path.lexists(path):
        raise ValueError("this takes a path, not a pattern; a directory covers all below it")
    parent, name = os.path.split(path)
    real, entry = os.path.realpath(path), os.path.join(os.path.realpath(parent), name)
    if within(entry, root) and (within(real, root) or named_like_secret(os.fsencode(name))):
        return entry
    if within(real, root):
        return real
    if leads_through(path, root):
        raise ValueError(f"a link in the project leads it to {real}; name that if you mean it")
    if within(real, context.project.state):
        raise ValueError("it lies in deltabox's state, which no session may reach")
    return path


def _outside(value: object, context: Context) -> str:
    path = _readable(value, context)
    if within(path, context.project.root):
        raise ValueError("it lies in the project, which a session reaches through its view")
    for held, what in ((context.project.root, "the project"), (context.project.state, "the state")):
        if within(held, os.path.realpath(path)):
            raise ValueError(f"it holds {what} ({held}); name a directory beside that")
    return path


def _pattern(value: object, _: Context) -> str:
    from deltabox_fs.git.ignore import compile_pattern

    text = _text(value)
    bang, line = ("!", text[1:]) if text.startswith("!") else ("", text)
    if line.startswith("~/") or ".." in line.split("/"):
        raise ValueError("patterns name paths inside the project")
    if len(re.findall(r"\*+", line)) > MAX_STARS:
        raise ValueError(f"a pattern may have at most {MAX_STARS} wildcards")
    text = bang + (line[1:] if line.startswith("./") else line)
    try:
        compile_pattern(text)
    except (ValueError, re.error):
        raise ValueError("it is not a gitignore pattern that can match a path") from None
    return text


def _host(value: object, _: Context) -> str:
    from deltabox_isolation.network.rules import parse_rule

    text = _text(value).strip()
    parse_rule(text)
    return text


def _ports(value: object, _: Context) -> str:
    host, colon, guest = str(value).strip().partition(":")
    ports = (host, guest if colon else host)
    if not all(re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536 for port in ports):
        raise ValueError("write HOST:GUEST, two ports from 1 to 65535, such as 8080:3000")
    return ":".join(str(int(port)) for port in ports)


def _variable(value: object, _: Context) -> str:
    name = _text(value).strip()
    if not re.fullmatch(r"[A-Za-z_*][A-Za-z0-9_*]*", name):
        raise ValueError("name a variable, or several with *, such as MYAPP_*")
    return name


def _assignment(value: object, context: Context) -> str:
    name, _, text = _text(value).partition("=")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"'{name}' is not the name of a variable")
    if name.startswith("DELTABOX_"):
        raise ValueError("deltabox sets its own variables")
    return f"{name}={text}"


def _secret(value: object, context: Context) -> str:
    from deltabox.policy.keys import parse_secret

    if (text := _text(value).strip()) == "profile":
        return text
    name, where = parse_secret(text).variable, text.partition("=")[2].strip()
    if where == context.environ.get(name):
        raise ValueError("after = comes the host that may get the key, and not the key")
    return f"{name}={where}"


def _count(value: object, _: Context) -> int:
    if isinstance(value, str) and re.fullmatch("[0-9]{1,19}", value.strip()):
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value < 1 << 63:
        raise ValueError("it must be a whole number above 0; leave the key out for no limit")
    return value


def _size(value: object, context: Context) -> int:
    return _count(parse_size(value) if isinstance(value, str) else value, context)


def _protection(value: object, _: Context) -> str:
    from deltabox_isolation.gaps import PROTECTIONS

    return one_of(value, PROTECTIONS)


def _image(value: object, context: Context) -> str:
    text = expand_home(_text(value).strip(), context.environ)
    return containers.image(text, context.directory, context.project.root)


def _tmpfs(value: object, context: Context) -> str:
    return containers.tmpfs(expand_home(_text(value), context.environ), context.project.root)


def _memory(value: object, context: Context) -> int:
    if (size := _size(value, context)) < containers.MIN_MEMORY_BYTES:
        raise ValueError("a container needs at least 6M; write a size such as 512M or 2G")
    return size


def _word(check: Callable[[str], str]) -> Callable[[object, Context], str]:
    return lambda value, _: check(_text(value).strip())


def _engine(value: object, _: Context) -> str:
    return one_of(value, containers.ENGINES)


KEYS = {
    "filesystem.read": Key("read", _readable, widens=True),
    "filesystem.write": Key("write", _outside, widens=True),
    "filesystem.sockets": Key("sockets", _outside, widens=True),
    "filesystem.deny": Key("deny", _pattern),
    "filesystem.read_only": Key("read_only", _pattern),
    "filesystem.disposable": Key("disposable", _pattern),
    "network.mode": Key("network", lambda value, _: one_of(value, NETWORK_MODES), many=False),
    "network.allow": Key("allow_hosts", _host),
    "network.deny": Key("deny_hosts", _host),
    "network.publish": Key("publish", _ports, widens=True),
    "env.pass": Key("env_pass", _variable, widens=True),
    "env.set": Key("env_set", _assignment, widens=True),
    "env.secret": Key("secrets", _secret, widens=True),
    "limits.max_storage_bytes": Key("max_storage_bytes", _size, many=False),
    "limits.max_processes": Key("max_processes", _count, many=False),
    "limits.max_open_files": Key("max_open_files", _count, many=False),
    "limits.max_memory_bytes": Key("max_memory_bytes", _size, many=False),
    # An image is pulled or built outside every policy, so a project cannot choose one.
    "container.image": Key("image", _image, many=False, widens=True),
    "container.engine": Key("engine", _engine, many=False, widens=True),
    "container.cpus": Key("cpus", lambda value, _: containers.cpus(value), many=False),
    "container.memory": Key("memory", _memory, many=False),
    "container.platform": Key("platform", _word(containers.platform), many=False, widens=True),
    "container.read_only": Key("read_only_root", lambda it, _: containers.switch(it), many=False),
    "container.tmpfs": Key("tmpfs", _tmpfs, widens=True),
    "container.cap_add": Key("cap_add", _word(containers.capability), widens=True),
    "container.cap_drop": Key("cap_drop", _word(containers.capability)),
    "container.docker": Key("docker", lambda it, _: containers.switch(it), many=False, widens=True),
    "browser": Key("browser", lambda it, _: containers.browser(it), many=False, widens=True),
    "require": Key("require", _protection),
}
