"""The certificates with which the proxy answers for a key's host, and those that it trusts."""

import os
import re
import ssl
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from deltabox_isolation.errors import IsolationError
from deltabox_isolation.network.proxy_settings import CA_VARIABLES
from deltabox_isolation.network.rules import parse_host

# Not by PATH, which may lead into a project.
_PLACES = ("/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_SETTINGS = """
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[leaf]
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
subjectAltName = %s
"""
_STEPS = (
    "ecparam -name prime256v1 -genkey -noout -out ca.key",
    "ecparam -name prime256v1 -genkey -noout -out leaf.key",
    "req -config cnf -x509 -sha256 -days 365 -extensions ca -subj /CN=deltabox -key ca.key -out ca",
    "req -config cnf -new -subj /CN=deltabox-proxy -key leaf.key -out request",
    "x509 -req -in request -sha256 -days 365 -CA ca -CAkey ca.key -set_serial 2"
    " -extfile cnf -extensions leaf -out leaf",
)


def issue(hosts: Iterable[str], directory: str) -> tuple[bytes, ssl.SSLContext]:
    """A new authority's certificate, and a server's context for `hosts`. No private key is kept."""
    names = (f"{'DNS' if isinstance(parse_host(host), str) else 'IP'}:{host}" for host in hosts)
    programs = (f"{place}/openssl" for place in _PLACES)
    openssl = next((program for program in programs if os.access(program, os.X_OK)), None)
    if openssl is None:
        raise IsolationError("this --secret needs the openssl command", "Install openssl.")
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        Path(scratch, "cnf").write_text(_SETTINGS % ", ".join(names))
        for step in _STEPS:
            done = subprocess.run(
                [openssl, *step.split()], cwd=scratch, env={}, capture_output=True
            )
            if done.returncode:
                cause = done.stderr.decode(errors="replace").strip()
                raise IsolationError(f"openssl made no certificate for --secret: {cause}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{scratch}/leaf", f"{scratch}/leaf.key")
        return Path(scratch, "ca").read_bytes(), context


def trusted(environ: Mapping[str, str]) -> bytes:
    """The system's authorities, and those that the caller's variables name."""
    system = ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES
    found: list[bytes] = []
    for path in {*system, *(environ.get(name, "") for name in CA_VARIABLES)}:
        with suppress(OSError):
            found += _CERTIFICATE.findall(Path(path).read_bytes()) if os.path.isfile(path) else []
    return b"".join(block + b"\n" for block in dict.fromkeys(found))


def client_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    with suppress(ValueError):  # there are none
        context.load_verify_locations(cadata=trusted(environ).decode("latin-1"))
    return context
