"""Readers for Slurm's nodes, jobs, accounting, logs and topology."""
