"""Readers for what jobs and benchmarks report: NCCL, vLLM and tenants' own reports."""
