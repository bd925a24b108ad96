"""The vLLM recipe."""
