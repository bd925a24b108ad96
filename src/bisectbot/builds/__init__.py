"""Environments, native builds, wheels and their cache, with one recipe for each kind of project."""
