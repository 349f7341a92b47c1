#!/bin/sh
# The body of the GitHub Action. Its inputs arrive in the environment, and are never evaluated.
set -euf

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
