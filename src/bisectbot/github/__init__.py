"""The GitHub client."""
