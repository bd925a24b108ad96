# Tests the default branch each night, with the probes of the `watch:` section in its bisectbot.yaml. Copy it to
# .github/workflows/ on that branch, and set the repository's variable BISECTBOT_PACKAGE to what pip should install.
# BISECTBOT_RUNNER names the GPU runner's label, if it isn't `gpu`.
name: bisect watch

on:
  schedule:
    - cron: "17 2 * * *" # not on the hour, when GitHub drops the most scheduled runs
  workflow_dispatch:

permissions: {}

# One tick at a time, whichever runner takes it. A tick that is still waiting gives way to the next.
concurrency:
  group: bisect-watch
  cancel-in-progress: false

jobs:
  # What the watch knows lasts between jobs in the runner's own home folder, or in BISECTBOT_HOME if the runner sets it.
  watch:
    name: watch
    runs-on:
      - self-hosted
      - ${{ vars.BISECTBOT_RUNNER || 'gpu' }}
    timeout-minutes: 1380 # the token lasts a day; the next tick resumes a search that was cut short
    permissions:
      actions: read # logs, for watch.pipeline
      contents: read # the history
      issues: write # one for each regression
      pull-requests: read # the culprit's pull request
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install bisectbot
        env:
          PACKAGE: ${{ vars.BISECTBOT_PACKAGE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/bisectbot"
          "$RUNNER_TEMP/bisectbot/bin/pip" install --quiet "${PACKAGE:?Set the variable BISECTBOT_PACKAGE}"
      - name: Get the sandbox working
        # If it can't, bisectbot says in the next step what the runner lacks.
        continue-on-error: true
        run: |
          if ! bwrap --unshare-pid --ro-bind / / --proc /proc true && sudo -n true; then
            command -v bwrap || { sudo apt-get update -q && sudo apt-get install -qy bubblewrap; }
            if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
              echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo apparmor_parser -r
            fi
          fi
      - name: Watch
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BUILDKITE_API_TOKEN: ${{ secrets.BUILDKITE_API_TOKEN }} # optional
        # A cancelled job signals only the step's first process, hence exec.
        run: |
          exec "$RUNNER_TEMP/bisectbot/bin/bisectbot" watch --once --repo . --branch "$GITHUB_REF_NAME" \
            --github "$GITHUB_REPOSITORY"
      - name: Summarise
        if: ${{ !cancelled() }}
        # Indented, it is a code block that no error's text can end.
        run: |
          "$RUNNER_TEMP/bisectbot/bin/bisectbot" status | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
