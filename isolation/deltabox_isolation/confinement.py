"""What a session's commands may reach, as plain data that each platform renders its own way."""

from typing import Literal, NamedTuple

TMP = "/tmp"

NetworkMode = Literal["open", "none", "allowlist"]


class Bind(NamedTuple):
    """Show a host path of deltabox's own (a view, the private HOME or /tmp) at another path.

    That takes a mount namespace. Without one, commands use `source` where it is, and
    `Sandbox.locate` tells which happened. Either way the host's own `target` is out of reach,
    except for deeper paths that are listed themselves. Under a `view` not even those show, since
    the real project would show through it. A bind from the FUSE mount is always a view.
    """

    source: str
    target: str
    writable: bool = True
    view: bool = False
    sockets: bool = False  # though it is read-only, commands may connect to the sockets in it
    only_with_own_root: bool = False  # without one it is left out, and `target` stays in reach


class FuseMount(NamedTuple):
    """A FUSE filesystem to mount at a host directory, for `Bind`s whose source lies under it."""

    mountpoint: str  # made if missing; with namespaces the host never sees the mount
    options: tuple[str, ...] = ("default_permissions",)


class Publish(NamedTuple):
    """Connections to `host` on the host's loopback reach `guest` on the session's."""

    host: int
    guest: int


class Key(NamedTuple):
    """A variable of the caller's whose value stays outside: the proxy adds it for one host."""

    variable: str
    placeholder: str  # what commands get instead
    host: str
    port: int | None  # None for every port
    tls: bool  # whether its base URL leads to the host by TLS
    plain: bool  # whether it may travel without TLS
    intercept: bool  # whether the proxy answers TLS connections in the host's place
    base_url: str = ""  # the variable in which its client takes a base URL...
    path: str = ""  # ...and that URL's path


class Network(NamedTuple):
    mode: NetworkMode = "open"
    allow: tuple[str, ...] = ()  # as `network.rules.parse_rule` takes them
    deny: tuple[str, ...] = ()  # wins over `allow`
    publish: tuple[Publish, ...] = ()
    keys: tuple[Key, ...] = ()


class Limits(NamedTuple):
    max_processes: int | None = None
    max_open_files: int | None = None
    max_memory_bytes: int | None = None


class ContainerOptions(NamedTuple):
    """Commands run in a container. The host's system is then out of their reach too."""

    record: str  # the file that names its engine and image: see container/record.py
    home: str  # the target of the private HOME's bind
    cpus: float | None = None
    memory_bytes: int | None = None  # for all of its processes together
    platform: str | None = None
    read_only: bool = False  # its root
    tmpfs: tuple[str, ...] = ()
    cap_add: tuple[str, ...] = ()
    cap_drop: tuple[str, ...] = ()
    docker: bool = False  # it can run an engine of its own


class Confinement(NamedTuple):
    """The paths, network and limits that a session's commands get.

    Paths are absolute, and cover all that lies under them.
    The deepest entry above a path decides. For the very same path, a bind wins, then `deny`,
    `write` and `read`; only a `write` of /tmp outranks a bind. Listed paths that do not exist are
    skipped. Links in them are followed, unless they lie where a command could have made them.
    The system (`system.py`), harmless devices, /proc and shared memory need not be listed.
    """

    directory: str  # a host directory for the sandbox's own few files, made if missing
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    sockets: tuple[str, ...] = ()  # unix sockets of the host that commands may connect to
    binds: tuple[Bind, ...] = ()
    fuse: FuseMount | None = None
    network: Network = Network()
    limits: Limits = Limits()
    require: tuple[str, ...] = ()  # keys of `gaps.PROTECTIONS` whose absence is fatal
    container: ContainerOptions | None = None
