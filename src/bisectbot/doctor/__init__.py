"""What this machine has and lacks, with the cure for each lack."""
