"""Belief, the choice of the next test, and when to stop. Pure functions of numbered nodes and their samples."""
