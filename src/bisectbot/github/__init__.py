"""GitHub: one client, and the bot that turns a comment into a search."""
