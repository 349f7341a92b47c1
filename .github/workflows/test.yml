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
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: scripts/setup.sh && .venv/bin/deltabox doctor --self-test
      - run: brew install fish micromamba shellcheck && scripts/test.sh

  macos-install:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: release/build.sh
      - name: The installer
        run: |
          mkdir -p "$RUNNER_TEMP/site/latest"
          cp -R dist "$RUNNER_TEMP/site/latest/download"
          DELTABOX_BASE_URL="file://$RUNNER_TEMP/site" sh install.sh
          ~/.local/bin/deltabox doctor --self-test
      - name: The formula
        run: |
          brew tap-new --no-git local/deltabox
          sum=$(cut -c1-64 dist/*.sha256)
          sed -e "s|#{HOME}/releases/download/v#{version}|file://$PWD/dist|" \
            -e "s|@SHA256 [^@]*@|$sum|" -e "s|@PROJECT_URL@|$GITHUB_SERVER_URL/$GITHUB_REPOSITORY|" \
            Formula/deltabox.rb >"$(brew --repository local/deltabox)/Formula/deltabox.rb"
          brew install local/deltabox/deltabox
          brew test local/deltabox/deltabox
          "$(brew --prefix)/bin/deltabox" doctor --self-test
