#!/bin/sh
# The body of the GitHub Action. Its inputs arrive in the environment, and are never evaluated.
set -euf
# The runner reads the two streams apart, so one could overtake the other's "stop-commands".
exec 2>&1

# Ubuntu's runners refuse user namespaces, without which confinement has gaps.
restriction=kernel.apparmor_restrict_unprivileged_userns
if [ "$(sysctl -n $restriction 2>/dev/null)" = 1 ]; then
    if sudo -n sysctl -qw $restriction=0; then
        trap 'sudo -n sysctl -qw $restriction=1' EXIT
    else
        echo "::warning::Without sudo, deltabox gets no user namespaces on this runner."
    fi
fi

patch=$(mktemp "$RUNNER_TEMP/deltabox-patch.XXXXXX")
session=action-$$
set -- --session "$session"
[ -z "$INPUT_POLICY" ] || set -- "$@" "--policy=$INPUT_POLICY"
[ -z "$INPUT_NETWORK" ] || set -- "$@" "--network=$INPUT_NETWORK"
[ -z "$INPUT_TIMEOUT" ] || set -- "$@" "--timeout=$INPUT_TIMEOUT"
for name in $INPUT_ENV; do
    set -- "$@" "--env=$name"
done

# Until this token is printed again, the command's output cannot act as workflow commands.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
status=0
"$DELTABOX" run "$@" -- /bin/sh -c "$INPUT_RUN" || status=$?
printf '\n::%s::\n' "$token"

echo "status=$status" >>"$GITHUB_OUTPUT"
"$DELTABOX" diff "$session" --patch >"$patch"
"$DELTABOX" session stop "$session" --force >/dev/null
{
    echo "patch=$patch"
    if [ -s "$patch" ]; then echo changed=true; else echo changed=false; fi
} >>"$GITHUB_OUTPUT"
exit "$status"
