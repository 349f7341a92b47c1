"""A stand-in for `sandbox-exec`: `seatbelt.py -p PROFILE -DKEY=VALUE... -- COMMAND...`.

It refuses a profile with an operation or a filter that it does not know, and answers whether an
access is allowed. As a program, it has Landlock enforce the rules on reading and writing files, and
the ports that TCP may connect to.
"""

import ctypes
import os
import re
import struct
import sys

_PATHS = {"literal", "subpath", "regex"}
_SOCKETS = {"literal", "local", "remote"}
_FILE = ("data", "metadata", "xattr", "create", "unlink", "mode", "times", "flags")
# Each operation, with the filters that it takes.
OPERATIONS = {
    **dict.fromkeys(("file-read*", "file-write*", "file-read-data", "file-read-metadata"), _PATHS),
    **{f"file-write-{what}": _PATHS for what in _FILE if what != "metadata"},
    **dict.fromkeys(("network-bind", "network-inbound", "network-outbound"), _SOCKETS),
    **dict.fromkeys(("signal", "process-info*", "mach-priv-task-port"), frozenset({"target"})),
    **{f"sysctl-{what}": {"sysctl-name", "sysctl-name-prefix"} for what in ("read", "write")},
    **dict.fromkeys(("default", "process-exec", "process-fork", "pseudo-tty"), ()),
    **dict.fromkeys(("ipc-posix-sem", "ipc-posix-shm*", "ipc-sysv-sem", "ipc-sysv-shm"), ()),
    "file-ioctl": {*_PATHS, "ioctl-command"},
    "iokit-open": {"iokit-registry-entry-class"},
    "mach-lookup": {"global-name"},
    "system-fcntl": {"fcntl-command"},
    "system-socket": {"socket-domain", "socket-protocol"},
}
# What programs need on Linux, where macOS has the dyld cache and other devices.
_LINUX_READ, _LINUX_WRITE = ("/lib", "/lib64", "/proc", "/sys"), ("/dev",)


class Seatbelt:
    """A profile's rules, each as (verb, operations, filters). Raises ValueError for a bad one."""

    def __init__(self, text, parameters):
        version, *forms = _parse(text, parameters)
        if version != ["version", "1"]:
            raise ValueError("a profile starts with (version 1)")
        self.rules = [
            (verb, [x for x in rest if type(x) is str], [x for x in rest if type(x) is list])
            for verb, *rest in forms
        ]
        for verb, operations, filters in self.rules:
            if verb not in ("allow", "deny") or not operations or {*operations} - {*OPERATIONS}:
                raise ValueError(f"unknown rule: {verb} {operations}")
            for operation in operations:
                for form in filters:
                    _check(form, OPERATIONS[operation])

    @classmethod
    def of(cls, words):
        """From the arguments of `sandbox-exec`, up to `--`."""
        flag, text, *defined = words[: words.index("--")]
        if flag != "-p" or not all(word.startswith("-D") for word in defined):
            raise ValueError("unknown option")
        return cls(text, dict(word[2:].split("=", 1) for word in defined))

    def allows(self, operation, subject):
        """The last rule wins, but an exact operation outranks a wildcard."""
        for names in (operation.__eq__, lambda op: op[-1] == "*" and operation.startswith(op[:-1])):
            for verb, operations, filters in reversed(self.rules):
                if any(map(names, operations)) and (
                    not filters or any(_matches(form, subject) for form in filters)
                ):
                    return verb == "allow"
        return operation.startswith("process-info")  # which the default does not cover

    def enforce(self):
        """Landlock only allows, so a directory with a denial below it is given entry by entry."""
        from landlock import FSAccess, Ruleset

        reading = FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.EXECUTE
        ruleset = Ruleset()
        named = {
            form[1]
            for _, operations, filters in self.rules
            for form in filters
            if form[0] == "subpath" and {"file-read*", "file-write*"} & {*operations}
        }

        def give(path, operation, rights):
            if not os.path.exists(path) or os.path.islink(path):
                return
            is_directory = os.path.isdir(path)
            below = [each for each in named if each.startswith(f"{path}/")]
            if not self.allows(operation, f"{path}/any" if is_directory else path):
                return
            if all(self.allows(operation, each) for each in below):
                ruleset.allow(path, rules=rights if is_directory else rights & FSAccess.all_file())
            else:
                for name in os.listdir(path):
                    give(f"{path}/{name}", operation, rights)

        for path in named:
            give(path, "file-read-data", reading)
            give(path, "file-write-data", FSAccess.all() & ~reading)
        ruleset.allow(*filter(os.path.exists, _LINUX_READ), rules=reading)
        ruleset.allow(*_LINUX_WRITE, rules=FSAccess.all_file() | reading)
        ruleset.allow("/", rules=FSAccess.READ_DIR)  # it cannot open a directory by itself
        ruleset.apply()
        if not self.allows("network-outbound", "any:any"):
            ports = re.findall(r"localhost:(\d+)", str(self.rules))
            _connect_only(
                int(n) for n in ports if self.allows("network-outbound", f"localhost:{n}")
            )


