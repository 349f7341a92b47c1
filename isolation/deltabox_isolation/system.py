"""The parts of the operating system that every command may read.

Homes, /run, /tmp and most of /var are left out: that is where data and sockets live.
"""

import os

LINUX_READ = (
    "/bin",
    "/etc",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/nix/var/nix/profiles",
    "/opt",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/cache/fontconfig",
    "/var/lib/ca-certificates",
    "/var/lib/dpkg",
    "/var/lib/gems",
    "/var/lib/ghc",
    "/var/lib/rpm",
    "/var/lib/texmf",
    # These often link to somewhere else, such as /run.
    "/etc/hosts",
    "/etc/localtime",
    "/etc/resolv.conf",
)

# File modes keep these from an ordinary user, but root owns them even with no capability.
LINUX_SECRETS = (
    "/etc/NetworkManager/system-connections",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/credstore",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/letsencrypt",
    "/etc/pki/tls/private",
    "/etc/rancher",
    "/etc/security/opasswd",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh/ssh_host_dsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
    "/etc/wireguard",
)

# The resolver's file is replaced whenever the network changes, and a Landlock rule would stay with
# the old one. These hold sockets too, so they are not for a tree in which seeing is reaching.
LINUX_RESOLVER_DIRECTORIES = ("/run/resolvconf", "/run/systemd/resolve")

LINUX_DEVICES = ("/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero")

# Not /System whole: /System/Volumes/Data is a second name for every user's files.
DARWIN_READ = (
    "/Applications",
    "/Library",
    "/System/Applications",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/System/iOSSupport",
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/nix/store",
    "/opt",
    "/sbin",
    "/usr",
    "/var/db/dyld",
    "/var/db/mds",
    "/var/db/timezone",
    "/var/db/xcode_select_link",
    "/var/select",
)

DARWIN_SECRETS = (
    "/Library/Keychains",
    "/etc/master.passwd",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
)


def linux_secrets() -> list[str]:
    """The system's secrets that a command could otherwise read or search."""
    return [path for path in LINUX_SECRETS if any(os.access(path, m) for m in (os.R_OK, os.X_OK))]
