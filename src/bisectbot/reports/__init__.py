"""One result as terminal text, Markdown, HTML and JSON."""
