"""The variables and the Node hook that make ordinary programs use the proxy."""

import os
import shutil

from deltabox_isolation.confinement import Bind

NODE_HOOK = "/run/deltabox/node-proxy.cjs"


def install_node_hook(directory: str) -> Bind:
    """Bind a copy of the hook: the package may lie in the project, where commands can remove it."""
    name = os.path.basename(NODE_HOOK)
    copy = shutil.copyfile(os.path.join(os.path.dirname(__file__), name), f"{directory}/{name}")
    return Bind(copy, NODE_HOOK, writable=False)


def proxy_environment(port: int, node_hook: str) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    # The session's own servers and the forwarded ports are reached directly.
    direct = "localhost,127.0.0.1,::1"
    lower = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    quoted = node_hook.replace("\\", "\\\\").replace('"', '\\"')
    return {
        **lower,
        **{name.upper(): value for name, value in lower.items()},
        # These outrank a proxy named in the user's npmrc, which is out of reach.
        "npm_config_proxy": url,
        "npm_config_https_proxy": url,
        "NODE_OPTIONS": f'--require "{quoted}"',
    }
