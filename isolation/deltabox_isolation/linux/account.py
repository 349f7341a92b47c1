"""Give the user a name inside the sandbox when only a directory service knows it.

LDAP, SSSD and systemd-homed answer on host sockets, which commands cannot reach. With no entry for
the user, `whoami`, ssh and many build tools fail.
"""

import os
import pwd

from deltabox_isolation.confinement import Bind, Confinement

_PASSWD = "/etc/passwd"


def account_binds(confinement: Confinement) -> list[Bind]:
    """A copy of /etc/passwd with the user added, if the user is not in it."""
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
