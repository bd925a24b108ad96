"""Read a red CI run: its jobs, their logs and their steps. Nothing here runs a test."""
