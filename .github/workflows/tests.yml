name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
            tests: ""
          - os: macos-latest
            tests: >-
              tests/platforms/test_layer.py tests/platforms/test_every_system.py
              tests/platforms/folding tests/platforms/macos
          - os: windows-latest
            tests: >-
              tests/platforms/test_layer.py tests/platforms/test_every_system.py
              tests/platforms/folding tests/platforms/windows
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        # Ubuntu keeps user namespaces, which bubblewrap needs, from unprivileged programs.
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap cmake git-crypt git-lfs meson tmux
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: python -m pip install --editable ".[dev,cluster]"
      - run: python -m patchbay demo
      - run: python -m pytest -q -n auto ${{ matrix.tests }}
