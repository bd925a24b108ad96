"""SQLite, and its migrations."""
