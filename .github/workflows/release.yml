name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

concurrency: release-${{ github.ref }}

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - name: Build in an old container, since a bundle needs the glibc that it was built with
        if: runner.os == 'Linux'
        run: |
          docker run --rm -v "$PWD:/src" -v "$(command -v uv):/usr/bin/uv" -w /src ubuntu:22.04 sh -ec '
            apt-get update -qq
            apt-get install -qq -y build-essential ca-certificates libfuse3-dev patchelf pkg-config
            release/build.sh'
      - if: runner.os == 'macOS'
        run: release/build.sh
      - name: Install it as a user would, and try it
        run: |
          mkdir -p "$RUNNER_TEMP/site/latest"
          cp -R dist "$RUNNER_TEMP/site/latest/download"
          DELTABOX_BASE_URL="file://$RUNNER_TEMP/site" sh install.sh
          test "$(~/.local/bin/deltabox --version)" = "deltabox ${GITHUB_REF_NAME#v}"
          ~/.local/bin/deltabox doctor --self-test
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          overwrite: true

  publish:
    needs: bundle
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: python3 -m release.render "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" dist
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Pack for npm
        run: |
          python3 -m release.npm dist
          cd node && npm ci && npm pack --workspaces --pack-destination ../dist
      - name: Fill the draft, then publish it
        run: |
          tag=$GITHUB_REF_NAME
          case $(gh release view "$tag" --json isDraft --jq .isDraft || echo absent) in
            false) echo "$tag is published already, and its files stay as they are"; exit ;;
            absent) gh release create "$tag" --draft --verify-tag --generate-notes ;;
          esac
          gh release upload "$tag" dist/* --clobber
          gh release edit "$tag" --draft=false
      - name: Publish to npm, with the platforms' packages first
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          [ -n "$NPM_TOKEN" ] || { echo "there is no secret NPM_TOKEN"; exit; }
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for file in ./dist/deltabox-{darwin,linux}-*.tgz ./dist/*.tgz; do
            id=$(tar -xOf "$file" package/package.json | jq -r '.name + "@" + .version')
            case " $published " in *" $id "*) continue ;; esac
            [ -n "$(npm view "$id" version 2>/dev/null)" ] || npm publish --access public "$file"
            published="$published $id"
          done
