"""Searching commits: the range, `--good auto`, the plan, one commit's check, and the result."""
