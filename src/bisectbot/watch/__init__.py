"""The scheduled watch. `policy` and what it imports know nothing of git or GitHub."""
