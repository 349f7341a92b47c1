#!/bin/sh
# Installs deltabox under your home, with no sudo. `sh install.sh --uninstall` removes it.
#
#   DELTABOX_VERSION      the release to get (default: the latest)
#   DELTABOX_INSTALL_DIR  the prefix (default: ~/.local): the command is bin/deltabox in it
#   DELTABOX_BASE_URL     where the releases are
#
# Run from a checkout, it builds and installs that checkout.
# All is in one block, so that a download which is cut off runs nothing.
{
    set -eu

    PROJECT_URL="" # written by the release step

    USAGE="usage: [DELTABOX_INSTALL_DIR=PREFIX] [DELTABOX_VERSION=1.2.3] sh install.sh [--uninstall]"
    TO_BUILD="macOS: xcode-select --install; brew install python. Debian, Ubuntu:
  sudo apt-get install build-essential pkg-config python3-dev python3-venv libfuse3-dev fuse3 git"

    fail() {
        printf 'install: %s\n' "$@" >&2
        exit 1
    }

    has() { command -v "$1" >/dev/null 2>&1; }

    detect_platform() {
        system=$(uname -s) machine=$(uname -m)
        # Under Rosetta, uname reports the emulated processor.
        if [ "$system" = Darwin ] && [ "$(sysctl -n sysctl.proc_translated 2>/dev/null)" = 1 ]; then
            machine=arm64
        fi
        if [ "$system" = Linux ] && ! getconf GNU_LIBC_VERSION >/dev/null 2>&1; then
            system="Linux without glibc"
        fi
        if [ "$system" = Darwin ] && [ "$(uname -r | cut -d. -f1)" -lt 22 ]; then
            fail "deltabox needs macOS 13 or later" "Update macOS, and run this again."
        fi
        case "$system/$machine" in
        Linux/x86_64) platform=linux-x86_64 ;;
        Linux/aarch64 | Linux/arm64) platform=linux-arm64 ;;
        Darwin/x86_64) platform=macos-x86_64 ;;
        Darwin/arm64) platform=macos-arm64 ;;
        *)
            fail "there is no bundle for $system on $machine" \
                "Bundles exist for Linux (glibc) and macOS, on x86-64 and arm64." \
                "On another Linux, run this script from a checkout."
            ;;
        esac
    }

    download() {
        if has curl; then
            curl --fail --silent --show-error --location --output "$2" -- "$1"
        elif has wget; then
            wget --quiet --tries 1 --output-document "$2" -- "$1"
        else
            fail "curl or wget is needed"
        fi || fail "could not download all of $1" "Nothing was changed. Check the address, and try again."
    }

    sha256_of() {
        if has sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
    }

    unpack_bundle() {
        detect_platform
        base=${DELTABOX_BASE_URL:-${PROJECT_URL:+$PROJECT_URL/releases}}
        [ -n "$base" ] || fail "this copy of the script does not know where the releases are" \
            "Run it from a checkout, or set DELTABOX_BASE_URL."
        version=${DELTABOX_VERSION:-latest}
        case $version in
        latest) url=${base%/}/latest/download ;;
        *[!0-9A-Za-z.]*) fail "DELTABOX_VERSION must look like 1.2.3" ;;
        *) url=${base%/}/download/v${version#v} ;;
        esac
        url=$url/deltabox-$platform.tar.gz
        echo "Downloading $url"
        download "$url.sha256" "$new/sha256"
        download "$url" "$new/bundle"
        [ "$(sha256_of "$new/bundle")" = "$(cut -d ' ' -f 1 "$new/sha256")" ] ||
            fail "the download does not match its checksum" "Nothing was changed. Try again."
        tar -xzf "$new/bundle" -C "$new" --strip-components 1 --no-same-owner ||
            fail "the bundle could not be unpacked" "Nothing was changed. Is the disk full?"
        rm "$new/bundle" "$new/sha256"
    }

    # A bundle brings its own Python. A checkout needs one from the system, or from uv.
    find_python() {
        for python in python3 python3.14 python3.13 python3.12 python3.11; do
            "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
                return
        done
        has uv && uv python install 3.12 && python=$(uv python find 3.12) && return
        fail "building a checkout needs Python 3.11 or later, with venv" "$TO_BUILD"
    }

    build_checkout() {
        find_python
        echo "Building $1"
        "$python" -m venv "$new"
        # A copy is built, since the checkout may be read-only or hold another user's build.
        mkdir "$new/source"
        tar -cf "$new/source/all.tar" -C "$1" --exclude build --exclude _native --exclude __pycache__ \
            deltabox fs isolation native LICENSE MANIFEST.in README.md pyproject.toml setup.py
        tar -xf "$new/source/all.tar" -C "$new/source" --no-same-owner
        chmod -R u+w "$new/source"
        "$new/bin/pip" install --quiet "$new/source[console,mcp]" ||
            fail "the build failed; nothing was changed" "$TO_BUILD"
        rm -rf "$new/source"
    }

    completion_file() {
        case $1 in
        bash) echo "$prefix/share/bash-completion/completions/deltabox" ;;
        zsh) echo "$prefix/share/zsh/site-functions/_deltabox" ;;
        fish) echo "$prefix/share/fish/vendor_completions.d/deltabox.fish" ;;
        esac
    }

    installed_version() {
        target=$(readlink "$command" 2>/dev/null) || return 0
        case $target in "$versions"/*) echo "${target%/bin/deltabox}" ;; esac
    }

    install() {
        previous=$(installed_version)
        if [ -z "$previous" ] && { [ -e "$command" ] || [ -L "$command" ]; }; then
            fail "$command exists, and this script did not put it there" \
                "Remove it, or set DELTABOX_INSTALL_DIR."
        fi
        mkdir -p "$versions" "$prefix/bin"
        new=$(mktemp -d "$versions/v.XXXXXX")
        trap '[ "$(installed_version)" = "$new" ] || rm -rf "$new"' EXIT
        trap 'exit 1' HUP INT TERM
        chmod 755 "$new"
        checkout=$(cd "$(dirname -- "$0")" && pwd)
        if [ "${0##*/}" = install.sh ] && [ -f "$checkout/deltabox/_version.py" ] &&
            [ -z "${DELTABOX_VERSION:-}${DELTABOX_BASE_URL:-}" ]; then
            build_checkout "$checkout"
        else
            unpack_bundle
        fi
        installed=$(DELTABOX_SERVER=0 "$new/bin/deltabox" --version) ||
            fail "the new version does not run on this system" \
                "Nothing was changed. Run this script from a checkout to build one that does."
        for shell in bash zsh fish; do
            file=$(completion_file $shell)
            mkdir -p "${file%/*}"
            DELTABOX_SERVER=0 "$new/bin/deltabox" completion $shell >"$file" || rm -f "$file"
        done

        ln -s "$new/bin/deltabox" "$command.$$"
        mv -f "$command.$$" "$command"
        # The previous version stays, since commands may still be running on it.
        for old in "$versions"/v.*; do
            [ "$old" = "$new" ] || [ "$old" = "$previous" ] || rm -rf "$old"
        done
        echo "Installed $installed as $command"
        case ":$PATH:" in
        *":$prefix/bin:"*) ;;
        *) echo "Add it to your PATH, in your shell's profile: export PATH=\"$prefix/bin:\$PATH\"" ;;
        esac
    }

    uninstall() {
        [ -n "$(installed_version)" ] || fail "this script has installed nothing in $prefix"
        rm -f "$command" "$(completion_file bash)" "$(completion_file zsh)" "$(completion_file fish)"
        rm -rf "$versions"/v.*
        rmdir "$versions" 2>/dev/null || true
        echo "Removed deltabox from $prefix. Its state directory, with any pending sessions, is kept."
    }

    prefix=${DELTABOX_INSTALL_DIR:-$HOME/.local}
    case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
    prefix=${prefix%/}
    versions=$prefix/lib/deltabox
    command=$prefix/bin/deltabox

    case "$*" in
    "") install ;;
    --uninstall) uninstall ;;
    -h | --help) echo "$USAGE" ;;
    *) fail "$USAGE" ;;
    esac
}
