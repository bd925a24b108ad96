"""The bot that turns a `/bisect` comment into a search, and its result into a reply."""
