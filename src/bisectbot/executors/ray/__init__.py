"""Tests on a Ray cluster whose machines share no disk."""
