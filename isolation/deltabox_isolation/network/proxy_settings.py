"""The variables and the files that make ordinary programs use the proxy."""

import os
import shutil
from collections.abc import Iterable, Mapping

from deltabox_isolation.confinement import Bind, Key

NODE_HOOK = "/run/deltabox/node-proxy.cjs"
AUTHORITIES = "/run/deltabox/authorities.pem"
CA_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE", "AWS_CA_BUNDLE"),
    *("NPM_CONFIG_CAFILE", "npm_config_cafile"),
)
PROXY_VARIABLES = frozenset({"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"})


def proxy_variables(caller: Mapping[str, str]) -> dict[str, str]:
    """Those of the caller's variables that say how the proxy itself gets out."""
    wanted = (name for name in caller if name.upper() in PROXY_VARIABLES or name in CA_VARIABLES)
    return {name: caller[name] for name in wanted}


def install_node_hook(directory: str) -> Bind:
    """Bind a copy of the hook: the package may lie in the project, where commands can remove it."""
    name = os.path.basename(NODE_HOOK)
    copy = shutil.copyfile(os.path.join(os.path.dirname(__file__), name), f"{directory}/{name}")
    return Bind(copy, NODE_HOOK, writable=False)


def proxy_environment(port: int, node_hook: str, *, for_loopback: bool) -> dict[str, str]:
    """Without `for_loopback`, the session's servers and forwarded ports are reached directly."""
    url = f"http://127.0.0.1:{port}"
    direct = "" if for_loopback else "localhost,127.0.0.1,::1"
    lower = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    java = {
        **dict.fromkeys(("http.proxyHost", "https.proxyHost"), "127.0.0.1"),
        **dict.fromkeys(("http.proxyPort", "https.proxyPort"), str(port)),
        "http.nonProxyHosts": direct.replace(",", "|").replace("::1", "[::1]"),
        "aether.connector.http.useSystemProperties": "true",  # or Maven 3.9 ignores the others
    }
    quoted = node_hook.replace("\\", "\\\\").replace('"', '\\"')
    return {
        **lower,
        **{name.upper(): value for name, value in lower.items()},
        # These outrank a proxy named in the user's npmrc, which is out of reach.
        "npm_config_proxy": url,
        "npm_config_https_proxy": url,
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join(f"-D{name}={value}" for name, value in java.items()),
        "NODE_OPTIONS": f'--require "{quoted}"',
    }


def key_environment(keys: Iterable[Key], port: int, authorities: str) -> dict[str, str]:
    """The base URLs that lead to the proxy, and the trust that it needs to answer for a host."""
    environment = {}
    for key in keys:
        if key.base_url:
            environment[key.base_url] = f"http://127.0.0.1:{port}/{key.variable}{key.path}"
        if key.intercept:
            environment |= dict.fromkeys(CA_VARIABLES, authorities)
    return environment
