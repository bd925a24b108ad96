"""Where a test runs: check out, build, probe."""
