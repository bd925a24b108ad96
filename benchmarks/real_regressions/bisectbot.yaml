# Only your own package index is asked, so every machine gets the same environments.
named_indexes: false
