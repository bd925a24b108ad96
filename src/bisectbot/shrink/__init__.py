"""From a workload that fails to the cheapest one that fails in the same way."""
