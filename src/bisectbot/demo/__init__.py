"""A small project with a real build step and a planted bug."""
