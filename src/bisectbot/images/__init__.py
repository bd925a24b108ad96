"""A container image for each commit, in place of its environment and its build."""
