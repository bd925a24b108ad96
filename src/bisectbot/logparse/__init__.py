"""From what a run printed to its errors, tests and numbers."""
