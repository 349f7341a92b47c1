#!/bin/sh
# Builds this machine's bundle into dist/, around a relocatable Python from uv.
set -eu
cd "$(dirname "$0")/.."
python=$(mktemp -d)
uv venv --seed --managed-python --python 3.12 "$python"
"$python/bin/pip" install --quiet macholib
"$python/bin/python" -m release.bundle --out dist
