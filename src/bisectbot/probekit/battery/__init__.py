"""The battery: what `compare` asks of a server at both ends. It is run by the probe `battery`."""
