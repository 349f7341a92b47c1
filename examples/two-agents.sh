#!/bin/sh
# Two agents edit one file at the same time. The first to commit lands, the second is refused,
# merges, and lands too. It needs deltabox, git and perl, but no model, and leaves nothing behind.
set -eu

scratch=$(mktemp -d)
export DELTABOX_STATE_DIR="$scratch/state"
mkdir "$scratch/shop"
cd "$scratch/shop"

clean_up() {
    for agent in prices taxes; do
        deltabox session stop "$agent" --force >/dev/null 2>&1 || true
    done
    cd /
    # A stopped session's files are deleted in the background, which rm can run into.
    rm -rf "$scratch" 2>/dev/null || { sleep 1 && rm -rf "$scratch"; }
}
trap clean_up EXIT

say() { printf '\n# %s\n' "$*"; }
show() {
    printf '$ %s\n' "$1"
    eval "$1" 2>&1
}

cat >shop.py <<'PYTHON'
PRICE = 10


def total(count):
    return count * PRICE * (1 + TAX)


TAX = 0.0
PYTHON

say "Two agents work at once, each in its own view of the project."
show "deltabox run -s prices -- perl -pi -e 's/= 10/= 12/' shop.py" &
first=$!
show "deltabox run -s taxes -- perl -pi -e 's/= 0.0/= 0.2/' shop.py"
wait "$first"

say "The project has not changed yet."
show "cat shop.py"

say "The first commit lands."
show "deltabox commit prices -m 'Raise the price'"

say "The second would overwrite it, so it is refused, with status 3."
status=0
show "deltabox commit taxes" || status=$?
test "$status" -eq 3

say "With --sync it merges, and lands."
show "deltabox commit taxes --sync -m 'Add the tax'"

say "Both edits are in the project."
show "cat shop.py"
show "deltabox log" | cat