def _connect_only(ports):
    """By system calls, as the `landlock` package has no rules for the network."""
    call, (create, add_rule, restrict), connect = ctypes.CDLL(None).syscall, (444, 445, 446), 2
    ruleset = call(create, struct.pack("QQ", 0, connect), 16, 0)
    for port in ports:
        assert call(add_rule, ruleset, 2, struct.pack("QQ", connect, port), 0) == 0
    assert call(restrict, ruleset, 0) == 0


def _parse(text, parameters):
    stack = [[]]
    for token in re.findall(r'#?"[^"]*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token != ")":
            stack[-1].append(token.removeprefix("#").strip('"'))
        elif len(stack) == 1 or not (form := stack.pop()):
            raise ValueError("unbalanced or empty parentheses")
        elif form[0] == "param" and form[1] not in parameters:
            raise ValueError(f"the parameter {form[1]} is not defined")
        else:
            stack[-1].append(parameters[form[1]] if form[0] == "param" else form)
    if len(stack) != 1:
        raise ValueError("unbalanced parentheses")
    return stack[0]


def _check(form, known):
    match form:
        case ["require-all", *inner] if inner:
            for each in inner:
                _check(each, known)
        case [kind, *_] if kind not in known:
            raise ValueError(f"unknown filter: {form}")
        case ["local" | "remote", "unix-socket", inner]:
            _check(inner, _PATHS)
        case ["local" | "remote", "ip", str(to)] if re.fullmatch(r"(\*|localhost):(\*|\d+)", to):
            pass
        case ["literal" | "subpath", str(path)] if len(os.fsencode(path)) <= 1024:
            if not re.fullmatch("/|(/[^/]+)+", path):
                raise ValueError(f"not a normal path: {form}")
        case ["target", "self" | "others" | "same-sandbox"]:
            pass
        case [kind, str(), *_] if kind not in {*_SOCKETS, "subpath", "target"}:
            pass
        case _:
            raise ValueError(f"malformed filter: {form}")


def _matches(form, subject):
    match form:
        case ["subpath", path]:
            return f"{subject}/".startswith(f"{path.rstrip('/')}/")
        case ["regex", pattern]:
            return re.search(pattern, subject)
        case ["sysctl-name-prefix", start]:
            return subject.startswith(start)
        case ["local" | "remote", "unix-socket", inner]:
            return _matches(inner, subject)
        case ["remote", "ip", pattern]:
            return subject[0] != "/" and pattern in ("*:*", subject)
        case ["local", "ip", _]:
            return subject[0] != "/"  # admits every destination
    return subject in form[1:]


if __name__ == "__main__":
    import signal

    try:
        Seatbelt.of(sys.argv[1:]).enforce()
    except ValueError as error:
        print(f"sandbox-exec: {error}", file=sys.stderr)
        sys.exit(65)
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    command = sys.argv[sys.argv.index("--") + 1 :]
    os.execv(command[0], command)
