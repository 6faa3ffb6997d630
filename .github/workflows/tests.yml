name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        resolution: [lowest-direct, highest] # Of jax, and of every other requirement.
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make torch resolve RESOLUTION=${{ matrix.resolution }}
      - run: make lint test

  install:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # A shallow clone cannot be installed from.
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make test-install
