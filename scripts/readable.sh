# shellcheck shell=sh
# Sourced from the top of the checkout. Tests started by root also run deltabox as an ordinary
# user. If that user could not read the checkout, this moves on to a temporary copy of it.
if [ "$(id -u)" = 0 ] && [ "$(uname)" = Linux ] &&
    ! setpriv --reuid 54321 --regid 54321 --clear-groups test -r "$PWD/setup.py"; then
    copy=$(mktemp -d /var/tmp/deltabox-test.XXXXXX)
    trap 'rm -rf "$copy"' EXIT
    umask 022
    tar -c --exclude=./.venv . | tar -x -C "$copy" --no-same-owner
    chmod -R a+rX "$copy"
    cd "$copy" || exit
fi
