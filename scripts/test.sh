#!/bin/sh
# Sets everything up and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
. scripts/readable.sh
scripts/setup.sh test
PATH="$PWD/.venv/bin:$PWD/.venv/tools/bin:$PWD/.venv/agents/bin:$PATH"
pytest -q -n auto --dist worksteal "$@"
