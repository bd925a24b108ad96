# Answers /bisect comments. Copy it to .github/workflows/ on the default branch, and set the repository's variable
# BISECTBOT_PACKAGE to what pip should install. BISECTBOT_RUNNER names the GPU runner's label, if it isn't `gpu`.
name: bisect comment

on: # zizmor: ignore[dangerous-triggers] only the default branch is checked out, and a comment reaches no shell
  issue_comment:
    types: [created]

permissions: {}

# One group for each comment: in a shared one, a new run would cancel the run that is waiting.
concurrency:
  group: bisect-${{ github.event.comment.id }}

jobs:
  # Checks who is asking and for what, and answers all but a search. So no stranger wakes the GPU runner, and
  # `/bisect status` and `/bisect cancel` work while that is busy.
  gate:
    name: gate
    if: contains(github.event.comment.body, '/bisect') && github.event.comment.user.type != 'Bot'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read # the configuration and the probes
      issues: write # replies
      pull-requests: write # replies on a pull request
    outputs:
      search: ${{ steps.gate.outputs.search }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Install bisectbot
        env:
          PACKAGE: ${{ vars.BISECTBOT_PACKAGE }}
        run: |
          python3 -m venv "$RUNNER_TEMP/bisectbot"
          "$RUNNER_TEMP/bisectbot/bin/pip" install --quiet "${PACKAGE:?Set the variable BISECTBOT_PACKAGE}"
      - name: Read the command
        id: gate
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          "$RUNNER_TEMP/bisectbot/bin/bisectbot" bot handle --event "$GITHUB_EVENT_PATH" --gate --keep-trying 300

  # Builds and verdicts last between jobs in the runner's own home folder, or in BISECTBOT_HOME if the runner sets it.
  search:
    name: search
    needs: gate
    if: needs.gate.outputs.search == 'true'
    runs-on:
      - self-hosted
      - ${{ vars.BISECTBOT_RUNNER || 'gpu' }}
    timeout-minutes: 810 # bot.max_time, and the time to post
    permissions:
      actions: read # logs, for /bisect ci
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
          BUILDKITE_API_TOKEN: ${{ secrets.BUILDKITE_API_TOKEN }} # optional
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
