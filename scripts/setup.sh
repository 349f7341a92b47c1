#!/bin/sh
# Installs this checkout into .venv, with the system packages that it needs.
# With "test", also what the tests and the linters need.
set -eu
cd "$(dirname "$0")/.."

packages="build-essential pkg-config python3-dev python3-venv git fuse3 libfuse3-dev libseccomp2"
# For the tests: conda-forge's programs go into .venv/tools, and npm's into .venv/agents.
conda_packages="actionlint nodejs=22 uv direnv go-nocgo mise"
npm_packages="@anthropic-ai/claude-code @openai/codex @earendil-works/pi-coding-agent"
npm_packages="$npm_packages @google/gemini-cli opencode-ai"
npm_packages="$npm_packages bun pnpm turbo vite yarn"
# Nothing that npm has published since this day is installed, at any depth.
npm_before=2026-12-28
mode=${1:-}
set -- --editable .
if [ "$mode" = test ]; then
    packages="$packages acl apparmor attr chromium chromium-driver curl firefox-esr fish ruby shellcheck sqlite3"
    packages="$packages git-annex git-crypt ntfs-3g openssh-client openssl procps util-linux xfsprogs zsh"
    packages="$packages busybox-static novnc podman runc slirp4netns uidmap x11vnc xauth xvfb"
    command -v docker >/dev/null || packages="$packages docker.io" # for its client
    packages="$packages cmake default-jdk-headless junit4 maven ninja-build tmux libsurefire-java"
    packages="$packages libmaven-compiler-plugin-java libmaven-resources-plugin-java"
    command -v cargo >/dev/null || conda_packages="$conda_packages rust"
    set -- --editable '.[test,lint]' --constraint tests/constraints.txt
fi

fail() {
    printf 'setup: %s\n' "$@" >&2
    exit 1
}

if [ -e .venv ] && [ ! -w .venv ]; then
    fail "another user, such as root under sudo, has set this checkout up" \
        "Take it back with: sudo chown -R $(id -u):$(id -g) '$PWD'"
fi

install_packages() {
    missing=
    for package in $packages; do
        status=$(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) || true
        [ "$status" = "install ok installed" ] || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    as_root=
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || fail "as root, run: apt-get install$missing"
        as_root=sudo
    fi
    echo "setup: installing$missing" >&2
    $as_root apt-get update -qq
    offered=
    for package in $missing; do
        if apt-cache show "$package" 2>/dev/null | grep -q .; then
            offered="$offered $package"
        else
            echo "setup: this system has no package $package" >&2
        fi
    done
    # shellcheck disable=SC2086 # a list of words
    $as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends $offered >/dev/null
}

if command -v apt-get >/dev/null; then
    install_packages
elif [ "$(uname)" = Linux ] && ! pkg-config --exists fuse3 2>/dev/null; then
    fail "install this system's equivalents of: $packages"
fi

# The system's own Python comes first: tests that run as another user must be able to read it.
if [ ! -x .venv/bin/pip ]; then
    for python in "${PYTHON:-/usr/bin/python3}" python3 python3.13 python3.12 python3.11 ""; do
        [ -n "$python" ] || fail "deltabox needs Python 3.11 or later; name one in \$PYTHON"
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    "$python" -m venv .venv
fi
.venv/bin/pip install --quiet "$@"
# Now, because what a warm server compiles is private, and tests also run as another user.
.venv/bin/python -m compileall -q deltabox fs isolation

[ "$mode" = test ] || exit 0
PATH="$PWD/.venv/tools/bin:$PATH"

# Each prefix records the list that it was made from, so only a changed list installs anything.
holds() { [ "$(cat "$1/.packages" 2>/dev/null)" = "$2" ]; }

from_conda() {
    ! holds "$1" "$2" || return 0
    verb=create
    [ ! -d "$1/conda-meta" ] || verb=install
    # shellcheck disable=SC2086 # a list of words
    micromamba $verb --quiet --yes --prefix "$PWD/$1" --channel conda-forge $2
    echo "$2" >"$1/.packages"
}

if command -v micromamba >/dev/null; then
    from_conda .venv/tools "$conda_packages"
    from_conda .venv/git "git jujutsu" # apart, so that the system's git stays the first on PATH
else
    echo "setup: with no micromamba, the tests need these on PATH: $conda_packages" >&2
fi

if [ ! -x .venv/tools/bin/poetry ]; then # apart, as its dependencies are not ours
    .venv/bin/python -m venv --without-pip .venv/poetry
    .venv/bin/pip --python .venv/poetry/bin/python install --quiet poetry==2.5.4
    mkdir -p .venv/tools/bin
    ln -sf ../../poetry/bin/poetry .venv/tools/bin/
fi

export npm_config_loglevel=error
listed="$npm_before $npm_packages"
if command -v npm >/dev/null && ! holds .venv/agents "$listed"; then
    # shellcheck disable=SC2086 # a list of words
    npm install --before "$npm_before" --global --prefix .venv/agents $npm_packages
    echo "$listed" >.venv/agents/.packages
fi

locked=$(cksum <node/package-lock.json)
if command -v npm >/dev/null && ! holds node/node_modules "$locked"; then
    (cd node && npm ci)
    echo "$locked" >node/node_modules/.packages
fi

# npm takes over ten minutes to resolve DeepSeek Harness's peers, so its list names them.
listed="$npm_before $(cksum <tests/node/dsh/package.json)"
if command -v npm >/dev/null && ! holds .venv/dsh "$listed"; then
    mkdir -p .venv/dsh
    cp tests/node/dsh/package.json .venv/dsh
    npm install --before "$npm_before" --prefix .venv/dsh --legacy-peer-deps --no-audit
    echo "$listed" >.venv/dsh/.packages
fi
