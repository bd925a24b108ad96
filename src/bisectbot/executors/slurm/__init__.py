"""Builds and runs as jobs of a Slurm cluster, whose nodes share a file system with the driver."""
