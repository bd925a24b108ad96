"""A server under test: its command line, and its life during one run."""
