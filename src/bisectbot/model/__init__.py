"""The values that are stored, with no logic of their own."""
