"""Whether a candidate computes the right outputs, and touches nothing else."""
