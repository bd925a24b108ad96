"""This machine: its processes, locks, GPUs, and the signs that it has failed."""
