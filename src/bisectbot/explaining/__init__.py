"""`explain`: from a culprit to its guilty hunks, a tested revert, and the commit inside a pin that it moves."""
