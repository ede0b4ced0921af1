# Runs the same checks as a developer does: .ci/run.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # 3.11 is for benchmarks/peers.txt and 3.15 for the wheel. The last one becomes python3.
          python-version: |
            3.11
            3.15
            3.14
      - uses: actions/setup-node@v6
        with:
          node-version: 26 # npm fetches BlazePose's weights
      - name: Allow the network namespace of the privacy test
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
