"""Searching a range of commits for the one that caused a failure."""
