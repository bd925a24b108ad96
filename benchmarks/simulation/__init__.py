"""Seeded searches against simulated probes. `benchmarks/simulate.py` runs them."""
