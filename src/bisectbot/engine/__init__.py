"""The loop that joins a space, the search, a runner and the store."""
