name: release

# A tag builds and tests the packages. Publishing them is a run by hand on that tag, with `publish` ticked.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      publish:
        description: Publish to PyPI, the Marketplace and Open VSX
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      PATCHBAY_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      # Ubuntu keeps user namespaces, which bubblewrap needs, from unprivileged programs. Its Chromium is a snap.
      - run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap cmake git-crypt git-lfs meson tmux
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: make lint test test-package
      - run: tests/editors/vscode/run test_first_run.py
      - name: PyPI follows no relative link
        run: |
          sed -i -e "s|](docs/images/|]($PATCHBAY_REPOSITORY/raw/$GITHUB_SHA/docs/images/|g" \
              -e "s|](docs/|]($PATCHBAY_REPOSITORY/blob/$GITHUB_SHA/docs/|g" README.md
      - run: make dist
      - name: The tag names this version
        if: github.ref_type == 'tag' || inputs.publish
        run: test "v$(.venv/bin/patchbay --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/

  publish:
    if: inputs.publish
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write  # PyPI trusts this workflow, and needs no token.
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: python/
      - run: npx --yes @vscode/vsce@3 publish --packagePath patchbay.vsix
        env:
          VSCE_PAT: ${{ secrets.VSCE_PAT }}
      - run: npx --yes ovsx@0.10 publish patchbay.vsix
        env:
          OVSX_PAT: ${{ secrets.OVSX_PAT }}
