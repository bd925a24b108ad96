"""The configuration file, and the other YAML that people write for bisectbot."""
