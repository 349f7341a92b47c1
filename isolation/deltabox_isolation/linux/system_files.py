"""System files that ordinary programs would miss in a new root and user namespace."""

import os
import pwd

from deltabox_isolation.confinement import TMP, Bind, Confinement
from deltabox_isolation.layout import is_within

_PASSWD = "/etc/passwd"
_VAR_TMP = "/var/tmp"
# Root's files appear as nobody's, and ssh will not start if its settings include such a file.
_SSH_INCLUDES = "/etc/ssh/ssh_config.d"


def with_system_files(confinement: Confinement) -> Confinement:
    return confinement._replace(
        binds=(*_var_tmp(confinement), *_account(confinement), *confinement.binds),
        deny=(*confinement.deny, _SSH_INCLUDES) if os.geteuid() else confinement.deny,
    )


def _var_tmp(confinement: Confinement) -> list[Bind]:
    """Bind the private /tmp at /var/tmp too, unless the host's is asked for."""
    if any(is_within(_VAR_TMP, path) for path in (*confinement.read, *confinement.write)):
        return []
    return [bind._replace(target=_VAR_TMP) for bind in confinement.binds if bind.target == TMP]


def _account(confinement: Confinement) -> list[Bind]:
    """A copy of /etc/passwd with the user added, if only a directory service knows the user.

    LDAP, SSSD and systemd-homed answer on host sockets, which commands cannot reach. With no entry,
    `whoami`, ssh and many build tools fail.
    """
    uid = os.geteuid()
    try:
        with open(_PASSWD, "rb") as file:
            lines = file.read().splitlines()
        if any(line.split(b":")[2:3] == [b"%d" % uid] for line in lines):
            return []
        user = pwd.getpwuid(uid)
    except (OSError, KeyError):
        return []
    entry = f"{user.pw_name}:x:{uid}:{user.pw_gid}::{user.pw_dir}:{user.pw_shell}\n"
    copy = os.path.join(confinement.directory, "passwd")
    with open(copy, "wb") as out:
        out.write(b"\n".join((*lines, os.fsencode(entry))))
    return [Bind(copy, _PASSWD, writable=False)]
