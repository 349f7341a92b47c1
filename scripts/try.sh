#!/bin/sh
# Sets everything up, then runs, reviews and commits a change in a small sample project.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh
PATH="$PWD/.venv/bin:$PATH"

sample=$(mktemp -d)
export DELTABOX_STATE_DIR="$sample/state" PAGER=cat
# An ended session's files are deleted in the background, which rm can run into.
trap 'rm -rf "$sample" 2>/dev/null || { sleep 1 && rm -rf "$sample"; }' EXIT
mkdir "$sample/project"
cd "$sample/project"
echo 'print("hello")' >greet.py
echo 'to be removed' >old.txt

show() {
    printf '\n$ %s\n' "$1"
    sh -c "$1"
}
show "deltabox run -- sh -c 'echo \"print(6 * 7)\" >> greet.py; rm old.txt; python greet.py'"
show 'ls; cat greet.py    # the project is untouched'
show 'deltabox diff'
show 'deltabox commit'
show 'ls; cat greet.py'
printf '\nTo use it on your own projects: sh install.sh\n'
