name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    name: Lint and test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Allow the namespaces that the sandbox and the Ray tests use
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Get micromamba
        run: |
          "$CONDA/bin/conda" install --yes --override-channels --channel conda-forge micromamba
          sudo ln -s "$CONDA/bin/micromamba" /usr/local/bin/micromamba
      - run: .ci/run
