name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Allow user namespaces, for Chromium's sandbox and for a test that mounts a pod's ServiceAccount files
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      # It installs chromium and poppler-utils with apt, unless the runner has them.
      - run: .ci/run
