"""Finding probes, running them, and reading what they print."""
