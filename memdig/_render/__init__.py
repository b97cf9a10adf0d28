"""Output formats. Each reads records and nothing else."""
