"""Revisions, ranges and checkouts, in our own copy of the user's repository."""
