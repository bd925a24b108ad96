# Starts a search from the Actions tab, or with `gh workflow run`. It is set up as bisect-comment.yml is.
name: bisect manually

on:
  workflow_dispatch:
    inputs:
      good:
        description: Passes the probe (a tag, hash, version or date, or auto)
        required: true
      bad:
        description: Fails the probe
        required: true
      probe:
        description: A probe's name
        required: true
      more:
        description: As in a comment, such as batch=4 builds=source
      issue:
        description: The number of an issue to post to; without it, the result is only in the run's summary

permissions: {}

concurrency:
  group: bisect-run-${{ github.run_id }}

jobs:
  # Builds and verdicts last between jobs in the runner's own home folder, or in BISECTBOT_HOME if the runner sets it.
  search:
    name: search
    runs-on:
      - self-hosted
      - ${{ vars.BISECTBOT_RUNNER || 'gpu' }}
    timeout-minutes: 810 # bot.max_time, and the time to post
    permissions:
      contents: read # the history
      issues: write # progress and the result
      pull-requests: write # the same on a pull request, and the culprit's pull request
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
      - name: Search
        env:
          GITHUB_TOKEN: ${{ github.token }}
        # A cancelled job signals only the step's first process, hence exec.
        run: |
          exec "$RUNNER_TEMP/bisectbot/bin/bisectbot" bot handle --event "$GITHUB_EVENT_PATH" \
            --logs "$RUNNER_TEMP/bisect-logs" --keep-trying 3600
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        if: always()
        with:
          name: bisect-logs-${{ github.run_attempt }}
          path: ${{ runner.temp }}/bisect-logs
          if-no-files-found: ignore
          retention-days: 14
