name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # Debian has Chromium as a package, and root can make the mounts that the tests need.
    container:
      image: debian:12
      options: --privileged --init --volume /tmp/tests:/tmp
    steps:
      - run: apt-get update -qq && apt-get install -qq -y git bzip2 ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD" && bash .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: scripts/setup.sh && .venv/bin/deltabox doctor --self-test
      - run: brew install fish micromamba shellcheck && scripts/test.sh
