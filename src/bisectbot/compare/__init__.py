"""Ask two versions of a server the same things, and see what got worse."""
