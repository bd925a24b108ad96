"""Where to look first: what the failure, the probe and the user say about each commit of a range."""
