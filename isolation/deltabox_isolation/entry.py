"""All that a process needs to enter a sandbox, in a form that C can apply without deciding."""

from typing import NamedTuple


class Entry(NamedTuple):
    """The descriptors belong to the `Sandbox`. Any step that fails must stop the command.

    1. `setns(fd, 0)` for each of `namespaces` in order, then fork, so as to be in the PID
       namespace. The child takes a process group of its own, or `kill(0)` would reach the caller.
    2. `chdir` to the working directory, by path.
    3. Set each of `rlimits`, soft and hard, but never above the present hard limit.
    4. Set `no_new_privs`; empty root's bounding set where allowed, then the other capability sets.
    5. Add a rule to `ruleset` for each of descriptors 0 to 2 that is a regular file or a device,
       with `stream_read` and `stream_write` as it was opened, so that /dev/stdout can be opened
       again. Failure here is harmless. Then `landlock_restrict_self(ruleset, 0)`.
    6. Load `seccomp` with SECCOMP_FILTER_FLAG_SPEC_ALLOW. Kernels before 5.16 otherwise switch on
       speculation mitigations that slow the whole command.
    7. Close all other descriptors, add `env`, and execute `wrapper` followed by the command.
    """

    namespaces: tuple[int, ...] = ()  # the user namespace first
    ruleset: int | None = None
    stream_read: int = 0  # Landlock access bits
    stream_write: int = 0
    seccomp: bytes = b""  # an array of struct sock_filter
    rlimits: tuple[tuple[int, int], ...] = ()  # (RLIMIT_*, value)
    wrapper: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
