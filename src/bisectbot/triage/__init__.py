"""From a bug report to a search, by rules. Nothing from a report is ever run."""
