"""What a probe is, and running it once."""
