name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

# The scripts install Debian's packages, and the wheel gets its glibc tag from Debian 12.
jobs:
  test:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # The tests kill workers, and an init process reaps them.
      options: --init
    timeout-minutes: 90
    steps:
      - run: apt-get update -qq && apt-get install -y -qq ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  site:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: scripts/docs
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: build/site
          if-no-files-found: error

  wheel:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update -qq && apt-get install -y -qq ca-certificates python3-dev
      - run: scripts/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: build/dist/*.whl
          if-no-files-found: error
